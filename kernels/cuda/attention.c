/* Attention on the GPU: our own kernel for decoding, and cuBLAS's tensor cores for prompts. */
#include <math.h>

#include "kernels/cuda/gpu.h"

enum { MOST_SCORES = 64 << 20, BF16_ALIGNMENT = 8, BATCH_SPLITS = 4 };

static mlpc_cuda_heads heads_of(const mlpc_attention_shape *shape) {
    return (mlpc_cuda_heads){shape->heads, shape->kv_heads, shape->head_size, shape->window,
                             shape->has_f16_state};
}

static void rotate(mlpc_backend *self, float *qkv, const mlpc_norm *norms, const float *rotations,
                   const mlpc_attention_shape *shape, size_t rows) {
    mlpc_rotate_job job = {.rotations = rotations,
                           .query_norm = mlpc_cuda_norm_of(norms),
                           .key_norm = mlpc_cuda_norm_of(norms != NULL ? norms + 1 : NULL),
                           .shape = heads_of(shape),
                           .rotary_pairs = shape->rotary_pairs};
    job.qkv = qkv;
    const mlpc_grid grid = {rows, shape->heads + shape->kv_heads,
                            mlpc_threads_for(shape->head_size), 0};
    MLPC_LAUNCH((mlpc_gpu *)self, mlpc_kernel_rotate, grid, job);
}

static size_t state_bytes(const mlpc_attention_shape *shape, size_t capacity) {
    return mlpc_size_multiply(capacity, 2 * shape->kv_heads * mlpc_attention_key_bytes(shape));
}

static void copy_state(mlpc_backend *self, const mlpc_attention_shape *shape,
                       const mlpc_row_span *to, const mlpc_row_span *from) {
    self->copy(self, to->state, from->state, state_bytes(shape, from->position));
}

/* The keys that `rows` rows see between them, if the last is the token before `end`. */
static size_t keys_seen(const mlpc_cuda_heads *shape, size_t end, size_t rows) {
    return shape->window > 0 ? mlpc_min(end, shape->window + rows - 1) : end;
}

/* Short prompts would not repay their own calls of cuBLAS. */
static bool is_prompt(const mlpc_row_span *span) {
    return span->rows > MLPC_FEW_ROWS && span->position + span->rows > MLPC_KEY_RUN;
}

/* The heads that share keys make one matrix, so that those are read once. */
static void attend_rows(mlpc_gpu *gpu, mlpc_prompt_job job) {
    const size_t kv_heads = job.shape.kv_heads;
    const size_t lines = job.span.rows * job.shape.heads;
    const size_t height = lines / kv_heads;
    const size_t stride = job.stride;
    const size_t keys = job.keys;
    const size_t pitch = 2 * kv_heads * stride;
    MLPC_LAUNCH(gpu, mlpc_kernel_narrow_queries, mlpc_grid_of_rows(lines, stride), job);
    mlpc_gpu_gemm_bf16(gpu, (mlpc_operand){job.scores, MLPC_AS_IS, keys, height * keys},
                       (mlpc_batch){kv_heads, height, keys},
                       (mlpc_bf16_operand){job.queries, MLPC_AS_IS, stride, height * stride},
                       (mlpc_bf16_operand){job.state, MLPC_TRANSPOSED, pitch, stride}, stride);
    MLPC_LAUNCH(gpu, mlpc_kernel_causal_softmax, mlpc_grid_of_rows(lines, keys / 4), job);
    mlpc_gpu_gemm_bf16(gpu, (mlpc_operand){job.mixed, MLPC_AS_IS, stride, height * stride},
                       (mlpc_batch){kv_heads, height, stride},
                       (mlpc_bf16_operand){job.shares, MLPC_AS_IS, keys, height * keys},
                       (mlpc_bf16_operand){job.state + pitch / 2, MLPC_AS_IS, pitch, stride}, keys);
    MLPC_LAUNCH(gpu, mlpc_kernel_place_heads, mlpc_grid_of_rows(lines, stride), job);
}

/* In steps of as many rows as there is room for the scores of. */
static void attend_prompt(mlpc_gpu *gpu, const mlpc_attention_job *all, const mlpc_row_span *span) {
    const size_t end = span->position + span->rows;
    const size_t seen = keys_seen(&all->shape, end, span->rows);
    mlpc_prompt_job job = {.out = all->out,
                           .qkv = all->qkv,
                           .span = {span->state, span->position, span->first_row, span->rows, 0},
                           .shape = all->shape,
                           .stride = mlpc_round_up(all->shape.size, BF16_ALIGNMENT),
                           .first_key = end - seen,
                           .keys = mlpc_round_up(seen, BF16_ALIGNMENT)};
    const size_t step = mlpc_min(mlpc_max(MOST_SCORES / (job.shape.heads * seen), 1), span->rows);
    const size_t lines = step * job.shape.heads;
    const size_t pitch = 2 * job.shape.kv_heads * job.stride;
    const size_t floats = lines * (job.keys + job.stride);
    job.scores = mlpc_gpu_workspace(gpu, floats * sizeof(float) +
                                             (floats + job.keys * pitch) * sizeof(mlpc_bf16));
    if (job.scores == NULL) {
        return;
    }
    job.mixed = job.scores + lines * job.keys;
    job.shares = (mlpc_bf16 *)(job.scores + floats);
    job.queries = job.shares + lines * job.keys;
    job.state = job.shares + floats;
    MLPC_LAUNCH(gpu, mlpc_kernel_narrow_state, mlpc_grid_of_rows(job.keys, pitch / 2), job);
    for (; job.span.position < end; job.span.position += step, job.span.first_row += step) {
        job.span.rows = mlpc_min(step, end - job.span.position);
        attend_rows(gpu, job);
    }
}

