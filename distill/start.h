/* Where a new layer starts. */
#ifndef MLPC_DISTILL_START_H
#define MLPC_DISTILL_START_H

#include "distill/network.h"

/* Sets a replacement's parameters and their scales: to those of the nearest DeltaNet layer before
 * it, or after it; or, if the teacher has none, from the attention that it replaces. `mean_input`
 * is host memory [width]. */
mlpc_status mlpc_start_layer(mlpc_network *network, size_t layer, const float *mean_input,
                             mlpc_error *error);

/* Multiplies a replacement's output. */
mlpc_status mlpc_scale_layer(mlpc_network *network, size_t layer, float factor, mlpc_error *error);

#endif
