/* Products with weights. A few rows go through our own kernel, which can skip them on the device;
 * more go through cuBLAS, with their inputs and weights rounded to BF16. */
#include "kernels/cuda/gpu.h"

enum { ALIGNMENT = 256 };

/* A matrix and, if it is gated, `up`; each with its inputs as it reads them. */
typedef struct operands {
    const mlpc_matrix *matrices[2];
    const void *inputs[2];
    mlpc_bf16 *slab; /* room for some columns in BF16 */
} operands;

static bool spills(const mlpc_matrix *matrix) {
    return matrix->factors != NULL && matrix->device.depth > MLPC_MOST_SHARED_FLOATS;
}

static void encode(mlpc_gpu *gpu, void *out, const float *in, const mlpc_matrix *matrix,
                   size_t rows, bool is_few, void *spill) {
    const size_t depth = matrix->device.depth;
    const mlpc_encode_job job = {.out = out,
                                 .in = in,
                                 .factors = matrix->factors,
                                 .spill = spills(matrix) ? spill : NULL,
                                 .skipped = gpu->skipped_rows,
                                 .in_int8 = is_few,
                                 .depth = depth,
                                 .stride = matrix->device.stride};
    mlpc_grid grid = mlpc_grid_of_rows(rows, depth);
    grid.shared_floats = matrix->factors != NULL && !spills(matrix) ? depth : 0;
    MLPC_LAUNCH(gpu, mlpc_kernel_encode, grid, job);
}

/* The workspace holds both matrices' inputs, and then a slab or the rows that spill. */
static bool prepare(mlpc_gpu *gpu, operands *self, const float *in, size_t rows, bool is_few) {
    const size_t count = self->matrices[1] != NULL ? 2 : 1;
    size_t input_bytes = 0;
    size_t spare_bytes = 0;
    for (size_t index = 0; index < count; index++) {
        const mlpc_matrix *matrix = self->matrices[index];
        const size_t row_bytes = matrix->device.stride * sizeof(mlpc_bf16);
        if (!is_few || matrix->factors != NULL) {
            input_bytes = mlpc_max(input_bytes, mlpc_round_up(rows * row_bytes, ALIGNMENT));
        }
        if (!is_few && matrix->device.bits < 16) {
            spare_bytes = mlpc_max(spare_bytes, mlpc_slab_columns(&matrix->device) * row_bytes);
        }
        spare_bytes = mlpc_max(spare_bytes, spills(matrix) ? 2 * rows * row_bytes : 0);
        self->inputs[index] = in;
    }
    char *workspace =
        input_bytes > 0 ? mlpc_gpu_workspace(gpu, count * input_bytes + spare_bytes) : NULL;
    for (size_t index = 0; workspace != NULL && index < count; index++) {
        const mlpc_matrix *matrix = self->matrices[index];
        self->slab = (mlpc_bf16 *)(workspace + count * input_bytes);
        if (index > 0 && matrix->encoding == self->matrices[0]->encoding) {
            self->inputs[index] = self->inputs[0];
        } else if (!is_few || matrix->factors != NULL) {
            self->inputs[index] = workspace + index * input_bytes;
            encode(gpu, workspace + index * input_bytes, in, matrix, rows, is_few, self->slab);
        }
    }
    return mlpc_gpu_is_well(gpu);
}

static void multiply_by_cublas(mlpc_gpu *gpu, const float *out, const operands *self, size_t index,
                               size_t rows) {
    const mlpc_cuda_matrix *matrix = &self->matrices[index]->device;
    const size_t stride = matrix->stride;
    const bool is_narrow = matrix->bits < 16;
    const size_t step = is_narrow ? mlpc_slab_columns(matrix) : matrix->columns;
    for (size_t first = 0; first < matrix->columns; first += step) {
        const size_t columns = mlpc_min(step, matrix->columns - first);
        if (is_narrow) {
            MLPC_LAUNCH(gpu, mlpc_kernel_widen, mlpc_grid_of_items(columns * stride / 8),
                        ((mlpc_widen_job){self->slab, *matrix, first, columns}));
        }
        mlpc_gpu_gemm_bf16(gpu, (mlpc_operand){out + first, MLPC_AS_IS, matrix->columns, 0},
                           (mlpc_batch){1, rows, columns},
                           (mlpc_bf16_operand){self->inputs[index], MLPC_AS_IS, stride, 0},
                           (mlpc_bf16_operand){is_narrow ? self->slab : matrix->values,
                                               MLPC_TRANSPOSED, stride, 0},
                           stride);
    }
}

