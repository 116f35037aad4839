#include "cli/serve/responder.h"

#include <microhttpd.h>

#include "cli/serve/log.h"
#include "model/footprint.h"

/* The answer in progress. */
typedef struct writing {
    mlpc_queue *queue;
    mlpc_job *job;
    mlpc_detokenizer detokenizer;
    mlpc_buffer text;
    size_t published;
    bool has_met_stop;
} writing;

/* Ends the text at the first of the request's stop strings. Returns how much of it is certain,
 * which is not an end that may yet grow into one. */
static size_t apply_stops(writing *self) {
    const mlpc_chat_request *request = &self->job->request;
    size_t certain = self->text.size;
    for (size_t start = self->published; start < self->text.size; start++) {
        const size_t rest = self->text.size - start;
        for (size_t index = 0; index < request->stop_count; index++) {
            const size_t size = strlen(request->stops[index]);
            if (memcmp(self->text.data + start, request->stops[index], mlpc_min(size, rest)) != 0) {
                continue;
            }
            if (size <= rest) {
                self->has_met_stop = true;
                mlpc_buffer_truncate(&self->text, start);
                return start;
            }
            certain = mlpc_min(certain, start);
        }
    }
    return certain;
}

static mlpc_text text_between(const writing *self, size_t first, size_t end) {
    return (mlpc_text){end > first ? self->text.data + first : "", end - first};
}

static void on_token(void *context, int32_t token) {
    writing *self = context;
    mlpc_detokenizer_push(&self->detokenizer, token, &self->text);
    const size_t certain = apply_stops(self);
    if (certain > self->published) {
        mlpc_queue_publish(self->queue, self->job, MLPC_JOB_WRITING,
                           text_between(self, self->published, certain));
        self->published = certain;
    }
}

static bool wants_end(void *context) {
    writing *self = context;
    return self->has_met_stop || atomic_load(&self->job->is_abandoned);
}

/* Kept prefixes only save time, so they give way to a request. */
static mlpc_status make_room(mlpc_generation *generation, const mlpc_prompt *prompt,
                             mlpc_error *error) {
    mlpc_status status = mlpc_footprint_limit(generation, prompt, 1, 0, NULL, error);
    if (status != MLPC_OK && status != MLPC_ERROR_DEVICE) {
        mlpc_recall_clear(generation->recall);
        status = mlpc_footprint_limit(generation, prompt, 1, 0, NULL, error);
    }
    MLPC_FAIL_IF(status != MLPC_OK && status != MLPC_ERROR_DEVICE, error, MLPC_ERROR_INPUT,
                 "this server has too little memory for %zu tokens and an answer of up to %zu; "
                 "lower \"max_tokens\", or shorten the messages",
                 prompt->length, prompt->max_new_tokens);
    return status;
}

static mlpc_status encode(mlpc_pool *pool, mlpc_responder *self, mlpc_job *job, mlpc_prompt *prompt,
                          mlpc_error *error) {
    const mlpc_document *document = &job->request.document;
    const size_t limit = mlpc_encoder_token_limit(&self->encoder);
    const char *reason;
    self->settings.max_new_tokens = job->request.max_new_tokens;
    MLPC_TRY(mlpc_encode(&self->encoder, pool, document, prompt, &reason, error));
    if (reason != NULL && strcmp(reason, MLPC_TOO_LONG) == 0) {
        job->outcome.refusal.code = "context_length_exceeded";
        return mlpc_fail(error, MLPC_ERROR_INPUT,
                         "the messages leave no room for an answer in this server's %zu tokens; "
                         "shorten them",
                         limit);
    }
    MLPC_FAIL_IF(reason != NULL, error, MLPC_ERROR_INPUT, "\"messages\" cannot be answered: %s",
                 reason);
    return make_room(&self->generation, prompt, error);
}

static mlpc_status write_answer(mlpc_pool *pool, mlpc_responder *self, const mlpc_prompt *prompt,
                                writing *answer, mlpc_error *error) {
    mlpc_job *job = answer->job;
    mlpc_generation *generation = &self->generation;
    const mlpc_model *model = generation->model;
    generation->sampler = mlpc_sampler_create(pool, model->backend->kernels, &job->request.sampling,
                                              model->vocabulary);
    generation->seed = job->request.seed;
    generation->context = answer;
    MLPC_TRY(mlpc_pool_check(pool, error));
    mlpc_queue_publish(self->queue, job, MLPC_JOB_WRITING, (mlpc_text){"", 0});
    mlpc_transcript transcript;
    MLPC_TRY(mlpc_answer(pool, generation, self->answerer.drafter, prompt, &transcript, error));
    if (!answer->has_met_stop) {
        mlpc_detokenizer_finish(&answer->detokenizer, &answer->text);
    }
    job->outcome = (mlpc_outcome){
        .was_cut_off = !answer->has_met_stop &&
                       !mlpc_model_stops_at(model, transcript.tokens[transcript.length - 1]),
        .prompt_tokens = prompt->length,
        .recalled_tokens = transcript.recalled,
        .answer_tokens = transcript.length - prompt->length};
    return mlpc_buffer_check(&answer->text, error);
}

