#include "runtime/cache_setup.h"

void mlpc_cache_setup_add_flags(mlpc_command *command, mlpc_cache_setup *self,
                                mlpc_model_options *model) {
    const mlpc_flag flags[] = {
        MLPC_RANGE_FLAG(NUMBER, "--audit", "P", &self->watch.share, 0, 1,
                        "recheck this share of the hits against the MLP, and warn of drift"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_decoding_flags(command, &self->options,
                            "give the original model's output; the cache only drafts tokens");
    mlpc_add_run_flags(command, &self->options, model);
}

mlpc_status mlpc_cache_setup_open(mlpc_pool *pool, mlpc_cache_setup *self,
                                  mlpc_model_options *model, mlpc_error *error) {
    MLPC_TRY(mlpc_run_plan_open(pool, &self->options, model, &self->plan, error));
    MLPC_FAIL_IF(self->watch.share > 0 && !self->plan.uses_predictors, error, MLPC_ERROR_USAGE,
                 "--audit rechecks a table's hits; %s",
                 self->options.cache == NULL || self->options.is_exact
                     ? "give --cache, and not --exact"
                     : "this set's plan uses none, so give --layers too");
    *model = self->plan.model;
    return mlpc_run_plan_table(pool, &self->plan, &self->table, error);
}

mlpc_status mlpc_cache_setup_attach(mlpc_pool *pool, mlpc_cache_setup *self,
                                    const mlpc_progress *progress, mlpc_generation *generation,
                                    mlpc_error *error) {
    MLPC_TRY(mlpc_run_plan_proposer(pool, &self->plan, generation->model, progress,
                                    &self->draft_tally, &generation->proposer, error));
    self->in_use = mlpc_run_plan_in_use(&self->plan, generation->model);
    self->watch.random.state = generation->seed;
    self->auditor = mlpc_watch_auditor(&self->watch);
    const mlpc_attach_options options = {self->table, self->watch.share > 0 ? &self->auditor : NULL,
                                         mlpc_run_lookup_mode(&self->options)};
    MLPC_TRY(mlpc_attach(pool, generation->model, options, &self->tally, &self->hook, error));
    generation->hook = &self->hook;
    self->is_certified =
        self->table != NULL && mlpc_certificate_applies(self->table, generation->model, progress);
    return MLPC_OK;
}

void mlpc_cache_setup_check_drift(mlpc_cache_setup *self, const mlpc_progress *progress) {
    if (self->watch.share > 0) {
        mlpc_watch_check(&self->watch, self->table, &self->tally, progress);
    }
}

void mlpc_cache_setup_report(const mlpc_cache_setup *self, mlpc_report report) {
    mlpc_plan_in_use_report(&self->in_use, report);
    mlpc_json_put_bool(report.json, "certified", self->is_certified);
    /* Where nothing was looked up, a line of zeros would read as a table that fails. */
    const bool looks_up = self->table != NULL;
    mlpc_tally_report(&self->tally, (mlpc_report){report.json, looks_up ? report.text : NULL});
    if (self->plan.uses_drafts) {
        mlpc_draft_tally_report(&self->draft_tally, report);
    }
    if (self->watch.share > 0) {
        mlpc_watch_report(&self->watch, &self->tally, report);
    }
}
