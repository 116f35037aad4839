#include "base/parallel.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/limits.h"
#include "base/size.h"

int mlpc_thread_count(size_t requested) {
    if (requested > 0) {
        return (int)requested;
    }
    /* Read from the environment, since OpenBLAS overwrites OpenMP's own setting. */
    const char *variable = getenv("OMP_NUM_THREADS");
    const size_t usual = variable == NULL ? 0 : strtoul(variable, NULL, 10);
    /* A container may see every processor but get the time of only a few. More threads than that
     * would spend it waiting for each other. */
    return (int)mlpc_min(usual > 0 ? usual : mlpc_own_quota().processors,
                         (size_t)omp_get_num_procs());
}

mlpc_status mlpc_parallel(int threads, size_t count, mlpc_job job, void *context,
                          mlpc_error *error) {
    atomic_size_t first_failure = count;
    mlpc_status status = MLPC_OK;
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (size_t index = 0; index < count; index++) {
        if (index > atomic_load(&first_failure)) {
            continue;
        }
        mlpc_pool scratch = {0};
        mlpc_error failure;
        const mlpc_status result = job(context, index, &scratch, &failure);
        mlpc_pool_clear(&scratch);
        if (result != MLPC_OK) {
#pragma omp critical(mlpc_parallel_failure)
            if (index < atomic_load(&first_failure)) {
                atomic_store(&first_failure, index);
                status = mlpc_fail(error, result, "%s", failure.message);
            }
        }
    }
    return status;
}
