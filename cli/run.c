/* run: answers documents one at a time, showing the text as it comes. */
#include <math.h>

#include "cli/commands.h"
#include "engine/memory.h"
#include "runtime/cache_setup.h"

typedef struct speed {
    size_t tokens;
    double seconds;
} speed;

typedef struct runner {
    mlpc_command *command;
    mlpc_workload workload;
    mlpc_detokenizer detokenizer; /* has no tokenizer if the model has none that we can read */
    mlpc_buffer text;             /* the answer in progress */
    bool is_unheard;              /* standard output has failed */
    size_t shown;
    size_t cut_answers;
    double first_token_at;
    speed prefill;
    speed decode;
    mlpc_cache_setup setup;
} runner;

static void show_new_text(runner *self) {
    if (!self->command->wants_json && self->text.size > self->shown) {
        self->is_unheard |=
            !mlpc_command_print_now(self->text.data + self->shown, self->text.size - self->shown);
        self->shown = self->text.size;
    }
}

static void on_token(void *context, int32_t token) {
    runner *self = context;
    if (isnan(self->first_token_at)) {
        self->first_token_at = mlpc_seconds();
    }
    if (self->detokenizer.tokenizer != NULL) {
        mlpc_detokenizer_push(&self->detokenizer, token, &self->text);
    } else {
        mlpc_buffer_format(&self->text, "%s%d", self->text.size > 0 ? " " : "", token);
    }
    show_new_text(self);
}

static void put_ids(const mlpc_model *model, cJSON *result, const char *key, const int32_t *ids,
                    size_t count) {
    cJSON *list = mlpc_json_put_array(result, key);
    for (size_t index = 0; index < count; index++) {
        mlpc_json_put_number(list, NULL, mlpc_public_token(model, ids[index]));
    }
}

static mlpc_status answer(mlpc_pool *pool, runner *self, const mlpc_prompt *prompt, cJSON *results,
                          mlpc_error *error) {
    mlpc_buffer_truncate(&self->text, 0);
    self->shown = 0;
    self->detokenizer.is_at_start = !self->workload.settings.raw;
    self->first_token_at = NAN;
    mlpc_transcript transcript;
    const double began = mlpc_seconds();
    MLPC_TRY(mlpc_generate(pool, &self->workload.generation, prompt, 1, &transcript, error));
    const double ended = mlpc_seconds();
    const double read_at = isnan(self->first_token_at) ? ended : self->first_token_at;
    self->prefill.tokens += prompt->length;
    self->prefill.seconds += read_at - began;
    self->decode.tokens += transcript.read - prompt->length;
    self->decode.seconds += ended - read_at;
    self->cut_answers +=
        !mlpc_model_stops_at(self->workload.model, transcript.tokens[transcript.length - 1]);

    const bool has_text = self->detokenizer.tokenizer != NULL;
    if (has_text) {
        mlpc_detokenizer_finish(&self->detokenizer, &self->text);
    }
    mlpc_buffer_format(&self->text, "%s", self->command->wants_json ? "" : "\n\n");
    MLPC_TRY(mlpc_buffer_check(&self->text, error));
    show_new_text(self);
    if (self->is_unheard) {
        return mlpc_fail_errno(error, "standard output", "write");
    }
    if (self->command->wants_json) {
        cJSON *result = mlpc_json_put_object(results, NULL);
        put_ids(self->workload.model, result, "prompt_ids", prompt->tokens, prompt->length);
        put_ids(self->workload.model, result, "ids", transcript.tokens + prompt->length,
                transcript.length - prompt->length);
        mlpc_json_put_text(result, "text", has_text ? self->text.data : NULL, self->text.size);
        mlpc_json_put_size(result, "line", prompt->line);
    }
    return MLPC_OK;
}

static mlpc_status answer_all(runner *self, mlpc_error *error) {
    const mlpc_command *command = self->command;
    const mlpc_prompts *prompts = &self->workload.prompts;
    cJSON *results = mlpc_json_put_array(command->report.json, "results");
    for (size_t index = 0; index < prompts->count; index++) {
        mlpc_pool pool = {0};
        const mlpc_status status = answer(&pool, self, &prompts->items[index], results, error);
        mlpc_pool_clear(&pool);
        MLPC_TRY(status);
        mlpc_cache_setup_check_drift(&self->setup, command->progress);
        /* Without --json the answers themselves show the progress. */
        mlpc_progress_update(command->wants_json ? command->progress : NULL, "run", "documents",
                             index + 1, prompts->count);
    }
    return MLPC_OK;
}

