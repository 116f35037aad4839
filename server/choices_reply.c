/* Replies of /v1/chat/completions and /v1/completions. */
#include <inttypes.h>

#include "base/unicode.h"
#include "server/reply.h"

static bool is_chat(const mlpc_reply *self) {
    return self->job->request.api == MLPC_API_CHAT;
}

/* Returns the list of choices. */
static cJSON *put_heading(const mlpc_reply *self, cJSON *root) {
    const mlpc_api_request *request = &self->job->request;
    mlpc_json_put_string(
        root, "id",
        mlpc_path_format("%scmpl-%016" PRIx64, is_chat(self) ? "chat" : "", request->id).text);
    mlpc_json_put_string(root, "object",
                         !is_chat(self)     ? "text_completion"
                         : request->streams ? "chat.completion.chunk"
                                            : "chat.completion");
    mlpc_json_put_size(root, "created", self->created);
    mlpc_json_put_string(root, "model", self->model);
    return mlpc_json_put_array(root, "choices");
}

static void put_usage(cJSON *root, const mlpc_outcome *outcome) {
    cJSON *usage = mlpc_json_put_object(root, "usage");
    mlpc_json_put_size(usage, "prompt_tokens", outcome->prompt_tokens);
    mlpc_json_put_size(usage, "completion_tokens", outcome->answer_tokens);
    mlpc_json_put_size(usage, "total_tokens", outcome->prompt_tokens + outcome->answer_tokens);
    mlpc_json_put_size(mlpc_json_put_object(usage, "prompt_tokens_details"), "cached_tokens",
                       outcome->reused_tokens);
}

/* Logprobs */

/* One that is not whole characters is spelled by its bytes, as OpenAI's are. */
static const char *token_name(mlpc_pool *pool, const mlpc_event *token) {
    const mlpc_text text = mlpc_event_text(token);
    if (mlpc_utf8_size(text.bytes, strlen(text.bytes)) == text.size) {
        return text.bytes;
    }
    mlpc_buffer name = {0};
    mlpc_buffer_format(&name, "bytes:");
    for (size_t index = 0; index < text.size; index++) {
        mlpc_buffer_format(&name, "\\x%02x", (uint8_t)text.bytes[index]);
    }
    const char *spelled = mlpc_buffer_finish(&name, pool);
    return spelled != NULL ? spelled : "";
}

static cJSON *list_in(cJSON *object, const char *key) {
    cJSON *list = cJSON_GetObjectItemCaseSensitive(object, key);
    return list != NULL ? list : mlpc_json_put_array(object, key);
}

static cJSON *put_token(mlpc_pool *pool, cJSON *list, const mlpc_event *token) {
    cJSON *entry = mlpc_json_put_object(list, NULL);
    mlpc_json_put_string(entry, "token", token_name(pool, token));
    mlpc_json_put_number(entry, "logprob", token->logprob);
    cJSON *bytes = mlpc_json_put_array(entry, "bytes");
    for (size_t index = 0; index < token->size; index++) {
        mlpc_json_put_size(bytes, NULL, (uint8_t)mlpc_event_text(token).bytes[index]);
    }
    return entry;
}

/* Of a token and its alternatives. Returns the event after those. */
static const mlpc_event *put_logprobs(mlpc_reply *self, mlpc_pool *pool, cJSON *logprobs,
                                      const mlpc_event *token) {
    cJSON *top;
    if (is_chat(self)) {
        top = mlpc_json_put_array(put_token(pool, list_in(logprobs, "content"), token),
                                  "top_logprobs");
    } else {
        mlpc_json_put_string(list_in(logprobs, "tokens"), NULL, token_name(pool, token));
        mlpc_json_put_number(list_in(logprobs, "token_logprobs"), NULL, token->logprob);
        mlpc_json_put_size(list_in(logprobs, "text_offset"), NULL, self->offsets[token->choice]);
        top = mlpc_json_put_object(list_in(logprobs, "top_logprobs"), NULL);
    }
    for (size_t index = 0; index < token->size; index++) {
        self->offsets[token->choice] += (mlpc_event_text(token).bytes[index] & 0xC0) != 0x80;
    }
    const mlpc_event *next = mlpc_event_after(&self->events, token);
    for (; next != NULL && next->kind == MLPC_EVENT_ALTERNATIVE;
         next = mlpc_event_after(&self->events, next)) {
        if (is_chat(self)) {
            put_token(pool, top, next);
        } else if (mlpc_json_get(top, token_name(pool, next)) == NULL) {
            mlpc_json_put_number(top, token_name(pool, next), next->logprob);
        }
    }
    return next;
}

/* Whole replies */

static void put_choice(mlpc_reply *self, mlpc_pool *pool, cJSON *choice, uint32_t index) {
    const mlpc_api_request *request = &self->job->request;
    mlpc_json_put_size(choice, "index", index);
    if (is_chat(self)) {
        mlpc_events_put_message(pool, mlpc_json_put_object(choice, "message"), &self->events,
                                request->id, index, (mlpc_text){"", 0});
    } else {
        const mlpc_text text = mlpc_events_join(pool, &self->events,
                                                (mlpc_event){MLPC_EVENT_CONTENT, .choice = index});
        mlpc_json_put_text(choice, "text", text.bytes, text.size);
    }
    if (request->wants_logprobs) {
        cJSON *logprobs = mlpc_json_put_object(choice, "logprobs");
        list_in(logprobs, is_chat(self) ? "content" : "tokens");
        MLPC_EACH_EVENT(event, &self->events) {
            if (event->kind == MLPC_EVENT_TOKEN && event->choice == index) {
                put_logprobs(self, pool, logprobs, event);
            }
        }
    } else {
        mlpc_json_put_string(choice, "logprobs", NULL);
    }
    mlpc_json_put_string(
        choice, "finish_reason",
        mlpc_events_join(pool, &self->events, (mlpc_event){MLPC_EVENT_END, .choice = index}).bytes);
}

