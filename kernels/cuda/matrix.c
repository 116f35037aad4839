/* Weight matrices on the GPU. A few rows go through our own kernel, which can skip them on the
 * device; more go through cuBLAS, with their inputs rounded to BF16. */
#include "base/threads.h"
#include "kernels/cuda/gpu.h"

/* Of BF16 weights that are converted at a time: on the host when loading, or from INT8. */
enum { SLAB_BYTES = 64 << 20, WARPS = 8, CUBLAS_ALIGNMENT = 256 };

_Static_assert((int)MLPC_SCALE_GROUP == (int)MLPC_GROUP, "INT8 weights are those of the CPU");
_Static_assert(MLPC_FIRST_CALIBRATED == 2, "a matrix with scales is INT8, and any other BF16");

struct mlpc_matrix {
    mlpc_cuda_matrix device;
};

static size_t slab_rows(const mlpc_cuda_matrix *matrix) {
    return mlpc_min(mlpc_max(SLAB_BYTES / (matrix->stride * sizeof(mlpc_bf16)), 1),
                    matrix->columns);
}

static size_t value_bytes(const mlpc_cuda_matrix *matrix) {
    return matrix->scales != NULL ? sizeof(int8_t) : sizeof(mlpc_bf16);
}

static void convert_row(const mlpc_cuda_matrix *matrix, void *values, mlpc_bf16 *scales,
                        const mlpc_weights *part, size_t row) {
    const size_t depth = matrix->depth;
    if (matrix->scales == NULL) {
        mlpc_floats_round(values, part->values, part->dtype, row * depth, depth);
        return;
    }
    for (size_t done = 0; done < depth; done += MLPC_GROUP) {
        *scales++ = mlpc_quantise_group((int8_t *)values + done, part->values, part->dtype,
                                        row * depth + done, mlpc_min(MLPC_GROUP, depth - done));
    }
}

typedef struct conversion {
    const mlpc_cuda_matrix *matrix;
    char *values;
    mlpc_bf16 *scales;
    const mlpc_weights *part;
    size_t first_row;
} conversion;

static void convert_rows(void *context, mlpc_indices range) {
    const conversion *job = context;
    const size_t stride = job->matrix->stride;
    for (size_t row = range.first; row < range.end; row++) {
        convert_row(job->matrix, job->values + row * stride * value_bytes(job->matrix),
                    job->scales + row * (stride / MLPC_GROUP), job->part, job->first_row + row);
    }
}

/* `first` is the part's place in the matrix. */
static bool upload_part(mlpc_backend *self, const mlpc_cuda_matrix *matrix,
                        const mlpc_weights *part, size_t first) {
    const size_t row_bytes = matrix->stride * value_bytes(matrix);
    const size_t groups = matrix->stride / MLPC_GROUP;
    const size_t slab = slab_rows(matrix);
    mlpc_pool pool = {0};
    char *values = mlpc_pool_alloc(&pool, slab, row_bytes);
    mlpc_bf16 *scales = MLPC_NEW(&pool, mlpc_bf16, slab * groups);
    const bool has_room = !pool.failed;
    for (size_t done = 0; has_room && done < part->rows; done += slab) {
        const size_t rows = mlpc_min(slab, part->rows - done);
        mlpc_parallel_for(self->threads, rows, convert_rows,
                          &(conversion){matrix, values, scales, part, done});
        self->upload(self, (char *)matrix->values + (first + done) * row_bytes, values,
                     rows * row_bytes);
        if (matrix->scales != NULL) {
            self->upload(self, (mlpc_bf16 *)matrix->scales + (first + done) * groups, scales,
                         rows * groups * sizeof *scales);
        }
    }
    if (part->biases != NULL) {
        self->upload(self, (float *)matrix->biases + first, part->biases,
                     part->rows * sizeof(float));
    }
    mlpc_pool_clear(&pool);
    return has_room;
}

static const mlpc_matrix *load_matrix(mlpc_backend *self, const mlpc_weights *parts,
                                      size_t part_count, size_t depth, mlpc_weight_type type) {
    mlpc_pool *pool = ((mlpc_gpu *)self)->pool;
    mlpc_matrix *loaded = MLPC_NEW(pool, mlpc_matrix, 1);
    mlpc_cuda_matrix matrix = {.depth = depth, .stride = mlpc_round_up(depth, MLPC_GROUP)};
    bool has_biases = false;
    for (size_t part = 0; part < part_count; part++) {
        matrix.columns += parts[part].rows;
        has_biases |= parts[part].biases != NULL;
    }
    const size_t count = matrix.columns * matrix.stride;
    const size_t scale_bytes =
        type == MLPC_WEIGHTS_INT8 ? count / MLPC_GROUP * sizeof(mlpc_bf16) : 0;
    matrix.scales = scale_bytes > 0 ? self->allocate(self, pool, scale_bytes) : NULL;
    matrix.values = self->allocate(self, pool, count * value_bytes(&matrix));
    matrix.biases = has_biases ? self->allocate(self, pool, matrix.columns * sizeof(float)) : NULL;
    for (size_t part = 0, first = 0; !pool->failed && part < part_count;
         first += parts[part++].rows) {
        pool->failed = !upload_part(self, &matrix, &parts[part], first);
    }
    if (pool->failed) {
        return NULL;
    }
    self->matrix_bytes += count * value_bytes(&matrix) + scale_bytes;
    loaded->device = matrix;
    return loaded;
}

