/* Engram: the last few tokens are hashed into tables, whose rows are gated by the state, convolved
 * and added to it. docs/formats/converted.md gives the formulas. */
#ifndef MLPC_MODEL_ENGRAM_H
#define MLPC_MODEL_ENGRAM_H

#include "kernels/backend.h"

/* A sequence keeps its last tokens and gated rows in rings, by position. A ring outlasts the
 * longest draft, so forgetting one takes no work. */
enum {
    MLPC_ENGRAM_RING = 32,
    MLPC_MAX_ORDER = 8,
    MLPC_MAX_ENGRAM_TAPS = 8,
    MLPC_MAX_ENGRAM_HEADS = 16,
    MLPC_MAX_ENGRAM_SLOTS = 1 << 24,
    MLPC_MAX_ENGRAM_VALUES = 1024,
};

/* A product with a token id then stays below 2^63. */
#define MLPC_MAX_MULTIPLIER (((size_t)1 << 38) - 1)

typedef struct mlpc_engram_shape {
    size_t max_order; /* the n-grams run from 2 to this */
    size_t heads;     /* for each order */
    size_t slots;
    size_t values; /* in a slot */
    size_t taps;
} mlpc_engram_shape;

static inline size_t mlpc_engram_table_count(const mlpc_engram_shape *shape) {
    return (shape->max_order - 1) * shape->heads;
}

/* Of the rows that one position reads, joined. */
static inline size_t mlpc_engram_row_size(const mlpc_engram_shape *shape) {
    return mlpc_engram_table_count(shape) * shape->values;
}

typedef struct mlpc_engram_tables {
    mlpc_engram_shape shape;
    size_t multipliers[MLPC_MAX_ORDER];
    size_t moduli[(MLPC_MAX_ORDER - 1) * MLPC_MAX_ENGRAM_HEADS];
    mlpc_weights rows; /* [tables × slots, values], in host memory */
} mlpc_engram_tables;

/* `recent` [max_order] is a position's token and then those before it, with -1 before the start.
 * Writes its rows to `out`, and their numbers to `numbers` unless that is NULL. */
void mlpc_engram_read(const mlpc_engram_tables *tables, const int32_t *recent, float *out,
                      uint32_t *numbers);

typedef struct mlpc_engram {
    mlpc_engram_tables tables;
    size_t width;
    mlpc_norm norm; /* its weights are all 1 / √width */
    const mlpc_matrix *key;
    const mlpc_matrix *value;
    const mlpc_matrix *output;
    const mlpc_matrix *sum;    /* a row of ones */
    const mlpc_matrix *spread; /* and a column */
    const float *filters;      /* [taps, the most rows of a call, width]: each tap's, repeated */
    size_t most_rows;
} mlpc_engram;

static inline size_t mlpc_engram_state_bytes(const mlpc_engram *engram) {
    return engram != NULL ? MLPC_ENGRAM_RING * engram->width * sizeof(float) : 0;
}

size_t mlpc_engram_scratch_floats(const mlpc_engram *engram);

/* Adds to `hidden`. `read` is host memory [rows, row_size], and the spans' states are the rings. */
void mlpc_engram_apply(mlpc_backend *backend, const mlpc_engram *engram, float *hidden,
                       const float *read, float *scratch, const mlpc_row_span *spans,
                       size_t span_count);

#endif
