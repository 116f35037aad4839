/* Each setting's quality and speed on the `test` documents, and the choice among them. */
#include <math.h>

#include "engine/workload.h"
#include "pack/calibrate.h"
#include "pack/ngrams.h"
#include "pack/packing.h"
#include "pack/sizing.h"
#include "prompts/encoder.h"
#include "report/sweep/sweep.h"

enum {
    EVAL_POSITIONS = 6000,
    LEAST_POSITIONS = 50,
    TIMED_DOCUMENTS = 12,
    TIMED_ROUNDS = 3,
    /* Each weight type without --exact and with it, and the best table on INT8. */
    OTHER_SETTINGS = 2 * MLPC_FIRST_CALIBRATED + 1,
};

/* A setting must be this much faster than a simpler one to be preferred. */
static const double CLEARLY_FASTER = 1.03;

typedef struct bench {
    mlpc_sweep *sweep;
    const mlpc_progress *progress;
    mlpc_pool *builder_pool;
    mlpc_table_builder builder;
    mlpc_eval_set eval_set;
    mlpc_generation engines[MLPC_FIRST_CALIBRATED];
    mlpc_prompts prompts;
    mlpc_drafts drafts;
    float **maps;
} bench;

static mlpc_status open_engine(mlpc_pool *pool, bench *self, mlpc_weight_type weights,
                               mlpc_error *error) {
    mlpc_model_options options = self->sweep->options.model;
    options.weights = weights;
    mlpc_model *model;
    MLPC_TRY(mlpc_workload_load_model(pool, &options, &self->sweep->fit.origin, self->progress,
                                      &model, error));
    MLPC_TRY(mlpc_find_end_of_turn(model, &self->sweep->fit.origin.settings, error));
    MLPC_TRY(mlpc_generation_create(pool, model, &(mlpc_sampling)MLPC_SAMPLING_DEFAULTS, 0,
                                    &self->engines[weights], error));
    self->engines[weights].batch = 3; /* as many sequences as its memory is checked for */
    return MLPC_OK;
}

/* Beyond what a search takes: the global maps, with the rows that each thread fits one on. */
static mlpc_status check_memory(const bench *self, mlpc_error *error) {
    const mlpc_sweep *sweep = self->sweep;
    const mlpc_model *model = self->engines[MLPC_WEIGHTS_BF16].model;
    const mlpc_pack_shape shape = mlpc_pack_shape_of_fit(&sweep->fit, &sweep->layers);
    const size_t rows = shape.layer_count * shape.parts * model->width +
                        (size_t)model->backend->threads * (2 * shape.tune_rows + model->width);
    return mlpc_pack_check_judging(&sweep->options, &sweep->fit, &sweep->layers, model,
                                   rows * (model->width + 1) * sizeof(float), error);
}

/* The predictors' bits follow the budget, so each has a builder of its own. */
static mlpc_status open_builder(bench *self, size_t budget, mlpc_error *error) {
    const mlpc_sweep *sweep = self->sweep;
    if (budget == self->builder.packer.usual_budget) {
        return MLPC_OK;
    }
    mlpc_packer packer;
    MLPC_TRY(mlpc_packer_create(&sweep->options, &packer, error));
    packer.budget = packer.usual_budget = budget;
    mlpc_pool_clear(self->builder_pool);
    return mlpc_table_builder_open(self->builder_pool, &sweep->fit, &sweep->layers, &packer,
                                   self->progress, &self->builder, error);
}

