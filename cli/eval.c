/* eval: multiple-choice accuracy of the original model and the cached one, on the same questions.
 */
#include "cli/commands.h"
#include "engine/memory.h"
#include "report/eval/likelihood.h"
#include "report/eval/task_set.h"
#include "runtime/run_plan.h"
#include "runtime/watch.h"

typedef struct eval_options {
    mlpc_run_options run;
    mlpc_names tasks;
    size_t limit;
    uint64_t seed;
    mlpc_workload_options workload; /* its model, and how images are put to it */
} eval_options;

typedef struct examiner {
    mlpc_prompt_source source;
    mlpc_prompt_settings settings;
    mlpc_encoder encoder;
    mlpc_generation original;
    mlpc_run_plan plan;
    mlpc_generation cached; /* has no hook if it is the original */
    bool changes_text;      /* where neither holds, the two read a context alike */
    bool changes_images;
    mlpc_mlp_hook hook;
    mlpc_tally tally;
    const mlpc_table *table; /* may be NULL */
} examiner;

/* What the questions will take. A dry run asks a few of them, for their time. */
typedef struct survey {
    examiner *examiner;
    size_t period; /* of those; 0 for none */
    size_t count;
    size_t tokens;
    size_t timed_tokens;
    mlpc_forecast forecast;
} survey;

static mlpc_status parse(mlpc_command *command, eval_options *options, mlpc_error *error) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXTS, "--task", "FILE", &options->tasks, "questions, as JSON Lines; repeatable"),
        MLPC_FLAG(TEXTS, "", "FILE...", &options->tasks, "more of them"),
        MLPC_ENCODING_FLAG(&options->workload.source.encoding),
        MLPC_RANGE_FLAG(WHOLE, "--limit", "N", &options->limit, 1, 0x1p32,
                        "use N questions of each task, drawn at random"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_model_flags(command, &options->workload.model);
    mlpc_add_message_flags(command, &options->workload.settings);
    mlpc_add_run_flags(command, &options->run, &options->workload.model);
    mlpc_add_seed_flag(command, &options->seed);
    mlpc_add_memory_flag(command);
    mlpc_add_dry_run_flag(command);
    MLPC_TRY(mlpc_command_parse(command, error));
    options->workload.model.memory = command->limits.memory;
    MLPC_FAIL_IF(options->tasks.count == 0, error, MLPC_ERROR_USAGE,
                 "no task; give --task FILE.jsonl");
    options->workload.model.threads = command->threads;
    return MLPC_OK;
}

static mlpc_status open_models(mlpc_command *command, const eval_options *options, examiner *self,
                               mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    mlpc_run_plan *plan = &self->plan;
    mlpc_table *table;
    mlpc_model *model;
    MLPC_TRY(mlpc_run_plan_open(pool, &options->run, &options->workload.model, plan, error));
    MLPC_TRY(mlpc_run_plan_table(pool, plan, &table, error));
    MLPC_TRY(mlpc_workload_load_model(pool, &plan->original, plan->origin, command->progress,
                                      &model, error));
    self->settings = mlpc_workload_settings(&options->workload, plan->origin);
    self->settings.raw = false;
    self->encoder = (mlpc_encoder){
        .pool = pool, .model = model, .source = &self->source, .settings = &self->settings};
    self->table = table;
    self->original.model = model;
    MLPC_TRY(mlpc_session_create(pool, model, &self->original.session, error));
    MLPC_TRY(mlpc_run_plan_variant(pool, plan, &self->original, &self->cached, error));
    const bool changes_model = self->cached.model != model;
    self->changes_text = changes_model || (table != NULL && mlpc_table_caches_prompt(table));
    self->changes_images = table != NULL && table->sees_images;
    self->cached.hook = changes_model || table != NULL ? &self->hook : NULL;
    return mlpc_attach(pool, self->cached.model, (mlpc_attach_options){.table = table},
                       &self->tally, &self->hook, error);
}

