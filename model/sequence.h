/* What the model remembers of the tokens that it has read. */
#ifndef MLPC_MODEL_SEQUENCE_H
#define MLPC_MODEL_SEQUENCE_H

#include "model/model.h"

enum { MLPC_RECENT_MARKS = 64 };

typedef struct mlpc_sequence {
    size_t length;
    size_t capacity;
    void **states;       /* one backend buffer for each layer */
    size_t image_tokens; /* among those read */
    size_t lag;          /* of the next position behind the length: an image takes up fewer */
    void **undo;         /* like the states, for passes of up to `undo_rows` rows */
    size_t undo_rows;
    size_t last_rows;  /* in the latest pass */
    void **rings;      /* like the states, for the layers that have an Engram */
    uint8_t *marks;    /* [layers, mark_count]: an MLP hook's notes of its calls, by position */
    size_t mark_count; /* at least MLPC_RECENT_MARKS, or else the capacity */
    int32_t recent[MLPC_ENGRAM_RING]; /* its last tokens, by position */
} mlpc_sequence;

/* Whether a state also serves every prefix of its text, as attention's does. */
bool mlpc_sequence_can_shorten(const mlpc_model *model);
size_t mlpc_sequence_bytes(const mlpc_model *model, size_t capacity);
/* The new sequence has read what `start` has, or nothing if that is NULL. */
mlpc_status mlpc_sequence_create(mlpc_pool *pool, const mlpc_model *model, size_t capacity,
                                 const mlpc_sequence *start, mlpc_sequence *sequence,
                                 mlpc_error *error);
/* One that goes on from `start` and leaves it as it is. It shares the states that are only ever
 * added to, so `start` must not go on meanwhile, and it may read no more tokens than a draft has.
 */
mlpc_status mlpc_sequence_fork(mlpc_pool *pool, const mlpc_model *model, const mlpc_sequence *start,
                               mlpc_sequence *fork, mlpc_error *error);

/* Lets the sequence forget all but the first row of a pass that has up to `rows`, none of an image.
 */
mlpc_status mlpc_sequence_allow_undo(mlpc_pool *pool, const mlpc_model *model, size_t rows,
                                     mlpc_sequence *sequence, mlpc_error *error);

/* For the forward pass. `scratch` is a session's. */
mlpc_row_span mlpc_sequence_span(const mlpc_sequence *sequence, size_t layer);
void mlpc_sequence_advance(mlpc_sequence *sequence, const int32_t *tokens, size_t count);
void mlpc_sequence_rewind(const mlpc_model *model, mlpc_sequence *sequence, size_t count,
                          float *scratch);

#endif
