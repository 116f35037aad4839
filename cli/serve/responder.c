#include "cli/serve/responder.h"

#include <microhttpd.h>

#include "cli/serve/log.h"
#include "cli/serve/stops.h"
#include "model/footprint.h"

/* The answer in progress. */
typedef struct writing {
    mlpc_responder *responder;
    mlpc_job *job;
    mlpc_stop_matcher matcher;
    mlpc_buffer text;
    size_t published;
} writing;

static mlpc_text text_between(const writing *self, size_t first, size_t end) {
    return (mlpc_text){end > first ? self->text.data + first : "", end - first};
}

static void on_token(void *context, int32_t token) {
    writing *self = context;
    mlpc_stop_matcher_push(&self->matcher, token, &self->text);
    if (self->text.size > self->published) {
        mlpc_queue_publish(self->responder->queue, self->job, MLPC_JOB_WRITING,
                           text_between(self, self->published, self->text.size));
        self->published = self->text.size;
    }
}

static bool wants_end(void *context) {
    writing *self = context;
    return self->matcher.has_matched || atomic_load(&self->job->is_abandoned);
}

/* Kept prefixes only save time, so they give way to a request. */
static mlpc_status make_room(mlpc_generation *generation, const mlpc_prompt *prompt,
                             size_t other_bytes, mlpc_error *error) {
    mlpc_status status = mlpc_footprint_limit(generation, prompt, 1, other_bytes, NULL, error);
    if (status != MLPC_OK && status != MLPC_ERROR_DEVICE) {
        mlpc_recall_clear(generation->recall);
        status = mlpc_footprint_limit(generation, prompt, 1, other_bytes, NULL, error);
    }
    return status;
}

/* An answer of a given length was checked whole before it began. */
static bool may_grow(void *context, size_t tokens) {
    writing *self = context;
    return self->job->request.max_new_tokens > 0 ||
           make_room(&self->responder->generation, &(mlpc_prompt){.length = tokens}, 0, NULL) ==
               MLPC_OK;
}

static mlpc_status check_memory(mlpc_responder *self, const mlpc_chat_request *request,
                                mlpc_prompt prompt, mlpc_error *error) {
    const size_t transcript = mlpc_transcripts_bytes(&prompt, 1);
    if (request->max_new_tokens == 0) {
        prompt.max_new_tokens = mlpc_min(prompt.max_new_tokens, MLPC_FIRST_ANSWER_TOKENS);
    }
    const mlpc_status status = make_room(&self->generation, &prompt, transcript, error);
    MLPC_FAIL_IF(status != MLPC_OK && status != MLPC_ERROR_DEVICE, error, MLPC_ERROR_INPUT,
                 "this server has too little memory for %zu tokens and an answer of up to %zu; "
                 "lower \"max_tokens\", or shorten the messages",
                 prompt.length, prompt.max_new_tokens);
    return status;
}

static mlpc_status encode(mlpc_pool *pool, mlpc_responder *self, mlpc_job *job, mlpc_prompt *prompt,
                          mlpc_error *error) {
    const mlpc_chat_request *request = &job->request;
    const size_t limit = mlpc_encoder_token_limit(&self->encoder);
    const char *reason;
    MLPC_FAIL_IF(
        request->thinking && !mlpc_chat_template_can_think(self->encoder.chat.template), error,
        MLPC_ERROR_INPUT,
        "\"enable_thinking\": this model's chat template has no thinking to turn on; leave it out");
    self->settings.thinking = request->thinking;
    self->settings.max_new_tokens = request->max_new_tokens > 0 ? request->max_new_tokens : limit;
    MLPC_TRY(mlpc_encode(&self->encoder, pool, &request->document, prompt, &reason, error));
    if (reason != NULL && strcmp(reason, MLPC_TOO_LONG) == 0) {
        job->outcome.refusal.code = "context_length_exceeded";
        return mlpc_fail(error, MLPC_ERROR_INPUT,
                         "the messages leave no room for an answer in this server's %zu tokens; "
                         "shorten them",
                         limit);
    }
    MLPC_FAIL_IF(reason != NULL, error, MLPC_ERROR_INPUT, "\"messages\" cannot be answered: %s",
                 reason);
    return check_memory(self, request, *prompt, error);
}