static void narrow(mlpc_gpu *gpu, mlpc_narrow_job job) {
    MLPC_LAUNCH(gpu, mlpc_kernel_narrow, mlpc_grid_of_items(job.rows * job.matrix.stride), job);
}

/* `slab` has room for a slab of the matrix in BF16, if that is in INT8. */
static void multiply_by_cublas(mlpc_gpu *gpu, float *out, const mlpc_bf16 *in,
                               const mlpc_cuda_matrix *matrix, mlpc_bf16 *slab, size_t rows) {
    const float one = 1;
    const float zero = 0;
    const bool is_int8 = matrix->scales != NULL;
    const size_t step = is_int8 ? slab_rows(matrix) : matrix->columns;
    const int stride = (int)matrix->stride;
    for (size_t first = 0; first < matrix->columns; first += step) {
        const size_t columns = mlpc_min(step, matrix->columns - first);
        if (is_int8) {
            narrow(gpu, (mlpc_narrow_job){slab, NULL, *matrix, first, columns});
        }
        mlpc_gpu_use_blas(gpu);
        (void)MLPC_CUBLAS(gpu, cublasGemmEx, gpu->blas, CUBLAS_OP_T, CUBLAS_OP_N, (int)columns,
                          (int)rows, stride, &one, is_int8 ? slab : matrix->values, CUDA_R_16BF,
                          stride, in, CUDA_R_16BF, stride, &zero, out + first, CUDA_R_32F,
                          (int)matrix->columns, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    }
}

static void multiply_many(mlpc_gpu *gpu, mlpc_product_job job, float *scratch) {
    const mlpc_cuda_matrix *matrix = &job.matrix;
    const size_t inputs = mlpc_round_up(job.rows * matrix->stride, CUBLAS_ALIGNMENT);
    const size_t weights = matrix->scales != NULL ? slab_rows(matrix) * matrix->stride : 0;
    mlpc_bf16 *in = mlpc_gpu_workspace(gpu, (inputs + weights) * sizeof *in);
    if (in == NULL) {
        return;
    }
    narrow(gpu, (mlpc_narrow_job){in, job.in, *matrix, 0, job.rows});
    multiply_by_cublas(gpu, job.out, in, matrix, in + inputs, job.rows);
    if (job.up.values != NULL) {
        multiply_by_cublas(gpu, scratch, in, &job.up, in + inputs, job.rows);
    }
    if (matrix->biases != NULL || job.activation != MLPC_NO_ACTIVATION) {
        job.in = scratch;
        MLPC_LAUNCH(gpu, mlpc_kernel_finish_product, mlpc_grid_of_items(job.rows * matrix->columns),
                    job);
    }
}

static void run(mlpc_backend *self, float *out, float *scratch, const float *in,
                const mlpc_matrix *matrix, const mlpc_matrix *up, size_t activation, size_t rows) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    mlpc_product_job job = {.in = in,
                            .skipped = gpu->skipped_rows,
                            .matrix = matrix->device,
                            .up = up != NULL ? up->device : (mlpc_cuda_matrix){0},
                            .activation = activation,
                            .rows = rows};
    job.out = out;
    if (rows > self->skippable_rows) {
        multiply_many(gpu, job, scratch);
    } else {
        const mlpc_grid grid = {mlpc_divide_up(job.matrix.columns, WARPS), 1,
                                (size_t)WARPS * MLPC_WARP, 0};
        MLPC_LAUNCH(gpu, mlpc_kernel_multiply, grid, job);
    }
}

static void matmul(mlpc_backend *self, float *out, const float *in, const mlpc_matrix *matrix,
                   size_t rows) {
    run(self, out, NULL, in, matrix, NULL, MLPC_NO_ACTIVATION, rows);
}

static void matmul_gated(mlpc_backend *self, float *out, float *scratch, const float *in,
                         const mlpc_matrix *gate, const mlpc_matrix *up, mlpc_activation activation,
                         size_t rows) {
    run(self, out, scratch, in, gate, up, activation, rows);
}

static void matmul_activated(mlpc_backend *self, float *out, const float *in,
                             const mlpc_matrix *matrix, mlpc_activation activation, size_t rows) {
    run(self, out, NULL, in, matrix, NULL, activation, rows);
}

static void skip_rows(mlpc_backend *self, const bool *mask) {
    ((mlpc_gpu *)self)->skipped_rows = mask;
}

void mlpc_gpu_add_products(mlpc_backend *backend) {
    backend->load_matrix = load_matrix;
    backend->matmul = matmul;
    backend->matmul_gated = matmul_gated;
    backend->matmul_activated = matmul_activated;
    backend->skippable_rows = MLPC_FEW_ROWS;
    backend->skip_rows = skip_rows;
}