static mlpc_status ask(mlpc_pool *pool, void *context, const mlpc_question *question,
                       mlpc_scores *scores, mlpc_error *error) {
    examiner *self = context;
    mlpc_encoded_question encoded;
    double original[MLPC_MAX_CHOICES];
    double cached[MLPC_MAX_CHOICES];
    MLPC_TRY(
        mlpc_question_encode(pool, &self->encoder, scores->path, question, true, &encoded, error));
    mlpc_sequence read;
    MLPC_TRY(mlpc_question_read(pool, &self->cached, &encoded, &read, error));
    if (self->cached.hook != NULL) {
        MLPC_TRY(mlpc_question_score(&self->cached, &encoded, &read, cached, error));
    }
    if (self->changes_text || (self->changes_images && question->image_count > 0)) {
        MLPC_TRY(mlpc_question_read(pool, &self->original, &encoded, &read, error));
    }
    MLPC_TRY(mlpc_question_score(&self->original, &encoded, &read, original, error));
    mlpc_scores_add(scores, question, original, self->cached.hook != NULL ? cached : original);
    return MLPC_OK;
}

/* Each choice has a state of its own, beside each model's of what they share. */
static mlpc_status size_up(mlpc_pool *pool, void *context, const mlpc_question *question,
                           mlpc_scores *scores, mlpc_error *error) {
    survey *self = context;
    examiner *asker = self->examiner;
    const mlpc_model *model = asker->original.model;
    mlpc_encoded_question encoded;
    MLPC_TRY(mlpc_question_encode(pool, &asker->encoder, scores->path, question, false, &encoded,
                                  error));
    size_t states = 0;
    size_t tokens = encoded.context_lengths[0];
    for (size_t index = 0; index < encoded.count; index++) {
        states += mlpc_sequence_bytes(model, encoded.choices[index].length);
        tokens += encoded.choices[index].length - encoded.context_lengths[index];
    }
    size_t peak;
    MLPC_TRY(mlpc_limit_states(&(mlpc_generation){.model = model, .batch = 1}, encoded.choices,
                               encoded.count, states + mlpc_table_mapped_bytes(asker->table, model),
                               &peak, error));
    self->forecast.memory = mlpc_max(self->forecast.memory, peak);
    self->tokens += tokens;
    if (self->period > 0 && self->count++ % self->period == 0) {
        const double began = mlpc_seconds();
        MLPC_TRY(ask(pool, asker, question, scores, error));
        self->forecast.seconds += mlpc_seconds() - began;
        self->timed_tokens += tokens;
    }
    return MLPC_OK;
}

static mlpc_status look_ahead(mlpc_command *command, examiner *asker, const mlpc_task_set *task_set,
                              mlpc_error *error) {
    enum { TIMED_QUESTIONS = 16 };
    survey self = {.examiner = asker};
    for (size_t index = 0; command->dry_run && index < task_set->count; index++) {
        self.period += mlpc_divide_up(task_set->tasks[index].count, TIMED_QUESTIONS);
    }
    MLPC_TRY(mlpc_task_set_run(task_set, size_up, &self, NULL, error));
    if (command->dry_run) {
        self.forecast.seconds *= (double)self.tokens / (double)self.timed_tokens;
        mlpc_forecast_report(&self.forecast, command);
    }
    return MLPC_OK;
}

mlpc_status mlpc_eval_command(mlpc_command *command, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    eval_options options = {.workload = MLPC_WORKLOAD_DEFAULTS};
    MLPC_TRY(parse(command, &options, error));
    mlpc_task_set task_set;
    examiner *self = MLPC_NEW(pool, examiner, 1);
    MLPC_TRY(mlpc_task_set_read(pool, options.tasks, options.limit, options.seed,
                                options.workload.source.encoding, &task_set, error));
    MLPC_TRY(open_models(command, &options, self, error));
    if (command->dry_run || command->limits.memory > 0) {
        MLPC_TRY(look_ahead(command, self, &task_set, error));
    }
    if (command->dry_run) {
        return MLPC_OK;
    }
    MLPC_TRY(mlpc_task_set_run(&task_set, ask, self, command->progress, error));
    mlpc_scores_report(task_set.scores, task_set.count, self->cached.hook != NULL ? "cached" : NULL,
                       command->report);
    const mlpc_plan_in_use in_use = mlpc_run_plan_in_use(&self->plan, self->cached.model);
    mlpc_plan_in_use_report(&in_use, command->report);
    mlpc_tally_report(&self->tally,
                      (mlpc_report){command->report.json,
                                    self->plan.uses_predictors ? command->report.text : NULL});
    return MLPC_OK;
}
