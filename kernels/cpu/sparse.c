/* The copy is cut into strips of columns, one for each thread, so that the weights of one input are
 * as long a run as they can be. Threads share out columns and never a sum. */
#include "kernels/cpu/sparse.h"

#include <stdlib.h>

#include "kernels/cpu/cpu.h"

enum { LEAST_STRIP_COLUMNS = 128 };

/* A strip is its values [depth in whole groups, columns] and then, for INT8, its scales. */
struct mlpc_sparse_matrix {
    const mlpc_matrix *dense;
    char *values;
    size_t strips;
    size_t columns; /* of a strip */
    size_t strip_bytes;
};

static bool is_int8(const mlpc_matrix *matrix) {
    return matrix->type->panels == MLPC_PANELS_INT8;
}

static size_t padded_depth(const mlpc_matrix *matrix) {
    return mlpc_round_up(matrix->depth, MLPC_GROUP);
}

static size_t column_bytes(const mlpc_matrix *matrix) {
    return padded_depth(matrix) / matrix->type->block * matrix->type->block_bytes;
}

size_t mlpc_sparse_matrix_bytes(const mlpc_matrix *matrix) {
    return matrix->factors == NULL ? matrix->columns * column_bytes(matrix) : 0;
}

static char *strip_at(const mlpc_sparse_matrix *self, size_t strip) {
    return self->values + strip * self->strip_bytes;
}

static mlpc_bf16 *scales_at(const mlpc_sparse_matrix *self, size_t strip) {
    return (void *)(strip_at(self, strip) + padded_depth(self->dense) * self->columns);
}

static void copy_bf16_group(const mlpc_sparse_matrix *self, size_t panel, size_t group) {
    const mlpc_matrix *dense = self->dense;
    const mlpc_bf16(*lines)[MLPC_PANEL][2] =
        (const void *)(dense->panels + panel * dense->panel_bytes);
    mlpc_bf16 *out = (void *)strip_at(self, panel * MLPC_PANEL / self->columns);
    out += panel * MLPC_PANEL % self->columns;
    for (size_t k = group * MLPC_GROUP; k < mlpc_min((group + 1) * MLPC_GROUP, dense->depth);
         k += 2) {
        mlpc_bf16 *even = out + k * self->columns;
        mlpc_bf16 *odd = even + self->columns;
#pragma omp simd
        for (size_t column = 0; column < MLPC_PANEL; column++) {
            even[column] = lines[k / 2][column][0];
            odd[column] = lines[k / 2][column][1];
        }
    }
}

static void copy_int8_group(const mlpc_sparse_matrix *self, size_t panel, size_t group) {
    const mlpc_matrix *dense = self->dense;
    const mlpc_int8_group *from = (const void *)(dense->panels + panel * dense->panel_bytes);
    const size_t strip = panel * MLPC_PANEL / self->columns;
    const size_t first = panel * MLPC_PANEL % self->columns;
    from += group;
    for (size_t k = 0; k < MLPC_GROUP; k += 2) {
        int8_t *even =
            (int8_t *)strip_at(self, strip) + (group * MLPC_GROUP + k) * self->columns + first;
        int8_t *odd = even + self->columns;
#pragma omp simd
        for (size_t column = 0; column < MLPC_PANEL; column++) {
            even[column] = from->lines[k / 2][column][0];
            odd[column] = from->lines[k / 2][column][1];
        }
    }
    memcpy(scales_at(self, strip) + group * self->columns + first, from->scales,
           sizeof from->scales);
}

static void copy_groups(void *context, mlpc_indices range) {
    const mlpc_sparse_matrix *self = context;
    for (size_t group = range.first; group < range.end; group++) {
        for (size_t panel = 0; panel * MLPC_PANEL < self->dense->columns; panel++) {
            (is_int8(self->dense) ? copy_int8_group : copy_bf16_group)(self, panel, group);
        }
    }
}

