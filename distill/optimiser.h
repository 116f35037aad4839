/* AdamW, with a schedule and clipping. */
#ifndef MLPC_DISTILL_OPTIMISER_H
#define MLPC_DISTILL_OPTIMISER_H

#include "distill/network.h"

typedef struct mlpc_optimiser {
    mlpc_trainer *trainer;
    const mlpc_parameter *parameters[2 * MLPC_MAX_LAYERS * MLPC_UNIT_PARAMETERS];
    size_t count;
    mlpc_engram_unit *engrams[MLPC_MAX_LAYERS];
    size_t engram_count;
    double rate; /* at its peak, relative to each parameter's scale */
    size_t steps;
    size_t blocks;
    float *sums; /* [blocks], on the backend and on the host */
    float *host_sums;
} mlpc_optimiser;

/* For the replacement of `layer` or, with SIZE_MAX, for all that learns. */
mlpc_status mlpc_optimiser_create(mlpc_pool *pool, mlpc_network *network, size_t layer, double rate,
                                  size_t steps, mlpc_optimiser *self, mlpc_error *error);

/* Takes step `step`, from 0, and clears the gradients. The first forgets any earlier moments. If
 * the loss or a gradient is not finite it fails, and no value has changed. */
mlpc_status mlpc_optimiser_step(mlpc_optimiser *self, size_t step, double loss, mlpc_error *error);

#endif