static mlpc_status open_bench(mlpc_pool *pool, bench *self, mlpc_error *error) {
    mlpc_sweep *sweep = self->sweep;
    const mlpc_fit *fit = &sweep->fit;
    for (mlpc_weight_type weights = 0; weights < MLPC_FIRST_CALIBRATED; weights++) {
        MLPC_TRY(open_engine(pool, self, weights, error));
    }
    MLPC_TRY(check_memory(self, error));
    MLPC_TRY(mlpc_eval_set_open(pool, self->engines[MLPC_WEIGHTS_BF16].model, &fit->origin,
                                &fit->corpus, MLPC_SPLIT_TEST, EVAL_POSITIONS, self->progress,
                                &self->eval_set, error));
    MLPC_FAIL_IF(
        self->eval_set.positions < LEAST_POSITIONS, error, MLPC_ERROR_INPUT,
        "%s: too little data for a sweep: have %zu positions in its test documents, need %d; "
        "collect more with -f or --limit",
        fit->folder, self->eval_set.positions, LEAST_POSITIONS);
    sweep->backend = self->engines[MLPC_WEIGHTS_BF16].model->backend;
    sweep->documents = self->eval_set.passages.count;
    sweep->positions = self->eval_set.positions;
    sweep->scores_all = self->eval_set.scores_all;
    MLPC_TRY(
        mlpc_sweep_prompts(pool, sweep, &self->eval_set, TIMED_DOCUMENTS, &self->prompts, error));
    size_t counted;
    MLPC_TRY(mlpc_ngrams_count(pool, &fit->corpus, fit->origin.settings.raw, MLPC_NGRAM_LIMITS,
                               &self->drafts, &counted, error));
    self->builder_pool = mlpc_pool_child(pool);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(open_builder(self, sweep->budgets[0], error));
    return mlpc_fit_global_maps(pool, &self->builder, &self->maps, error);
}

