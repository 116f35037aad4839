/* Device memory comes from a pool of our own, in the order of the stream, so that sequences come
 * and go without stopping the GPU. */
#include <math.h>
#include <stdlib.h>

#include "base/progress.h"
#include "kernels/cuda/gpu.h"

typedef struct allocation {
    mlpc_gpu *gpu;
    void *memory;
} allocation;

static void free_buffer(mlpc_gpu *gpu, void *buffer) {
    if (buffer != NULL) {
        mlpc_gpu_flush(gpu);
        mlpc_gpu_check(gpu, cudaFreeAsync(buffer, gpu->stream), "cudaFreeAsync");
    }
}

static void release(void *resource) {
    const allocation *taken = resource;
    free_buffer(taken->gpu, taken->memory);
}

static void release_pinned(void *resource) {
    const allocation *taken = resource;
    if (taken->memory != NULL) {
        mlpc_gpu_wait(taken->gpu);
        mlpc_gpu_check(taken->gpu, cudaFreeHost(taken->memory), "cudaFreeHost");
    }
}

static allocation *new_allocation(mlpc_gpu *gpu, mlpc_pool *pool, void (*ending)(void *)) {
    allocation *taken = MLPC_NEW(pool, allocation, 1);
    if (taken != NULL) {
        taken->gpu = gpu;
    }
    return mlpc_pool_adopt(pool, taken, ending);
}

/* A lack of memory is the pool's failure, and not the backend's: the caller may ask for less. */
static bool has_succeeded(mlpc_gpu *gpu, mlpc_pool *pool, cudaError_t status, const char *call) {
    if (status == cudaErrorMemoryAllocation) {
        cudaGetLastError();
    } else {
        mlpc_gpu_check(gpu, status, call);
    }
    pool->failed |= status != cudaSuccess;
    return status == cudaSuccess;
}

void *mlpc_gpu_allocate(mlpc_backend *self, mlpc_pool *pool, size_t bytes) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    allocation *taken = new_allocation(gpu, pool, release);
    void *buffer;
    if (taken == NULL) {
        return NULL;
    }
    if (!has_succeeded(
            gpu, pool,
            cudaMallocFromPoolAsync(&buffer, mlpc_max(bytes, 1), gpu->memory, gpu->stream),
            "cudaMallocFromPoolAsync")) {
        pool->failed_on_device = true;
        return NULL;
    }
    taken->memory = buffer;
    (void)MLPC_CUDA(gpu, cudaMemsetAsync, buffer, 0, bytes, gpu->stream);
    return buffer;
}

static void *allocate_on_host(mlpc_gpu *gpu, mlpc_pool *pool, size_t bytes, unsigned flags) {
    allocation *taken = new_allocation(gpu, pool, release_pinned);
    void *host;
    if (taken == NULL ||
        !has_succeeded(gpu, pool, cudaHostAlloc(&host, bytes, flags), "cudaHostAlloc")) {
        return NULL;
    }
    return taken->memory = host;
}

void *mlpc_gpu_allocate_pinned(mlpc_backend *self, mlpc_pool *pool, size_t bytes) {
    return allocate_on_host((mlpc_gpu *)self, pool, bytes, cudaHostAllocDefault);
}

void *mlpc_gpu_allocate_mapped(mlpc_gpu *gpu, mlpc_pool *pool, size_t bytes, void **device) {
    void *host = allocate_on_host(gpu, pool, bytes, cudaHostAllocMapped);
    return host != NULL && has_succeeded(gpu, pool, cudaHostGetDevicePointer(device, host, 0),
                                         "cudaHostGetDevicePointer")
               ? memset(host, 0, bytes)
               : NULL;
}

void *mlpc_gpu_workspace(mlpc_gpu *gpu, size_t bytes) {
    if (bytes > gpu->workspace_bytes) {
        void *larger;
        bytes += bytes / 8; /* a long prompt asks for a little more with each pass */
        free_buffer(gpu, gpu->workspace);
        const bool grew =
            MLPC_CUDA(gpu, cudaMallocFromPoolAsync, &larger, bytes, gpu->memory, gpu->stream);
        gpu->workspace = grew ? larger : NULL;
        gpu->workspace_bytes = grew ? bytes : 0;
    }
    return mlpc_gpu_is_well(gpu) ? gpu->workspace : NULL;
}

