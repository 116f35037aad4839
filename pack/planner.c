#include "pack/planner.h"

#include "base/output.h"
#include "engine/workload.h"
#include "kernels/choice.h"
#include "model/footprint.h"
#include "pack/timing.h"
#include "quantise/general_text.h"
#include "quantise/mix.h"
#include "quantise/moments.h"
#include "verify/eval_set.h"

enum { TIMED_PASSAGES = 12, PLAIN_PASSAGES = 3 };

/* Timings differ by this much from run to run, and predictors cost memory and quality. */
static const double LEAST_GAIN = 1.03;

/* In tokens. They grow with the corpus, so that planning takes no longer than the rest of a build.
 */
typedef struct text_sizes {
    size_t workload; /* these two calibrate */
    size_t general;
    size_t judged; /* of each kind */
} text_sizes;

static size_t within(size_t value, size_t least, size_t most) {
    return mlpc_max(mlpc_min(value, most), least);
}

/* Moments need more rows than they have columns. */
static text_sizes choose_sizes(const mlpc_model_sizes *model, size_t tokens) {
    const size_t depth = mlpc_max(model->width, model->mlp_width);
    return (text_sizes){.workload = within(tokens / 32, depth / 2, 16384),
                        .general = within(tokens / 20, depth, 24576),
                        .judged = within(tokens / 100, 600, 4096)};
}

mlpc_planning_cost mlpc_planning_cost_of(const mlpc_model_sizes *model, size_t tokens) {
    /* Gathering moments costs about as much as reading, and so does writing beyond that. Rounding
     * at one width costs as many rows as half of a matrix's depth. */
    enum {
        SESSIONS = 8,
        FILE_BYTES = 4096,
        FEW_TOKENS = 3 * MLPC_TIMED_TOKENS * TIMED_PASSAGES * MLPC_PLAN_PARTS
    };
    const text_sizes sizes = choose_sizes(model, tokens);
    const size_t depth = mlpc_max(model->width, model->mlp_width);
    const size_t rows = sizes.workload + sizes.general;
    size_t disk = 0;
    for (mlpc_weight_type type = MLPC_FIRST_CALIBRATED; type < MLPC_WEIGHT_TYPES; type++) {
        disk += mlpc_weight_bytes(type, model->weight_count);
    }
    const size_t calibrating = (rows * model->width + depth * depth) * sizeof(float) +
                               mlpc_input_moments_bytes(depth) +
                               6 * mlpc_input_moments_bytes(model->width);
    /* Two planned models, each with an embedding and a whole head, and the INT8 forms. */
    const size_t timing = 2 * (mlpc_weight_bytes(MLPC_WEIGHTS_INT8, model->weight_count) +
                               2 * model->vocabulary * model->width * sizeof(mlpc_bf16));
    return (mlpc_planning_cost){
        .disk = disk + disk / 16 +
                model->matrix_count * MLPC_STORED_WIDTHS * (2 * depth * sizeof(float) + FILE_BYTES),
        .memory = mlpc_max(calibrating, timing) +
                  SESSIONS * mlpc_session_bytes(model->vocabulary, model->width) / 2,
        .rows = 2.0 * (double)(rows + sizes.general + sizes.judged) + (double)depth +
                mlpc_mix_search_rows(2.0 * (double)sizes.judged) + FEW_TOKENS};
}

typedef struct planner {
    const mlpc_planning *job;
    mlpc_model *original;
    bool scores_all;
    text_sizes sizes;
    mlpc_passages splits[MLPC_SPLIT_COUNT];
    mlpc_text_mix calibrating;
    mlpc_text_mix judging;
    mlpc_drafts drafts;
    mlpc_mix_search *search;
} planner;

static mlpc_status load(mlpc_pool *pool, const mlpc_planning *job, mlpc_run_choices choices,
                        mlpc_model **model, mlpc_error *error) {
    mlpc_model_options options = job->options->model;
    options.choices = &choices;
    options.device = MLPC_DEVICE_CPU;
    return mlpc_workload_load_model(pool, &options, &job->config->origin, NULL, model, error);
}