static mlpc_status write_answer(mlpc_pool *pool, mlpc_responder *self, const mlpc_prompt *prompt,
                                writing *answer, mlpc_error *error) {
    mlpc_job *job = answer->job;
    mlpc_generation *generation = &self->generation;
    const mlpc_model *model = generation->model;
    generation->sampler = mlpc_sampler_create(pool, model->backend->kernels, &job->request.sampling,
                                              model->vocabulary);
    generation->seed = job->request.seed;
    generation->ignores_stop_tokens = job->request.ignores_eos;
    generation->context = answer;
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_stop_matcher_open(pool, self->encoder.tokenizer, &job->request, &answer->matcher,
                                    error));
    mlpc_queue_publish(self->queue, job, MLPC_JOB_WRITING, (mlpc_text){"", 0});
    mlpc_transcript transcript;
    MLPC_TRY(mlpc_answer(pool, generation, self->answerer.drafter, prompt, &transcript, error));
    mlpc_stop_matcher_finish(&answer->matcher, &answer->text);
    const bool has_ended = !job->request.ignores_eos &&
                           mlpc_model_stops_at(model, transcript.tokens[transcript.length - 1]);
    job->outcome = (mlpc_outcome){.was_cut_off = !answer->matcher.has_matched && !has_ended,
                                  .prompt_tokens = prompt->length,
                                  .recalled_tokens = transcript.recalled,
                                  .answer_tokens = transcript.length - prompt->length};
    return mlpc_buffer_check(&answer->text, error);
}

/* A full disk should cost neither the answer nor a warning for each request. */
static void log_conversation(mlpc_responder *self, const writing *answer) {
    mlpc_error error;
    const mlpc_log_entry entry = {.request = &answer->job->request,
                                  .system = self->settings.system,
                                  .model = self->generation.model->location.name.text,
                                  .answer = text_between(answer, 0, answer->text.size),
                                  .was_cut_off = answer->job->outcome.was_cut_off};
    const bool failed = mlpc_log_append(self->log, &entry, &error) != MLPC_OK;
    if (failed && !self->log_has_failed) {
        mlpc_progress_note(self->progress, "conversations are not being logged: %s", error.message);
    }
    self->log_has_failed = failed;
}

mlpc_status mlpc_respond(mlpc_responder *self, mlpc_job *job, mlpc_error *error) {
    const double began = mlpc_seconds();
    mlpc_pool pool = {0};
    writing answer = {.responder = self, .job = job};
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
        if (status == MLPC_ERROR_CHECKSUM || status == MLPC_ERROR_CORRUPT) {
            atomic_store(&self->metrics->has_damage, true);
        }
        mlpc_error_set(&refusal->error, status, "the model failed; see the server's output");
    } else if (self->log != NULL && !atomic_load(&job->is_abandoned)) {
        log_conversation(self, &answer);
    }
    mlpc_answerer_check_drift(&self->answerer, self->progress);
    mlpc_metrics_count_work(self->metrics, &job->outcome, mlpc_seconds() - began, &self->answerer);
    mlpc_queue_publish(self->queue, job, MLPC_JOB_DONE,
                       text_between(&answer, answer.published, answer.text.size));
    mlpc_buffer_free(&answer.text);
    mlpc_buffer_free(&answer.matcher.held);
    mlpc_pool_clear(&pool);
    return status == MLPC_ERROR_DEVICE ? status : MLPC_OK;
}

mlpc_chat_request mlpc_responder_defaults(const mlpc_responder *self) {
    /* A table's own limit only says how much of each answer it was built on. */
    const size_t length = self->options.settings.max_new_tokens;
    return (mlpc_chat_request){.max_new_tokens = length != MLPC_NOT_GIVEN ? length : 0,
                               .thinking = self->settings.thinking,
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
    MLPC_TRY(mlpc_workload_load(pool, options, answerer->origin, self->progress, &model, error));
    self->settings = mlpc_workload_settings(options, answerer->origin);
    self->encoder = (mlpc_encoder){pool, model, &options->source, .settings = &self->settings};
    MLPC_TRY(try_encoder(self, error));
    /* So that damage shows now, and memory does not grow with the regions that clients reach. A
     * device checks and takes all of the table when it is attached. */
    MLPC_TRY(answerer->table != NULL && model->backend->is_host
                 ? mlpc_table_warm(answerer->table, error)
                 : MLPC_OK);
    mlpc_generation *generation = &self->generation;
    MLPC_TRY(mlpc_generation_create(pool, model, &options->sampling, options->source.seed,
                                    generation, error));
    generation->on_token = on_token;
    generation->wants_end = wants_end;
    generation->may_grow = may_grow;
    generation->recall = mlpc_recall_create(pool, model, self->prefix_memory);
    return mlpc_answerer_attach(command, answerer, generation, error);
}
