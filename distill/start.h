/* Where a new layer starts. */
#ifndef MLPC_DISTILL_START_H
#define MLPC_DISTILL_START_H

#include "distill/batches.h"

/* silu of this is 1. */
#define MLPC_OPEN_GATE 1.278F

typedef struct mlpc_start {
    size_t layer;
    const mlpc_windows *windows; /* those of training */
    const mlpc_samples *samples; /* the teacher's, of that layer */
    const float *mean_input;     /* host memory [width] */
} mlpc_start;

/* A projection has no bias, so these rows of it read the direction in which the inputs lie on
 * average, to give about `value`. */
void mlpc_start_bias(float *matrix, size_t rows, float value, const mlpc_start *start);

/* These set a replacement's parameters and their scales. A pure one takes those of the nearest
 * DeltaNet layer before it, or after it; or, if the teacher has none, from its attention. */
mlpc_status mlpc_start_layer(mlpc_network *network, const mlpc_start *start, mlpc_error *error);
mlpc_status mlpc_start_hybrid(mlpc_network *network, const mlpc_start *start, mlpc_error *error);
size_t mlpc_hybrid_start_bytes(const mlpc_network *network);

/* Multiplies a pure replacement's output. */
mlpc_status mlpc_scale_layer(mlpc_network *network, size_t layer, float factor, mlpc_error *error);

#endif
