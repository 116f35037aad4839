/* Times this machine, for the estimates of --dry-run. */
#include <math.h>

#include "base/hash.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "fit/sizing.h"

enum { TIMED_SIDE = 512, TIMED_ROUNDS = 24 };

typedef struct timing {
    const mlpc_algebra *algebra;
    mlpc_speed *speed;
} timing;

/* The best round counts, since the machine's other work is no part of the estimate. */
static mlpc_status time_thread(void *context, size_t index, mlpc_pool *scratch, mlpc_error *error) {
    const timing *job = context;
    const size_t floats = (size_t)TIMED_SIDE * TIMED_SIDE;
    float *matrices = MLPC_NEW(scratch, float, 2 * floats);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    mlpc_speed best = {0};
    for (size_t round = 0; round < TIMED_ROUNDS; round++) {
        const double began = mlpc_seconds();
        job->algebra->matmul(matrices + floats, 0, 1, matrices, MLPC_AS_IS, matrices,
                             MLPC_TRANSPOSED, TIMED_SIDE, TIMED_SIDE, TIMED_SIDE);
        const double multiplied = mlpc_seconds();
        mlpc_digest digest;
        MLPC_TRY(mlpc_hash_bytes(matrices, floats * sizeof(float), &digest, error));
        best.flops = fmax(best.flops, 2.0 * TIMED_SIDE * (double)floats / (multiplied - began));
        best.hashed_bytes = fmax(best.hashed_bytes,
                                 (double)(floats * sizeof(float)) / (mlpc_seconds() - multiplied));
    }
    if (index == 0) {
        *job->speed = best;
    }
    return MLPC_OK;
}

mlpc_status mlpc_speed_measure(int threads, mlpc_speed *speed, mlpc_error *error) {
    timing job = {mlpc_algebra_blas(), speed};
    MLPC_TRY(mlpc_blas_admit(threads, &threads, error));
    return mlpc_parallel(threads, (size_t)threads, time_thread, &job, error);
}
