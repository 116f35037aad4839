/* Attention and Gated DeltaNet on the GPU. */
#include <math.h>

#include "kernels/cuda/gpu.h"

enum { ATTENTION_WARPS = 16, MOST_SCORES = 64 << 20, CHANNEL_THREADS = 128, SLICE_ROWS = 16 };

static mlpc_attention_job attention_job(float *out, const float *qkv,
                                        const mlpc_attention_shape *shape) {
    return (mlpc_attention_job){.out = out,
                                .qkv = qkv,
                                .heads = shape->heads,
                                .kv_heads = shape->kv_heads,
                                .head_size = shape->head_size,
                                .rotary_pairs = shape->rotary_pairs,
                                .window = shape->window};
}

static void rotate(mlpc_backend *self, float *qkv, const mlpc_norm *norms, const float *rotations,
                   const mlpc_attention_shape *shape, size_t rows) {
    mlpc_attention_job job = attention_job(qkv, qkv, shape);
    job.rotations = rotations;
    job.query_norm = mlpc_cuda_norm_of(norms);
    job.key_norm = mlpc_cuda_norm_of(norms != NULL ? norms + 1 : NULL);
    const mlpc_grid grid = {rows, shape->heads + shape->kv_heads,
                            mlpc_threads_for(shape->head_size), 0};
    MLPC_LAUNCH((mlpc_gpu *)self, mlpc_kernel_rotate, grid, job);
}

static size_t state_bytes(const mlpc_attention_shape *shape, size_t capacity) {
    return mlpc_size_multiply(capacity, 2 * shape->kv_heads * shape->head_size * sizeof(float));
}

static void copy_state(mlpc_backend *self, const mlpc_attention_shape *shape,
                       const mlpc_row_span *to, const mlpc_row_span *from) {
    self->copy(self, to->state, from->state, state_bytes(shape, from->position));
}

/* The spans follow one another from row 0. The launch goes by their capacity and not by their
 * position, so that it stays the same from token to token. */
static void attend(mlpc_backend *self, float *out, const float *qkv,
                   const mlpc_attention_shape *shape, const mlpc_row_span *spans,
                   size_t span_count) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    mlpc_attention_job job = attention_job(out, qkv, shape);
    size_t rows = 0;
    size_t capacity = 0;
    for (const mlpc_row_span *span = spans; span < spans + span_count; span++) {
        rows += span->rows;
        capacity = mlpc_max(capacity, span->capacity);
    }
    const size_t warp_floats = shape->head_size + 2;
    const size_t warps = mlpc_min(mlpc_min(mlpc_divide_up(capacity, MLPC_KEY_RUN), ATTENTION_WARPS),
                                  mlpc_max(MLPC_MOST_SHARED_FLOATS / warp_floats, 1));
    const void *taped;
    mlpc_cuda_span *places = mlpc_gpu_tape(gpu, rows * sizeof *places, &taped);
    if (places == NULL) {
        return;
    }
    for (const mlpc_row_span *span = spans; span < spans + span_count; span++) {
        for (size_t token = 0; token < span->rows; token++) {
            const size_t row = span->first_row + token;
            places[row] = (mlpc_cuda_span){span->state, span->position + token, row, 1};
        }
    }
    job.spans = taped;
    const mlpc_grid grid = {rows, shape->heads, warps * MLPC_WARP, warps * warp_floats};
    MLPC_LAUNCH(gpu, mlpc_kernel_remember,
                mlpc_grid_of_rows(rows, 2 * shape->kv_heads * shape->head_size), job);
    MLPC_LAUNCH(gpu, mlpc_kernel_attend, grid, job);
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

static void recur(mlpc_backend *self, float *out, float *scratch, const float *in,
                  const mlpc_delta_net *net, const mlpc_row_span *spans, size_t span_count) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    if (net->value_size > MLPC_MOST_THREADS) {
        mlpc_gpu_fail(gpu, MLPC_ERROR_INPUT,
                      "runs no DeltaNet head above %d values; give --device cpu",
                      MLPC_MOST_THREADS);
        return;
    }
    const void *taped;
    mlpc_cuda_span *places = mlpc_gpu_tape(gpu, span_count * sizeof *places, &taped);
    if (places == NULL) {
        return;
    }
    for (const mlpc_row_span *span = spans; span < spans + span_count; span++) {
        *places++ = (mlpc_cuda_span){span->state, span->position, span->first_row, span->rows};
    }
    mlpc_delta_job job = {.in = in,
                          .spans = taped,
                          .filters = net->filters,
                          .log_decays = net->log_decays,
                          .step_biases = net->step_biases,
                          .norm = mlpc_cuda_norm_of(&net->norm),
                          .key_heads = net->key_heads,
                          .value_heads = net->value_heads,
                          .key_size = net->key_size,
                          .value_size = net->value_size,
                          .taps = net->taps,
                          .channels = mlpc_delta_channels(net),
                          .row_size = mlpc_delta_row_size(net)};
    job.out = out;
    job.convolved = scratch;
    const size_t slices = mlpc_divide_up(net->key_size, SLICE_ROWS);
    const size_t threads =
        mlpc_min(mlpc_round_up(slices * net->value_size, MLPC_WARP), MLPC_MOST_THREADS);
    const mlpc_grid channels = {span_count, mlpc_divide_up(job.channels, CHANNEL_THREADS),
                                CHANNEL_THREADS, 0};
    const mlpc_grid heads = {span_count, net->value_heads, threads, 2 * (net->key_size + threads)};
    MLPC_LAUNCH(gpu, mlpc_kernel_convolve, channels, job);
    MLPC_LAUNCH(gpu, mlpc_kernel_recur, heads, job);
}

void mlpc_gpu_add_mixers(mlpc_backend *backend) {
    backend->rotate = rotate;
    backend->attend_all = attend_all;
    backend->attend = attend;
    backend->attention_state_bytes = state_bytes;
    backend->copy_attention_state = copy_state;
    backend->recur = recur;
}
