/* Compares a device with the reference kernels. A case is run on each with the same random inputs,
 * and what it records must agree. */
#ifndef MLPC_KERNELS_PARITY_H
#define MLPC_KERNELS_PARITY_H

#include "base/buffer.h"
#include "base/random.h"
#include "kernels/backend.h"

typedef struct mlpc_parity_sizes {
    size_t width;
    size_t mlp_width;
    size_t rows;    /* of a batch; more than a device can skip, or than DeltaNet takes at once */
    size_t context; /* attention's keys */
    mlpc_attention_shape attention;
    mlpc_delta_net delta; /* without its arrays */
    size_t regions;
    size_t rank;
} mlpc_parity_sizes;

/* Odd sizes, which take a GPU some milliseconds. */
extern const mlpc_parity_sizes mlpc_parity_small;

typedef struct mlpc_parity_run {
    mlpc_backend *backend; /* the device; or the host's, which may be NULL if the case needs none */
    bool on_device;
    const mlpc_parity_sizes *sizes;
    size_t variant;
    mlpc_random random;
    mlpc_pool pool;
    mlpc_buffer results; /* of floats */
} mlpc_parity_run;

typedef struct mlpc_parity_case {
    const char *name;
    /* It returns early if the trial's pool has failed. */
    void (*run)(mlpc_parity_run *run);
    size_t variant;
    double limit; /* on the largest difference, as a share of the largest value recorded with it */
} mlpc_parity_case;

/* Each list ends with a case that has no name. */
extern const mlpc_parity_case mlpc_row_cases[];
extern const mlpc_parity_case mlpc_product_cases[];
extern const mlpc_parity_case mlpc_mixer_cases[];
extern const mlpc_parity_case mlpc_fitting_cases[];
extern const mlpc_parity_case mlpc_solver_cases[];
/* These two have sizes of their own, too large for every start. */
extern const mlpc_parity_case mlpc_large_product_cases[];
extern const mlpc_parity_case mlpc_large_solver_cases[];

typedef struct mlpc_parity {
    mlpc_backend *device;
    mlpc_backend *host;
    const mlpc_parity_sizes *sizes;
    /* If set, it hears of each case, and one that differs does not stop the others. */
    void (*report)(const mlpc_parity_case *which, double difference);
} mlpc_parity;

mlpc_status mlpc_parity_check(const mlpc_parity *parity, const mlpc_parity_case *cases,
                              mlpc_error *error);

/* For the cases. These give NULL if memory is short. */

/* Host memory, evenly spread around `mean` with this deviation. */
float *mlpc_random_floats(mlpc_pool *pool, mlpc_random *random, size_t count, float mean,
                          float deviation);
void *mlpc_parity_run_buffer(mlpc_parity_run *run, const void *host,
                             size_t bytes); /* zeros for NULL */
float *mlpc_parity_run_floats(mlpc_parity_run *run, size_t count, float mean, float deviation);
mlpc_norm mlpc_parity_run_norm(mlpc_parity_run *run, size_t width, bool has_biases);
/* It marks every `period`th row. */
const bool *mlpc_parity_run_mask(mlpc_parity_run *run, size_t rows, size_t period);
void *mlpc_parity_run_fetch(mlpc_parity_run *run, const void *buffer, size_t bytes);

/* Random weights that keep a row's size, in host memory. It may mark `pool` failed. */
mlpc_calibrated mlpc_make_up_calibrated(mlpc_pool *pool, mlpc_random *random, mlpc_weight_type type,
                                        size_t columns, size_t depth);

/* Each call's values are compared at a scale of their own. */
void mlpc_parity_run_record(mlpc_parity_run *run, const float *buffer, size_t count);
void mlpc_parity_run_record_host(mlpc_parity_run *run, const float *values, size_t count);

#endif
