#include "report/distill/trials.h"

#include <math.h>

#include "report/distill/recall.h"
#include "report/eval/likelihood.h"

enum { TIMED_TOKENS = 8, ROUNDS = 5 };

static const size_t DISTANCES[MLPC_MOST_DISTANCES] = {16, 64, 256, 1024, 4096};
static const size_t CONTEXTS[MLPC_MOST_CONTEXTS] = {256, 1024, 4096, MLPC_LONGEST_TRIAL};

typedef struct contest {
    const mlpc_distillation *done;
    mlpc_generation sides[2];
    mlpc_encoder encoder;
} contest;

static mlpc_status ask(mlpc_pool *pool, void *context, const mlpc_question *question,
                       mlpc_scores *scores, mlpc_error *error) {
    contest *self = context;
    mlpc_encoded_question encoded;
    double likelihoods[2][MLPC_MAX_CHOICES];
    MLPC_TRY(
        mlpc_question_encode(pool, &self->encoder, scores->path, question, true, &encoded, error));
    for (size_t side = 0; side < 2; side++) {
        mlpc_sequence read;
        MLPC_TRY(mlpc_question_read(pool, &self->sides[side], &encoded, &read, error));
        MLPC_TRY(
            mlpc_question_score(&self->sides[side], &encoded, &read, likelihoods[side], error));
    }
    mlpc_scores_add(scores, question, likelihoods[0], likelihoods[1]);
    return MLPC_OK;
}

static mlpc_status run_recall(contest *self, mlpc_trials *trials, mlpc_error *error) {
    for (size_t index = 0; self->done->tokenizer != NULL && index < MLPC_MOST_DISTANCES; index++) {
        mlpc_trial_point *point = &trials->distances[trials->distance_count];
        point->tokens = DISTANCES[index];
        MLPC_TRY(mlpc_recall_try(self->done, self->sides, point->tokens, point->recall, error));
        trials->distance_count += isnan(point->recall[0]) ? 0 : 1;
    }
    return MLPC_OK;
}

/* A token's time does not depend on what its state holds, so the context is not read first. A blank
 * state is copied, which gives it pages of its own. */
static mlpc_status time_context(const mlpc_generation *side, size_t context, double *seconds,
                                mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_sequence blank;
    MLPC_TRY(mlpc_sequence_create(&pool, side->model, context, NULL, &blank, error));
    blank.length = context - TIMED_TOKENS - 1;
    const mlpc_request request = {.prompt = {.tokens = MLPC_NEW(&pool, int32_t, context),
                                             .kinds = MLPC_NEW(&pool, uint8_t, context),
                                             .length = blank.length + 1,
                                             .max_new_tokens = TIMED_TOKENS},
                                  .start = &blank,
                                  .sampler = side->sampler,
                                  .ignores_stop_tokens = true};
    MLPC_TRY(mlpc_pool_check(&pool, error));
    mlpc_engine engine = mlpc_engine_of(side);
    mlpc_slot slot;
    MLPC_TRY(mlpc_engine_add(&pool, &engine, &request, &slot, error));
    const double began = mlpc_seconds();
    MLPC_TRY(mlpc_engine_run(&engine, error));
    *seconds = fmin(*seconds, (mlpc_seconds() - began) / TIMED_TOKENS);
    return MLPC_OK;
}

/* All take turns, and each keeps its best round. */
static mlpc_status run_contexts(contest *self, mlpc_trials *trials, mlpc_error *error) {
    size_t *count = &trials->context_count;
    for (; *count < MLPC_MOST_CONTEXTS && CONTEXTS[*count] <= self->encoder.model->max_tokens;
         ++*count) {
        trials->contexts[*count] =
            (mlpc_trial_point){.tokens = CONTEXTS[*count], .seconds = {INFINITY, INFINITY}};
    }
    for (size_t turn = 0; turn < *count * 2 * ROUNDS; turn++) {
        mlpc_trial_point *point = &trials->contexts[turn / 2 % *count];
        const mlpc_generation *side = &self->sides[turn % 2];
        point->bytes[turn % 2] = mlpc_sequence_bytes(side->model, point->tokens);
        MLPC_TRY(time_context(side, point->tokens, &point->seconds[turn % 2], error));
    }
    return MLPC_OK;
}

static mlpc_status run_all(const mlpc_distillation *done, const char *folder, mlpc_trials *trials,
                           mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    const mlpc_model *teacher = done->workload.model;
    mlpc_model_options options = done->options->workload.model;
    options.name = folder;
    options.revision = NULL;
    mlpc_model *student;
    MLPC_TRY(mlpc_model_load(&pool, &options, NULL, &student, error));
    mlpc_prompt_settings settings = done->workload.settings;
    settings.raw = false;
    static const mlpc_prompt_source no_source;
    contest self = {.done = done,
                    .encoder = {.pool = &pool,
                                .model = teacher,
                                .source = &no_source,
                                .settings = &settings,
                                .tokenizer = done->tokenizer}};
    const mlpc_sampling greedy = MLPC_SAMPLING_DEFAULTS;
    MLPC_TRY(mlpc_generation_create(&pool, teacher, &greedy, 0, &self.sides[0], error));
    MLPC_TRY(mlpc_generation_create(&pool, student, &greedy, 0, &self.sides[1], error));
    MLPC_TRY(mlpc_task_set_run(&trials->task_set, ask, &self, done->progress, error));
    MLPC_TRY(run_recall(&self, trials, error));
    return run_contexts(&self, trials, error);
}

size_t mlpc_trials_tokens(const mlpc_distillation *job, const mlpc_task_set *task_set) {
    enum { QUESTION_TOKENS = 70, SENTENCE_TOKENS = 40 };
    size_t tokens = 0;
    for (size_t index = 0; index < task_set->count; index++) {
        tokens += task_set->tasks[index].count * QUESTION_TOKENS;
    }
    for (size_t index = 0; job->tokenizer != NULL && index < MLPC_MOST_DISTANCES &&
                           DISTANCES[index] < job->workload.model->max_tokens;
         index++) {
        tokens += MLPC_RECALL_CODES * (DISTANCES[index] / MLPC_CODES_OF_A_TEXT + SENTENCE_TOKENS);
    }
    return 2 * tokens;
}

mlpc_status mlpc_trials_run(const mlpc_distillation *done, const char *folder, mlpc_trials *trials,
                            mlpc_error *error) {
    const mlpc_status status = run_all(done, folder, trials, error);
    if (status != MLPC_OK) {
        mlpc_error_append(error, "; or keep the trained model with --resume --no-trials");
    }
    return status;
}
