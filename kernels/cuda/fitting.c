/* Fitting's operations on our kernels and on cuBLAS. */
#include "base/threads.h"
#include "kernels/cuda/gpu.h"

enum { STREAMED_BYTES = 32 << 20, COLUMN_THREADS = 64 };

static mlpc_gpu *gpu_of(const mlpc_fitting *self) {
    return (mlpc_gpu *)self->device;
}

static void launch_gather(mlpc_gpu *gpu, mlpc_gather_job job, size_t count) {
    MLPC_LAUNCH(gpu, mlpc_kernel_gather, mlpc_grid_of_rows(count, job.width), job);
}

typedef struct picking {
    mlpc_bf16 *packed;
    const mlpc_bf16 *all;
    const uint32_t *picks;
    size_t width;
} picking;

static void pick_rows(void *context, mlpc_indices range) {
    const picking *job = context;
    const size_t row_bytes = job->width * sizeof *job->all;
    for (size_t row = range.first; row < range.end; row++) {
        if (job->picks[row] == MLPC_NO_ROW) {
            memset(job->packed + row * job->width, 0, row_bytes);
        } else {
            memcpy(job->packed + row * job->width, job->all + job->picks[row] * job->width,
                   row_bytes);
        }
    }
}

/* The host packs some rows while the GPU widens those before. */
static void stream_rows(mlpc_gpu *gpu, mlpc_gather_job job, const uint32_t *picks, size_t count) {
    const mlpc_bf16 *all = job.values;
    const size_t row_bytes = job.width * sizeof *all;
    const size_t block = mlpc_min(mlpc_max(STREAMED_BYTES / row_bytes, 1), count);
    mlpc_pool pool = {0};
    mlpc_bf16 *packed = mlpc_pool_alloc(&pool, block, row_bytes);
    void *buffer = mlpc_gpu_workspace(gpu, block * row_bytes);
    if (packed == NULL) {
        mlpc_gpu_fail(gpu, MLPC_ERROR_MEMORY, "the host has no memory to send it rows; free some");
    }
    job.values = buffer;
    for (size_t first = 0; packed != NULL && buffer != NULL && first < count; first += block) {
        const size_t rows = mlpc_min(block, count - first);
        mlpc_parallel_for(gpu->backend.threads, rows, pick_rows,
                          &(picking){packed, all, picks + first, job.width});
        mlpc_gpu_upload(&gpu->backend, buffer, packed, rows * row_bytes);
        launch_gather(gpu, job, rows);
        job.out += rows * job.width;
    }
    mlpc_pool_clear(&pool);
}

static void gather(const mlpc_fitting *self, float *out, const mlpc_row_store *store,
                   const uint32_t *picks, size_t count, const float *offset) {
    mlpc_gpu *gpu = gpu_of(self);
    mlpc_gather_job job = {NULL, store->values, NULL, offset, store->width};
    job.out = out;
    if (!store->on_device) {
        stream_rows(gpu, job, picks, count);
        return;
    }
    uint32_t *buffer = mlpc_gpu_workspace(gpu, count * sizeof *picks);
    if (buffer != NULL) {
        mlpc_gpu_upload(self->device, buffer, picks, count * sizeof *picks);
        job.picks = buffer;
        launch_gather(gpu, job, count);
    }
}

static void launch_on_rows(const mlpc_fitting *self, void (*kernel)(mlpc_cuda_job),
                           mlpc_batch shape, mlpc_batch_job job) {
    job.rows = shape.rows;
    job.columns = shape.columns;
    MLPC_LAUNCH(gpu_of(self), kernel, mlpc_grid_of_rows(shape.count * shape.rows, shape.columns),
                job);
}

static void centre(const mlpc_fitting *self, float *values, mlpc_batch shape, float *means,
                   const float *weights, float unit) {
    const mlpc_grid grid = {shape.count, mlpc_divide_up(shape.columns, COLUMN_THREADS),
                            COLUMN_THREADS, 0};
    MLPC_LAUNCH(gpu_of(self), mlpc_kernel_centre, grid,
                ((mlpc_batch_job){.values = values,
                                  .in = weights,
                                  .results = means,
                                  .rows = shape.rows,
                                  .columns = shape.columns,
                                  .unit = unit}));
}

static void divide_by_roots(const mlpc_fitting *self, float *values, mlpc_batch shape,
                            const float *energies) {
    launch_on_rows(self, mlpc_kernel_divide_by_roots, shape,
                   (mlpc_batch_job){.values = values, .in = energies});
}

static void quantise(const mlpc_fitting *self, float *values, mlpc_batch shape, int8_t *out,
                     float *scales) {
    launch_on_rows(self, mlpc_kernel_quantise, shape,
                   (mlpc_batch_job){.values = values, .results = scales, .integers = out});
}

static void choose(const mlpc_fitting *self, float *scores, mlpc_batch shape, const float *energies,
                   uint32_t *chosen) {
    launch_on_rows(self, mlpc_kernel_choose, shape,
                   (mlpc_batch_job){.values = scores, .in = energies, .chosen = chosen});
}

/* Matrices that are [rows, columns] once they are oriented. */
static mlpc_operand dense(const float *values, mlpc_orientation as, size_t rows, size_t columns) {
    return (mlpc_operand){values, as, as == MLPC_AS_IS ? columns : rows, rows * columns};
}

static void matmul(const mlpc_fitting *self, float *out, mlpc_batch shape, const float *left,
                   mlpc_orientation left_as, const float *right, mlpc_orientation right_as,
                   size_t depth) {
    mlpc_gpu_gemm(gpu_of(self), dense(out, MLPC_AS_IS, shape.rows, shape.columns), shape, 0,
                  dense(left, left_as, shape.rows, depth),
                  dense(right, right_as, depth, shape.columns), depth);
}

/* syrk has no batched form. */
static void gram(const mlpc_fitting *self, float *out, mlpc_batch shape, float keep,
                 const float *matrix, mlpc_orientation as, size_t depth) {
    const size_t size = shape.rows;
    mlpc_gpu_gemm(gpu_of(self), dense(out, MLPC_AS_IS, size, size), shape, keep,
                  dense(matrix, as, size, depth),
                  dense(matrix, as == MLPC_AS_IS ? MLPC_TRANSPOSED : MLPC_AS_IS, depth, size),
                  depth);
}

/* One call for each matrix, since trsm's batched form is meant for tiny ones. None is waited for.
 */
static void divide_right(const mlpc_fitting *self, float *values, mlpc_batch shape,
                         const float *lower, mlpc_orientation as) {
    mlpc_gpu *gpu = gpu_of(self);
    const size_t size = shape.columns;
    const float one = 1;
    for (size_t item = 0; item < shape.count && mlpc_gpu_use_blas(gpu); item++) {
        (void)MLPC_CUBLAS(gpu, cublasStrsm, gpu->blas, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_UPPER,
                          as == MLPC_AS_IS ? CUBLAS_OP_N : CUBLAS_OP_T, CUBLAS_DIAG_NON_UNIT,
                          (int)size, (int)shape.rows, &one, lower + item * size * size, (int)size,
                          values + item * shape.rows * size, (int)size);
    }
}

const mlpc_fit_operations mlpc_gpu_fitting = {.gather = gather,
                                              .centre = centre,
                                              .divide_by_roots = divide_by_roots,
                                              .quantise = quantise,
                                              .choose = choose,
                                              .matmul = matmul,
                                              .gram = gram,
                                              .divide_right = divide_right,
                                              .factor = mlpc_gpu_factor,
                                              .eigenvectors = mlpc_gpu_eigenvectors};
