#include "server/answer.h"

#include "base/random.h"
#include "engine/memory.h"

/* Prompts */

static mlpc_status encode(mlpc_task *self, size_t index, mlpc_error *error) {
    const mlpc_api_request *request = &self->job->request;
    mlpc_encoder *encoder = &self->instance->encoder;
    mlpc_prompt_settings settings = self->instance->settings;
    const size_t limit = mlpc_encoder_token_limit(encoder);
    settings.raw = request->api == MLPC_API_COMPLETIONS;
    settings.thinking = request->says_thinking ? request->thinking : settings.thinking;
    settings.max_new_tokens = request->max_new_tokens > 0 ? request->max_new_tokens : limit;
    encoder->settings = &settings;
    const char *reason;
    const mlpc_status status = mlpc_encode(encoder, &self->pool, &request->documents[index],
                                           &self->prompts[index], &reason, error);
    encoder->settings = &self->instance->settings;
    MLPC_TRY(status);
    if (reason != NULL && strcmp(reason, MLPC_TOO_LONG) == 0) {
        self->job->outcome.refusal.code = "context_length_exceeded";
        return mlpc_fail(error, MLPC_ERROR_INPUT,
                         "the prompt leaves no room for an answer in this server's %zu tokens; "
                         "shorten it",
                         limit);
    }
    MLPC_FAIL_IF(reason != NULL, error, MLPC_ERROR_INPUT, "\"%s\" cannot be answered: %s",
                 settings.raw ? "prompt" : "messages", reason);
    return MLPC_OK;
}

mlpc_status mlpc_task_prepare(mlpc_task *self, mlpc_error *error) {
    const mlpc_api_request *request = &self->job->request;
    const mlpc_encoder *encoder = &self->instance->encoder;
    MLPC_FAIL_IF(
        request->thinking && !mlpc_chat_template_can_think(encoder->chat.template), error,
        MLPC_ERROR_INPUT,
        "\"enable_thinking\": this model's chat template has no thinking to turn on; leave it out");
    for (size_t index = 0; index < request->changes.bias_count; index++) {
        const int32_t token = request->changes.biases[index].token;
        MLPC_FAIL_IF((size_t)token >= encoder->model->vocabulary, error, MLPC_ERROR_INPUT,
                     "\"logit_bias\": the token id %d is outside the model's vocabulary of %zu; "
                     "use its own tokenizer",
                     token, encoder->model->vocabulary);
    }
    self->prompts = MLPC_NEW(&self->pool, mlpc_prompt, request->document_count);
    MLPC_TRY(mlpc_pool_check(&self->pool, error));
    for (size_t index = 0; index < request->document_count; index++) {
        MLPC_TRY(encode(self, index, error));
    }
    self->rules = request->rules;
    self->rules.format = mlpc_chat_call_format(encoder->chat.template);
    self->rules.reasoning =
        request->api != MLPC_API_COMPLETIONS ? encoder->reasoning : MLPC_REASONING_NONE;
    return mlpc_answer_grammar(&self->pool, &self->rules, &self->grammar, error);
}

static const mlpc_prompt *next_prompt(const mlpc_task *self) {
    return &self->prompts[self->started / self->job->request.answers];
}

/* Memory */

/* What the answers of a given length have been promised, and do not hold yet. */
static size_t promised_bytes(const mlpc_engine *engine) {
    size_t bytes = 0;
    for (size_t index = 0; index < engine->slot_count; index++) {
        const mlpc_slot *slot = engine->slots[index];
        if (((const mlpc_answer *)slot->request.context)->task->job->request.max_new_tokens > 0) {
            bytes += mlpc_sequence_bytes(engine->model, slot->transcript.capacity) -
                     mlpc_sequence_bytes(engine->model, slot->sequence.capacity);
        }
    }
    return bytes;
}

/* Kept prefixes only save time, so they give way to a request. */
static mlpc_status make_room(mlpc_instance *instance, const mlpc_prompt *prompt, size_t other_bytes,
                             mlpc_error *error) {
    other_bytes += promised_bytes(&instance->engine);
    for (const mlpc_instance *each = instance->older; each != NULL; each = each->older) {
        other_bytes += promised_bytes(&each->engine);
    }
    mlpc_status status =
        mlpc_limit_states(&instance->generation, prompt, 1, other_bytes, NULL, error);
    if (status != MLPC_OK && status != MLPC_ERROR_DEVICE) {
        for (size_t key = 0; key < instance->key_count; key++) {
            mlpc_prefix_cache_clear(instance->prefix_caches[key]);
        }
        status = mlpc_limit_states(&instance->generation, prompt, 1, other_bytes, NULL, error);
    }
    return status;
}

