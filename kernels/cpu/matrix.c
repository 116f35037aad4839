/* Weight matrices on the CPU. They are repacked once into panels, which serve one row and many
 * alike, and lie on huge pages, since decoding streams through all of them for every token. */
#include <stdlib.h>
#include <sys/mman.h>

#include "base/size.h"
#include "kernels/cpu/cpu.h"

enum {
    HUGE_PAGE = 2 << 20,
    ARENA_BYTES = 64 << 20,
    /* A block of input rows stays in the second-level cache while the weights stream past. */
    INPUT_BLOCK_BYTES = 192 << 10,
    MIN_BLOCK_ROWS = 30,
};

struct mlpc_matrix {
    const mlpc_weight_traits *type;
    char *panels;
    size_t panel_bytes;
    size_t columns;
    size_t depth;
    float *biases; /* [columns], or NULL */
};

void *mlpc_cpu_allocate_huge(size_t bytes) {
    const size_t size = mlpc_round_up(bytes, HUGE_PAGE);
    void *memory = aligned_alloc(HUGE_PAGE, size);
    if (memory != NULL) {
        madvise(memory, size, MADV_HUGEPAGE);
    }
    return memory;
}

static char *take_from_arena(mlpc_cpu *cpu, size_t bytes) {
    if (bytes > cpu->arena_left) {
        const size_t size = mlpc_round_up(mlpc_max(bytes, ARENA_BYTES), HUGE_PAGE);
        char *arena = mlpc_pool_adopt(cpu->pool, mlpc_cpu_allocate_huge(size), free);
        if (arena == NULL) {
            return NULL;
        }
        cpu->arena = arena;
        cpu->arena_left = size;
    }
    cpu->arena += bytes;
    cpu->arena_left -= bytes;
    return cpu->arena - bytes;
}

static void pack_panel(const mlpc_matrix *matrix, size_t index, const mlpc_weights *parts) {
    char *panel = matrix->panels + index * matrix->panel_bytes;
    const size_t columns = mlpc_min(MLPC_PANEL, matrix->columns - index * MLPC_PANEL);
    if (columns < MLPC_PANEL) {
        memset(panel, 0, matrix->panel_bytes);
    }
    for (size_t column = 0; column < columns; column++) {
        size_t row = index * MLPC_PANEL + column;
        const mlpc_weights *part = parts;
        for (; row >= part->rows; part++) {
            row -= part->rows;
        }
        matrix->type->pack(panel, column, part->values, part->dtype, row * matrix->depth,
                           matrix->depth);
    }
}

typedef struct packing {
    const mlpc_matrix *matrix;
    const mlpc_weights *parts;
} packing;

static void pack_panels(void *context, mlpc_indices range) {
    const packing *job = context;
    for (size_t panel = range.first; panel < range.end; panel++) {
        pack_panel(job->matrix, panel, job->parts);
    }
}

static bool stack_biases(mlpc_pool *pool, mlpc_matrix *matrix, const mlpc_weights *parts,
                         size_t part_count) {
    for (size_t part = 0, column = 0; part < part_count; column += parts[part++].rows) {
        if (parts[part].biases == NULL) {
            continue;
        }
        matrix->biases =
            matrix->biases != NULL ? matrix->biases : MLPC_NEW(pool, float, matrix->columns);
        if (matrix->biases == NULL) {
            return false;
        }
        memcpy(matrix->biases + column, parts[part].biases, parts[part].rows * sizeof(float));
    }
    return true;
}

