/* Gated DeltaNet on the CPU. A head takes its whole chunk of rows at once, while its state is in
 * the cache. Within the chunk it steps token by token: the matrix form that GPUs use needs more
 * arithmetic, and would make a row's result depend on where its chunk began. At Qwen3.5-9B's widths
 * the steps are 1% of a prompt's time. */
#include <math.h>

#include "kernels/cpu/cpu.h"

enum { CHANNEL_BLOCK = 512 };

/* The past is a ring, in which a token's channels lie at its position modulo the taps. */
static void convolve(const mlpc_kernels *kernels, float *out, const float *in,
                     const mlpc_delta_net *net, const mlpc_row_span *span, size_t first) {
    const size_t channels = mlpc_delta_channels(net);
    const size_t count = mlpc_min(CHANNEL_BLOCK, channels - first);
    float *past = (float *)span->state + net->key_size * mlpc_delta_output_size(net) + first;
    for (size_t token = 0; token < span->rows; token++) {
        const size_t row = span->first_row + token;
        const size_t position = span->position + token;
        float *sums = out + row * channels + first;
        memcpy(past + position % net->taps * channels, in + row * mlpc_delta_row_size(net) + first,
               count * sizeof *past);
        memset(sums, 0, count * sizeof *sums);
        for (size_t tap = 0; tap < net->taps; tap++) {
            const float *values = past + (position + 1 + tap) % net->taps * channels;
            const float *filter = net->filters + tap * channels + first;
#pragma omp simd
            for (size_t index = 0; index < count; index++) {
                sums[index] += filter[index] * values[index];
            }
        }
        kernels->activate(sums, MLPC_SILU, count);
    }
}

static void set_length(const mlpc_kernels *kernels, float *out, const float *in, float length,
                       size_t count) {
    const float scale = length / sqrtf(kernels->dot(in, in, count) + 1e-6F);
#pragma omp simd
    for (size_t index = 0; index < count; index++) {
        out[index] = in[index] * scale;
    }
}

static float softplus(float x) {
    return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
}

/* `scratch` is [2 × key_size + value_size]. */
static void run_head(const mlpc_kernels *kernels, float *out, float *convolved, const float *in,
                     const mlpc_delta_net *net, const mlpc_row_span *span, size_t head,
                     float *scratch) {
    const size_t key_size = net->key_size;
    const size_t size = net->value_size;
    const size_t key_head = head / (net->value_heads / net->key_heads);
    const size_t keys = net->key_heads * key_size;
    float *query = scratch;
    float *key = query + key_size;
    float *result = key + key_size;
    for (size_t row = span->first_row; row < span->first_row + span->rows; row++) {
        float *channels = convolved + row * mlpc_delta_channels(net);
        const float *gates = in + row * mlpc_delta_row_size(net) + mlpc_delta_channels(net);
        const float *logits = gates + mlpc_delta_output_size(net) + head;
        const float step = softplus(logits[net->value_heads] + net->step_biases[head]);
        set_length(kernels, query, channels + key_head * key_size, 1 / sqrtf((float)key_size),
                   key_size);
        set_length(kernels, key, channels + keys + key_head * key_size, 1, key_size);
        kernels->delta_step(
            &(mlpc_delta_step){.out = result,
                               .state = (float *)span->state + head * key_size * size,
                               .query = query,
                               .key = key,
                               .value = channels + 2 * keys + head * size,
                               .decay = expf(-expf(net->log_decays[head]) * step),
                               .rate = 1 / (1 + expf(-logits[0])),
                               .key_size = key_size,
                               .value_size = size});
        kernels->rms_norm(result, result, net->norm.weights, net->norm.epsilon, size);
        float *gated = out + (row * net->value_heads + head) * size;
        memcpy(gated, gates + head * size, size * sizeof *gated);
        kernels->swiglu(gated, result, size);
    }
}

typedef struct recurrence_job {
    const mlpc_cpu *cpu;
    float *out;
    float *convolved;
    const float *in;
    const mlpc_delta_net *net;
    const mlpc_row_span *spans;
    size_t blocks; /* of channels */
} recurrence_job;

static void convolve_blocks(void *context, mlpc_indices range) {
    const recurrence_job *job = context;
    for (size_t index = range.first; index < range.end; index++) {
        convolve(job->cpu->backend.kernels, job->convolved, job->in, job->net,
                 &job->spans[index / job->blocks], index % job->blocks * CHANNEL_BLOCK);
    }
}

static void run_heads(void *context, mlpc_indices range) {
    const recurrence_job *job = context;
    const size_t heads = job->net->value_heads;
    for (size_t index = range.first; index < range.end; index++) {
        run_head(job->cpu->backend.kernels, job->out, job->convolved, job->in, job->net,
                 &job->spans[index / heads], index % heads,
                 mlpc_cpu_scratch(job->cpu, range.thread));
    }
}

void mlpc_cpu_recur(mlpc_backend *self, float *out, float *scratch, const float *in,
                    const mlpc_delta_net *net, const mlpc_row_span *spans, size_t span_count) {
    mlpc_cpu *cpu = (mlpc_cpu *)self;
    if (!mlpc_cpu_reserve_scratch(cpu, 2 * net->key_size + net->value_size)) {
        return;
    }
    const size_t blocks = mlpc_divide_up(mlpc_delta_channels(net), CHANNEL_BLOCK);
    recurrence_job *job = &(recurrence_job){cpu, out, scratch, in, net, spans, blocks};
    mlpc_parallel_for(self->threads, span_count * blocks, convolve_blocks, job);
    mlpc_parallel_for(self->threads, span_count * net->value_heads, run_heads, job);
}
