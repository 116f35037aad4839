/* Weight matrices on the CPU. They are repacked once into BF16 panels, which serve one row and many
 * alike, and lie on huge pages, since decoding streams through all of them for every token. */
#include <omp.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/size.h"
#include "kernels/cpu/cpu.h"

enum {
    LINE_BYTES = MLPC_PANEL * sizeof(mlpc_bf16[2]),
    HUGE_PAGE = 2 << 20,
    ARENA_BYTES = 64 << 20,
    /* A block of input rows stays in the second-level cache while the weights stream past. */
    INPUT_BLOCK_BYTES = 192 << 10,
    MIN_BLOCK_ROWS = 30,
};

struct mlpc_matrix {
    char *panels;
    size_t panel_bytes;
    size_t columns;
    size_t depth;
};

static char *take_from_arena(mlpc_cpu *cpu, size_t bytes) {
    if (bytes > cpu->arena_left) {
        const size_t size = mlpc_round_up(mlpc_max(bytes, ARENA_BYTES), HUGE_PAGE);
        char *arena = mlpc_pool_adopt(cpu->pool, aligned_alloc(HUGE_PAGE, size), free);
        if (arena == NULL) {
            return NULL;
        }
        madvise(arena, size, MADV_HUGEPAGE);
        cpu->arena = arena;
        cpu->arena_left = size;
    }
    cpu->arena += bytes;
    cpu->arena_left -= bytes;
    return cpu->arena - bytes;
}

/* Writes one of the source's rows down a panel's column. A NULL part is padding. */
static void pack_column(char *column, const mlpc_weights *part, size_t row, size_t depth) {
    enum { BLOCK = 512 };
    for (size_t first = 0; first < depth; first += BLOCK) {
        const size_t count = mlpc_min(BLOCK, depth - first);
        mlpc_bf16 values[BLOCK + 1];
        if (part != NULL) {
            mlpc_floats_round(values, part->values, part->dtype, row * depth + first, count);
        } else {
            memset(values, 0, sizeof values);
        }
        values[count] = 0;
        for (size_t k = 0; k < count; k += 2) {
            memcpy(column + (first + k) / 2 * LINE_BYTES, values + k, 2 * sizeof *values);
        }
    }
}

static void pack_panel(const mlpc_matrix *matrix, size_t panel, const mlpc_weights *parts,
                       size_t part_count) {
    for (size_t column = 0; column < MLPC_PANEL; column++) {
        size_t row = panel * MLPC_PANEL + column;
        size_t part = 0;
        while (part < part_count && row >= parts[part].rows) {
            row -= parts[part++].rows;
        }
        pack_column(matrix->panels + panel * matrix->panel_bytes + column * 2 * sizeof(mlpc_bf16),
                    part < part_count ? &parts[part] : NULL, row, matrix->depth);
    }
}

const mlpc_matrix *mlpc_cpu_load_matrix(mlpc_backend *self, const mlpc_weights *parts,
                                        size_t part_count, size_t depth) {
    mlpc_cpu *cpu = (mlpc_cpu *)self;
    mlpc_matrix *matrix = MLPC_NEW(cpu->pool, mlpc_matrix, 1);
    if (matrix == NULL) {
        return NULL;
    }
    for (size_t part = 0; part < part_count; part++) {
        matrix->columns += parts[part].rows;
    }
    const size_t panels = mlpc_divide_up(matrix->columns, MLPC_PANEL);
    matrix->depth = depth;
    matrix->panel_bytes = mlpc_divide_up(depth, 2) * LINE_BYTES;
    matrix->panels = take_from_arena(cpu, mlpc_size_multiply(panels, matrix->panel_bytes));
    if (matrix->panels == NULL) {
        return NULL;
    }
#pragma omp parallel for num_threads(self->threads)
    for (size_t panel = 0; panel < panels; panel++) {
        pack_panel(matrix, panel, parts, part_count);
    }
    return matrix;
}

/* The calling thread's share of the columns, for the block of rows that begins at `row`. */
static mlpc_product share_of_block(float *out, const float *in, const mlpc_matrix *matrix,
                                   size_t row, size_t rows) {
    const size_t thread = (size_t)omp_get_thread_num();
    const size_t threads = (size_t)omp_get_num_threads();
    const size_t panels = mlpc_divide_up(matrix->columns, MLPC_PANEL);
    const size_t first = panels * thread / threads;
    const size_t end = panels * (thread + 1) / threads;
    const size_t fitting = INPUT_BLOCK_BYTES / (matrix->depth * sizeof(float));
    const size_t block = mlpc_max(fitting / MIN_BLOCK_ROWS, 1) * MIN_BLOCK_ROWS;
    /* A short last block would wait on memory, so it joins the one before. */
    const size_t left = rows - row;
    return (mlpc_product){
        .out = out + row * matrix->columns + first * MLPC_PANEL,
        .out_stride = matrix->columns,
        .in = in + row * matrix->depth,
        .in_stride = matrix->depth,
        .panels = matrix->panels + first * matrix->panel_bytes,
        .panel_stride = matrix->panel_bytes,
        .line_stride = LINE_BYTES,
        .rows = left < block + block / 2 ? left : block,
        .columns = mlpc_min(end * MLPC_PANEL, matrix->columns) - first * MLPC_PANEL,
        .depth = matrix->depth,
    };
}

void mlpc_cpu_multiply(mlpc_backend *self, float *out, const float *in, const mlpc_matrix *matrix,
                       size_t rows) {
#pragma omp parallel num_threads(self->threads)
    for (size_t row = 0; row < rows;) {
        const mlpc_product product = share_of_block(out, in, matrix, row, rows);
        self->kernels->multiply_bf16(&product);
        row += product.rows;
    }
}

void mlpc_cpu_multiply_gated(mlpc_backend *self, float *out, float *scratch, const float *in,
                             const mlpc_matrix *gate, const mlpc_matrix *up, size_t rows) {
#pragma omp parallel num_threads(self->threads)
    for (size_t row = 0; row < rows;) {
        const mlpc_product gates = share_of_block(out, in, gate, row, rows);
        const mlpc_product ups = share_of_block(scratch, in, up, row, rows);
        self->kernels->multiply_bf16(&gates);
        self->kernels->multiply_bf16(&ups);
        for (size_t offset = 0; offset < gates.rows * gate->columns; offset += gate->columns) {
            self->kernels->swiglu(gates.out + offset, ups.out + offset, gates.columns);
        }
        row += gates.rows;
    }
}
