#include "server/responder.h"

#include <microhttpd.h>

#include "engine/memory.h"
#include "server/log.h"
#include "server/stops.h"

/* A job from when it is taken until it is done. */
typedef struct mlpc_answer {
    mlpc_pool pool; /* owns it */
    mlpc_responder *responder;
    mlpc_job *job;
    mlpc_prompt prompt;
    mlpc_slot slot;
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

/* What the answers of a given length have been promised, and do not hold yet. */
static size_t promised_bytes(const mlpc_engine *engine) {
    size_t bytes = 0;
    for (size_t index = 0; index < engine->slot_count; index++) {
        const mlpc_slot *slot = engine->slots[index];
        if (((const writing *)slot->request.context)->job->request.max_new_tokens > 0) {
            bytes += mlpc_sequence_bytes(engine->model, slot->transcript.capacity) -
                     mlpc_sequence_bytes(engine->model, slot->sequence.capacity);
        }
    }
    return bytes;
}

/* Kept prefixes only save time, so they give way to a request. */
static mlpc_status make_room(mlpc_responder *self, const mlpc_prompt *prompt, size_t other_bytes,
                             mlpc_error *error) {
    other_bytes += promised_bytes(&self->engine);
    mlpc_status status = mlpc_limit_states(&self->generation, prompt, 1, other_bytes, NULL, error);
    if (status != MLPC_OK && status != MLPC_ERROR_DEVICE) {
        mlpc_prefix_cache_clear(self->engine.prefix_cache);
        status = mlpc_limit_states(&self->generation, prompt, 1, other_bytes, NULL, error);
    }
    return status;
}

/* An answer of a given length was checked whole before it began. */
static bool may_grow(void *context, size_t tokens) {
    writing *self = context;
    return self->job->request.max_new_tokens > 0 ||
           make_room(self->responder, &(mlpc_prompt){.length = tokens}, 0, NULL) == MLPC_OK;
}

static mlpc_status check_memory(mlpc_responder *self, const mlpc_chat_request *request,
                                mlpc_prompt prompt, mlpc_error *error) {
    const size_t transcript = mlpc_transcripts_bytes(&prompt, 1);
    if (request->max_new_tokens == 0) {
        prompt.max_new_tokens = mlpc_min(prompt.max_new_tokens, MLPC_FIRST_ANSWER_TOKENS);
    }
    const mlpc_status status = make_room(self, &prompt, transcript, error);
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
    return MLPC_OK;
}

static mlpc_status start(mlpc_responder *self, writing *answer, mlpc_error *error) {
    mlpc_pool *pool = &answer->pool;
    const mlpc_chat_request *asked = &answer->job->request;
    const mlpc_model *model = self->engine.model;
    const mlpc_request request = {
        .prompt = answer->prompt,
        .sampler =
            mlpc_sampler_create(pool, model->backend->kernels, &asked->sampling, model->vocabulary),
        .seed = asked->seed,
        .ignores_stop_tokens = asked->ignores_eos,
        .context = answer,
        .on_token = on_token,
        .wants_end = wants_end,
        .may_grow = may_grow};
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_stop_matcher_open(pool, self->encoder.tokenizer, asked, &answer->matcher, error));
    MLPC_TRY(mlpc_engine_add(pool, &self->engine, &request, &answer->slot, error));
    mlpc_queue_publish(self->queue, answer->job, MLPC_JOB_WRITING, (mlpc_text){"", 0});
    return MLPC_OK;
}

