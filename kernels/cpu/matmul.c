/* Products with weight matrices on the CPU. Threads share out their columns. */
#include <math.h>

#include "base/size.h"
#include "kernels/cpu/cpu.h"

enum {
    /* A block of input rows stays in the second-level cache while the weights stream past. */
    INPUT_BLOCK_BYTES = 192 << 10,
    MIN_BLOCK_ROWS = 30,
};

/* The rows of the next block. A short last one would wait on memory, so it joins the one before. */
static size_t block_rows(const mlpc_matrix *matrix, size_t left) {
    const size_t fitting = INPUT_BLOCK_BYTES / (matrix->depth * sizeof(float));
    const size_t block = mlpc_max(fitting / MIN_BLOCK_ROWS, 1) * MIN_BLOCK_ROWS;
    return left < block + block / 2 ? left : block;
}

/* A block of rows times a matrix. With neither `up` nor `activation`, a plain product. */
typedef struct block_product {
    mlpc_cpu *cpu;
    float *out;
    float *up_out;
    const float *in;
    size_t rows;
    const mlpc_matrix *matrix;
    const mlpc_matrix *up;
    const mlpc_activation *activation;
} block_product;

/* Of a thread's scratch, for one matrix: encoded rows, and then one that is being turned. */
static size_t encoding_floats(size_t rows, size_t depth) {
    return rows * mlpc_encoded_floats(depth) + mlpc_round_up(depth, MLPC_PANEL);
}

/* A product that has only its input. Each thread encodes a copy of its own, and so waits for none.
 * Unless it `encodes`, `scratch` has that copy already. */
static mlpc_product read_rows(const mlpc_kernels *kernels, const mlpc_matrix *matrix,
                              const float *in, size_t rows, float *scratch, bool encodes) {
    const mlpc_multiplier *multiplier = &kernels->multipliers[matrix->type->panels];
    const size_t depth = matrix->depth;
    if (multiplier->encode == NULL) {
        return (mlpc_product){.in = in, .in_stride = depth, .rows = rows, .depth = depth};
    }
    const size_t stride = mlpc_encoded_floats(depth);
    float *turned = scratch + rows * stride;
    for (size_t row = 0; encodes && row < rows; row++, in += depth) {
        if (matrix->factors != NULL) {
            kernels->hadamard(turned, in, matrix->factors, depth);
        }
        multiplier->encode(scratch + row * stride, matrix->factors != NULL ? turned : in, depth);
    }
    return (mlpc_product){.in = scratch, .in_stride = stride, .rows = rows, .depth = depth};
}

/* Computes the columns of a range of panels, and says where they are. */
static mlpc_product multiply_panels(const mlpc_kernels *kernels, mlpc_product product, float *out,
                                    const mlpc_matrix *matrix, mlpc_indices range,
                                    size_t later_panels) {
    const size_t first = range.first * MLPC_PANEL;
    product.out = out + first;
    product.out_stride = matrix->columns;
    product.panels = matrix->panels + range.first * matrix->panel_bytes;
    product.panel_stride = matrix->panel_bytes;
    product.columns = mlpc_min(range.end * MLPC_PANEL, matrix->columns) - first;
    product.later_panels = later_panels;
    product.bits = matrix->type->bits;
    kernels->multipliers[matrix->type->panels].matmul(&product);
    for (size_t row = 0; matrix->biases != NULL && row < product.rows; row++) {
        float *sums = product.out + row * product.out_stride;
        kernels->add_scaled(sums, sums, 1, matrix->biases + first, product.columns);
    }
    return product;
}

static void multiply_range(void *context, mlpc_indices range) {
    const block_product *job = context;
    const mlpc_kernels *kernels = job->cpu->backend.kernels;
    const size_t stride = job->matrix->columns;
    float *scratch = mlpc_cpu_scratch(job->cpu, range.thread);
    mlpc_product block =
        read_rows(kernels, job->matrix, job->in, job->rows, scratch, range.is_first);
    const size_t later = mlpc_divide_up(stride, MLPC_PANEL) - range.end;
    const mlpc_product done = multiply_panels(kernels, block, job->out, job->matrix, range, later);
    if (job->up != NULL && job->up->encoding != job->matrix->encoding) {
        block = read_rows(kernels, job->up, job->in, job->rows,
                          scratch + encoding_floats(job->rows, block.depth), range.is_first);
    }
    if (job->up != NULL) {
        const float *ups = multiply_panels(kernels, block, job->up_out, job->up, range, later).out;
        for (size_t offset = 0; offset < job->rows * stride; offset += stride) {
            mlpc_activate_gated(kernels, done.out + offset, ups + offset, *job->activation,
                                done.columns);
        }
        return;
    }
    for (size_t row = 0; job->activation != NULL && row < job->rows; row++) {
        kernels->activate(done.out + row * stride, *job->activation, done.columns);
    }
}

