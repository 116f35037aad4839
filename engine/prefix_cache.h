/* The prefix cache keeps the states that recent prompts led to, so that one which begins alike
 * skips ahead. */
#ifndef MLPC_ENGINE_PREFIX_CACHE_H
#define MLPC_ENGINE_PREFIX_CACHE_H

#include "model/forward.h"

typedef struct mlpc_prefix_cache mlpc_prefix_cache;

/* Its states take at most `byte_limit` together. They serve one hook and prompts without logged
 * answers, so that tokens alone decide a state. NULL if memory is short. */
mlpc_prefix_cache *mlpc_prefix_cache_create(mlpc_pool *pool, const mlpc_model *model,
                                            size_t byte_limit);

typedef struct mlpc_prefix_match {
    mlpc_sequence start; /* borrowed until the next keep; of length 0 if nothing helps */
    size_t branch;       /* where the prompt leaves those before it: a state worth keeping */
} mlpc_prefix_match;

/* It leaves at least the last token unread. These functions do nothing for a NULL `cache`. */
mlpc_prefix_match mlpc_prefix_cache_find(mlpc_prefix_cache *cache, const int32_t *tokens,
                                         size_t length);

/* Copies a sequence that has read `tokens`, if there is room. */
void mlpc_prefix_cache_keep(mlpc_prefix_cache *cache, const int32_t *tokens,
                            const mlpc_sequence *sequence);

void mlpc_prefix_cache_clear(mlpc_prefix_cache *cache);

#endif
