/* Bounded attention on the CPU. A head takes its rows in blocks until its slots are full, and then
 * one by one, so that a row's result does not depend on its batch. */
#include <math.h>

#include "kernels/bounded.h"
#include "kernels/cpu/attention.h"

typedef struct bounded_job {
    const mlpc_cpu *cpu;
    const mlpc_bounded_shape *shape;
    const mlpc_bounded_call *call;
} bounded_job;

static uint32_t *entry_of(const mlpc_bounded_shape *shape, const mlpc_row_span *span, size_t token,
                          size_t kv_head) {
    const size_t kv_heads = shape->attention.kv_heads;
    return (uint32_t *)span->undo + kv_heads +
           (token * kv_heads + kv_head) * mlpc_bounded_entry_words(shape);
}

static void move(void *own, uint32_t *word, size_t bytes, bool restores) {
    memcpy(restores ? own : (void *)word, restores ? (void *)word : own, bytes);
}

/* Between a slot and an entry of the log, which names it. */
static void move_pair(const mlpc_attention_shape *shape, const mlpc_bounded_head *head,
                      uint32_t *entry, bool restores) {
    const size_t size = shape->head_size;
    const size_t bytes = mlpc_attention_key_bytes(shape) / size;
    const size_t slot = entry[0];
    const size_t column = slot % MLPC_PANEL;
    uint32_t *key = entry + MLPC_ENTRY_HEADER_WORDS;
    move(&head->priorities[slot], &entry[1], sizeof(float), restores);
    move(&head->positions[slot], &entry[2], sizeof(uint32_t), restores);
    for (size_t index = 0; index < size; index++) {
        move(head->keys + ((slot - column) * size + index * MLPC_PANEL + column) * bytes,
             key + index, bytes, restores);
    }
    move(head->values + slot * size * bytes, key + size, size * bytes, restores);
}

static size_t lowest_slot(const mlpc_bounded_shape *shape, const mlpc_bounded_head *head,
                          size_t position) {
    size_t found = shape->first;
    float lowest = NAN;
    for (size_t slot = shape->first; slot < head->slots; slot++) {
        if (!(head->priorities[slot] >= lowest) &&
            head->positions[slot] + shape->window <= position) {
            lowest = head->priorities[slot];
            found = slot;
        }
    }
    return found;
}

static void admit(const bounded_job *job, const mlpc_row_span *span, const mlpc_bounded_head *head,
                  size_t kv_head, size_t token) {
    const mlpc_kernels *kernels = job->cpu->backend.kernels;
    const mlpc_attention_shape *shape = &job->shape->attention;
    const mlpc_bounded_call *call = job->call;
    const size_t size = shape->head_size;
    const size_t position = span->position + token;
    const size_t row = span->first_row + token;
    const size_t slot = position < head->slots ? position : lowest_slot(job->shape, head, position);
    if (span->undo != NULL) {
        uint32_t *entry = entry_of(job->shape, span, token, kv_head);
        entry[0] = (uint32_t)slot;
        move_pair(shape, head, entry, false);
        ((uint32_t *)span->undo)[kv_head] = (uint32_t)token + 1;
    }
    const float *error = call->errors + row * call->error_stride + kv_head * size;
    head->priorities[slot] =
        call->controls[row * (shape->heads + shape->kv_heads) + shape->heads + kv_head] +
        logf(kernels->dot(error, error, size) + MLPC_LEAST_RECALL_ERROR);
    head->positions[slot] = (uint32_t)position;
    mlpc_cpu_put_pair(kernels, shape, (mlpc_head_state){head->keys, head->values}, slot,
                      call->qkv + row * mlpc_attention_row_size(shape) +
                          (shape->heads + kv_head) * size);
}

static void blend(const bounded_job *job, size_t row, size_t kv_head, float dropped_share) {
    const mlpc_attention_shape *shape = &job->shape->attention;
    const mlpc_bounded_call *call = job->call;
    const size_t size = shape->head_size;
    const size_t group = shape->heads / shape->kv_heads;
    const float *recalled = call->recalled + (row * shape->kv_heads + kv_head) * size;
    for (size_t head = kv_head * group; head < (kv_head + 1) * group; head++) {
        const float logit = call->controls[row * (shape->heads + shape->kv_heads) + head];
        const float gate = dropped_share / (1 + expf(-logit));
        float *out = call->out + (row * shape->heads + head) * size;
#pragma omp simd
        for (size_t index = 0; index < size; index++) {
            out[index] += gate * (recalled[index] - out[index]);
        }
    }
}

static void run_head(const bounded_job *job, const mlpc_row_span *span, size_t kv_head,
                     float *scratch) {
    const mlpc_bounded_head head = mlpc_bounded_head_of(job->shape, span, kv_head);
    mlpc_head_block own = {.kv_head = kv_head, .state = {head.keys, head.values}};
    for (size_t token = 0; token < span->rows; token += own.block.rows) {
        const size_t position = span->position + token;
        own.block.position = mlpc_min(position, head.slots - 1);
        own.block.first_row = span->first_row + token;
        own.block.rows = mlpc_min(mlpc_min(span->rows - token, MLPC_QUERY_BLOCK),
                                  head.slots - own.block.position);
        for (size_t index = 0; index < own.block.rows; index++) {
            admit(job, span, &head, kv_head, token + index);
        }
        mlpc_cpu_attend_head(job->cpu, job->call->out, job->call->qkv, &job->shape->attention, &own,
                             scratch);
        if (position >= head.slots) {
            blend(job, own.block.first_row, kv_head,
                  (float)(position + 1 - head.slots) / (float)(position + 1));
        }
    }
}

static void run_heads(void *context, mlpc_indices range) {
    const bounded_job *job = context;
    const size_t kv_heads = job->shape->attention.kv_heads;
    for (size_t index = range.first; index < range.end; index++) {
        run_head(job, &job->call->spans[index / kv_heads], index % kv_heads,
                 mlpc_cpu_scratch(job->cpu, range.thread));
    }
}

void mlpc_cpu_attend_bounded(mlpc_backend *self, const mlpc_bounded_shape *shape,
                             const mlpc_bounded_call *call) {
    mlpc_cpu *cpu = (mlpc_cpu *)self;
    const size_t kv_heads = shape->attention.kv_heads;
    size_t slots = 0;
    for (size_t index = 0; index < call->span_count * kv_heads; index++) {
        const mlpc_row_span *span = &call->spans[index / kv_heads];
        slots = mlpc_max(slots,
                         mlpc_bounded_room(shape, index % kv_heads, span->position + span->rows));
    }
    if (mlpc_cpu_reserve_scratch(cpu, mlpc_cpu_head_scratch_floats(&shape->attention, slots))) {
        mlpc_parallel_for(self->threads, call->span_count * kv_heads, run_heads,
                          &(bounded_job){cpu, shape, call});
    }
}

void mlpc_cpu_restore_pairs(mlpc_backend *self, const mlpc_bounded_shape *shape,
                            const mlpc_row_span *kept) {
    (void)self;
    for (size_t kv_head = 0; kv_head < shape->attention.kv_heads; kv_head++) {
        const mlpc_bounded_head head = mlpc_bounded_head_of(shape, kept, kv_head);
        for (uint32_t *rows = (uint32_t *)kept->undo + kv_head; *rows > kept->rows; --*rows) {
            move_pair(&shape->attention, &head, entry_of(shape, kept, *rows - 1, kv_head), true);
        }
    }
}