void mlpc_gpu_copy(mlpc_backend *self, void *to, const void *from, size_t bytes) {
    const mlpc_copy_job job = {to, from, bytes};
    MLPC_LAUNCH((mlpc_gpu *)self, mlpc_kernel_copy, mlpc_grid_of_items(mlpc_divide_up(bytes, 4)),
                job);
}

/* CUDA does not promise to have read pageable memory when the call returns. */
void mlpc_gpu_send(mlpc_gpu *gpu, void *buffer, const void *host, size_t bytes) {
    for (size_t done = 0; done < bytes; done += MLPC_STAGE_BYTES) {
        const size_t stage = gpu->next_stage++ % MLPC_STAGES;
        const size_t size = mlpc_min(bytes - done, MLPC_STAGE_BYTES);
        if (!MLPC_CUDA(gpu, cudaEventSynchronize, gpu->copied[stage])) {
            return;
        }
        void *pinned =
            memcpy(gpu->staging + stage * MLPC_STAGE_BYTES, (const char *)host + done, size);
        (void)MLPC_CUDA(gpu, cudaMemcpyAsync, (char *)buffer + done, pinned, size,
                        cudaMemcpyHostToDevice, gpu->stream);
        (void)MLPC_CUDA(gpu, cudaEventRecord, gpu->copied[stage], gpu->stream);
    }
}

void mlpc_gpu_upload(mlpc_backend *self, void *buffer, const void *host, size_t bytes) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    const void *taped;
    if (bytes > MLPC_TAPE_BYTES / 2) {
        mlpc_gpu_flush(gpu);
        mlpc_gpu_send(gpu, buffer, host, bytes);
    } else if (bytes > 0) {
        memcpy(mlpc_gpu_tape(gpu, bytes, &taped), host, bytes);
        mlpc_gpu_copy(self, buffer, taped, bytes);
    }
}

/* After a failure it gives zeros, which are safe to read until `finish` reports it. */
void mlpc_gpu_download(mlpc_backend *self, void *host, const void *buffer, size_t bytes) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    if (!mlpc_gpu_end_pass(gpu) ||
        !MLPC_CUDA(gpu, cudaMemcpyAsync, host, buffer, bytes, cudaMemcpyDeviceToHost,
                   gpu->stream) ||
        !mlpc_gpu_wait(gpu)) {
        memset(host, 0, bytes);
    }
}

size_t mlpc_gpu_free_bytes(mlpc_backend *self) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    size_t available;
    size_t total;
    return mlpc_gpu_wait(gpu) && MLPC_CUDA(gpu, cudaMemPoolTrimTo, gpu->memory, 0) &&
                   MLPC_CUDA(gpu, cudaMemGetInfo, &available, &total)
               ? available
               : 0;
}

double mlpc_gpu_measure_bandwidth(mlpc_backend *self) {
    enum { ROUNDS = 4 };
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    const size_t bytes = mlpc_min(self->matrix_bytes, (size_t)1 << 30);
    mlpc_pool pool = {0};
    float *zeros = mlpc_gpu_allocate(self, &pool, bytes);
    const mlpc_pair_job job = {zeros, zeros, bytes / sizeof(float)};
    double best = NAN;
    for (size_t round = 0; zeros != NULL && round < ROUNDS && mlpc_gpu_wait(gpu); round++) {
        const double began = mlpc_seconds();
        MLPC_LAUNCH(gpu, mlpc_kernel_read, mlpc_grid_of_items(job.count / 4), job);
        mlpc_gpu_wait(gpu);
        best = fmax(best, (double)bytes / (mlpc_seconds() - began));
    }
    mlpc_pool_clear(&pool);
    return best;
}