/* A full disk should cost neither the answer nor a warning for each request. */
static void log_conversation(mlpc_responder *self, const writing *answer) {
    mlpc_error error;
    const bool failed =
        mlpc_log_append(self->log, &answer->job->request, self->settings.system,
                        text_between(answer, 0, answer->text.size), &error) != MLPC_OK;
    if (failed && !self->log_has_failed) {
        mlpc_progress_note(self->progress, "conversations are not being logged: %s", error.message);
    }
    self->log_has_failed = failed;
}

mlpc_status mlpc_respond(mlpc_responder *self, mlpc_job *job, mlpc_error *error) {
    const double began = mlpc_seconds();
    mlpc_pool pool = {0};
    writing answer = {self->queue, job, .detokenizer.tokenizer = self->encoder.tokenizer};
    mlpc_refusal *refusal = &job->outcome.refusal;
    mlpc_prompt prompt;
    mlpc_status status = encode(&pool, self, job, &prompt, &refusal->error);
    const bool is_clients_fault = status != MLPC_OK && !mlpc_is_system_failure(status);
    status =
        status == MLPC_OK ? write_answer(&pool, self, &prompt, &answer, &refusal->error) : status;
    if (is_clients_fault) {
        refusal->http_status = MHD_HTTP_BAD_REQUEST;
    } else if (status != MLPC_OK) {
        /* The cause names files of the server, which are no client's business. */
        *error = refusal->error;
        mlpc_progress_note(self->progress, "a request failed: %s", error->message);
        refusal->http_status = MHD_HTTP_INTERNAL_SERVER_ERROR;
        mlpc_error_set(&refusal->error, status, "the model failed; see the server's output");
    } else if (self->log != NULL && !atomic_load(&job->is_abandoned)) {
        log_conversation(self, &answer);
    }
    mlpc_answerer_check_drift(&self->answerer, self->progress);
    mlpc_metrics_count_work(self->metrics, &job->outcome, mlpc_seconds() - began, &self->answerer);
    mlpc_queue_publish(self->queue, job, MLPC_JOB_DONE,
                       text_between(&answer, answer.published, answer.text.size));
    mlpc_buffer_free(&answer.text);
    mlpc_pool_clear(&pool);
    return status == MLPC_ERROR_DEVICE ? status : MLPC_OK;
}

mlpc_chat_request mlpc_responder_defaults(const mlpc_responder *self) {
    const size_t length =
        mlpc_workload_settings(&self->options, self->answerer.origin).max_new_tokens;
    return (mlpc_chat_request){.max_new_tokens = length > 0 ? length : MLPC_DEFAULT_NEW_TOKENS,
                               .sampling = self->options.sampling,
                               .seed = self->options.source.seed,
                               .has_seed = self->options.source.seed != MLPC_NOT_GIVEN};
}

/* A tokenizer or a template that cannot be used should stop the start, and not each request. */
static mlpc_status try_encoder(mlpc_responder *self, mlpc_error *error) {
    const mlpc_document greeting = {.path = "", .text = {"Hi", 2}};
    mlpc_pool pool = {0};
    mlpc_prompt prompt;
    const char *reason;
    const mlpc_status status =
        mlpc_encode(&self->encoder, &pool, &greeting, &prompt, &reason, error);
    mlpc_pool_clear(&pool);
    return status;
}

mlpc_status mlpc_responder_open(mlpc_command *command, mlpc_responder *self, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    mlpc_workload_options *options = &self->options;
    mlpc_answerer *answerer = &self->answerer;
    options->chat = true;
    options->source.answers = MLPC_ANSWERS_GENERATE;
    options->model.threads = command->threads;
    options->model.memory = command->limits.memory;
    self->progress = command->progress;
    MLPC_TRY(mlpc_answerer_open(command, answerer, error));
    MLPC_TRY(self->log != NULL ? mlpc_log_check(self->log, error) : MLPC_OK);
    mlpc_model *model;
    MLPC_TRY(mlpc_workload_load_model(pool, &options->model, answerer->origin, self->progress,
                                      &model, error));
    self->settings = mlpc_workload_settings(options, answerer->origin);
    self->encoder = (mlpc_encoder){pool, model, &options->source, .settings = &self->settings};
    MLPC_TRY(try_encoder(self, error));
    /* So that damage shows now, and memory does not grow with the regions that clients reach. */
    MLPC_TRY(answerer->table != NULL ? mlpc_table_warm(answerer->table, error) : MLPC_OK);
    mlpc_generation *generation = &self->generation;
    MLPC_TRY(mlpc_generation_create(pool, model, &options->sampling, options->source.seed,
                                    generation, error));
    generation->on_token = on_token;
    generation->wants_end = wants_end;
    generation->recall = mlpc_recall_create(pool, model, self->prefix_memory);
    return mlpc_answerer_attach(command, answerer, generation, error);
}