/* An answer of a given length was checked whole before it began. */
static bool may_grow(void *context, size_t tokens) {
    const mlpc_task *task = ((mlpc_answer *)context)->task;
    return task->job->request.max_new_tokens > 0 ||
           make_room(task->instance, &(mlpc_prompt){.length = tokens}, 0, NULL) == MLPC_OK;
}

mlpc_status mlpc_task_check_memory(const mlpc_task *self, mlpc_error *error) {
    mlpc_prompt prompt = *next_prompt(self);
    const size_t transcript = mlpc_transcripts_bytes(&prompt, 1);
    if (self->job->request.max_new_tokens == 0) {
        prompt.max_new_tokens = mlpc_min(prompt.max_new_tokens, MLPC_FIRST_ANSWER_TOKENS);
    }
    const mlpc_status status = make_room(self->instance, &prompt, transcript, error);
    MLPC_FAIL_IF(status != MLPC_OK && status != MLPC_ERROR_DEVICE, error, MLPC_ERROR_INPUT,
                 "this server has too little memory for %zu tokens and an answer of up to %zu; "
                 "lower \"max_tokens\", or shorten the messages",
                 prompt.length, prompt.max_new_tokens);
    return status;
}

/* Tokens */

static void on_draw(void *context, const float *logits) {
    mlpc_answer *self = context;
    memcpy(self->logits, logits, self->task->instance->texts.count * sizeof *logits);
}

static void append_token(mlpc_answer *self, mlpc_event_kind kind, size_t token, double logprob) {
    const mlpc_instance *instance = self->task->instance;
    mlpc_text text = instance->texts.texts[token];
    const mlpc_added_tokens added = mlpc_tokenizer_added(instance->encoder.tokenizer);
    for (size_t index = 0; text.size == 0 && index < added.count; index++) {
        if ((size_t)added.items[index].id == token) {
            text = (mlpc_text){added.items[index].content, strlen(added.items[index].content)};
        }
    }
    mlpc_event_append(&self->events, (mlpc_event){kind, self->choice, .logprob = (float)logprob},
                      text);
}

/* They are the model's own, before any penalty, grammar or temperature. */
static void append_logprobs(mlpc_answer *self, int32_t token) {
    const mlpc_model *model = self->task->instance->engine.model;
    const mlpc_kernels *kernels = model->backend->kernels;
    float *logits = self->logits;
    const double total = kernels->softmax(
        memcpy(logits + model->vocabulary, logits, model->vocabulary * sizeof *logits), 1,
        model->vocabulary);
    append_token(self, MLPC_EVENT_TOKEN, (size_t)token, logits[token] - total);
    for (size_t rank = 0; rank < mlpc_min(self->task->job->request.top_logprobs, model->vocabulary);
         rank++) {
        const size_t best = kernels->argmax(logits, model->vocabulary);
        append_token(self, MLPC_EVENT_ALTERNATIVE, best, logits[best] - total);
        logits[best] = -INFINITY;
    }
}

static void publish(mlpc_answer *self) {
    if (self->events.size > self->published) {
        const mlpc_text news = {self->events.data + self->published,
                                self->events.size - self->published};
        mlpc_queue_publish(self->task->queue, self->task->job, MLPC_JOB_WRITING, news);
        self->published = self->events.size;
    }
}

static void note_prompt_read(const mlpc_answer *self) {
    mlpc_task *task = self->task;
    task->prompts_read =
        mlpc_max(task->prompts_read, self->choice / task->job->request.answers + 1);
}

static void on_token(void *context, int32_t token) {
    mlpc_answer *self = context;
    const mlpc_task *task = self->task;
    const mlpc_token_texts *texts = &task->instance->texts;
    note_prompt_read(self);
    if (self->logits != NULL && (task->job->request.ignores_eos || !texts->is_stop[token])) {
        append_logprobs(self, token);
    }
    const bool is_parsed = task->grammar != NULL || task->rules.reasoning != MLPC_REASONING_NONE;
    mlpc_stop_matcher_push(&self->matcher, token,
                           is_parsed && texts->is_marker[token] ? texts->texts[token].bytes : NULL,
                           &self->parser.text);
    mlpc_answer_parser_run(&self->parser, false);
    self->reasoning_tokens += mlpc_answer_parser_is_reasoning(&self->parser);
    publish(self);
}

static bool wants_end(void *context) {
    const mlpc_answer *self = context;
    return self->matcher.has_matched || mlpc_task_is_given_up(self->task);
}

/* An answer's beginning and end */

