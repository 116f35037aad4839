/* The constants of a gate's features, on which every reader of a table must agree. */
#ifndef MLPC_FORMATS_FEATURES_H
#define MLPC_FORMATS_FEATURES_H

/* The screen is a gate on what the router alone tells. Most misses end there, before any byte of a
 * predictor is read. */
enum { MLPC_SCREEN_FEATURES = 2, MLPC_GATE_FEATURES = 10, MLPC_LEADING_COORDINATES = 4 };

/* What is smaller counts as this, under a logarithm or as a divisor. */
#define MLPC_TINY 1e-12F

/* The INT8 projection is orthonormal only to this share of the energy. */
#define MLPC_OUTSIDE_FLOOR 0.01F

#endif
