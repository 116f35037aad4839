/* A model as it is served, with the cache as that was when it was loaded. Reloading makes another,
 * and the answers under way end on the old one. */
#ifndef MLPC_SERVER_INSTANCE_H
#define MLPC_SERVER_INSTANCE_H

#include "prompts/encoder.h"
#include "runtime/cache_setup.h"

/* The flags. */
typedef struct mlpc_serving_options {
    mlpc_workload_options workload;
    mlpc_cache_setup setup; /* never opened */
    size_t prefix_memory;
    size_t chunk_rows;
    size_t key_count; /* at least 1 */
} mlpc_serving_options;

typedef struct mlpc_instance {
    mlpc_pool pool; /* owns it */
    mlpc_workload_options options;
    mlpc_cache_setup setup;
    mlpc_digest config_hash; /* of the set's file */
    mlpc_prompt_settings settings;
    mlpc_encoder encoder;
    mlpc_token_texts texts;
    mlpc_generation generation;
    mlpc_engine engine;
    mlpc_prefix_cache *
        *prefix_caches; /* one for each key, so that none can time another's prompts */
    size_t key_count;
    struct mlpc_instance *older; /* that still has answers under way; or NULL */
} mlpc_instance;

mlpc_status mlpc_instance_open(const mlpc_serving_options *options, const mlpc_progress *progress,
                               mlpc_instance **result, mlpc_error *error);

static inline void mlpc_instance_close(mlpc_instance *self) {
    mlpc_pool_clear(&self->pool);
}

/* Whether its set's config, which vouches for all its files, is still the one that was loaded. */
bool mlpc_instance_is_current(const mlpc_instance *self);

#endif