/* The first few, with about these many tokens after the prefix that all share. */
static mlpc_passages first_tokens(mlpc_passages passages, size_t tokens) {
    const size_t prefix = mlpc_passages_prefix(passages);
    mlpc_passages first = {passages.items, 0};
    for (size_t taken = 0; first.count < passages.count && taken < tokens; first.count++) {
        taken += first.items[first.count].read - prefix;
    }
    return first;
}

/* Only documents outside the fit split keep their images' embeddings, and so can be read again. */
static void choose_workload(planner *self) {
    mlpc_passages tune = self->splits[MLPC_SPLIT_TUNE];
    mlpc_passages fitted = self->splits[MLPC_SPLIT_FIT];
    const mlpc_corpus *corpus = self->job->corpus;
    if (memchr(corpus->kinds, MLPC_KIND_IMAGE, corpus->token_count) != NULL) {
        fitted = (mlpc_passages){tune.items + (tune.count + 1) / 2, tune.count / 2};
        tune.count -= fitted.count;
    }
    self->calibrating.workload = first_tokens(fitted, self->sizes.workload);
    self->judging.workload = mlpc_passages_first(tune, self->scores_all, self->sizes.judged);
}

static mlpc_status gather_text(mlpc_pool *pool, planner *self, mlpc_error *error) {
    const mlpc_planning *job = self->job;
    for (mlpc_split split = 0; split < MLPC_SPLIT_COUNT; split++) {
        MLPC_TRY(mlpc_passages_of_split(pool, job->corpus, split, &self->splits[split], error));
    }
    MLPC_FAIL_IF(mlpc_passages_positions(self->splits[MLPC_SPLIT_TUNE], self->scores_all) == 0,
                 error, MLPC_ERROR_INPUT,
                 "--fastest: there are no tune documents to measure a KL on; collect more");
    choose_workload(self);
    mlpc_passages general;
    MLPC_TRY(mlpc_general_text_write(pool, self->original, self->sizes.general + self->sizes.judged,
                                     job->progress, &general, error));
    const mlpc_passages judged = first_tokens(general, self->sizes.judged);
    self->judging.general = judged;
    self->calibrating.general =
        (mlpc_passages){general.items + judged.count, general.count - judged.count};
    return MLPC_OK;
}

/* A mix of types, and the model that has it. */
typedef struct candidate {
    mlpc_plan plan;
    mlpc_model *model; /* NULL if no mix is within the limits */
} candidate;

