#include "runtime/run_plan.h"

#include "engine/speculative/model_proposer.h"

enum { HEAD_AUTO, HEAD_FULL, HEAD_SHORTLIST };
enum { LOOKUPS_AUTO, LOOKUPS_ALWAYS };
enum { KV_AUTO, KV_F32, KV_F16 };
enum { FROM_AUTO, FROM_ALL, FROM_TABLE, FROM_TEXT, FROM_PLAN, FROM_NONE };

/* A slower model than this, against the original, drafts no better than n-grams alone. */
static const double LEAST_DRAFTER_SPEEDUP = 2;

void mlpc_add_run_flags(mlpc_command *command, mlpc_run_options *options,
                        mlpc_model_options *model) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(
            TEXT, "--cache", "CACHE", &options->cache,
            "from `build` or `pack`; its model, prompt settings and plan become the defaults"),
        MLPC_FLAG(TEXT, "--table", "NAME", &options->table,
                  "its table set (default: the only one)"),
        MLPC_FLAG(TEXT, "--layers", "LIST", &options->layers,
                  "such as 2,4-29, or none (default: the table's, unless its plan has none)"),
        MLPC_FLAG(CHOICE, "--head", "auto|full|shortlist", &options->head,
                  "whether a narrower head picks the logits that the full one computes"),
        MLPC_FLAG(CHOICE, "--kv-cache", "auto|f32|f16", &options->kv_cache,
                  "what keys and values are kept in (default: the plan's, or f32)"),
    };
    MLPC_ADD_FLAGS(command, flags);
    model->weights = MLPC_WEIGHTS_NOT_GIVEN;
}

void mlpc_add_decoding_flags(mlpc_command *command, mlpc_run_options *options,
                             const char *exact_help) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(SWITCH, "--exact", NULL, &options->is_exact, exact_help),
        MLPC_FLAG(CHOICE, "--draft-from", "auto|all|table|text|plan|none", &options->draft_source,
                  "n-grams of the cache, of the text so far or of all; or, for --exact, the plan"),
        MLPC_FLAG(CHOICE, "--lookups", "auto|always", &options->lookups,
                  "auto pauses them in batches while they lose time, which may change answers"),
    };
    MLPC_ADD_FLAGS(command, flags);
}

mlpc_lookup_mode mlpc_run_lookup_mode(const mlpc_run_options *options) {
    return options->lookups == LOOKUPS_ALWAYS ? MLPC_LOOKUPS_ALWAYS : MLPC_LOOKUPS_WHILE_FASTER;
}

static mlpc_status check_flags(const mlpc_run_plan *self, mlpc_error *error) {
    const mlpc_run_options *options = &self->options;
    MLPC_FAIL_IF(options->cache == NULL && (options->table != NULL || options->layers != NULL),
                 error, MLPC_ERROR_USAGE,
                 "--table and --layers choose from a cache; give --cache FOLDER");
    MLPC_FAIL_IF(options->is_exact && options->layers != NULL, error, MLPC_ERROR_USAGE,
                 "--exact runs every MLP, so --layers has nothing to choose; give one of them");
    MLPC_FAIL_IF(options->draft_source == FROM_TABLE && !self->config.has_drafts, error,
                 MLPC_ERROR_USAGE,
                 "--draft-from table: there is no draft table; give a --cache that was packed "
                 "without --no-drafts");
    MLPC_FAIL_IF(options->draft_source == FROM_PLAN &&
                     !(options->is_exact && self->config.has_plan),
                 error, MLPC_ERROR_USAGE,
                 "--draft-from plan: the plan's model drafts for the original; give --exact, and a "
                 "--cache that was built with --fastest");
    return MLPC_OK;
}