/* It goes by the spans' capacity and not by their position, so that the launch stays the same from
 * token to token. Many rows keep the GPU busy with few splits. */
static mlpc_grid split_keys(mlpc_gpu *gpu, mlpc_attention_job *job, size_t rows, size_t capacity) {
    const mlpc_cuda_heads *shape = &job->shape;
    const size_t tiles =
        shape->kv_heads * mlpc_divide_up(shape->heads / shape->kv_heads, MLPC_HEAD_TILE);
    const size_t most = rows * tiles > MLPC_ARRIVALS ? 1
                        : rows > MLPC_FEW_ROWS       ? BATCH_SPLITS
                                                     : MLPC_KEY_RUN;
    job->splits = mlpc_min(mlpc_divide_up(keys_seen(shape, capacity, 1), MLPC_KEY_RUN), most);
    if (job->splits > 1) {
        const size_t floats = rows * tiles * job->splits * MLPC_HEAD_TILE * (shape->size + 2);
        job->partials = mlpc_gpu_workspace(gpu, floats * sizeof(float));
        job->arrivals = gpu->arrivals;
    }
    return (mlpc_grid){rows, job->splits * tiles, MLPC_BLOCK_THREADS,
                       MLPC_HEAD_TILE * (2 * mlpc_round_up(shape->size, 4) + MLPC_KEY_RUN + 3)};
}

static void attend(mlpc_backend *self, float *out, const float *qkv,
                   const mlpc_attention_shape *shape, const mlpc_row_span *spans,
                   size_t span_count) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    mlpc_attention_job job = {.qkv = qkv, .shape = heads_of(shape)};
    job.out = out;
    size_t rows = 0;
    size_t split_rows = 0;
    size_t capacity = 0;
    for (const mlpc_row_span *span = spans; span < spans + span_count; span++) {
        rows += span->rows;
        split_rows += is_prompt(span) ? 0 : span->rows;
        capacity = mlpc_max(capacity, is_prompt(span) ? 0 : span->capacity);
    }
    const mlpc_grid grid = split_keys(gpu, &job, split_rows, capacity);
    const void *taped;
    mlpc_cuda_span *places = mlpc_gpu_tape(gpu, rows * sizeof *places, &taped);
    if (places == NULL) {
        return;
    }
    mlpc_cuda_span *next[] = {places, places + split_rows};
    for (const mlpc_row_span *span = spans; span < spans + span_count; span++) {
        for (size_t token = 0; token < span->rows; token++) {
            *next[is_prompt(span)]++ = (mlpc_cuda_span){span->state, span->position + token,
                                                        span->first_row + token, 1, 0};
        }
    }
    job.spans = taped;
    MLPC_LAUNCH(gpu, mlpc_kernel_remember,
                mlpc_grid_of_rows(rows, 2 * shape->kv_heads * shape->head_size), job);
    MLPC_LAUNCH(gpu, mlpc_kernel_attend, grid, job);
    for (const mlpc_row_span *span = spans; span < spans + span_count; span++) {
        if (is_prompt(span)) {
            attend_prompt(gpu, &job, span);
        }
    }
}

/* Two products around a softmax, for all heads at once and a block of queries at a time. */
static void attend_all(mlpc_backend *self, float *out, const float *qkv,
                       const mlpc_attention_shape *shape, size_t rows) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    const size_t heads = shape->heads;
    const size_t size = shape->head_size;
    const size_t width = heads * size;
    const size_t block = mlpc_min(mlpc_max(MOST_SCORES / (heads * rows), 1), rows);
    float *scores = mlpc_gpu_workspace(gpu, heads * block * rows * sizeof *scores);
    const mlpc_operand keys = {qkv + width, MLPC_TRANSPOSED, 3 * width, size};
    const mlpc_operand values = {qkv + 2 * width, MLPC_AS_IS, 3 * width, size};
    const mlpc_softmax_job job = {scores, rows, 1 / sqrt((double)size)};
    for (size_t first = 0; scores != NULL && first < rows; first += block) {
        const size_t count = mlpc_min(block, rows - first);
        const mlpc_operand queries = {qkv + first * 3 * width, MLPC_AS_IS, 3 * width, size};
        const mlpc_operand shares = {scores, MLPC_AS_IS, rows, count * rows};
        float *mixed = out + first * width;
        mlpc_gpu_gemm(gpu, shares, (mlpc_batch){heads, count, rows}, 0, queries, keys, size);
        MLPC_LAUNCH(gpu, mlpc_kernel_softmax, mlpc_grid_of_rows(heads * count, rows), job);
        mlpc_gpu_gemm(gpu, (mlpc_operand){mixed, MLPC_AS_IS, width, size},
                      (mlpc_batch){heads, count, size}, 0, shares, values, rows);
    }
}

void mlpc_gpu_add_attention(mlpc_backend *backend) {
    backend->rotate = rotate;
    backend->attend_all = attend_all;
    backend->attend = attend;
    backend->attention_state_bytes = state_bytes;
    backend->copy_attention_state = copy_state;
}
