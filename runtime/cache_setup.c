#include "runtime/cache_setup.h"

void mlpc_cache_setup_add_flags(mlpc_command *command, mlpc_cache_setup *self) {
    const mlpc_flag flags[] = {
        MLPC_RANGE_FLAG(NUMBER, "--audit", "P", &self->watch.share, 0, 1,
                        "recheck this share of the hits against the MLP, and warn of drift"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_exact_add_flags(command, &self->exact,
                         "give the original model's output; the cache only drafts tokens");
    mlpc_add_table_flags(command, &self->cache, &self->table_name, &self->layers);
}

static mlpc_status check_flags(const mlpc_cache_setup *self, mlpc_error *error) {
    MLPC_TRY(mlpc_check_table_flags(self->cache, self->table_name, self->layers, error));
    MLPC_FAIL_IF(self->exact.is_on && self->layers != NULL, error, MLPC_ERROR_USAGE,
                 "--exact runs every MLP, so --layers has nothing to choose; give one of them");
    MLPC_FAIL_IF(self->watch.share > 0 && (self->cache == NULL || self->exact.is_on), error,
                 MLPC_ERROR_USAGE,
                 "--audit rechecks a table's hits; give --cache, and not --exact");
    return mlpc_exact_check(&self->exact, error);
}

/* No predictor is used, so none is opened. */
static mlpc_status open_drafts(mlpc_command *command, mlpc_cache_setup *self, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    mlpc_table_config *config = self->cache != NULL ? MLPC_NEW(pool, mlpc_table_config, 1) : NULL;
    MLPC_TRY(mlpc_pool_check(pool, error));
    if (config != NULL) {
        MLPC_TRY(mlpc_config_read(pool, self->cache, self->table_name, config, error));
        self->origin = &config->origin;
    }
    return mlpc_exact_open(command, &self->exact, self->cache, config, &self->sources, error);
}

mlpc_status mlpc_cache_setup_open(mlpc_command *command, mlpc_cache_setup *self,
                                  mlpc_error *error) {
    MLPC_TRY(check_flags(self, error));
    if (self->exact.is_on) {
        return open_drafts(command, self, error);
    }
    if (self->cache != NULL) {
        MLPC_TRY(mlpc_table_open_in(&command->pool, self->cache, self->table_name, self->layers,
                                    &self->table, error));
        self->origin = &self->table->config.origin;
    }
    return MLPC_OK;
}

mlpc_status mlpc_cache_setup_attach(mlpc_command *command, mlpc_cache_setup *self,
                                    mlpc_generation *generation, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    if (self->exact.is_on) {
        mlpc_proposer *proposer = MLPC_NEW(pool, mlpc_proposer, 1);
        MLPC_TRY(mlpc_pool_check(pool, error));
        MLPC_TRY(mlpc_ngram_proposer_create(pool, generation->model, self->sources,
                                            &self->draft_tally, proposer, error));
        generation->proposer = proposer;
    }
    self->watch.random.state = generation->seed;
    self->auditor = mlpc_watch_auditor(&self->watch);
    MLPC_TRY(mlpc_attach(pool, generation->model, self->table,
                         self->watch.share > 0 ? &self->auditor : NULL, &self->tally, &self->hook,
                         error));
    generation->hook = &self->hook;
    self->is_certified =
        self->table != NULL &&
        mlpc_certificate_applies(self->table, generation->model, command->progress);
    return MLPC_OK;
}

void mlpc_cache_setup_check_drift(mlpc_cache_setup *self, const mlpc_progress *progress) {
    if (self->watch.share > 0) {
        mlpc_watch_check(&self->watch, self->table, &self->tally, progress);
    }
}

void mlpc_cache_setup_report(const mlpc_cache_setup *self, mlpc_report report) {
    mlpc_json_put_bool(report.json, "certified", self->is_certified);
    /* Where nothing was looked up, a line of zeros would read as a table that fails. */
    const bool looks_up = self->table != NULL && !self->exact.is_on;
    mlpc_tally_report(&self->tally, (mlpc_report){report.json, looks_up ? report.text : NULL});
    if (self->exact.is_on) {
        mlpc_draft_tally_report(&self->draft_tally, report);
    }
    if (self->watch.share > 0) {
        mlpc_watch_report(&self->watch, &self->tally, report);
    }
}
