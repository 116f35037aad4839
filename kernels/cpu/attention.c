/* Causal grouped-query attention on the CPU, as two matrix products around a softmax.
 *
 * A sequence's state holds, for each key-value head, its keys as F32 panels of 16 positions and
 * then its values as rows. Both are thereby operands of an F32 product as they lie. */
#include <math.h>

#include "base/size.h"
#include "kernels/cpu/cpu.h"

/* Tokens whose queries share one pass over the keys. */
enum { QUERY_BLOCK = 8 };

typedef struct head_state {
    float *keys;   /* [capacity / 16, head_size, 16] */
    float *values; /* [capacity, head_size] */
} head_state;

static head_state locate_head(const mlpc_attention_shape *shape, const mlpc_row_span *span,
                              size_t kv_head) {
    const size_t floats = mlpc_round_up(span->capacity, MLPC_PANEL) * shape->head_size;
    float *keys = (float *)span->state + kv_head * 2 * floats;
    return (head_state){keys, keys + floats};
}

size_t mlpc_cpu_attention_state_bytes(const mlpc_attention_shape *shape, size_t capacity) {
    /* The extra panel lets the last row of values be read in whole panels. */
    const size_t floats = mlpc_size_multiply(mlpc_round_up(capacity, MLPC_PANEL),
                                             2 * shape->kv_heads * shape->head_size);
    return mlpc_size_multiply(mlpc_size_add(floats, MLPC_PANEL), sizeof(float));
}

void mlpc_cpu_copy_attention_state(mlpc_backend *self, const mlpc_attention_shape *shape,
                                   const mlpc_row_span *to, const mlpc_row_span *from) {
    (void)self;
    const size_t bytes =
        mlpc_round_up(from->position, MLPC_PANEL) * shape->head_size * sizeof(float);
    for (size_t kv_head = 0; kv_head < shape->kv_heads; kv_head++) {
        const head_state source = locate_head(shape, from, kv_head);
        const head_state target = locate_head(shape, to, kv_head);
        memcpy(target.keys, source.keys, bytes);
        memcpy(target.values, source.values, bytes);
    }
}

static void rotate_row(const mlpc_kernels *kernels, float *qkv, const mlpc_norm *norms,
                       const float *rotation, const mlpc_attention_shape *shape) {
    const size_t half = shape->rotary_pairs;
    for (size_t head = 0; head < shape->heads + shape->kv_heads; head++) {
        float *values = qkv + head * shape->head_size;
        if (norms != NULL) {
            const mlpc_norm *norm = &norms[head >= shape->heads];
            kernels->rms_norm(values, values, norm->weights, norm->epsilon, shape->head_size);
        }
#pragma omp simd
        for (size_t index = 0; index < half; index++) {
            const float first = values[index];
            const float second = values[half + index];
            values[index] = first * rotation[index] - second * rotation[half + index];
            values[half + index] = second * rotation[index] + first * rotation[half + index];
        }
    }
}

typedef struct rotation_job {
    const mlpc_kernels *kernels;
    float *qkv;
    const mlpc_norm *norms;
    const float *rotations;
    const mlpc_attention_shape *shape;
} rotation_job;

static void rotate_rows(void *context, mlpc_indices range) {
    const rotation_job *job = context;
    for (size_t row = range.first; row < range.end; row++) {
        rotate_row(job->kernels, job->qkv + row * mlpc_attention_row_size(job->shape), job->norms,
                   job->rotations + row * 2 * job->shape->rotary_pairs, job->shape);
    }
}

void mlpc_cpu_rotate(mlpc_backend *self, float *qkv, const mlpc_norm *norms, const float *rotations,
                     const mlpc_attention_shape *shape, size_t rows) {
    mlpc_parallel_for(mlpc_cpu_threads_for(self, rows * mlpc_attention_row_size(shape)), rows,
                      rotate_rows, &(rotation_job){self->kernels, qkv, norms, rotations, shape});
}

static void remember(const float *qkv, const mlpc_attention_shape *shape, const mlpc_row_span *span,
                     size_t kv_head) {
    const size_t size = shape->head_size;
    const head_state state = locate_head(shape, span, kv_head);
    for (size_t token = 0; token < span->rows; token++) {
        const size_t position = span->position + token;
        const float *key = qkv + (span->first_row + token) * mlpc_attention_row_size(shape) +
                           (shape->heads + kv_head) * size;
        float *column =
            state.keys + position / MLPC_PANEL * size * MLPC_PANEL + position % MLPC_PANEL;
        for (size_t index = 0; index < size; index++) {
            column[index * MLPC_PANEL] = key[index];
        }
        memcpy(state.values + position * size, key + shape->kv_heads * size, size * sizeof(float));
    }
}

/* `block` has at most QUERY_BLOCK rows. Its later keys get a weight of exactly 0, which leaves a
 * sum as it was, so a token's result is the same in any block. */