static mlpc_status find_candidate(mlpc_pool *pool, const planner *self, const mlpc_plan *stored,
                                  const mlpc_table *table, candidate **result, mlpc_error *error) {
    candidate *found = *result = MLPC_NEW(pool, candidate, 1);
    mlpc_plan_matrix *matrices = MLPC_NEW(pool, mlpc_plan_matrix, stored->matrix_count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    found->plan = *stored;
    found->plan.matrices =
        memcpy(matrices, stored->matrices, stored->matrix_count * sizeof *matrices);
    bool is_within;
    MLPC_TRY(mlpc_mix_find(self->search, table, &found->plan, &is_within, error));
    mlpc_plan_summary *summary = &found->plan.summary;
    /* The search runs with F32. F16 adds far less than the weights do, and `confirm` includes it.
     */
    summary->has_f16_state = fmin(summary->max_kl, summary->max_foreign_kl) >= 1e-4;
    const mlpc_run_choices choices = {.is_mixed = true,
                                      .has_shortlist = true,
                                      .has_f16_state = summary->has_f16_state,
                                      .plan = &found->plan};
    return is_within ? load(pool, self->job, choices, &found->model, error) : MLPC_OK;
}

/* The drafts hold the tune documents' answers, so they are timed on later ones if there are any. */
static mlpc_passages timed_passages(const planner *self) {
    const mlpc_passages certify = self->splits[MLPC_SPLIT_CERTIFY];
    const mlpc_passages some = certify.count > 0 ? certify : self->splits[MLPC_SPLIT_TUNE];
    return (mlpc_passages){some.items, mlpc_min(some.count, TIMED_PASSAGES)};
}

/* Without drafts every token takes the same time, so a few passages tell it. */
static mlpc_status time_parts(const planner *self, candidate *plain, mlpc_error *error) {
    const mlpc_model *model = plain->model;
    mlpc_model full_head = *model;
    full_head.shortlist.estimate = NULL;
    const bool has_layers = mlpc_layers_count(&self->job->config->enabled) > 0;
    mlpc_contender parts[MLPC_PLAN_PARTS] = {
        [MLPC_PLAN_ORIGINAL] = {self->original, .passages = PLAIN_PASSAGES},
        [MLPC_PLAN_WEIGHTS] = {&full_head, .passages = PLAIN_PASSAGES},
        [MLPC_PLAN_SHORTLIST] = {model, .passages = PLAIN_PASSAGES},
        [MLPC_PLAN_DRAFTS] = {model, NULL, &self->drafts, .passages = TIMED_PASSAGES},
        [MLPC_PLAN_PREDICTORS] = {model, self->job->table, &self->drafts,
                                  .passages = has_layers ? TIMED_PASSAGES : 0}};
    MLPC_TRY(mlpc_time_decoding(parts, MLPC_PLAN_PARTS, timed_passages(self), self->job->progress,
                                error));
    mlpc_plan_summary *summary = &plain->plan.summary;
    for (mlpc_plan_part part = 0; part < MLPC_PLAN_PARTS; part++) {
        summary->speeds[part] = parts[part].speed;
        summary->uses[part] = part < MLPC_PLAN_DRAFTS;
    }
    /* They stop by themselves wherever they do not pay, so they need not show a gain here. */
    summary->uses[MLPC_PLAN_DRAFTS] =
        !(parts[MLPC_PLAN_DRAFTS].speed * LEAST_GAIN < parts[MLPC_PLAN_SHORTLIST].speed);
    return MLPC_OK;
}

/* The table takes some of the KL, which wider weights must give back. */
static mlpc_status consider_predictors(mlpc_pool *pool, const planner *self, candidate **best,
                                       mlpc_error *error) {
    mlpc_plan_summary *summary = &(*best)->plan.summary;
    double *speeds = summary->speeds;
    const bool drafts = summary->uses[MLPC_PLAN_DRAFTS];
    const double without = speeds[drafts ? MLPC_PLAN_DRAFTS : MLPC_PLAN_SHORTLIST];
    if (!(speeds[MLPC_PLAN_PREDICTORS] > LEAST_GAIN * speeds[MLPC_PLAN_DRAFTS])) {
        return MLPC_OK;
    }
    candidate *other;
    MLPC_TRY(find_candidate(pool, self, &(*best)->plan, self->job->table, &other, error));
    if (other->model == NULL) {
        speeds[MLPC_PLAN_PREDICTORS] = NAN;
        return MLPC_OK;
    }
    const mlpc_drafts *sources = drafts ? &self->drafts : NULL;
    mlpc_contender both[] = {{(*best)->model, NULL, sources, .passages = TIMED_PASSAGES},
                             {other->model, self->job->table, sources, .passages = TIMED_PASSAGES}};
    MLPC_TRY(mlpc_time_decoding(both, MLPC_COUNT(both), timed_passages(self), self->job->progress,
                                error));
    const double gain = both[1].speed / both[0].speed;
    speeds[MLPC_PLAN_PREDICTORS] = other->plan.summary.speeds[MLPC_PLAN_PREDICTORS] =
        gain * without;
    other->plan.summary.uses[MLPC_PLAN_PREDICTORS] = true;
    *best = gain > LEAST_GAIN ? other : *best;
    return MLPC_OK;
}

static mlpc_status confirm(const planner *self, candidate *chosen, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_plan_summary *summary = &chosen->plan.summary;
    const mlpc_passages test =
        mlpc_passages_first(self->splits[MLPC_SPLIT_TEST], self->scores_all, self->sizes.judged);
    mlpc_eval_metrics *metrics = MLPC_NEW(&pool, mlpc_eval_metrics, 1);
    mlpc_eval_set set;
    MLPC_TRY(mlpc_eval_set_create(&pool, self->original, test, self->scores_all,
                                  self->job->progress, &set, error));
    set.variant.model = chosen->model;
    MLPC_TRY(mlpc_session_create(&pool, chosen->model, &set.variant.session, error));
    MLPC_TRY(mlpc_eval_set_measure(&set,
                                   summary->uses[MLPC_PLAN_PREDICTORS] ? self->job->table : NULL,
                                   NULL, test.count, metrics, error));
    summary->test_kl = metrics->comparison.kl;
    return MLPC_OK;
}

static mlpc_status choose_sizes_within_limits(planner *self, mlpc_error *error) {
    const mlpc_model_sizes model = mlpc_model_sizes_of(self->original);
    const mlpc_planning_cost cost = mlpc_planning_cost_of(&model, self->job->corpus->token_count);
    self->sizes = choose_sizes(&model, self->job->corpus->token_count);
    MLPC_TRY(mlpc_allowance_check(mlpc_disk_allowance(0, self->job->cache, 0, 0), cost.disk,
                                  "the calibrated weights", "leave out --fastest", error));
    return mlpc_allowance_check(self->original->memory,
                                mlpc_memory_baseline(self->original->backend->threads) +
                                    cost.memory,
                                "making the plan", "leave out --fastest", error);
}

mlpc_status mlpc_make_plan(mlpc_pool *pool, const mlpc_planning *job, mlpc_plan_summary *summary,
                           mlpc_model **planned, mlpc_error *error) {
    MLPC_SCOPED_POOL scratch = {0};
    planner self = {job, .scores_all = mlpc_scores_all(&job->config->origin, job->corpus)};
    MLPC_TRY(load(&scratch, job, (mlpc_run_choices){0}, &self.original, error));
    MLPC_TRY(choose_sizes_within_limits(&self, error));
    MLPC_TRY(gather_text(&scratch, &self, error));
    MLPC_TRY(mlpc_drafts_open(&scratch, job->cache, job->config, &self.drafts, error));

    const mlpc_kl_pair limits = {job->options->plan_kl, job->options->plan_foreign_kl};
    mlpc_plan stored = {.folder = mlpc_path_join(job->cache, job->config->name),
                        .summary = {.max_kl = limits.workload, .max_foreign_kl = limits.general}};
    MLPC_TRY(
        mlpc_quantise_model(pool, self.original, self.calibrating, job->progress, &stored, error));
    MLPC_TRY(mlpc_mix_search_begin(&scratch, self.original, &stored, self.judging, self.scores_all,
                                   limits, job->progress, &self.search, error));
    candidate *best;
    MLPC_TRY(find_candidate(pool, &self, &stored, NULL, &best, error));
    MLPC_FAIL_IF(best->model == NULL, error, MLPC_ERROR_USAGE,
                 "--max-kl %g: is below the arithmetic's own rounding; give a higher one",
                 limits.workload);
    MLPC_TRY(time_parts(&self, best, error));
    MLPC_TRY(consider_predictors(pool, &self, &best, error));
    MLPC_TRY(confirm(&self, best, error));
    *summary = best->plan.summary;
    *planned = best->model;
    return mlpc_plan_write(&best->plan, job->config, error);
}

void mlpc_plan_report(const mlpc_plan_summary *summary, mlpc_report report) {
    const mlpc_path weights = mlpc_path_format("+ weights of %.2f bits", summary->bits);
    const char *const labels[MLPC_PLAN_PARTS] = {
        "the original", weights.text, "+ the head's shortlist", "+ drafts", "+ predictors"};
    mlpc_plan_summary_put(mlpc_json_put_object(report.json, "plan"), summary);
    mlpc_buffer_format(report.text, "The fastest plan within a KL of %g:\n%34s  %s\n",
                       summary->max_kl, "tokens/s", "adds");
    double before = summary->speeds[MLPC_PLAN_ORIGINAL];
    for (mlpc_plan_part part = 0; part < MLPC_PLAN_PARTS; part++) {
        const double speed = summary->speeds[part];
        mlpc_buffer_format(report.text, "  %-23s %8s", labels[part],
                           isnan(speed) ? "-" : mlpc_path_format("%.1f", speed).text);
        if (part != MLPC_PLAN_ORIGINAL && !isnan(speed / before)) {
            mlpc_buffer_format(report.text, "  %.2f×", speed / before);
        }
        mlpc_buffer_format(report.text, "%s\n", summary->uses[part] ? "" : "  left out");
        before = summary->uses[part] ? speed : before;
    }
    const bool is_tested = !isnan(summary->test_kl);
    mlpc_buffer_format(report.text, "Its KL is %.2g on %s documents, and %.2g on general text.\n",
                       is_tested ? summary->test_kl : summary->tune_kl,
                       is_tested ? "held-out" : "the tune", summary->foreign_kl);
}