static void write_whole(mlpc_reply *self, mlpc_buffer *out) {
    mlpc_reply_part part = mlpc_reply_part_begin();
    cJSON *choices = put_heading(self, part.root);
    for (uint32_t index = 0; index < mlpc_choice_count(&self->job->request); index++) {
        put_choice(self, &part.pool, mlpc_json_put_object(choices, NULL), index);
    }
    put_usage(part.root, &self->job->outcome);
    mlpc_reply_part_finish(&part, NULL, out);
}

/* Streams */

static cJSON *begin_chunk(const mlpc_reply *self, mlpc_reply_part *part, uint32_t index) {
    *part = mlpc_reply_part_begin();
    cJSON *choice = mlpc_json_put_object(put_heading(self, part->root), NULL);
    mlpc_json_put_size(choice, "index", index);
    return choice;
}

static void put_delta(const mlpc_reply *self, cJSON *delta, const mlpc_event *event,
                      mlpc_text text) {
    if (event->kind == MLPC_EVENT_CONTENT || event->kind == MLPC_EVENT_REASONING) {
        mlpc_json_put_text(delta,
                           event->kind == MLPC_EVENT_CONTENT ? "content" : "reasoning_content",
                           text.bytes, text.size);
        return;
    }
    cJSON *call = mlpc_json_put_object(mlpc_json_put_array(delta, "tool_calls"), NULL);
    mlpc_json_put_size(call, "index", event->call);
    cJSON *function = mlpc_json_put_object(call, "function");
    if (event->kind == MLPC_EVENT_CALL) {
        mlpc_json_put_string(call, "id", mlpc_call_id(self->job->request.id, event).text);
        mlpc_json_put_string(call, "type", "function");
        mlpc_json_put_string(function, "name", text.bytes);
        text = (mlpc_text){"", 0};
    }
    mlpc_json_put_text(function, "arguments", text.bytes, text.size);
}

/* Benchmarks take the first chunk for the first token, so the role does not leave sooner. */
static void send_role(mlpc_reply *self, uint32_t index, mlpc_buffer *out) {
    mlpc_reply_part part;
    cJSON *choice = begin_chunk(self, &part, index);
    cJSON *delta = mlpc_json_put_object(choice, "delta");
    mlpc_json_put_string(delta, "role", "assistant");
    mlpc_json_put_string(delta, "content", "");
    mlpc_json_put_string(choice, "logprobs", NULL);
    mlpc_json_put_string(choice, "finish_reason", NULL);
    mlpc_reply_part_finish(&part, "", out);
    self->has_begun[index] = true;
}

static const mlpc_event *stream(mlpc_reply *self, const mlpc_event *event, mlpc_buffer *out) {
    const uint32_t index = event->choice;
    if (is_chat(self) && !self->has_begun[index]) {
        send_role(self, index, out);
    }
    mlpc_reply_part part;
    cJSON *choice = begin_chunk(self, &part, index);
    const bool is_end = event->kind == MLPC_EVENT_END;
    mlpc_json_put_string(choice, "finish_reason", is_end ? mlpc_event_text(event).bytes : NULL);
    if (event->kind == MLPC_EVENT_TOKEN) {
        event = put_logprobs(self, &part.pool, mlpc_json_put_object(choice, "logprobs"), event);
    } else {
        mlpc_json_put_string(choice, "logprobs", NULL);
    }
    const bool has_text =
        event != NULL && event->choice == index && event->kind <= MLPC_EVENT_ARGUMENTS;
    mlpc_text text = {"", 0};
    const mlpc_event *next = has_text ? mlpc_reply_join_run(&part, &self->events, event, &text)
                             : is_end ? mlpc_event_after(&self->events, event)
                                      : event;
    cJSON *delta = is_chat(self) ? mlpc_json_put_object(choice, "delta") : NULL;
    if (!is_chat(self)) {
        mlpc_json_put_text(choice, "text", text.bytes, text.size);
    } else if (has_text) {
        put_delta(self, delta, event, text);
    }
    mlpc_reply_part_finish(&part, "", out);
    return next;
}

static void end_stream(mlpc_reply *self, mlpc_buffer *out) {
    const mlpc_outcome *outcome = &self->job->outcome;
    if (outcome->refusal.http_status != 0) {
        mlpc_reply_part part = mlpc_reply_part_begin();
        mlpc_reply_put_error(part.root, &outcome->refusal);
        mlpc_reply_part_finish(&part, "", out);
        return;
    }
    if (self->job->request.streams_usage) {
        mlpc_reply_part part = mlpc_reply_part_begin();
        put_heading(self, part.root);
        put_usage(part.root, outcome);
        mlpc_reply_part_finish(&part, "", out);
    }
    mlpc_buffer_format(out, "data: [DONE]\n\n");
}

const mlpc_reply_shape mlpc_choices_shape = {write_whole, stream, end_stream};
