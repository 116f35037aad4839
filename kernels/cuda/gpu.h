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
    MLPC_TAPE_READERS = 5,
    MLPC_GRAPHS = 96,
    MLPC_STAGES = 4,
    MLPC_STAGE_BYTES = 2 << 20,
    MLPC_ARRIVALS = 4096,
    /* What the kernels that ask for it may share. Every GPU that we support has 99 KiB. */
    MLPC_MOST_SHARED_FLOATS = (96 << 10) / sizeof(float) - MLPC_REDUCTION_FLOATS,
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
    unsigned *arrivals; /* [MLPC_ARRIVALS]: zeros between launches, for blocks to count on */
    const bool *skipped_rows;

    char *staging;                   /* pinned: [MLPC_STAGES, MLPC_STAGE_BYTES] */
    cudaEvent_t copied[MLPC_STAGES]; /* each follows the latest copy from its stage */
    size_t next_stage;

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
/* The same in a lookup as alone, and so are the norm's sums. */
static inline size_t mlpc_norm_threads(size_t width) {
    return mlpc_min(mlpc_threads_for(width), MLPC_WIDE_THREADS);
}
/* A block for each row; and blocks for a kernel that takes any grid. */
mlpc_grid mlpc_grid_of_rows(size_t rows, size_t width);
mlpc_grid mlpc_grid_of_items(size_t count);

mlpc_launch mlpc_launch_of(void (*kernel)(mlpc_cuda_job), mlpc_grid grid, const void *job,
                           size_t bytes);
cudaError_t mlpc_launch_on(const mlpc_launch *launch, cudaStream_t stream);
void mlpc_gpu_enqueue(mlpc_gpu *gpu, mlpc_launch launch);
#define MLPC_LAUNCH(gpu, kernel, grid, job)                                                        \
    mlpc_gpu_enqueue(gpu, mlpc_launch_of(kernel, grid, &(job), sizeof(job)))

/* The latest launch's job, if it is of this kernel and still in the queue; else NULL. The caller
 * may take its work over, and drop it. */
const mlpc_cuda_job *mlpc_gpu_latest(const mlpc_gpu *gpu, void (*kernel)(mlpc_cuda_job));
static inline void mlpc_gpu_drop_latest(mlpc_gpu *gpu) {
    gpu->queued--;
}

/* Takes `bytes` of the tape for the caller to fill, or gives NULL. The next MLPC_TAPE_READERS
 * launches may read them at *device, if nothing flushes the queue before those. */
void *mlpc_gpu_tape(mlpc_gpu *gpu, size_t bytes, const void **device);
/* Sends the queue, so that what is next put on the stream comes after it. */
bool mlpc_gpu_flush(mlpc_gpu *gpu);
/* Likewise at the end of a pass, which may be replayed. */
bool mlpc_gpu_end_pass(mlpc_gpu *gpu);
bool mlpc_gpu_wait(mlpc_gpu *gpu);
void mlpc_gpu_free_graphs(mlpc_gpu *gpu);

/* memory.c */

/* Puts a copy on the stream, ahead of the queue. The caller may reuse `host` at once. */
void mlpc_gpu_send(mlpc_gpu *gpu, void *buffer, const void *host, size_t bytes);
void *mlpc_gpu_allocate(mlpc_backend *self, mlpc_pool *pool, size_t bytes);
void *mlpc_gpu_allocate_pinned(mlpc_backend *self, mlpc_pool *pool, size_t bytes);
void mlpc_gpu_upload(mlpc_backend *self, void *buffer, const void *host, size_t bytes);
void mlpc_gpu_download(mlpc_backend *self, void *host, const void *buffer, size_t bytes);
void mlpc_gpu_copy(mlpc_backend *self, void *to, const void *from, size_t bytes);
size_t mlpc_gpu_free_bytes(mlpc_backend *self);
double mlpc_gpu_measure_bandwidth(mlpc_backend *self);
/* One operation's scratch, or NULL after a failure. It may flush the queue. */
void *mlpc_gpu_workspace(mlpc_gpu *gpu, size_t bytes);
/* Pinned host memory that kernels read at *device; or NULL, with the pool marked failed. */
void *mlpc_gpu_allocate_mapped(mlpc_gpu *gpu, mlpc_pool *pool, size_t bytes, void **device);

/* libraries.c. The first two flush the queue, and give false after a failure. */

bool mlpc_gpu_use_blas(mlpc_gpu *gpu);
bool mlpc_gpu_use_solver(mlpc_gpu *gpu);

/* out = op(left) × op(right) + keep × out, in full F32. */
void mlpc_gpu_gemm(mlpc_gpu *gpu, mlpc_operand out, mlpc_batch shape, float keep, mlpc_operand left,
                   mlpc_operand right, size_t depth);

/* As mlpc_operand. Addresses, pitches and depths are multiples of 16 bytes, for the tensor cores.
 */
typedef struct mlpc_bf16_operand {
    const mlpc_bf16 *values;
    mlpc_orientation as;
    size_t pitch;
    size_t step;
} mlpc_bf16_operand;

void mlpc_gpu_gemm_bf16(mlpc_gpu *gpu, mlpc_operand out, mlpc_batch shape, mlpc_bf16_operand left,
                        mlpc_bf16_operand right, size_t depth);

struct mlpc_matrix {
    mlpc_cuda_matrix device;
    const float *factors; /* the device's; NULL unless it is calibrated */
    uint64_t encoding;    /* the same in matrices that read the same inputs */
};

/* The columns that are converted at a time: on the host when loading, or to BF16 for cuBLAS. */
static inline size_t mlpc_slab_columns(const mlpc_cuda_matrix *matrix) {
    const size_t tiles = (64 << 20) / (MLPC_TILE * matrix->stride * sizeof(mlpc_bf16));
    return mlpc_min(mlpc_max(tiles, 1) * MLPC_TILE, matrix->columns);
}

/* Each fills in the operations of its file. */
void mlpc_gpu_add_weights(mlpc_backend *backend);
void mlpc_gpu_add_products(mlpc_backend *backend);
void mlpc_gpu_add_attention(mlpc_backend *backend);
void mlpc_gpu_add_bounded_attention(mlpc_backend *backend);
void mlpc_gpu_add_delta_net(mlpc_backend *backend);

static inline mlpc_cuda_norm mlpc_cuda_norm_of(const mlpc_norm *norm) {
    return norm != NULL ? (mlpc_cuda_norm){norm->weights, norm->biases, norm->epsilon}
                        : (mlpc_cuda_norm){0};
}

extern const mlpc_lookups mlpc_gpu_lookups;
extern const mlpc_fit_operations mlpc_gpu_fitting;

/* solver.c: two of the latter. What cuSOLVER fails on goes to the host's algebra, if there is one.
 */
void mlpc_gpu_factor(const mlpc_fitting *self, float *lower, mlpc_batch shape, const float *matrix,
                     const float *ridges, bool *factored);
void mlpc_gpu_eigenvectors(const mlpc_fitting *self, mlpc_pool *scratch, float *vectors,
                           mlpc_batch shape, const float *matrix, float *values);

#endif