static void matmul(mlpc_cpu *cpu, float *out, float *scratch, const float *in,
                   const mlpc_matrix *matrix, const mlpc_matrix *up,
                   const mlpc_activation *activation, size_t rows) {
    if (cpu->observer.see != NULL) {
        cpu->observer.see(cpu->observer.context, matrix, up, in, rows);
    }
    const size_t most_rows = mlpc_min(rows, 2 * block_rows(matrix, SIZE_MAX));
    if (!mlpc_cpu_reserve_scratch(cpu, (up != NULL ? 2 : 1) *
                                           encoding_floats(most_rows, matrix->depth))) {
        return;
    }
    const mlpc_loop panels = {cpu->backend.threads, mlpc_divide_up(matrix->columns, MLPC_PANEL),
                              .grain = MLPC_BAND_PANELS};
    block_product job = {.cpu = cpu, .matrix = matrix, .up = up, .activation = activation};
    for (size_t row = 0; row < rows; row += job.rows) {
        job.out = out + row * matrix->columns;
        job.up_out = up != NULL ? scratch + row * matrix->columns : NULL;
        job.in = in + row * matrix->depth;
        job.rows = block_rows(matrix, rows - row);
        mlpc_parallel_loop(panels, multiply_range, &job);
    }
}

void mlpc_cpu_matmul(mlpc_backend *self, float *out, const float *in, const mlpc_matrix *matrix,
                     size_t rows) {
    matmul((mlpc_cpu *)self, out, NULL, in, matrix, NULL, NULL, rows);
}

void mlpc_cpu_matmul_gated(mlpc_backend *self, float *out, float *scratch, const float *in,
                           const mlpc_matrix *gate, const mlpc_matrix *up,
                           mlpc_activation activation, size_t rows) {
    matmul((mlpc_cpu *)self, out, scratch, in, gate, up, &activation, rows);
}

void mlpc_cpu_matmul_activated(mlpc_backend *self, float *out, const float *in,
                               const mlpc_matrix *matrix, mlpc_activation activation, size_t rows) {
    matmul((mlpc_cpu *)self, out, NULL, in, matrix, NULL, &activation, rows);
}

typedef struct refinement {
    mlpc_cpu *cpu;
    float *out;
    const float *in;
    const mlpc_matrix *matrix;
    const float *margins;
    bool are_relative;
} refinement;

static void refine_rows(void *context, mlpc_indices range) {
    const refinement *job = context;
    const mlpc_kernels *kernels = job->cpu->backend.kernels;
    const mlpc_matrix *matrix = job->matrix;
    const size_t columns = matrix->columns;
    for (size_t row = range.first; row < range.end; row++) {
        float *out = job->out + row * columns;
        const float *in = job->in + row * matrix->depth;
        const float unit = job->are_relative ? sqrtf(kernels->dot(in, in, matrix->depth)) : 1;
        const float least = out[kernels->argmax(out, columns)] - job->margins[row] * unit;
        const mlpc_product product =
            read_rows(kernels, matrix, in, 1, mlpc_cpu_scratch(job->cpu, range.thread), true);
        for (size_t column = 0;
             (column += kernels->find(out + column, least, columns - column)) < columns;) {
            const size_t panel = column / MLPC_PANEL;
            multiply_panels(kernels, product, out, matrix, (mlpc_indices){panel, .end = panel + 1},
                            0);
            column = mlpc_min((panel + 1) * MLPC_PANEL, columns);
        }
    }
}

void mlpc_cpu_refine(mlpc_backend *self, float *out, const float *in, const mlpc_matrix *matrix,
                     const float *margins, bool are_relative, size_t rows) {
    mlpc_cpu *cpu = (mlpc_cpu *)self;
    if (mlpc_cpu_reserve_scratch(cpu, encoding_floats(1, matrix->depth))) {
        mlpc_parallel_for(self->threads, rows, refine_rows,
                          &(refinement){cpu, out, in, matrix, margins, are_relative});
    }
}