/* Against plain BF16 in a benchmark of their own, so that the machine's moods cancel. */
static mlpc_status time_setting(mlpc_pool *pool, const bench *self, const mlpc_table *table,
                                mlpc_setting *setting, mlpc_error *error) {
    const mlpc_generation *engine = &self->engines[setting->weights];
    mlpc_benchmark *benchmark = MLPC_NEW(pool, mlpc_benchmark, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *benchmark = (mlpc_benchmark){
        .model = engine->model, .prompts = &self->prompts, .batch = 1, .rounds = TIMED_ROUNDS};
    mlpc_proposer proposer;
    MLPC_TRY(mlpc_ngram_proposer_create(pool, engine->model,
                                        (mlpc_draft_options){.table = &self->drafts},
                                        &benchmark->variants[1].drafts, &proposer, error));
    MLPC_TRY(mlpc_benchmark_enter(pool, benchmark, "original", &self->engines[MLPC_WEIGHTS_BF16],
                                  (mlpc_attach_options){0}, NULL, error));
    MLPC_TRY(mlpc_benchmark_enter(pool, benchmark, "other", engine,
                                  (mlpc_attach_options){table, NULL, MLPC_LOOKUPS_ALWAYS},
                                  setting->exact ? &proposer : NULL, error));
    MLPC_TRY(mlpc_benchmark_run(benchmark, NULL, error));
    setting->speedup =
        mlpc_benchmark_speed(benchmark, &benchmark->variants[1], benchmark->variants, MLPC_DECODE);
    return MLPC_OK;
}

static mlpc_status pack_table(mlpc_pool *pool, bench *self, const mlpc_setting *setting,
                              mlpc_packed *packed, mlpc_error *error) {
    *packed = (mlpc_packed){0};
    if (isnan(setting->tau)) {
        return MLPC_OK;
    }
    MLPC_TRY(open_builder(self, setting->budget, error));
    const mlpc_recipe recipe = mlpc_recipe_of(&self->builder.packer, setting->tau);
    MLPC_TRY(mlpc_table_builder_pack(pool, &self->builder, &recipe, packed, error));
    return mlpc_calibrate(self->engines[setting->weights].model, packed->table,
                          &self->sweep->fit.corpus, 0, NULL, error);
}

static mlpc_status measure_setting(bench *self, mlpc_setting *setting, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    const mlpc_sweep *sweep = self->sweep;
    mlpc_packed packed;
    MLPC_TRY(pack_table(&pool, self, setting, &packed, error));
    setting->bytes = packed.bytes;
    /* --exact changes no token, so it has the quality of the setting before it. */
    if (setting->exact) {
        setting->metrics = setting[-1].metrics;
    } else {
        mlpc_eval_set eval_set = self->eval_set;
        eval_set.variant = self->engines[setting->weights];
        MLPC_TRY(mlpc_eval_set_measure(&eval_set, packed.table, &mlpc_audit_all,
                                       eval_set.passages.count, &setting->metrics, error));
    }
    if (packed.table != NULL && !mlpc_is_quantised(setting) &&
        setting >= mlpc_sweep_largest(sweep)) {
        MLPC_TRY(mlpc_judge_stand_ins(&pool, &self->builder, self->maps, &self->eval_set,
                                      packed.table, setting, error));
    }
    if (packed.table == NULL && !mlpc_is_quantised(setting) && !setting->exact) {
        setting->speedup = (mlpc_range){1, 1, 1};
        return MLPC_OK;
    }
    return time_setting(&pool, self, packed.table, setting, error);
}

static mlpc_status add_setting(bench *self, double tau, size_t budget, mlpc_weight_type weights,
                               bool exact, mlpc_error *error) {
    mlpc_sweep *sweep = self->sweep;
    mlpc_setting *setting = &sweep->settings[sweep->setting_count++];
    setting->tau = tau;
    setting->budget = budget;
    setting->weights = weights;
    setting->exact = exact;
    setting->stand_in_hit_rate = NAN;
    /* Speeds from other conditions would not compare. */
    const mlpc_backend *backend = sweep->backend;
    const mlpc_path unit =
        mlpc_path_format("setting_%zu_%s_%d", sweep->setting_count,
                         backend->is_host ? backend->kernels->name : "gpu", backend->threads);
    mlpc_saved saved = mlpc_journal_restore(sweep->journal, unit.text);
    if (!mlpc_saved_take(&saved, setting, sizeof *setting)) {
        MLPC_TRY(measure_setting(self, setting, error));
        MLPC_TRY(mlpc_journal_record(sweep->journal, unit.text, setting, sizeof *setting, error));
    }
    mlpc_progress_update(self->progress, "sweep", "settings", sweep->setting_count,
                         mlpc_sweep_table_count(sweep) + OTHER_SETTINGS);
    return MLPC_OK;
}

static bool meets_target(const mlpc_sweep *sweep, const mlpc_setting *setting) {
    return setting->metrics.comparison.kl <= sweep->options.max_kl;
}

/* The one with the most hits within the target or, if there is none, with the least KL. */
static const mlpc_setting *best_table(const mlpc_sweep *sweep) {
    const mlpc_setting *best = sweep->settings;
    for (const mlpc_setting *next = best; next < sweep->settings + mlpc_sweep_table_count(sweep);
         next++) {
        if (meets_target(sweep, best)
                ? meets_target(sweep, next) && next->metrics.hit_rate > best->metrics.hit_rate
                : next->metrics.comparison.kl < best->metrics.comparison.kl) {
            best = next;
        }
    }
    return best;
}

/* Those without predictors are simpler, and come first. */
static const mlpc_setting *recommend(const mlpc_sweep *sweep) {
    const size_t tables = mlpc_sweep_table_count(sweep);
    const mlpc_setting *best = &sweep->settings[tables];
    for (size_t step = 1; step < sweep->setting_count; step++) {
        const mlpc_setting *next = &sweep->settings[(tables + step) % sweep->setting_count];
        if (meets_target(sweep, next) &&
            next->speedup.overall > CLEARLY_FASTER * best->speedup.overall) {
            best = next;
        }
    }
    return best;
}

mlpc_status mlpc_sweep_measure(mlpc_pool *pool, mlpc_sweep *sweep, const mlpc_progress *progress,
                               mlpc_error *error) {
    bench *self = MLPC_NEW(pool, bench, 1);
    sweep->settings = MLPC_NEW(pool, mlpc_setting, mlpc_sweep_table_count(sweep) + OTHER_SETTINGS);
    MLPC_TRY(mlpc_pool_check(pool, error));
    self->sweep = sweep;
    self->progress = progress;
    MLPC_TRY(open_bench(pool, self, error));
    for (size_t index = 0; index < mlpc_sweep_table_count(sweep); index++) {
        MLPC_TRY(add_setting(self, sweep->taus[index % sweep->tau_count],
                             sweep->budgets[index / sweep->tau_count], MLPC_WEIGHTS_BF16, false,
                             error));
    }
    for (size_t index = 0; index < OTHER_SETTINGS - 1; index++) {
        MLPC_TRY(add_setting(self, NAN, 0, (mlpc_weight_type)(index / 2), index % 2 == 1, error));
    }
    sweep->shown = best_table(sweep);
    MLPC_TRY(add_setting(self, sweep->shown->tau, sweep->shown->budget, MLPC_WEIGHTS_INT8, false,
                         error));
    sweep->recommended = recommend(sweep);
    mlpc_packed packed;
    MLPC_TRY(pack_table(pool, self, sweep->shown, &packed, error));
    return mlpc_find_examples(pool, sweep, &self->eval_set, &self->engines[MLPC_WEIGHTS_BF16],
                              packed.table, error);
}
