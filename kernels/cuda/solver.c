/* Cholesky factors and eigenvectors on cuSOLVER, and on the host where that fails.
 *
 * A matrix that fails should give a good status, and an `info` on the device. But singular and zero
 * ones, which fits do have, have been reported to fail the whole call. */
#include <errno.h>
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

/* Whether a solve ran. If the host can take over, only a lack of memory is the backend's failure. A
 * fault that has spoilt the device shows in the next wait. */
static bool has_solved(const mlpc_fitting *self, cusolverStatus_t status, const char *call) {
    if (status != CUSOLVER_STATUS_SUCCESS && status != CUSOLVER_STATUS_ALLOC_FAILED &&
        self->algebra != NULL) {
        cudaGetLastError();
        return false;
    }
    return mlpc_gpu_check_solver((mlpc_gpu *)self->device, status, call);
}

/* A matrix as host memory, or NULL. */
static float *fetch(mlpc_backend *backend, mlpc_pool *pool, const float *matrix, size_t size) {
    float *host = MLPC_NEW(pool, float, size *size);
    if (host != NULL) {
        backend->download(backend, host, matrix, size * size * sizeof *host);
    }
    return mlpc_gpu_is_well((mlpc_gpu *)backend) ? host : NULL;
}

static bool factor_on_host(const mlpc_fitting *self, float *lower, const float *matrix, float ridge,
                           size_t size) {
    MLPC_SCOPED_POOL pool = {0};
    float *host = fetch(self->device, &pool, matrix, size);
    if (host == NULL) {
        return mlpc_gpu_fail((mlpc_gpu *)self->device, MLPC_ERROR_MEMORY,
                             "the host has no memory to factor a matrix; free some");
    }
    for (size_t index = 0; index < size; index++) {
        host[index * size + index] += ridge;
    }
    const bool factored = self->algebra->cholesky(host, size);
    self->device->upload(self->device, lower, host, size * size * sizeof *host);
    return factored;
}

static void factor(const mlpc_fitting *self, mlpc_pool *pool, mlpc_batch_job job, size_t count,
                   bool *factored) {
    mlpc_backend *backend = self->device;
    mlpc_gpu *gpu = (mlpc_gpu *)backend;
    const float *ridges = job.ridges;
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
    bool has_run = true;
    for (size_t first = 0; has_run && first < count && mlpc_gpu_use_solver(gpu);
         first += LARGEST_BATCH) {
        has_run =
            has_solved(self,
                       cusolverDnSpotrfBatched(gpu->solver, CUBLAS_FILL_MODE_UPPER, (int)size,
                                               matrices + first, (int)size, info_buffer + first,
                                               (int)mlpc_min(LARGEST_BATCH, count - first)),
                       "cusolverDnSpotrfBatched");
    }
    read_infos(gpu, infos, info_buffer, has_run ? count : 0, "cusolverDnSpotrfBatched");
    for (size_t item = 0; item < count && mlpc_gpu_is_well(gpu); item++) {
        factored[item] = has_run ? infos[item] == 0
                                 : factor_on_host(self, job.values + item * size * size,
                                                  job.in + item * size * size, ridges[item], size);
    }
}

