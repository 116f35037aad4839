/* Cholesky factors and eigenvectors on cuSOLVER. A matrix that fails still gives a good status:
 * only its `info`, which is on the device, tells. */
#include <math.h>

#include "kernels/cuda/gpu.h"

/* Users report that larger batches fail. */
enum { LARGEST_BATCH = 16384 };

/* A negative `info` names a wrong argument, which is our fault and not the matrix's. */
static void read_infos(mlpc_gpu *gpu, int *infos, const int *buffer, size_t count,
                       const char *call) {
    mlpc_gpu_download(&gpu->backend, infos, buffer, count * sizeof *infos);
    for (size_t item = 0; item < count; item++) {
        if (infos[item] < 0) {
            mlpc_gpu_fail(gpu, MLPC_ERROR_DEVICE, "%s refused its argument %d", call, -infos[item]);
        }
    }
}

static void factor(mlpc_gpu *gpu, mlpc_pool *pool, mlpc_batch_job job, size_t count,
                   bool *factored) {
    mlpc_backend *backend = &gpu->backend;
    const size_t size = job.rows;
    float **addresses = MLPC_NEW(pool, float *, count);
    int *infos = MLPC_NEW(pool, int, count);
    for (size_t item = 0; addresses != NULL && item < count; item++) {
        addresses[item] = job.values + item * size * size;
    }
    float **matrices = mlpc_backend_copy_of(backend, pool, addresses, count * sizeof *addresses);
    int *info_buffer = backend->allocate(backend, pool, count * sizeof *infos);
    job.ridges = mlpc_backend_copy_of(backend, pool, job.ridges, count * sizeof *job.ridges);
    if (pool->failed) {
        mlpc_gpu_fail(gpu, MLPC_ERROR_MEMORY, MLPC_DEVICE_MEMORY_MESSAGE);
        return;
    }
    MLPC_LAUNCH(gpu, mlpc_kernel_add_ridge, mlpc_grid_of_rows(count * size, size), job);
    for (size_t first = 0; first < count && mlpc_gpu_use_solver(gpu); first += LARGEST_BATCH) {
        (void)MLPC_CUSOLVER(gpu, cusolverDnSpotrfBatched, gpu->solver, CUBLAS_FILL_MODE_UPPER,
                            (int)size, matrices + first, (int)size, info_buffer + first,
                            (int)mlpc_min(LARGEST_BATCH, count - first));
    }
    read_infos(gpu, infos, info_buffer, count, "cusolverDnSpotrfBatched");
    for (size_t item = 0; item < count; item++) {
        factored[item] = infos[item] == 0 && mlpc_gpu_is_well(gpu);
    }
}

void mlpc_gpu_factor(const mlpc_fitting *self, float *lower, mlpc_batch shape, const float *matrix,
                     const float *ridges, bool *factored) {
    mlpc_pool pool = {0};
    memset(factored, 0, shape.count * sizeof *factored);
    factor((mlpc_gpu *)self->device, &pool,
           (mlpc_batch_job){.values = lower,
                            .in = matrix,
                            .ridges = ridges,
                            .rows = shape.rows,
                            .columns = shape.rows},
           shape.count, factored);
    mlpc_pool_clear(&pool);
}

typedef struct spectra {
    size_t count;
    size_t size;
    float *matrices; /* replaced by their eigenvectors, the smallest eigenvalue's first */
    float *values;
    int *infos;
} spectra;

#define SPECTRA_ARGUMENTS(gpu, work)                                                               \
    (gpu)->solver, (gpu)->solver_settings, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_UPPER,       \
        (int64_t)(work).size, CUDA_R_32F, (work).matrices, (int64_t)(work).size, CUDA_R_32F,       \
        (work).values, CUDA_R_32F

