/* Bounded attention on the GPU: one block takes each head of each span. */
#include "kernels/bounded.h"
#include "kernels/cuda/gpu.h"

/* The job has no items if the tape is full, which the backend then reports. */
static mlpc_bounded_job job_of(mlpc_gpu *gpu, const mlpc_bounded_shape *shape,
                               const mlpc_row_span *spans, size_t span_count) {
    const mlpc_attention_shape *heads = &shape->attention;
    const size_t count = span_count * heads->kv_heads;
    const void *taped;
    mlpc_cuda_bounded_head *items = mlpc_gpu_tape(gpu, count * sizeof *items, &taped);
    for (size_t index = 0; items != NULL && index < count; index++) {
        const mlpc_row_span *span = &spans[index / heads->kv_heads];
        const mlpc_bounded_head head = mlpc_bounded_head_of(shape, span, index % heads->kv_heads);
        items[index] = (mlpc_cuda_bounded_head){head.priorities, head.positions,  head.keys,
                                                head.values,     span->undo,      head.slots,
                                                span->position,  span->first_row, span->rows};
    }
    return (mlpc_bounded_job){.items = items != NULL ? taped : NULL,
                              .shape = {heads->heads, heads->kv_heads, heads->head_size,
                                        shape->window, heads->has_f16_state},
                              .first = shape->first,
                              .entry_words = mlpc_bounded_entry_words(shape),
                              .least_error = MLPC_LEAST_RECALL_ERROR};
}

static void attend_bounded(mlpc_backend *self, const mlpc_bounded_shape *shape,
                           const mlpc_bounded_call *call) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    mlpc_bounded_job job = job_of(gpu, shape, call->spans, call->span_count);
    job.out = call->out;
    job.qkv = call->qkv;
    job.controls = call->controls;
    job.recalled = call->recalled;
    job.errors = call->errors;
    job.error_stride = call->error_stride;
    const mlpc_grid grid = {call->span_count, job.shape.kv_heads, MLPC_BLOCK_THREADS,
                            MLPC_HEAD_TILE * (2 * job.shape.size + MLPC_BLOCK_THREADS)};
    if (job.items != NULL) {
        MLPC_LAUNCH(gpu, mlpc_kernel_attend_bounded, grid, job);
    }
}

static void restore_pairs(mlpc_backend *self, const mlpc_bounded_shape *shape,
                          const mlpc_row_span *kept) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    const mlpc_bounded_job job = job_of(gpu, shape, kept, 1);
    const mlpc_grid grid = {1, job.shape.kv_heads, mlpc_threads_for(job.shape.size), 0};
    if (job.items != NULL) {
        MLPC_LAUNCH(gpu, mlpc_kernel_restore_pairs, grid, job);
    }
}

void mlpc_gpu_add_bounded_attention(mlpc_backend *backend) {
    backend->attend_bounded = attend_bounded;
    backend->restore_pairs = restore_pairs;
}
