/* `make gpu-check`: parity and timings on a GPU, with made-up weights, rows and tables. It needs no
 * library but CUDA's. */
#ifndef MLPC_BENCH_GPU_CHECK_H
#define MLPC_BENCH_GPU_CHECK_H

#include "kernels/parity.h"

typedef struct check_plan {
    const mlpc_parity_sizes *sizes;
    size_t layers;
    size_t vocabulary;
    size_t prompt_tokens;  /* and so the context of decoding */
    size_t decoded_tokens; /* in each round */
    size_t rounds;
    size_t table_regions;
    size_t fit_rows;
    size_t fit_budget;
    mlpc_weight_type weights;
} check_plan;

/* Each prints its figures. `pool` owns `device`. */
typedef mlpc_status check_step(mlpc_pool *pool, mlpc_backend *device, const check_plan *plan,
                               mlpc_error *error);

check_step time_fit;
check_step time_decoding;

#endif