static void choose(mlpc_run_plan *self, int weights) {
    const mlpc_run_options *options = &self->options;
    mlpc_run_choices *choices = &self->choices;
    const mlpc_plan_summary *plan = choices->plan != NULL ? &choices->plan->summary : NULL;
    const bool follows = plan != NULL && !options->is_exact;
    choices->weights =
        weights != MLPC_WEIGHTS_NOT_GIVEN ? (mlpc_weight_type)weights : MLPC_WEIGHTS_BF16;
    choices->is_mixed = follows && weights == MLPC_WEIGHTS_NOT_GIVEN;
    const bool is_calibrated = choices->is_mixed || mlpc_is_calibrated(choices->weights);
    const bool is_proven = choices->weights == MLPC_WEIGHTS_BF16 && (follows || options->is_exact);
    choices->has_shortlist =
        options->head != HEAD_AUTO ? options->head == HEAD_SHORTLIST : is_calibrated || is_proven;
    choices->has_f16_state = options->kv_cache != KV_AUTO
                                 ? options->kv_cache == KV_F16
                                 : follows && is_calibrated && plan->has_f16_state;
    self->uses_predictors =
        options->cache != NULL && !options->is_exact &&
        (plan == NULL || options->layers != NULL || plan->uses[MLPC_PLAN_PREDICTORS]);
    if (options->draft_source != FROM_AUTO) {
        self->uses_drafts = options->draft_source != FROM_NONE;
        self->drafts_by_plan = options->draft_source == FROM_PLAN;
        return;
    }
    self->uses_drafts = options->is_exact || (follows && plan->uses[MLPC_PLAN_DRAFTS]);
    self->drafts_by_plan = options->is_exact && plan != NULL &&
                           choices->weights == MLPC_WEIGHTS_BF16 &&
                           plan->speeds[MLPC_PLAN_SHORTLIST] >=
                               LEAST_DRAFTER_SPEEDUP * plan->speeds[MLPC_PLAN_ORIGINAL];
}

mlpc_status mlpc_run_plan_open(mlpc_pool *pool, const mlpc_run_options *options,
                               const mlpc_model_options *model, mlpc_run_plan *self,
                               mlpc_error *error) {
    *self = (mlpc_run_plan){.options = *options, .model = *model, .original = *model};
    if (options->cache != NULL) {
        MLPC_TRY(mlpc_config_read(pool, options->cache, options->table, &self->config, error));
        MLPC_TRY(mlpc_plan_open(pool, options->cache, &self->config, &self->choices.plan, error));
        self->origin = &self->config.origin;
    }
    MLPC_TRY(check_flags(self, error));
    choose(self, model->weights);
    self->model.choices = &self->choices;
    self->original.weights = self->config.has_plan ? MLPC_WEIGHTS_BF16 : (int)self->choices.weights;
    return MLPC_OK;
}

/* Gives `generation` another form of its model, on `device` or on a backend of its own. */
static mlpc_status load_form(mlpc_pool *pool, const mlpc_run_plan *self, mlpc_run_choices choices,
                             mlpc_backend *device, mlpc_generation *generation, mlpc_error *error) {
    mlpc_model_options options = self->model;
    options.choices = &choices;
    options.shared_device = device;
    mlpc_model *model;
    MLPC_TRY(mlpc_workload_load_model(pool, &options, self->origin, generation->progress, &model,
                                      error));
    model->end_of_turn = generation->model->end_of_turn;
    generation->model = model;
    return mlpc_session_create(pool, model, &generation->session, error);
}

mlpc_status mlpc_run_plan_variant(mlpc_pool *pool, const mlpc_run_plan *self,
                                  const mlpc_generation *original, mlpc_generation *variant,
                                  mlpc_error *error) {
    const mlpc_run_choices *choices = &self->choices;
    const bool differs = choices->is_mixed || choices->has_shortlist || choices->has_f16_state ||
                         (int)choices->weights != self->original.weights;
    *variant = *original;
    return differs ? load_form(pool, self, *choices, NULL, variant, error) : MLPC_OK;
}

mlpc_status mlpc_run_plan_table(mlpc_pool *pool, const mlpc_run_plan *self, mlpc_table **table,
                                mlpc_error *error) {
    *table = NULL;
    return self->uses_predictors ? mlpc_table_open_in(pool, self->options.cache, self->config.name,
                                                      self->options.layers, table, error)
                                 : MLPC_OK;
}

