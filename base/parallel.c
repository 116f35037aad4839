#include "base/parallel.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"

/* The numbers with which a file begins; 0 for those that it lacks. */
static void read_numbers(const char *path, long *first, long *second) {
    char line[64] = "";
    FILE *file = fopen(path, "re");
    if (file != NULL) {
        if (fgets(line, sizeof line, file) == NULL) {
            line[0] = '\0';
        }
        fclose(file);
    }
    char *rest;
    *first = strtol(line, &rest, 10);
    *second = strtol(rest, NULL, 10);
}

/* A container may see every processor but get the time of only a few. More threads than that would
 * spend it waiting for each other. */
static size_t processors_in_quota(void) {
    long quota;
    long period;
    long unused;
    read_numbers("/sys/fs/cgroup/cpu.max", &quota, &period);
    if (quota <= 0) {
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", &quota, &unused);
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", &period, &unused);
    }
    return quota > 0 && period > 0 ? mlpc_max((size_t)(quota / period), 1) : SIZE_MAX;
}

int mlpc_thread_count(size_t requested) {
    if (requested > 0) {
        return (int)requested;
    }
    /* Read from the environment, since OpenBLAS overwrites OpenMP's own setting. */
    const char *variable = getenv("OMP_NUM_THREADS");
    const size_t usual = variable == NULL ? 0 : strtoul(variable, NULL, 10);
    return (int)mlpc_min(usual > 0 ? usual : processors_in_quota(), (size_t)omp_get_num_procs());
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