/* Leaves `pool` failed if it has no room for the solver's workspaces. */
static void decompose(mlpc_gpu *gpu, mlpc_pool *pool, spectra work) {
    size_t device_bytes = 0;
    size_t host_bytes = 0;
    const bool asked =
        work.count == 1
            ? MLPC_CUSOLVER(gpu, cusolverDnXsyevd_bufferSize, SPECTRA_ARGUMENTS(gpu, work),
                            &device_bytes, &host_bytes)
            : MLPC_CUSOLVER(gpu, cusolverDnXsyevBatched_bufferSize, SPECTRA_ARGUMENTS(gpu, work),
                            &device_bytes, &host_bytes, (int64_t)work.count);
    void *device = mlpc_gpu_allocate(&gpu->backend, pool, device_bytes);
    void *host = mlpc_pool_alloc(pool, host_bytes, 1);
    if (!asked || pool->failed) {
        return;
    }
    if (work.count == 1) {
        (void)MLPC_CUSOLVER(gpu, cusolverDnXsyevd, SPECTRA_ARGUMENTS(gpu, work), device,
                            device_bytes, host, host_bytes, work.infos);
    } else {
        (void)MLPC_CUSOLVER(gpu, cusolverDnXsyevBatched, SPECTRA_ARGUMENTS(gpu, work), device,
                            device_bytes, host, host_bytes, work.infos, (int64_t)work.count);
    }
    mlpc_gpu_wait(gpu); /* it may use the host's workspace until then */
}

/* In batches that keep within the solver's limit of 2^31 values, and are halved if memory is short.
 */
static void decompose_all(mlpc_gpu *gpu, mlpc_pool *scratch, spectra all) {
    const size_t floats = all.size * all.size;
    size_t most = mlpc_min(mlpc_max(INT32_MAX / floats, 1), LARGEST_BATCH);
    for (size_t first = 0; first < all.count && !scratch->failed && mlpc_gpu_use_solver(gpu);) {
        const spectra some = {mlpc_min(most, all.count - first), all.size,
                              all.matrices + first * floats, all.values + first * all.size,
                              all.infos + first};
        mlpc_pool pool = {0};
        decompose(gpu, &pool, some);
        if (!pool.failed) {
            first += some.count;
        } else if (some.count > 1) {
            most = some.count / 2;
        } else {
            scratch->failed = true;
            scratch->failed_on_device = pool.failed_on_device;
        }
        mlpc_pool_clear(&pool);
    }
}

void mlpc_gpu_eigenvectors(const mlpc_fitting *self, mlpc_pool *scratch, float *vectors,
                           mlpc_batch shape, const float *matrix, float *values) {
    mlpc_backend *backend = self->device;
    mlpc_gpu *gpu = (mlpc_gpu *)backend;
    const size_t size = shape.columns;
    const size_t value_bytes = shape.count * size * sizeof *values;
    const spectra work = {shape.count, size,
                          backend->allocate(backend, scratch, value_bytes * size),
                          backend->allocate(backend, scratch, value_bytes),
                          backend->allocate(backend, scratch, shape.count * sizeof(int))};
    float *rising = mlpc_pool_alloc(scratch, value_bytes, 1);
    int *infos = MLPC_NEW(scratch, int, shape.count);
    if (scratch->failed) {
        return;
    }
    backend->copy(backend, work.matrices, matrix, value_bytes * size);
    decompose_all(gpu, scratch, work);
    MLPC_LAUNCH(gpu, mlpc_kernel_take_last_rows, mlpc_grid_of_rows(shape.count * shape.rows, size),
                ((mlpc_batch_job){
                    .values = vectors, .in = work.matrices, .rows = shape.rows, .columns = size}));
    backend->download(backend, rising, work.values, value_bytes);
    read_infos(gpu, infos, work.infos, shape.count, "cuSOLVER's syev");
    for (size_t item = 0; item < shape.count; item++) {
        for (size_t index = 1; index <= shape.rows; index++) {
            *values++ = infos[item] == 0 ? rising[(item + 1) * size - index] : NAN;
        }
    }
}