mlpc_status mlpc_run_plan_proposer(mlpc_pool *pool, const mlpc_run_plan *self,
                                   const mlpc_model *model, const mlpc_progress *progress,
                                   mlpc_draft_tally *tally, const mlpc_proposer **proposer,
                                   mlpc_error *error) {
    *proposer = NULL;
    if (!self->uses_drafts) {
        return MLPC_OK;
    }
    mlpc_drafts *drafts = MLPC_NEW(pool, mlpc_drafts, 1);
    mlpc_proposer *made = MLPC_NEW(pool, mlpc_proposer, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *proposer = made;
    const mlpc_run_options *options = &self->options;
    const mlpc_draft_options sources = {drafts, options->draft_source == FROM_TABLE};
    if (options->cache != NULL && options->draft_source != FROM_TEXT) {
        if (!self->config.has_drafts) {
            mlpc_progress_note(progress, "%s has no drafts, so n-grams come from the text alone",
                               self->config.name);
        }
        MLPC_TRY(mlpc_drafts_open(pool, options->cache, &self->config, drafts, error));
    }
    if (!self->drafts_by_plan) {
        return mlpc_ngram_proposer_create(pool, model, sources, tally, made, error);
    }
    /* It writes into the other model's state, and so keeps that in the same type, and on a device
     * takes its turns in the same stream. */
    const mlpc_run_choices choices = {.is_mixed = true,
                                      .has_shortlist = true,
                                      .has_f16_state = model->choices.has_f16_state,
                                      .plan = self->choices.plan};
    mlpc_generation drafter = {.model = model};
    mlpc_backend *backend = model->backend;
    const size_t verifier_bytes = backend->matrix_bytes;
    MLPC_TRY(load_form(pool, self, choices, backend->is_host ? NULL : backend, &drafter, error));
    backend->matrix_bytes = verifier_bytes;
    return mlpc_model_proposer_create(pool, &drafter, sources, tally, made, error);
}

mlpc_plan_in_use mlpc_run_plan_in_use(const mlpc_run_plan *self, const mlpc_model *model) {
    const mlpc_run_choices *choices = &model->choices;
    const int source = self->options.draft_source;
    const bool has_no_layers =
        self->options.layers != NULL && strcmp(self->options.layers, "none") == 0;
    return (mlpc_plan_in_use){.is_stored = self->config.has_plan,
                              .weights = mlpc_weights_name(choices),
                              .bits = choices->is_mixed ? choices->plan->summary.bits
                                                        : mlpc_weight_types[choices->weights].bits,
                              .has_shortlist = model->shortlist.estimate != NULL,
                              .has_f16_state = choices->has_f16_state,
                              .has_predictors = self->uses_predictors && !has_no_layers,
                              .drafts = !self->uses_drafts                                ? "none"
                                        : self->drafts_by_plan                            ? "plan"
                                        : source == FROM_TEXT || !self->config.has_drafts ? "text"
                                        : source == FROM_TABLE                            ? "table"
                                                                                          : "all"};
}

void mlpc_plan_in_use_report(const mlpc_plan_in_use *plan, mlpc_report report) {
    cJSON *object = mlpc_json_put_object(report.json, "plan");
    const char *head = plan->has_shortlist ? "shortlist" : "full";
    const char *state = plan->has_f16_state ? "f16" : "f32";
    mlpc_json_put_string(object, "weights", plan->weights);
    mlpc_json_put_number(object, "bits_per_weight", plan->bits);
    mlpc_json_put_bool(object, "predictors", plan->has_predictors);
    mlpc_json_put_string(object, "drafts", plan->drafts);
    mlpc_json_put_string(object, "head", head);
    mlpc_json_put_string(object, "kv_cache", state);
    if (plan->is_stored) {
        mlpc_buffer_format(report.text,
                           "Plan: weights %s (%.3g bits), predictors %s, drafts %s, head %s, "
                           "key-value cache %s\n",
                           plan->weights, plan->bits, plan->has_predictors ? "on" : "off",
                           plan->drafts, head, state);
    }
}
