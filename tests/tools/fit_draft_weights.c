/* Fits FIRST_WEIGHTS of engine/speculative/ngram_model.c. It replays the held-out answers of some
 * captures, each against its own drafts and now and then against another's.
 *
 * The weights in use are from the default model. Its greedy answers were to 3,000 questions of
 * Banking77, 500 records of E2E, 250 questions of GSM8K, and 400 of E2E's sentences that it was
 * told to correct; without answers that copy their prompt, the text is trusted too little. Its
 * sampled ones were to 600 questions of Banking77. */
#include "engine/speculative/ngram_model.h"
#include "engine/workload.h"
#include "pack/ngrams.h"
#include "verify/evaluator.h"

enum { STEPS = 6000, FOREIGN_EVERY = 5, MOST_WEIGHTS = 32 };

typedef struct traffic {
    mlpc_drafts drafts;
    mlpc_passages answers;
    mlpc_request request;
} traffic;

static mlpc_status open_traffic(mlpc_pool *pool, const mlpc_model *model, const char *capture,
                                double temperature, traffic *self, mlpc_error *error) {
    mlpc_corpus corpus;
    size_t positions;
    MLPC_TRY(mlpc_corpus_open(pool, capture, &corpus, error));
    MLPC_TRY(mlpc_ngrams_count(pool, &corpus, false, MLPC_NGRAM_LIMITS, &self->drafts, &positions,
                               error));
    MLPC_TRY(mlpc_passages_of_split(pool, &corpus, MLPC_SPLIT_CERTIFY, &self->answers, error));
    MLPC_FAIL_IF(self->answers.count == 0, error, MLPC_ERROR_INPUT,
                 "%s: holds out no document; collect more", capture);
    mlpc_sampling sampling = MLPC_SAMPLING_DEFAULTS;
    sampling.temperature = temperature;
    self->request.sampler =
        mlpc_sampler_create(pool, model->backend->kernels, &sampling, model->vocabulary);
    return mlpc_pool_check(pool, error);
}

static mlpc_status fit(mlpc_command *command, const mlpc_model *model, const traffic *all,
                       size_t count, mlpc_error *error) {
    mlpc_drafts table;
    mlpc_ngram_model *ngrams =
        mlpc_ngram_model_create(&command->pool, model, (mlpc_draft_options){.table = &table});
    MLPC_TRY(mlpc_pool_check(&command->pool, error));
    double means[MOST_WEIGHTS] = {0};
    size_t weight_count = 0;
    for (size_t step = 0; step < STEPS; step++) {
        const traffic *own = &all[step % count];
        const mlpc_passage *answer = &own->answers.items[step / count % own->answers.count];
        table = all[(step + (step / count % FOREIGN_EVERY == 0)) % count].drafts;
        for (size_t position = answer->prompt_length; position < answer->length; position++) {
            mlpc_ngram_model_learn(ngrams, &own->request, answer->tokens, position);
        }
        const float *weights = mlpc_ngram_model_settle(ngrams, &weight_count);
        for (size_t index = 0; step >= STEPS / 2 && index < weight_count; index++) {
            means[index] += 2.0 * weights[index] / STEPS;
        }
    }
    for (size_t index = 0; index < weight_count; index++) {
        mlpc_buffer_format(command->report.text, "%.2fF,\n", means[index]);
    }
    return MLPC_OK;
}

static mlpc_status body(mlpc_command *command, mlpc_error *error) {
    mlpc_model_options options = {.threads = 1};
    mlpc_names greedy = {0};
    const char *sampled = NULL;
    double temperature = 0.7;
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXTS, "--greedy", "CAPTURE", &greedy, "repeatable"),
        MLPC_FLAG(TEXT, "--sampled", "CAPTURE", &sampled, "collected with the default seed"),
        MLPC_RANGE_FLAG(NUMBER, "--temperature", "T", &temperature, 0, 2, "its own (default 0.7)"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_model_flags(command, &options);
    MLPC_TRY(mlpc_command_parse(command, error));
    MLPC_FAIL_IF(sampled == NULL, error, MLPC_ERROR_USAGE, "give --sampled");
    mlpc_model *model;
    MLPC_TRY(mlpc_model_load(&command->pool, &options, NULL, &model, error));
    traffic *all = MLPC_NEW(&command->pool, traffic, greedy.count + 1);
    MLPC_TRY(mlpc_pool_check(&command->pool, error));
    for (size_t index = 0; index < greedy.count; index++) {
        MLPC_TRY(open_traffic(&command->pool, model, greedy.items[index], 0, &all[index], error));
    }
    MLPC_TRY(open_traffic(&command->pool, model, sampled, temperature, &all[greedy.count], error));
    return fit(command, model, all, greedy.count + 1, error);
}

int main(int argc, char **argv) {
    return mlpc_command_main("fit_draft_weights --greedy CAPTURE --sampled CAPTURE [flags]",
                             argv + (argc > 0), body);
}