static mlpc_status begin(mlpc_answer *self, mlpc_error *error) {
    mlpc_pool *pool = &self->pool;
    const mlpc_task *task = self->task;
    const mlpc_api_request *asked = &task->job->request;
    mlpc_instance *instance = task->instance;
    const mlpc_model *model = instance->engine.model;
    const mlpc_prompt *prompt = next_prompt(task);
    const size_t number = self->choice % asked->answers;
    const mlpc_request request = {
        .prompt = *prompt,
        .prefix_cache = instance->prefix_caches[asked->key],
        .sampler =
            mlpc_sampler_create(pool, model->backend->kernels, &asked->sampling, model->vocabulary),
        .constraint =
            task->grammar != NULL
                ? mlpc_constraint_create(pool, task->grammar, &instance->texts, prompt->length)
                : NULL,
        .seed =
            number == 0 ? asked->seed : mlpc_key_extend(mlpc_key_extend(0, asked->seed), number),
        .ignores_stop_tokens = asked->ignores_eos,
        .context = self,
        .on_draw = asked->wants_logprobs ? on_draw : NULL,
        .on_token = on_token,
        .wants_end = wants_end,
        .may_grow = may_grow};
    self->logits = asked->wants_logprobs ? MLPC_NEW(pool, float, 2 * model->vocabulary) : NULL;
    self->parser = (mlpc_answer_parser){&task->rules, self->choice, .events = &self->events};
    MLPC_TRY(mlpc_pool_check(pool, error));
    mlpc_sampler_change(request.sampler, asked->changes, prompt->length);
    MLPC_TRY(
        mlpc_stop_matcher_open(pool, instance->encoder.tokenizer, asked, &self->matcher, error));
    return mlpc_engine_add(pool, &instance->engine, &request, &self->slot, error);
}

mlpc_status mlpc_task_start_answer(mlpc_task *self, mlpc_error *error) {
    mlpc_pool pool = {0};
    mlpc_answer *answer = MLPC_NEW(&pool, mlpc_answer, 1);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    *answer = (mlpc_answer){.pool = pool, .task = self, .choice = (uint32_t)self->started};
    self->running++;
    const mlpc_status status = begin(answer, error);
    if (status != MLPC_OK) {
        mlpc_answer_free(answer);
        return status;
    }
    self->started++;
    mlpc_queue_publish(self->queue, self->job, MLPC_JOB_WRITING, (mlpc_text){"", 0});
    return MLPC_OK;
}

static const char *finish_reason(const mlpc_answer *self) {
    const mlpc_request *request = &self->slot.request;
    const mlpc_transcript *transcript = &self->slot.transcript;
    const bool has_ended =
        self->matcher.has_matched ||
        (request->constraint != NULL &&
         mlpc_constraint_is_complete(request->constraint, transcript->tokens,
                                     transcript->length)) ||
        (!request->ignores_stop_tokens && transcript->length > request->prompt.length &&
         self->task->instance->texts.is_stop[transcript->tokens[transcript->length - 1]]);
    return !has_ended                                             ? "length"
           : self->parser.calls > 0 && !self->matcher.has_matched ? "tool_calls"
                                                                  : "stop";
}

mlpc_status mlpc_answer_conclude(mlpc_answer *self, mlpc_error *error) {
    const mlpc_slot *slot = &self->slot;
    mlpc_job *job = self->task->job;
    MLPC_FAIL_IF(slot->status != MLPC_OK, error, slot->status, "%s", slot->failure.message);
    mlpc_stop_matcher_finish(&self->matcher, &self->parser.text);
    mlpc_answer_parser_run(&self->parser, true);
    const char *reason = finish_reason(self);
    mlpc_event_append(&self->events, (mlpc_event){MLPC_EVENT_END, .choice = self->choice},
                      (mlpc_text){reason, strlen(reason)});
    MLPC_TRY(mlpc_buffer_check(&self->events, error));
    publish(self);
    if (self->choice % job->request.answers == 0) {
        job->outcome.prompt_tokens += slot->request.prompt.length;
        job->outcome.reused_tokens += slot->transcript.reused;
    }
    job->outcome.answer_tokens += slot->transcript.length - slot->request.prompt.length;
    job->outcome.reasoning_tokens += self->reasoning_tokens;
    return MLPC_OK;
}

void mlpc_answer_free(mlpc_answer *self) {
    note_prompt_read(self);
    self->task->running--;
    mlpc_buffer_free(&self->events);
    mlpc_buffer_free(&self->parser.text);
    mlpc_buffer_free(&self->matcher.held);
    mlpc_pool_clear(&self->pool);
}
