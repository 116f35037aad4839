/* The CUDA backend's parts. All its work goes down one stream.
 *
 * Launches wait in a queue until the host needs a result or a library is called. Their small inputs
 * wait beside them on a tape, which crosses in one copy. A queue that repeats, as each decoded
 * token's does, is replayed as a graph. */
#ifndef MLPC_KERNELS_CUDA_GPU_H
#define MLPC_KERNELS_CUDA_GPU_H

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusolverDn.h>

#include "kernels/cuda/jobs.h"
#include "kernels/fitting.h"
#include "kernels/lookup.h"

enum {
    MLPC_QUEUE_LAUNCHES = 2048,
    MLPC_TAPE_BYTES = 512 << 10,
    MLPC_TAPE_ALIGNMENT = 16,
    MLPC_TAPE_READERS = 2,
    MLPC_GRAPHS = 24,
    /* What a block may share without asking for more. */
    MLPC_MOST_SHARED_FLOATS = (48 << 10) / sizeof(float) - MLPC_REDUCTION_FLOATS,
};

typedef struct mlpc_grid {
    size_t x;
    size_t y;
    size_t threads;
    size_t shared_floats;
} mlpc_grid;

typedef struct mlpc_launch {
    void (*kernel)(mlpc_cuda_job);
    mlpc_grid grid;
    mlpc_cuda_job job;
} mlpc_launch;

typedef struct mlpc_graph {
    mlpc_launch *launches;
    size_t count;
    size_t last_use;
    cudaGraphExec_t executable; /* NULL until the launches come a second time */
} mlpc_graph;

typedef struct mlpc_gpu {
    mlpc_backend backend; /* first, so that a backend is also its mlpc_gpu */
    mlpc_pool *pool;
    char name[256];
    mlpc_error failure; /* the first; until it is reported, operations do nothing */

    cudaStream_t stream;
    cudaMemPool_t memory;
    cublasHandle_t blas; /* these three are made when first needed */
    cusolverDnHandle_t solver;
    cusolverDnParams_t solver_settings;
    void *workspace;
    size_t workspace_bytes;
    const bool *skipped_rows;

    mlpc_launch queue[MLPC_QUEUE_LAUNCHES];
    size_t queued;
    bool interrupted; /* the queue was sent early, and so is only part of a pass */
    _Alignas(MLPC_TAPE_ALIGNMENT) char tape[MLPC_TAPE_BYTES];
    char *device_tape;
    size_t taped;
    mlpc_graph graphs[MLPC_GRAPHS];
    size_t graph_uses;
} mlpc_gpu;

/* status.c. Each records a failure unless there is one, and says whether all is still well. */

static inline bool mlpc_gpu_is_well(const mlpc_gpu *gpu) {
    return gpu->failure.status == MLPC_OK;
}

bool mlpc_gpu_fail(mlpc_gpu *gpu, mlpc_status status, const char *format, ...) MLPC_PRINTF(3);
bool mlpc_gpu_check(mlpc_gpu *gpu, cudaError_t status, const char *call);
bool mlpc_gpu_check_blas(mlpc_gpu *gpu, cublasStatus_t status, const char *call);
bool mlpc_gpu_check_solver(mlpc_gpu *gpu, cusolverStatus_t status, const char *call);