const mlpc_matrix *mlpc_cpu_load_matrix(mlpc_backend *self, const mlpc_weights *parts,
                                        size_t part_count, size_t depth, mlpc_weight_type type) {
    mlpc_cpu *cpu = (mlpc_cpu *)self;
    mlpc_matrix *matrix = MLPC_NEW(cpu->pool, mlpc_matrix, 1);
    if (matrix == NULL) {
        return NULL;
    }
    for (size_t part = 0; part < part_count; part++) {
        matrix->columns += parts[part].rows;
    }
    const size_t panels = mlpc_divide_up(matrix->columns, MLPC_PANEL);
    matrix->type = &mlpc_weight_types[type];
    matrix->depth = depth;
    matrix->panel_bytes = mlpc_panel_bytes(matrix->type->panels, depth);
    const size_t bytes = mlpc_round_up(panels * matrix->panel_bytes, MLPC_LINE_BYTES);
    matrix->panels = take_from_arena(cpu, bytes);
    if (matrix->panels == NULL || !stack_biases(cpu->pool, matrix, parts, part_count)) {
        return NULL;
    }
    self->matrix_bytes += bytes;
    mlpc_parallel_for(self->threads, panels, pack_panels, &(packing){matrix, parts});
    return matrix;
}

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

/* A product that has only its input. Each thread encodes a copy of its own, and so waits for none.
 */
static mlpc_product read_block(const block_product *job, mlpc_indices range) {
    const mlpc_multiplier *multiplier =
        &job->cpu->backend.kernels->multipliers[job->matrix->type->panels];
    const size_t depth = job->matrix->depth;
    mlpc_product product = {.in = job->in, .in_stride = depth, .rows = job->rows, .depth = depth};
    if (multiplier->encode != NULL) {
        float *encoded = mlpc_cpu_scratch(job->cpu, range.thread);
        product.in = encoded;
        product.in_stride = mlpc_encoded_floats(depth);
        for (size_t row = 0; range.is_first && row < job->rows; row++) {
            multiplier->encode(encoded + row * product.in_stride, job->in + row * depth, depth);
        }
    }
    return product;
}

/* Computes the columns of a range of panels, and says where they are. */
static mlpc_product multiply_panels(const mlpc_kernels *kernels, mlpc_product product, float *out,
                                    const mlpc_matrix *matrix, mlpc_indices range) {
    const size_t first = range.first * MLPC_PANEL;
    product.out = out + first;
    product.out_stride = matrix->columns;
    product.panels = matrix->panels + range.first * matrix->panel_bytes;
    product.panel_stride = matrix->panel_bytes;
    product.columns = mlpc_min(range.end * MLPC_PANEL, matrix->columns) - first;
    product.later_panels = mlpc_divide_up(matrix->columns, MLPC_PANEL) - range.end;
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
    const mlpc_product block = read_block(job, range);
    const mlpc_product done = multiply_panels(kernels, block, job->out, job->matrix, range);
    if (job->up != NULL) {
        const float *ups = multiply_panels(kernels, block, job->up_out, job->up, range).out;
        for (size_t offset = 0; offset < job->rows * stride; offset += stride) {
            kernels->swiglu(done.out + offset, ups + offset, done.columns);
        }
    }
    for (size_t row = 0; job->activation != NULL && row < job->rows; row++) {
        kernels->activate(done.out + row * stride, *job->activation, done.columns);
    }
}

static void matmul(mlpc_cpu *cpu, float *out, float *scratch, const float *in,
                   const mlpc_matrix *matrix, const mlpc_matrix *up,
                   const mlpc_activation *activation, size_t rows) {
    const size_t most_rows = mlpc_min(rows, 2 * block_rows(matrix, SIZE_MAX));
    if (!mlpc_cpu_reserve_scratch(cpu, most_rows * mlpc_encoded_floats(matrix->depth))) {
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
                           const mlpc_matrix *gate, const mlpc_matrix *up, size_t rows) {
    matmul((mlpc_cpu *)self, out, scratch, in, gate, up, NULL, rows);
}

void mlpc_cpu_matmul_activated(mlpc_backend *self, float *out, const float *in,
                               const mlpc_matrix *matrix, mlpc_activation activation, size_t rows) {
    matmul((mlpc_cpu *)self, out, NULL, in, matrix, NULL, &activation, rows);
}