static mlpc_status conclude(const mlpc_model *model, writing *answer, mlpc_error *error) {
    const mlpc_transcript *transcript = &answer->slot.transcript;
    mlpc_job *job = answer->job;
    MLPC_FAIL_IF(answer->slot.status != MLPC_OK, error, answer->slot.status, "%s",
                 answer->slot.failure.message);
    mlpc_stop_matcher_finish(&answer->matcher, &answer->text);
    const bool has_ended = !job->request.ignores_eos &&
                           mlpc_model_stops_at(model, transcript->tokens[transcript->length - 1]);
    job->outcome = (mlpc_outcome){.was_cut_off = !answer->matcher.has_matched && !has_ended,
                                  .prompt_tokens = answer->prompt.length,
                                  .reused_tokens = transcript->reused,
                                  .answer_tokens = transcript->length - answer->prompt.length};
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

/* The cause names files of the server, which are no client's business. */
static void report_failure(mlpc_responder *self, mlpc_job *job, const mlpc_error *cause) {
    mlpc_refusal *refusal = &job->outcome.refusal;
    mlpc_progress_note(self->progress, "a request failed: %s", cause->message);
    if (cause->status == MLPC_ERROR_CHECKSUM || cause->status == MLPC_ERROR_CORRUPT) {
        atomic_store(&self->metrics->has_damage, true);
    }
    refusal->http_status = MHD_HTTP_INTERNAL_SERVER_ERROR;
    mlpc_error_set(&refusal->error, cause->status, "the model failed; see the server's output");
}

/* Leaves the job done, and frees the answer. */
static void release(mlpc_responder *self, writing *answer) {
    mlpc_cache_setup_check_drift(&self->setup, self->progress);
    mlpc_metrics_count_work(self->metrics, &answer->job->outcome, &self->setup);
    mlpc_queue_publish(self->queue, answer->job, MLPC_JOB_DONE,
                       text_between(answer, answer->published, answer->text.size));
    mlpc_buffer_free(&answer->text);
    mlpc_buffer_free(&answer->matcher.held);
    mlpc_pool_clear(&answer->pool);
    self->is_short_of_memory = false;
}

/* Before an answer has begun, whatever is not the system's fault is the client's. */
static mlpc_status refuse(mlpc_responder *self, writing *answer, const mlpc_error *cause) {
    mlpc_refusal *refusal = &answer->job->outcome.refusal;
    if (mlpc_is_system_failure(cause->status)) {
        report_failure(self, answer->job, cause);
    } else {
        refusal->http_status = MHD_HTTP_BAD_REQUEST;
        refusal->error = *cause;
    }
    release(self, answer);
    return cause->status == MLPC_ERROR_DEVICE ? cause->status : MLPC_OK;
}

/* Leaves the job held, or done. */
static mlpc_status hold(mlpc_responder *self, mlpc_job *job, mlpc_error *error) {
    mlpc_pool pool = {0};
    writing *answer = MLPC_NEW(&pool, writing, 1);
    if (answer == NULL) {
        mlpc_out_of_memory(error);
        return refuse(self, &(writing){.job = job}, error);
    }
    *answer = (writing){.pool = pool, .responder = self, .job = job};
    if (encode(&answer->pool, self, job, &answer->prompt, error) != MLPC_OK) {
        return refuse(self, answer, error);
    }
    self->held = answer;
    return MLPC_OK;
}

static mlpc_status start_held(mlpc_responder *self, mlpc_error *error) {
    writing *answer = self->held;
    mlpc_status status = check_memory(self, &answer->job->request, answer->prompt, error);
    self->is_short_of_memory = status == MLPC_ERROR_INPUT && self->engine.slot_count > 0 &&
                               !atomic_load(&answer->job->is_abandoned);
    if (self->is_short_of_memory) {
        return MLPC_OK;
    }
    self->held = NULL;
    status = status == MLPC_OK ? start(self, answer, error) : status;
    return status == MLPC_OK ? MLPC_OK : refuse(self, answer, error);
}

static mlpc_status start_jobs(mlpc_responder *self, mlpc_error *error) {
    while (self->engine.slot_count < self->options.batch) {
        if (self->held == NULL) {
            mlpc_job *job = mlpc_queue_take(self->queue, self->engine.slot_count == 0);
            if (job == NULL) {
                break;
            }
            MLPC_TRY(hold(self, job, error));
        } else if (!self->is_short_of_memory || atomic_load(&self->held->job->is_abandoned)) {
            MLPC_TRY(start_held(self, error));
        } else {
            break;
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_responder_step(mlpc_responder *self, mlpc_error *error) {
    mlpc_status status = start_jobs(self, error);
    const mlpc_engine before = self->engine;
    const double began = mlpc_seconds();
    if (status != MLPC_OK) {
        mlpc_engine_clear(&self->engine);
    } else if (before.slot_count > 0) {
        status = mlpc_engine_step(&self->engine, error);
        mlpc_metrics_count_time(self->metrics, mlpc_seconds() - began);
    }
    for (size_t index = 0; index < before.slot_count; index++) {
        writing *answer = before.slots[index]->request.context;
        if (answer->slot.is_active) {
            continue;
        }
        mlpc_error own;
        if (status != MLPC_OK || conclude(before.model, answer, &own) != MLPC_OK) {
            report_failure(self, answer->job, status != MLPC_OK ? error : &own);
        } else if (self->log != NULL && !atomic_load(&answer->job->is_abandoned)) {
            log_conversation(self, answer);
        }
        release(self, answer);
    }
    if (status == MLPC_ERROR_DEVICE && self->held != NULL) {
        refuse(self, self->held, error);
        self->held = NULL;
    }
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
    MLPC_SCOPED_POOL pool = {0};
    mlpc_prompt prompt;
    const char *reason;
    return mlpc_encode(&self->encoder, &pool, &greeting, &prompt, &reason, error);
}

mlpc_status mlpc_responder_open(mlpc_command *command, mlpc_responder *self, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    mlpc_workload_options *options = &self->options;
    mlpc_cache_setup *setup = &self->setup;
    options->chat = true;
    options->source.answers = MLPC_ANSWERS_GENERATE;
    options->model.threads = command->threads;
    options->model.memory = command->limits.memory;
    self->progress = command->progress;
    MLPC_TRY(mlpc_cache_setup_open(command, setup, &options->model, error));
    MLPC_TRY(self->log != NULL ? mlpc_log_check(self->log, error) : MLPC_OK);
    mlpc_model *model;
    MLPC_TRY(mlpc_workload_load(pool, options, setup->plan.origin, self->progress, &model, error));
    self->settings = mlpc_workload_settings(options, setup->plan.origin);
    self->encoder = (mlpc_encoder){pool, model, &options->source, .settings = &self->settings};
    MLPC_TRY(try_encoder(self, error));
    /* So that damage shows now, and memory does not grow with the regions that clients reach. A
     * device checks and takes all of the table when it is attached. */
    MLPC_TRY(setup->table != NULL && model->backend->is_host ? mlpc_table_warm(setup->table, error)
                                                             : MLPC_OK);
    mlpc_generation *generation = &self->generation;
    MLPC_TRY(mlpc_generation_create(pool, model, &options->sampling, options->source.seed,
                                    generation, error));
    MLPC_TRY(mlpc_cache_setup_attach(command, setup, generation, error));
    self->engine = mlpc_engine_of(generation);
    self->engine.chunk_rows = self->chunk_rows;
    self->engine.prefix_cache = mlpc_prefix_cache_create(pool, model, self->prefix_memory);
    return mlpc_pool_check(pool, error);
}