const mlpc_sparse_matrix *mlpc_sparse_matrix_create(mlpc_pool *pool, const mlpc_backend *host,
                                                    const mlpc_matrix *matrix, size_t count) {
    mlpc_sparse_matrix *self = MLPC_NEW(pool, mlpc_sparse_matrix, 1);
    if (self == NULL) {
        return NULL;
    }
    const size_t share = mlpc_divide_up(matrix->columns * count, (size_t)host->threads);
    self->dense = matrix;
    self->columns = mlpc_round_up(mlpc_min(mlpc_max(share, LEAST_STRIP_COLUMNS), matrix->columns),
                                  MLPC_SPARSE_COLUMNS);
    self->strips = mlpc_divide_up(matrix->columns, self->columns);
    self->strip_bytes = self->columns * column_bytes(matrix);
    self->values =
        mlpc_pool_adopt(pool, mlpc_cpu_allocate_huge(self->strips * self->strip_bytes), free);
    if (self->values == NULL) {
        return NULL;
    }
    if (matrix->columns % self->columns != 0) {
        memset(strip_at(self, self->strips - 1), 0, self->strip_bytes);
    }
    mlpc_parallel_for(host->threads, padded_depth(matrix) / MLPC_GROUP, copy_groups, self);
    return self;
}

typedef struct sparse_job {
    mlpc_cpu *cpu;
    float *out;
    const float *in;
    const mlpc_sparse_matrix *const *matrices;
} sparse_job;

static size_t list_picks(uint32_t *picks, const float *in, size_t depth) {
    size_t count = 0;
    for (size_t k = 0; k < depth; k++) {
        picks[count] = (uint32_t)k;
        count += in[k] != 0;
    }
    return count;
}

static void multiply_strip(const sparse_job *job, size_t index, float *scratch) {
    const mlpc_kernels *kernels = job->cpu->backend.kernels;
    const size_t strips = job->matrices[0]->strips;
    const mlpc_sparse_matrix *self = job->matrices[index / strips];
    const mlpc_matrix *dense = self->dense;
    const mlpc_multiplier *multiplier = &kernels->multipliers[dense->type->panels];
    float *encoded = scratch + 2 * self->columns;
    uint32_t *picks = (void *)(encoded + mlpc_encoded_floats(dense->depth));
    if (multiplier->encode != NULL) {
        multiplier->encode(encoded, job->in, dense->depth);
    }
    multiplier->multiply_sparse(
        &(mlpc_sparse_product){.out = scratch,
                               .scratch = scratch + self->columns,
                               .in = multiplier->encode != NULL ? encoded : job->in,
                               .picks = picks,
                               .pick_count = list_picks(picks, job->in, dense->depth),
                               .rows = strip_at(self, index % strips),
                               .scales = is_int8(dense) ? scales_at(self, index % strips) : NULL,
                               .columns = self->columns,
                               .depth = dense->depth});
    const size_t first = index % strips * self->columns;
    const size_t count = mlpc_min(self->columns, dense->columns - first);
    float *out =
        memcpy(job->out + index / strips * dense->columns + first, scratch, count * sizeof *out);
    if (dense->biases != NULL) {
        kernels->add_scaled(out, out, 1, dense->biases + first, count);
    }
}

static void multiply_strips(void *context, mlpc_indices range) {
    const sparse_job *job = context;
    for (size_t index = range.first; index < range.end; index++) {
        multiply_strip(job, index, mlpc_cpu_scratch(job->cpu, range.thread));
    }
}

void mlpc_sparse_matmul(mlpc_backend *host, float *out, const float *in,
                        const mlpc_sparse_matrix *const *matrices, size_t count) {
    sparse_job job = {(mlpc_cpu *)host, NULL, in, matrices};
    job.out = out;
    const size_t depth = matrices[0]->dense->depth;
    if (mlpc_cpu_reserve_scratch(job.cpu,
                                 2 * matrices[0]->columns + mlpc_encoded_floats(depth) + depth)) {
        mlpc_parallel_for(host->threads, count * matrices[0]->strips, multiply_strips, &job);
    }
}