void mlpc_gpu_factor(const mlpc_fitting *self, float *lower, mlpc_batch shape, const float *matrix,
                     const float *ridges, bool *factored) {
    mlpc_pool pool = {0};
    memset(factored, 0, shape.count * sizeof *factored);
    factor(self, &pool,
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
    const float *given;
    float *matrices; /* copies, that become their eigenvectors, the smallest eigenvalue's first */
    float *values;
    int *infos;
} spectra;

#define SPECTRA_ARGUMENTS(gpu, work)                                                               \
    (gpu)->solver, (gpu)->solver_settings, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_UPPER,       \
        (int64_t)(work).size, CUDA_R_32F, (work).matrices, (int64_t)(work).size, CUDA_R_32F,       \
        (work).values, CUDA_R_32F

/* False if the call fails, or `pool` does for want of room for the solver's workspaces. */
static bool decompose(const mlpc_fitting *self, mlpc_pool *pool, spectra work) {
    mlpc_gpu *gpu = (mlpc_gpu *)self->device;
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
    mlpc_gpu_copy(self->device, work.matrices, work.given,
                  work.count * work.size * work.size * sizeof *work.given);
    if (!asked || pool->failed || !mlpc_gpu_flush(gpu)) {
        return false;
    }
    const bool has_run =
        work.count == 1
            ? has_solved(self,
                         cusolverDnXsyevd(SPECTRA_ARGUMENTS(gpu, work), device, device_bytes, host,
                                          host_bytes, work.infos),
                         "cusolverDnXsyevd")
            : has_solved(self,
                         cusolverDnXsyevBatched(SPECTRA_ARGUMENTS(gpu, work), device, device_bytes,
                                                host, host_bytes, work.infos, (int64_t)work.count),
                         "cusolverDnXsyevBatched");
    return mlpc_gpu_wait(gpu) && has_run; /* it may use the host's workspace until then */
}

/* In batches that keep within the solver's limit of 2^31 values. One that fails, or for which
 * memory is short, is halved. A single matrix that fails gets an `info` that says so. */
static void decompose_all(const mlpc_fitting *self, mlpc_pool *scratch, spectra all) {
    mlpc_gpu *gpu = (mlpc_gpu *)self->device;
    const size_t floats = all.size * all.size;
    size_t most = mlpc_min(mlpc_max(INT32_MAX / floats, 1), LARGEST_BATCH);
    for (size_t first = 0; first < all.count && !scratch->failed && mlpc_gpu_use_solver(gpu);) {
        const spectra some = {mlpc_min(most, all.count - first), all.size,
                              all.given + first * floats,        all.matrices + first * floats,
                              all.values + first * all.size,     all.infos + first};
        MLPC_SCOPED_POOL pool = {0};
        if (decompose(self, &pool, some)) {
            first += some.count;
        } else if (some.count > 1) {
            most = some.count / 2;
        } else if (!pool.failed) {
            mlpc_gpu_upload(self->device, all.infos + first++, &(int){1}, sizeof(int));
        } else {
            scratch->failed = true;
            scratch->failed_on_device = pool.failed_on_device;
        }
    }
}

/* Of one matrix. */
static void decompose_on_host(const mlpc_fitting *self, mlpc_pool *scratch, float *vectors,
                              mlpc_batch shape, const float *matrix, float *values) {
    MLPC_SCOPED_POOL pool = {0};
    const size_t size = shape.columns;
    float *all_values = MLPC_NEW(&pool, float, size);
    float *host = fetch(self->device, &pool, matrix, size);
    errno = 0;
    if (host != NULL && !pool.failed && self->algebra->eigenvectors(host, all_values, size)) {
        memcpy(values, all_values, shape.rows * sizeof *values);
        self->device->upload(self->device, vectors, host, shape.rows * size * sizeof *host);
    } else {
        scratch->failed |= pool.failed || errno == ENOMEM;
    }
}

void mlpc_gpu_eigenvectors(const mlpc_fitting *self, mlpc_pool *scratch, float *vectors,
                           mlpc_batch shape, const float *matrix, float *values) {
    mlpc_backend *backend = self->device;
    mlpc_gpu *gpu = (mlpc_gpu *)backend;
    const size_t size = shape.columns;
    const size_t value_bytes = shape.count * size * sizeof *values;
    const spectra work = {shape.count,
                          size,
                          matrix,
                          backend->allocate(backend, scratch, value_bytes * size),
                          backend->allocate(backend, scratch, value_bytes),
                          backend->allocate(backend, scratch, shape.count * sizeof(int))};
    float *rising = mlpc_pool_alloc(scratch, value_bytes, 1);
    int *infos = MLPC_NEW(scratch, int, shape.count);
    if (scratch->failed) {
        return;
    }
    decompose_all(self, scratch, work);
    MLPC_LAUNCH(gpu, mlpc_kernel_take_last_rows, mlpc_grid_of_rows(shape.count * shape.rows, size),
                ((mlpc_batch_job){
                    .values = vectors, .in = work.matrices, .rows = shape.rows, .columns = size}));
    backend->download(backend, rising, work.values, value_bytes);
    read_infos(gpu, infos, work.infos, shape.count, "cuSOLVER's syev");
    for (size_t item = 0; item < shape.count; item++, values += shape.rows) {
        const bool is_solved =
            infos[item] == 0 && isfinite(mlpc_floats_magnitude(rising + item * size, size));
        for (size_t index = 0; index < shape.rows; index++) {
            values[index] = is_solved ? rising[(item + 1) * size - 1 - index] : NAN;
        }
        if (!is_solved && self->algebra != NULL && !scratch->failed) {
            decompose_on_host(self, scratch, vectors + item * shape.rows * size, shape,
                              matrix + item * size * size, values);
        }
    }
}