static void multiply_few(mlpc_gpu *gpu, mlpc_product_job job) {
    const size_t matrices = job.up.values != NULL ? 2 : 1;
    const size_t warps = mlpc_min(matrices * mlpc_divide_up(job.matrix.depth, MLPC_PRODUCT_STEP),
                                  MLPC_BLOCK_THREADS / MLPC_WARP);
    const mlpc_grid grid = {mlpc_divide_up(job.matrix.columns, MLPC_TILE), 1, warps * MLPC_WARP,
                            warps * MLPC_FEW_ROWS * MLPC_TILE};
    MLPC_LAUNCH(gpu, mlpc_kernel_multiply, grid, job);
}

static void run(mlpc_backend *self, float *out, const float *scratch, const float *in,
                const mlpc_matrix *matrix, const mlpc_matrix *up, size_t activation, size_t rows) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    const bool is_few = rows <= self->skippable_rows;
    operands ready = {.matrices = {matrix, up}};
    if (rows == 0 || !prepare(gpu, &ready, in, rows, is_few)) {
        return;
    }
    mlpc_product_job job = {.in = ready.inputs[0],
                            .up_in = is_few ? ready.inputs[1] : scratch,
                            .skipped = gpu->skipped_rows,
                            .matrix = matrix->device,
                            .up = up != NULL ? up->device : (mlpc_cuda_matrix){0},
                            .activation = activation,
                            .rows = rows};
    job.out = out;
    if (is_few) {
        multiply_few(gpu, job);
        return;
    }
    multiply_by_cublas(gpu, out, &ready, 0, rows);
    if (up != NULL) {
        multiply_by_cublas(gpu, scratch, &ready, 1, rows);
    }
    if (job.matrix.biases != NULL || activation != MLPC_NO_ACTIVATION) {
        const size_t threads = mlpc_threads_for(job.matrix.columns);
        const mlpc_grid grid = {rows, mlpc_divide_up(job.matrix.columns, threads), threads, 0};
        MLPC_LAUNCH(gpu, mlpc_kernel_finish_product, grid, job);
    }
}

static void matmul(mlpc_backend *self, float *out, const float *in, const mlpc_matrix *matrix,
                   size_t rows) {
    run(self, out, NULL, in, matrix, NULL, MLPC_NO_ACTIVATION, rows);
}

// NOLINTNEXTLINE(readability-non-const-parameter): cuBLAS writes `scratch`
static void matmul_gated(mlpc_backend *self, float *out, float *scratch, const float *in,
                         const mlpc_matrix *gate, const mlpc_matrix *up, mlpc_activation activation,
                         size_t rows) {
    run(self, out, scratch, in, gate, up, activation, rows);
}

static void matmul_activated(mlpc_backend *self, float *out, const float *in,
                             const mlpc_matrix *matrix, mlpc_activation activation, size_t rows) {
    run(self, out, NULL, in, matrix, NULL, activation, rows);
}

static void refine(mlpc_backend *self, float *out, const float *in, const mlpc_matrix *matrix,
                   const float *margins, bool are_relative, size_t rows) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    const mlpc_cuda_matrix *device = &matrix->device;
    const void *taped;
    float *floors = mlpc_gpu_workspace(gpu, rows * sizeof *floors);
    if (floors == NULL) {
        return;
    }
    memcpy(mlpc_gpu_tape(gpu, rows * sizeof *margins, &taped), margins, rows * sizeof *margins);
    MLPC_LAUNCH(gpu, mlpc_kernel_find_floors, mlpc_grid_of_rows(rows, device->columns),
                ((mlpc_floor_job){floors, out, taped, are_relative ? in : NULL, device->columns,
                                  device->depth}));
    multiply_few(gpu, (mlpc_product_job){.out = out,
                                         .in = in,
                                         .floors = floors,
                                         .matrix = *device,
                                         .activation = MLPC_NO_ACTIVATION,
                                         .rows = rows});
}

static void skip_rows(mlpc_backend *self, const bool *mask) {
    ((mlpc_gpu *)self)->skipped_rows = mask;
}

void mlpc_gpu_add_products(mlpc_backend *backend) {
    backend->matmul = matmul;
    backend->matmul_gated = matmul_gated;
    backend->matmul_activated = matmul_activated;
    backend->refine = refine;
    backend->skippable_rows = MLPC_FEW_ROWS;
    backend->skip_rows = skip_rows;
}
