/* Weight matrices on the CPU. They are repacked once into panels, which serve one row and many
 * alike, and lie on huge pages, since decoding streams through all of them for every token. */
#include <stdlib.h>
#include <sys/mman.h>

#include "base/random.h"
#include "base/size.h"
#include "kernels/cpu/cpu.h"

enum { HUGE_PAGE = 2 << 20, ARENA_BYTES = 64 << 20 };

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

static void pack_panel(char *panel, const mlpc_matrix *matrix, size_t index,
                       const mlpc_weights *parts) {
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
    char *panels;
    const mlpc_matrix *matrix;
    const mlpc_weights *parts;
} packing;

static void pack_panels(void *context, mlpc_indices range) {
    const packing *job = context;
    for (size_t panel = range.first; panel < range.end; panel++) {
        pack_panel(job->panels + panel * job->matrix->panel_bytes, job->matrix, panel, job->parts);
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

static size_t count_panels(const mlpc_matrix *matrix) {
    return mlpc_divide_up(matrix->columns, MLPC_PANEL);
}

/* Its `panels` are yet to be written. */
static mlpc_matrix *create_matrix(mlpc_cpu *cpu, const mlpc_weights *parts, size_t part_count,
                                  size_t depth, mlpc_weight_type type, char **panels) {
    mlpc_matrix *matrix = MLPC_NEW(cpu->pool, mlpc_matrix, 1);
    if (matrix == NULL) {
        return NULL;
    }
    for (size_t part = 0; part < part_count; part++) {
        matrix->columns += parts[part].rows;
    }
    matrix->type = &mlpc_weight_types[type];
    matrix->depth = depth;
    matrix->panel_bytes = mlpc_weight_panel_bytes(type, depth);
    matrix->encoding = type;
    const size_t bytes = mlpc_round_up(count_panels(matrix) * matrix->panel_bytes, MLPC_LINE_BYTES);
    matrix->panels = *panels = take_from_arena(cpu, bytes);
    if (matrix->panels == NULL || !stack_biases(cpu->pool, matrix, parts, part_count)) {
        return NULL;
    }
    cpu->backend.matrix_bytes += bytes;
    return matrix;
}

const mlpc_matrix *mlpc_cpu_load_matrix(mlpc_backend *self, const mlpc_weights *parts,
                                        size_t part_count, size_t depth, mlpc_weight_type type) {
    packing job = {.parts = parts};
    job.matrix = create_matrix((mlpc_cpu *)self, parts, part_count, depth, type, &job.panels);
    if (job.matrix != NULL) {
        mlpc_parallel_for(self->threads, count_panels(job.matrix), pack_panels, &job);
    }
    return job.matrix;
}

mlpc_matrix mlpc_cpu_calibrated_matrix(const mlpc_matrix *like, const mlpc_calibrated *weights) {
    mlpc_matrix matrix = *like;
    matrix.type = &mlpc_weight_types[weights->type];
    matrix.panels = weights->panels;
    matrix.panel_bytes = mlpc_weight_panel_bytes(weights->type, like->depth);
    matrix.factors = weights->factors;
    matrix.encoding = mlpc_key_of_bytes(weights->factors, 2 * like->depth * sizeof(float));
    return matrix;
}

const mlpc_matrix *mlpc_cpu_load_calibrated(mlpc_backend *self, const mlpc_weights *parts,
                                            size_t part_count, size_t depth,
                                            const mlpc_calibrated *weights) {
    mlpc_cpu *cpu = (mlpc_cpu *)self;
    char *panels;
    mlpc_matrix *matrix = create_matrix(cpu, parts, part_count, depth, weights->type, &panels);
    const float *factors =
        mlpc_backend_copy_of(self, cpu->pool, weights->factors, 2 * depth * sizeof *factors);
    if (matrix == NULL || factors == NULL) {
        return NULL;
    }
    memcpy(panels, weights->panels, count_panels(matrix) * matrix->panel_bytes);
    *matrix =
        mlpc_cpu_calibrated_matrix(matrix, &(mlpc_calibrated){weights->type, panels, factors});
    return matrix;
}

void mlpc_cpu_read_column(mlpc_bf16 *out, const mlpc_matrix *matrix, size_t column) {
    const mlpc_bf16(*lines)[MLPC_PANEL][2] =
        (const void *)(matrix->panels + column / MLPC_PANEL * matrix->panel_bytes);
    for (size_t k = 0; k < matrix->depth; k++) {
        out[k] = lines[k / 2][column % MLPC_PANEL][k % 2];
    }
}