static void attend_block(const mlpc_kernels *kernels, float *out, const float *qkv,
                         const mlpc_attention_shape *shape, const mlpc_row_span *block,
                         size_t kv_head, float *scratch) {
    const size_t size = shape->head_size;
    const size_t group = shape->heads / shape->kv_heads;
    const size_t queries = block->rows * group;
    const size_t context = block->position + block->rows;
    const head_state state = locate_head(shape, block, kv_head);
    void (*const matmul)(const mlpc_product *) = kernels->multipliers[MLPC_PANELS_F32].matmul;
    float *vectors = scratch;                 /* [queries, size] */
    float *scores = scratch + queries * size; /* [queries, context] */

    for (size_t token = 0; token < block->rows; token++) {
        memcpy(vectors + token * group * size,
               qkv + (block->first_row + token) * mlpc_attention_row_size(shape) +
                   kv_head * group * size,
               group * size * sizeof(float));
    }
    matmul(&(mlpc_product){.out = scores,
                           .out_stride = context,
                           .in = vectors,
                           .in_stride = size,
                           .panels = state.keys,
                           .panel_stride = size * MLPC_PANEL * sizeof(float),
                           .line_stride = MLPC_PANEL * sizeof(float),
                           .rows = queries,
                           .columns = context,
                           .depth = size});
    for (size_t query = 0; query < queries; query++) {
        const size_t visible = block->position + query / group + 1;
        kernels->softmax(scores + query * context, 1 / sqrtf((float)size), visible);
        memset(scores + query * context + visible, 0, (context - visible) * sizeof(float));
    }
    matmul(&(mlpc_product){.out = vectors,
                           .out_stride = size,
                           .in = scores,
                           .in_stride = context,
                           .panels = state.values,
                           .panel_stride = MLPC_PANEL * sizeof(float),
                           .line_stride = size * sizeof(float),
                           .rows = queries,
                           .columns = size,
                           .depth = context});
    for (size_t token = 0; token < block->rows; token++) {
        memcpy(out + ((block->first_row + token) * shape->heads + kv_head * group) * size,
               vectors + token * group * size, group * size * sizeof(float));
    }
}

typedef struct attention_job {
    const mlpc_cpu *cpu;
    float *out;
    const float *qkv;
    const mlpc_attention_shape *shape;
    const mlpc_row_span *spans;
    size_t blocks; /* of queries, in the longest span */
} attention_job;

static void remember_heads(void *context, mlpc_indices range) {
    const attention_job *job = context;
    const size_t kv_heads = job->shape->kv_heads;
    for (size_t head = range.first; head < range.end; head++) {
        remember(job->qkv, job->shape, &job->spans[head / kv_heads], head % kv_heads);
    }
}

static void attend_blocks(void *context, mlpc_indices range) {
    const attention_job *job = context;
    const mlpc_attention_shape *shape = job->shape;
    for (size_t index = range.first; index < range.end; index++) {
        const size_t kv_head = index / job->blocks % shape->kv_heads;
        const size_t skipped = index % job->blocks * QUERY_BLOCK;
        mlpc_row_span block = job->spans[index / job->blocks / shape->kv_heads];
        if (job->blocks == 1) {
            remember(job->qkv, shape, &block, kv_head);
        }
        if (skipped < block.rows) {
            block.position += skipped;
            block.first_row += skipped;
            block.rows = mlpc_min(QUERY_BLOCK, block.rows - skipped);
            attend_block(job->cpu->backend.kernels, job->out, job->qkv, shape, &block, kv_head,
                         mlpc_cpu_scratch(job->cpu, range.thread));
        }
    }
}

void mlpc_cpu_attend(mlpc_backend *self, float *out, const float *qkv,
                     const mlpc_attention_shape *shape, const mlpc_row_span *spans,
                     size_t span_count) {
    size_t context = 0;
    size_t blocks = 0;
    for (size_t span = 0; span < span_count; span++) {
        context = mlpc_max(context, spans[span].position + spans[span].rows);
        blocks = mlpc_max(blocks, mlpc_divide_up(spans[span].rows, QUERY_BLOCK));
    }
    mlpc_cpu *cpu = (mlpc_cpu *)self;
    const size_t queries = QUERY_BLOCK * (shape->heads / shape->kv_heads);
    if (blocks == 0 || !mlpc_cpu_reserve_scratch(cpu, queries * (shape->head_size + context))) {
        return;
    }
    const size_t heads = span_count * shape->kv_heads;
    attention_job *job = &(attention_job){cpu, out, qkv, shape, spans, blocks};
    /* With one block a head, the thread that reads the keys can write them, in one loop. */
    if (blocks > 1) {
        mlpc_parallel_for(self->threads, heads, remember_heads, job);
    }
    mlpc_parallel_for(self->threads, heads * blocks, attend_blocks, job);
}
