/* Gated DeltaNet on the GPU. A span of a few rows goes token by token, so that its results are
 * those of single steps; a longer one goes by chunks. */
#include "kernels/cuda/gpu.h"

enum { LEAST_SLICES = 4, MOST_KEY_SIZE = 256, CONVOLVING_WARPS = 8 };

static mlpc_delta_job job_of(const mlpc_delta_net *net) {
    size_t slices = LEAST_SLICES;
    while (slices * MLPC_THREAD_CELLS < net->key_size) {
        slices *= 2;
    }
    return (mlpc_delta_job){.filters = net->filters,
                            .log_decays = net->log_decays,
                            .step_biases = net->step_biases,
                            .norm = mlpc_cuda_norm_of(&net->norm),
                            .key_heads = net->key_heads,
                            .value_heads = net->value_heads,
                            .key_size = net->key_size,
                            .value_size = net->value_size,
                            .taps = net->taps,
                            .channels = mlpc_delta_channels(net),
                            .row_size = mlpc_delta_row_size(net),
                            .slices = slices,
                            .key_stride = mlpc_round_up(net->key_size, 4 * slices)};
}

/* On the tape the short spans come first, then the long ones, and then each of their chunks. */
typedef struct census {
    size_t short_spans;
    size_t long_spans;
    size_t chunks;
    size_t short_rows; /* the most in one */
} census;

static census count_spans(const mlpc_row_span *spans, size_t span_count) {
    census counts = {0};
    for (const mlpc_row_span *span = spans; span < spans + span_count; span++) {
        if (span->rows <= MLPC_FEW_ROWS) {
            counts.short_spans++;
            counts.short_rows = mlpc_max(counts.short_rows, span->rows);
        } else {
            counts.long_spans++;
            counts.chunks += mlpc_divide_up(span->rows, MLPC_CHUNK);
        }
    }
    return counts;
}

static const mlpc_cuda_span *tape_spans(mlpc_gpu *gpu, const mlpc_row_span *spans, census counts) {
    const size_t span_count = counts.short_spans + counts.long_spans;
    const void *taped;
    mlpc_cuda_span *places =
        mlpc_gpu_tape(gpu, (span_count + counts.chunks) * sizeof *places, &taped);
    if (places == NULL) {
        return NULL;
    }
    mlpc_cuda_span *next[] = {places, places + counts.short_spans};
    size_t chunk = 0;
    for (const mlpc_row_span *span = spans; span < spans + span_count; span++) {
        const bool is_long = span->rows > MLPC_FEW_ROWS;
        *next[is_long]++ =
            (mlpc_cuda_span){span->state, span->position, span->first_row, span->rows, chunk};
        for (size_t done = 0; is_long && done < span->rows; done += MLPC_CHUNK) {
            places[span_count + chunk++] =
                (mlpc_cuda_span){.first_row = span->first_row + done,
                                 .rows = mlpc_min(MLPC_CHUNK, span->rows - done)};
        }
    }
    return taped;
}

/* The job's spans are the long ones. */
static void run_chunks(mlpc_gpu *gpu, mlpc_delta_job job, census counts) {
    const size_t bands = mlpc_divide_up(job.value_size, MLPC_WARP);
    const size_t floats = MLPC_CHUNK * (job.key_stride + (size_t)2 * MLPC_CHUNK);
    mlpc_delta_job each = job;
    each.spans += counts.long_spans;
    mlpc_grid chunks = {counts.chunks, job.value_heads, MLPC_BLOCK_THREADS,
                        floats + (size_t)6 * MLPC_CHUNK};
    MLPC_LAUNCH(gpu, mlpc_kernel_solve_chunk, chunks, each);
    MLPC_LAUNCH(
        gpu, mlpc_kernel_recur_chunks,
        ((mlpc_grid){counts.long_spans, job.value_heads * bands, MLPC_BLOCK_THREADS, floats}), job);
    chunks.shared_floats = 0;
    MLPC_LAUNCH(gpu, mlpc_kernel_gate_chunk, chunks, each);
}

static void recur(mlpc_backend *self, float *out, float *scratch, const float *in,
                  const mlpc_delta_net *net, const mlpc_row_span *spans, size_t span_count) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    if (net->key_size > MOST_KEY_SIZE) {
        mlpc_gpu_fail(gpu, MLPC_ERROR_INPUT,
                      "runs no DeltaNet whose keys are longer than %d; give --device cpu",
                      MOST_KEY_SIZE);
        return;
    }
    const census counts = count_spans(spans, span_count);
    mlpc_delta_job job = job_of(net);
    job.out = out;
    job.convolved = scratch;
    job.in = in;
    if (counts.chunks > 0) {
        const size_t floats = counts.chunks * job.value_heads * MLPC_CHUNK_FLOATS(job.key_stride);
        job.chunks = mlpc_gpu_workspace(gpu, floats * sizeof(float));
    }
    job.spans = tape_spans(gpu, spans, counts);
    if (job.spans == NULL) {
        return;
    }
    const size_t warps =
        mlpc_min(counts.chunks > 0 ? SIZE_MAX : counts.short_rows, CONVOLVING_WARPS);
    const mlpc_grid channels = {span_count, mlpc_divide_up(job.channels, MLPC_WARP),
                                warps * MLPC_WARP, 0};
    const mlpc_grid heads = {
        counts.short_spans, job.value_heads,
        mlpc_min(mlpc_round_up(job.slices * job.value_size, MLPC_WARP), MLPC_WIDE_THREADS),
        counts.short_rows * (2 * job.key_stride + 4)};
    MLPC_LAUNCH(gpu, mlpc_kernel_convolve, channels, job);
    MLPC_LAUNCH(gpu, mlpc_kernel_recur, heads, job);
    if (counts.chunks > 0) {
        job.spans += counts.short_spans;
        run_chunks(gpu, job, counts);
    }
}

void mlpc_gpu_add_delta_net(mlpc_backend *backend) {
    backend->recur = recur;
}
