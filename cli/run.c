/* run: answers documents one at a time, showing the text as it comes. */
#include <math.h>

#include "cli/commands.h"
#include "cli/exact.h"
#include "model/footprint.h"
#include "model/workload.h"
#include "runtime/watch.h"

typedef struct run_options {
    const char *cache;
    const char *table;
    const char *layers;
    mlpc_exact_options exact;
    double audit;
    mlpc_workload_options workload;
} run_options;

typedef struct speed {
    size_t tokens;
    double seconds;
} speed;

typedef struct runner {
    mlpc_command *command;
    mlpc_workload workload;
    mlpc_detokenizer detokenizer; /* has no tokenizer if the model has none that we can read */
    mlpc_buffer text;             /* the answer in progress */
    size_t shown;
    double first_token_at;
    speed prefill;
    speed decode;
    mlpc_tally tally;
    mlpc_table *table; /* NULL without --cache, and with --exact */
    mlpc_watch watch;
    const mlpc_drafter *drafter; /* NULL without --exact */
    mlpc_draft_tally draft_tally;
} runner;

static void show_new_text(runner *self) {
    if (!self->command->wants_json && self->text.size > self->shown) {
        mlpc_command_print_now(self->text.data + self->shown, self->text.size - self->shown);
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
    self->first_token_at = NAN;
    mlpc_transcript transcript;
    const double began = mlpc_seconds();
    MLPC_TRY(
        mlpc_answer(pool, &self->workload.generation, self->drafter, prompt, &transcript, error));
    const double ended = mlpc_seconds();
    const double read_at = isnan(self->first_token_at) ? ended : self->first_token_at;
    self->prefill.tokens += prompt->length;
    self->prefill.seconds += read_at - began;
    self->decode.tokens += transcript.read - prompt->length;
    self->decode.seconds += ended - read_at;

    const bool has_text = self->detokenizer.tokenizer != NULL;
    if (has_text) {
        mlpc_detokenizer_finish(&self->detokenizer, &self->text);
    }
    mlpc_buffer_format(&self->text, "%s", self->command->wants_json ? "" : "\n\n");
    MLPC_TRY(mlpc_buffer_check(&self->text, error));
    show_new_text(self);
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
        if (self->watch.share > 0) {
            mlpc_watch_check(&self->watch, self->table, &self->tally, command->progress);
        }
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

static mlpc_status parse(mlpc_command *command, run_options *options, mlpc_error *error) {
    mlpc_prompt_source *source = &options->workload.source;
    const mlpc_flag flags[] = {
        MLPC_RANGE_FLAG(NUMBER, "--audit", "P", &options->audit, 0, 1,
                        "recheck this share of the hits against the MLP, and warn of drift"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_exact_add_flags(command, &options->exact,
                         "give the original model's output; the cache only drafts tokens");
    mlpc_add_table_flags(command, &options->cache, &options->table, &options->layers);
    mlpc_add_workload_flags(command, &options->workload);
    mlpc_add_sampling_flags(command, &options->workload.sampling);
    mlpc_add_limit_flags(command);
    MLPC_TRY(mlpc_command_parse(command, error));
    MLPC_FAIL_IF(source->question == NULL ? source->files.count == 0 : source->question[0] == '\0',
                 error, MLPC_ERROR_USAGE, "nothing to answer; give --question TEXT or -f FILE");
    MLPC_TRY(mlpc_check_table_flags(options->cache, options->table, options->layers, error));
    MLPC_FAIL_IF(options->exact.is_on && options->layers != NULL, error, MLPC_ERROR_USAGE,
                 "--exact runs every MLP, so --layers has nothing to choose; give one of them");
    MLPC_FAIL_IF(options->audit > 0 && (options->cache == NULL || options->exact.is_on), error,
                 MLPC_ERROR_USAGE,
                 "--audit rechecks a table's hits; give --cache, and not --exact");
    MLPC_TRY(mlpc_exact_check(&options->exact, error));
    options->workload.model.threads = command->threads;
    options->workload.model.memory = command->limits.memory;
    source->answers = MLPC_ANSWERS_GENERATE;
    source->continue_raw = true;
    return MLPC_OK;
}

static void release(void *resource) {
    mlpc_buffer_free(&((runner *)resource)->text);
}

/* No predictor is used, so none is opened. */
static mlpc_status open_exact(runner *self, const run_options *options, mlpc_error *error) {
    mlpc_pool *pool = &self->command->pool;
    mlpc_table_config *config =
        options->cache != NULL ? MLPC_NEW(pool, mlpc_table_config, 1) : NULL;
    mlpc_drafter *drafter = MLPC_NEW(pool, mlpc_drafter, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    if (config != NULL) {
        MLPC_TRY(mlpc_config_read(pool, options->cache, options->table, config, error));
    }
    mlpc_draft_options sources;
    MLPC_TRY(
        mlpc_exact_open(self->command, &options->exact, options->cache, config, &sources, error));
    MLPC_TRY(mlpc_workload_open(pool, &options->workload, config != NULL ? &config->origin : NULL,
                                self->command->progress, &self->workload, error));
    self->drafter = drafter;
    return mlpc_drafter_create(pool, &self->workload.generation, sources, &self->draft_tally,
                               drafter, error);
}

static mlpc_status open_table(runner *self, const run_options *options, mlpc_error *error) {
    mlpc_table **table = &self->table;
    mlpc_pool *pool = &self->command->pool;
    if (options->cache != NULL) {
        MLPC_TRY(mlpc_table_open_in(pool, options->cache, options->table, options->layers, table,
                                    error));
    }
    return mlpc_workload_open(pool, &options->workload,
                              *table != NULL ? &(*table)->config.origin : NULL,
                              self->command->progress, &self->workload, error);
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
    return mlpc_footprint_limit(
        &self->workload.generation, prompts->items, prompts->count,
        mlpc_table_mapped_bytes(self->table, self->workload.model) + results, NULL, error);
}

mlpc_status mlpc_run_command(mlpc_command *command, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    run_options options = {.workload = MLPC_WORKLOAD_DEFAULTS};
    runner *self = mlpc_pool_adopt(pool, MLPC_NEW(pool, runner, 1), release);
    MLPC_TRY(parse(command, &options, error));
    self->command = command;
    MLPC_TRY(options.exact.is_on ? open_exact(self, &options, error)
                                 : open_table(self, &options, error));
    mlpc_workload *workload = &self->workload;
    mlpc_tokenizer *tokenizer = workload->prompts.tokenizer;
    if (tokenizer == NULL) {
        tokenizer = mlpc_tokenizer_if_any(pool, workload->model->location.folder.text);
    }
    mlpc_mlp_hook hook;
    self->watch = (mlpc_watch){.share = options.audit, .random = {options.workload.source.seed}};
    const mlpc_auditor auditor = mlpc_watch_auditor(&self->watch);
    MLPC_TRY(mlpc_attach(pool, workload->model, self->table, options.audit > 0 ? &auditor : NULL,
                         &self->tally, &hook, error));
    mlpc_json_put_bool(command->report.json, "certified",
                       self->table != NULL && mlpc_certificate_applies(self->table, workload->model,
                                                                       command->progress));
    self->detokenizer.tokenizer = tokenizer;
    workload->generation.hook = &hook;
    workload->generation.on_token = on_token;
    workload->generation.context = self;

    MLPC_TRY(check_memory(self, error));
    MLPC_TRY(answer_all(self, error));
    mlpc_json_put_size(command->report.json, "dropped", workload->prompts.dropped);
    mlpc_tally_report(&self->tally, command->report);
    if (options.exact.is_on) {
        mlpc_draft_tally_report(&self->draft_tally, command->report);
    }
    if (options.audit > 0) {
        mlpc_watch_report(&self->watch, &self->tally, command->report);
    }
    report_speed("prefill_tokens_per_s", "Prefill", self->prefill, command->report);
    report_speed("decode_tokens_per_s", "Decode", self->decode, command->report);
    return MLPC_OK;
}
