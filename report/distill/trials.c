#include "report/distill/trials.h"

#include <math.h>

#include "report/eval/likelihood.h"

enum { FACTS = 8, TIMED_TOKENS = 8, ROUNDS = 5 };

static const size_t DISTANCES[MLPC_MOST_CONTEXTS] = {16, 64, 256, 1024};
static const size_t CONTEXTS[MLPC_MOST_CONTEXTS] = {256, 1024, 4096, 8192};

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
    MLPC_TRY(mlpc_question_encode(pool, &self->encoder, scores->path, question, &encoded, error));
    for (size_t side = 0; side < 2; side++) {
        mlpc_sequence read;
        MLPC_TRY(mlpc_question_read(pool, &self->sides[side], &encoded, &read, error));
        MLPC_TRY(
            mlpc_question_score(&self->sides[side], &encoded, &read, likelihoods[side], error));
    }
    mlpc_scores_add(scores, question, likelihoods[0], likelihoods[1]);
    return MLPC_OK;
}

static mlpc_status append_text(contest *self, const char *text, mlpc_buffer *ids,
                               mlpc_error *error) {
    return mlpc_tokenizer_encode(self->encoder.tokenizer, text, strlen(text), false, ids, error);
}

/* A code, then held-out text, and the code's sentence again. `answer` is where its code begins. */
static mlpc_status plant_fact(contest *self, size_t fact, size_t distance, mlpc_buffer *ids,
                              size_t *answer, mlpc_error *error) {
    const mlpc_windows *filler = &self->done->held_out;
    const mlpc_path code =
        mlpc_path_format(" %zu", 10000 + mlpc_key_extend(distance, fact) % 90000);
    MLPC_TRY(
        append_text(self, mlpc_path_format("The secret code is%s.\n", code.text).text, ids, error));
    for (size_t left = distance, next = fact * filler->count / FACTS; left > 0; next++) {
        const mlpc_window *window = &filler->items[next % filler->count];
        const size_t count = mlpc_min(left, window->length);
        mlpc_buffer_append(ids, window->tokens, count * sizeof(int32_t));
        left -= count;
    }
    MLPC_TRY(append_text(self, "\nThe secret code is", ids, error));
    *answer = ids->size / sizeof(int32_t);
    MLPC_TRY(append_text(self, code.text, ids, error));
    return mlpc_buffer_check(ids, error);
}

/* Whether the model goes on with the whole code. */
static mlpc_status recall_fact(mlpc_pool *pool, const mlpc_generation *side, const mlpc_buffer *ids,
                               size_t answer, bool *is_right, mlpc_error *error) {
    const int32_t *tokens = (int32_t *)ids->data;
    const size_t length = ids->size / sizeof *tokens;
    const mlpc_prompt prompt = {.tokens = tokens,
                                .kinds = MLPC_NEW(pool, uint8_t, length),
                                .length = answer,
                                .max_new_tokens = length - answer};
    MLPC_TRY(mlpc_pool_check(pool, error));
    mlpc_transcript written;
    MLPC_TRY(mlpc_generate(pool, side, &prompt, 1, &written, error));
    *is_right = written.length == length && memcmp(written.tokens, tokens, ids->size) == 0;
    return MLPC_OK;
}

static mlpc_status try_fact(contest *self, size_t fact, mlpc_trial_point *point,
                            mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    MLPC_SCOPED_BUFFER ids = {0};
    size_t answer;
    MLPC_TRY(plant_fact(self, fact, point->tokens, &ids, &answer, error));
    for (size_t side = 0; side < 2; side++) {
        bool is_right;
        MLPC_TRY(recall_fact(&pool, &self->sides[side], &ids, answer, &is_right, error));
        point->recall[side] += (double)is_right / FACTS;
    }
    return MLPC_OK;
}

static mlpc_status run_recall(contest *self, mlpc_trials *trials, mlpc_error *error) {
    enum { SENTENCE_TOKENS = 64 };
    size_t *count = &trials->distance_count;
    while (self->encoder.tokenizer != NULL && *count < MLPC_MOST_CONTEXTS &&
           DISTANCES[*count] + SENTENCE_TOKENS <= self->encoder.model->max_tokens) {
        trials->distances[*count].tokens = DISTANCES[*count];
        ++*count;
    }
    for (size_t done = 0; done < *count * FACTS; done++) {
        MLPC_TRY(try_fact(self, done % FACTS, &trials->distances[done / FACTS], error));
        mlpc_progress_update(self->done->progress, "recall", "facts", done + 1, *count * FACTS);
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
    contest self = {
        .done = done,
        .encoder = {.pool = &pool,
                    .model = teacher,
                    .source = &no_source,
                    .settings = &settings,
                    .tokenizer = mlpc_tokenizer_if_any(&pool, teacher->location.folder.text)}};
    const mlpc_sampling greedy = MLPC_SAMPLING_DEFAULTS;
    MLPC_TRY(mlpc_generation_create(&pool, teacher, &greedy, 0, &self.sides[0], error));
    MLPC_TRY(mlpc_generation_create(&pool, student, &greedy, 0, &self.sides[1], error));
    MLPC_TRY(mlpc_task_set_run(&trials->task_set, ask, &self, done->progress, error));
    MLPC_TRY(run_recall(&self, trials, error));
    return run_contexts(&self, trials, error);
}

mlpc_status mlpc_trials_run(const mlpc_distillation *done, const char *folder, mlpc_trials *trials,
                            mlpc_error *error) {
    const mlpc_status status = run_all(done, folder, trials, error);
    if (status != MLPC_OK) {
        mlpc_error_append(error, "; or keep the trained model with --resume --no-trials");
    }
    return status;
}