/* These make the call only if all is well. */
#define MLPC_CUDA(gpu, call, ...)                                                                  \
    (mlpc_gpu_is_well(gpu) && mlpc_gpu_check(gpu, call(__VA_ARGS__), #call))
#define MLPC_CUBLAS(gpu, call, ...)                                                                \
    (mlpc_gpu_is_well(gpu) && mlpc_gpu_check_blas(gpu, call(__VA_ARGS__), #call))
#define MLPC_CUSOLVER(gpu, call, ...)                                                              \
    (mlpc_gpu_is_well(gpu) && mlpc_gpu_check_solver(gpu, call(__VA_ARGS__), #call))

/* queue.c */

/* Whole warps, that have about four of `count` items for each thread. */
size_t mlpc_threads_for(size_t count);
/* A block for each row; and blocks for a kernel that takes any grid. */
mlpc_grid mlpc_grid_of_rows(size_t rows, size_t width);
mlpc_grid mlpc_grid_of_items(size_t count);

mlpc_launch mlpc_launch_of(void (*kernel)(mlpc_cuda_job), mlpc_grid grid, const void *job,
                           size_t bytes);
cudaError_t mlpc_launch_on(const mlpc_launch *launch, cudaStream_t stream);
void mlpc_gpu_enqueue(mlpc_gpu *gpu, mlpc_launch launch);
#define MLPC_LAUNCH(gpu, kernel, grid, job)                                                        \
    mlpc_gpu_enqueue(gpu, mlpc_launch_of(kernel, grid, &(job), sizeof(job)))

/* Takes `bytes` of the tape for the caller to fill, or gives NULL. The next MLPC_TAPE_READERS
 * launches may read them at *device. */
void *mlpc_gpu_tape(mlpc_gpu *gpu, size_t bytes, const void **device);
/* Sends the queue, so that what is next put on the stream comes after it. */
bool mlpc_gpu_flush(mlpc_gpu *gpu);
/* Likewise at the end of a pass, which may be replayed. */
bool mlpc_gpu_end_pass(mlpc_gpu *gpu);
bool mlpc_gpu_wait(mlpc_gpu *gpu);
void mlpc_gpu_free_graphs(mlpc_gpu *gpu);

/* memory.c */

void *mlpc_gpu_allocate(mlpc_backend *self, mlpc_pool *pool, size_t bytes);
void mlpc_gpu_upload(mlpc_backend *self, void *buffer, const void *host, size_t bytes);
void mlpc_gpu_download(mlpc_backend *self, void *host, const void *buffer, size_t bytes);
void mlpc_gpu_copy(mlpc_backend *self, void *to, const void *from, size_t bytes);
size_t mlpc_gpu_free_bytes(mlpc_backend *self);
double mlpc_gpu_measure_bandwidth(mlpc_backend *self);
/* One operation's scratch, or NULL after a failure. */
void *mlpc_gpu_workspace(mlpc_gpu *gpu, size_t bytes);
/* Pinned host memory that kernels read at *device; or NULL, with the pool marked failed. */
void *mlpc_gpu_allocate_mapped(mlpc_gpu *gpu, mlpc_pool *pool, size_t bytes, void **device);

/* libraries.c. The first two flush the queue, and give false after a failure. */

bool mlpc_gpu_use_blas(mlpc_gpu *gpu);
bool mlpc_gpu_use_solver(mlpc_gpu *gpu);

/* out = op(left) × op(right) + keep × out, in full F32. */
void mlpc_gpu_gemm(mlpc_gpu *gpu, mlpc_operand out, mlpc_batch shape, float keep, mlpc_operand left,
                   mlpc_operand right, size_t depth);

/* matrix.c and mixers.c fill in their operations. */
void mlpc_gpu_add_products(mlpc_backend *backend);
void mlpc_gpu_add_mixers(mlpc_backend *backend);

static inline mlpc_cuda_norm mlpc_cuda_norm_of(const mlpc_norm *norm) {
    return norm != NULL ? (mlpc_cuda_norm){norm->weights, norm->biases, norm->epsilon}
                        : (mlpc_cuda_norm){0};
}

extern const mlpc_lookups mlpc_gpu_lookups;
extern const mlpc_fit_operations mlpc_gpu_fitting;

/* solver.c: two of the latter. */
void mlpc_gpu_factor(const mlpc_fitting *self, float *lower, mlpc_batch shape, const float *matrix,
                     const float *ridges, bool *factored);
void mlpc_gpu_eigenvectors(const mlpc_fitting *self, mlpc_pool *scratch, float *vectors,
                           mlpc_batch shape, const float *matrix, float *values);

#endif
