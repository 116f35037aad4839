#include "server/instance.h"

static mlpc_digest hash_config(const mlpc_instance *self) {
    const mlpc_run_plan *plan = &self->setup.plan;
    mlpc_digest hash = {""};
    if (plan->options.cache != NULL) {
        mlpc_hash_file(
            mlpc_path_join(plan->options.cache, mlpc_config_path(plan->config.name).text).text,
            &hash, NULL);
    }
    return hash;
}

bool mlpc_instance_is_current(const mlpc_instance *self) {
    return strcmp(hash_config(self).hex, self->config_hash.hex) == 0;
}

/* A tokenizer or a template that cannot be used should stop the start, and not each request. */
static mlpc_status try_encoder(mlpc_encoder *encoder, mlpc_error *error) {
    const mlpc_document greeting = {.path = "", .text = {"Hi", 2}};
    MLPC_SCOPED_POOL pool = {0};
    mlpc_prompt prompt;
    const char *reason;
    return mlpc_encode(encoder, &pool, &greeting, &prompt, &reason, error);
}

static mlpc_status load(mlpc_instance *self, const mlpc_serving_options *serving,
                        const mlpc_progress *progress, mlpc_error *error) {
    mlpc_pool *pool = &self->pool;
    mlpc_workload_options *options = &self->options;
    mlpc_cache_setup *setup = &self->setup;
    options->chat = true;
    options->source.answers = MLPC_ANSWERS_GENERATE;
    options->source.continue_raw = true;
    MLPC_TRY(mlpc_cache_setup_open(pool, setup, &options->model, error));
    self->config_hash = hash_config(self);
    mlpc_model *model;
    MLPC_TRY(mlpc_workload_load(pool, options, setup->plan.origin, progress, &model, error));
    self->settings = mlpc_workload_settings(options, setup->plan.origin);
    self->encoder = (mlpc_encoder){pool, model, &options->source, .settings = &self->settings};
    MLPC_TRY(try_encoder(&self->encoder, error));
    MLPC_TRY(mlpc_token_texts_create(pool, model, &self->encoder.chat, &self->texts, error));
    /* So that damage shows now, and memory does not grow with the regions that clients reach. A
     * device checks and takes all of the table when it is attached. */
    MLPC_TRY(setup->table != NULL && model->backend->is_host ? mlpc_table_warm(setup->table, error)
                                                             : MLPC_OK);
    MLPC_TRY(mlpc_generation_create(pool, model, &options->sampling, options->source.seed,
                                    &self->generation, error));
    MLPC_TRY(mlpc_cache_setup_attach(pool, setup, progress, &self->generation, error));
    self->engine = mlpc_engine_of(&self->generation);
    self->engine.chunk_rows = serving->chunk_rows;
    self->key_count = serving->key_count;
    self->prefix_caches = MLPC_NEW(pool, mlpc_prefix_cache *, self->key_count);
    for (size_t key = 0; !pool->failed && key < self->key_count; key++) {
        self->prefix_caches[key] =
            mlpc_prefix_cache_create(pool, model, serving->prefix_memory / self->key_count);
    }
    return mlpc_pool_check(pool, error);
}

mlpc_status mlpc_instance_open(const mlpc_serving_options *options, const mlpc_progress *progress,
                               mlpc_instance **result, mlpc_error *error) {
    mlpc_pool pool = {0};
    mlpc_instance *self = MLPC_NEW(&pool, mlpc_instance, 1);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    self->pool = pool;
    self->options = options->workload;
    self->setup = options->setup;
    const mlpc_status status = load(self, options, progress, error);
    if (status == MLPC_OK) {
        *result = self;
    } else {
        mlpc_instance_close(self);
    }
    return status;
}
