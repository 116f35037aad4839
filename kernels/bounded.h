/* Attention with a bounded memory of pairs, each a token's key and value.
 *
 * A key-value head keeps the first tokens, a window of the latest, and a store of those between
 * that have the highest priority. Once its slots are full, a new pair takes the slot of the lowest
 * priority outside the window. What a DeltaNet recalls then stands in for the pairs that are gone.
 * docs/formats/converted.md has the formulas. */
#ifndef MLPC_KERNELS_BOUNDED_H
#define MLPC_KERNELS_BOUNDED_H

#include "kernels/backend.h"

/* Added to a squared error before its logarithm is taken. */
#define MLPC_LEAST_RECALL_ERROR 1e-12F

struct mlpc_bounded_shape {
    mlpc_attention_shape attention; /* has no window of its own */
    size_t first;
    size_t window;
    const size_t *stores; /* host memory [kv_heads] */
};

/* A span's state is its heads', one after another. Its `undo` is a log of the pairs that it drops:
 * a count of rows for each head, and then an entry for each head of each row. */
struct mlpc_bounded_call {
    float *out; /* [rows, heads, head_size] */
    const float *qkv;
    const float *controls; /* [rows, heads + kv_heads]: the logits of the gates, and the scores */
    const float *recalled; /* these two have [kv_heads, head_size] in a row */
    const float *errors;
    size_t error_stride;
    const mlpc_row_span *spans; /* host memory */
    size_t span_count;
};

static inline size_t mlpc_bounded_slots(const mlpc_bounded_shape *shape, size_t kv_head) {
    return shape->first + shape->window + shape->stores[kv_head];
}

/* A head's state has room for whole panels of slots. In this order, it holds their priorities and
 * positions, their keys as panels, their values as rows, and a line for reading past the last. */
typedef struct mlpc_bounded_head {
    float *priorities;
    uint32_t *positions;
    char *keys;
    char *values;
    size_t slots;
} mlpc_bounded_head;

static inline size_t mlpc_bounded_room(const mlpc_bounded_shape *shape, size_t kv_head,
                                       size_t capacity) {
    return mlpc_round_up(mlpc_min(mlpc_bounded_slots(shape, kv_head), capacity), MLPC_PANEL);
}

/* Of the heads before `end`. */
static inline size_t mlpc_bounded_state_bytes(const mlpc_bounded_shape *shape, size_t end,
                                              size_t capacity) {
    const size_t slot_bytes =
        sizeof(float) + sizeof(uint32_t) + 2 * mlpc_attention_key_bytes(&shape->attention);
    size_t slots = 0;
    for (size_t kv_head = 0; kv_head < end; kv_head++) {
        slots += mlpc_bounded_room(shape, kv_head, capacity);
    }
    return mlpc_size_add(mlpc_size_multiply(slots, slot_bytes), end * MLPC_LINE_BYTES);
}

static inline mlpc_bounded_head mlpc_bounded_head_of(const mlpc_bounded_shape *shape,
                                                     const mlpc_row_span *span, size_t kv_head) {
    const size_t room = mlpc_bounded_room(shape, kv_head, span->capacity);
    float *priorities =
        (float *)((char *)span->state + mlpc_bounded_state_bytes(shape, kv_head, span->capacity));
    char *keys = (char *)(priorities + 2 * room);
    return (mlpc_bounded_head){priorities, (uint32_t *)(priorities + room), keys,
                               keys + room * mlpc_attention_key_bytes(&shape->attention),
                               mlpc_bounded_slots(shape, kv_head)};
}

/* An entry of the log is a slot, its priority and position, and then its key and value. */
enum { MLPC_ENTRY_HEADER_WORDS = 3 };

static inline size_t mlpc_bounded_entry_words(const mlpc_bounded_shape *shape) {
    return MLPC_ENTRY_HEADER_WORDS + 2 * shape->attention.head_size;
}

static inline size_t mlpc_bounded_log_bytes(const mlpc_bounded_shape *shape, size_t rows) {
    return shape->attention.kv_heads * (1 + rows * mlpc_bounded_entry_words(shape)) *
           sizeof(uint32_t);
}

#endif
