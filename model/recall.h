/* Remembers the states that recent prompts led to, so that one which begins alike skips ahead. */
#ifndef MLPC_MODEL_RECALL_H
#define MLPC_MODEL_RECALL_H

#include "model/forward.h"

typedef struct mlpc_recall mlpc_recall;

/* Its states take at most `byte_limit` together. They serve one hook and prompts without logged
 * answers, so that tokens alone decide a state. NULL if memory is short. */
mlpc_recall *mlpc_recall_create(mlpc_pool *pool, const mlpc_model *model, size_t byte_limit);

typedef struct mlpc_recollection {
    mlpc_sequence start; /* borrowed until the next keep; of length 0 if nothing helps */
    size_t branch;       /* where the prompt leaves those before it: a state worth keeping */
} mlpc_recollection;

/* It leaves at least the last token unread. These functions do nothing for a NULL `recall`. */
mlpc_recollection mlpc_recall_find(mlpc_recall *recall, const int32_t *tokens, size_t length);

/* Copies a sequence that has read `tokens`, if there is room. */
void mlpc_recall_keep(mlpc_recall *recall, const int32_t *tokens, const mlpc_sequence *sequence);

void mlpc_recall_clear(mlpc_recall *recall);

#endif