static void report_speed(const char *key, const char *label, speed measured, mlpc_report report) {
    const double rate = measured.tokens == 0 ? NAN : (double)measured.tokens / measured.seconds;
    mlpc_json_put_number(report.json, key, rate);
    if (measured.tokens > 0) {
        mlpc_buffer_format(report.text, "%s: %.1f tokens a second\n", label, rate);
    }
}

static mlpc_status parse(runner *self, mlpc_workload_options *options, mlpc_error *error) {
    mlpc_command *command = self->command;
    mlpc_prompt_source *source = &options->source;
    mlpc_cache_setup_add_flags(command, &self->setup, &options->model);
    mlpc_add_workload_flags(command, options);
    mlpc_add_sampling_flags(command, &options->sampling);
    mlpc_add_limit_flags(command);
    MLPC_TRY(mlpc_command_parse(command, error));
    MLPC_FAIL_IF(source->question == NULL ? source->files.count == 0 : source->question[0] == '\0',
                 error, MLPC_ERROR_USAGE, "nothing to answer; give --question TEXT or -f FILE");
    options->model.threads = command->threads;
    options->model.memory = command->limits.memory;
    source->answers = MLPC_ANSWERS_GENERATE;
    source->continue_raw = true;
    return MLPC_OK;
}

static void release(void *resource) {
    mlpc_buffer_free(&((runner *)resource)->text);
}

/* Only under --memory, since answers may well end early. */
static mlpc_status check_memory(runner *self, mlpc_error *error) {
    enum { JSON_GROWTH = 24 }; /* of a token, as a node and as text */
    if (self->command->limits.memory == 0) {
        return MLPC_OK;
    }
    const mlpc_prompts *prompts = &self->workload.prompts;
    const size_t results = mlpc_transcripts_bytes(prompts->items, prompts->count) *
                           (self->command->wants_json ? JSON_GROWTH : 1);
    return mlpc_limit_states(
        &self->workload.generation, prompts->items, prompts->count,
        mlpc_table_mapped_bytes(self->setup.table, self->workload.model) + results, NULL, error);
}

mlpc_status mlpc_run_command(mlpc_command *command, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    mlpc_workload_options options = MLPC_WORKLOAD_DEFAULTS;
    runner *self = mlpc_pool_adopt(pool, MLPC_NEW(pool, runner, 1), release);
    MLPC_TRY(mlpc_pool_check(pool, error));
    self->command = command;
    MLPC_TRY(parse(self, &options, error));
    MLPC_TRY(mlpc_cache_setup_open(&command->pool, &self->setup, &options.model, error));
    mlpc_workload *workload = &self->workload;
    MLPC_TRY(mlpc_workload_open(pool, &options, self->setup.plan.origin, command->progress,
                                workload, error));
    mlpc_tokenizer *tokenizer = workload->prompts.tokenizer;
    if (tokenizer == NULL) {
        tokenizer = mlpc_tokenizer_if_any(pool, workload->model->location.folder.text);
    }
    MLPC_TRY(mlpc_cache_setup_attach(&command->pool, &self->setup, command->progress,
                                     &workload->generation, error));
    self->detokenizer.tokenizer = tokenizer;
    workload->generation.on_token = on_token;
    workload->generation.context = self;

    MLPC_TRY(check_memory(self, error));
    MLPC_TRY(answer_all(self, error));
    if (self->cut_answers > 0 && options.settings.max_new_tokens == MLPC_NOT_GIVEN) {
        mlpc_progress_note(command->progress,
                           "answers end after %s%zu tokens; --max-new-tokens allows more",
                           self->setup.plan.origin != NULL ? "the table's " : "",
                           workload->settings.max_new_tokens);
    }
    mlpc_json_put_size(command->report.json, "dropped", workload->prompts.dropped);
    mlpc_cache_setup_report(&self->setup, command->report);
    report_speed("prefill_tokens_per_s", "Prefill", self->prefill, command->report);
    report_speed("decode_tokens_per_s", "Decode", self->decode, command->report);
    return MLPC_OK;
}
