/* Replies of /v1/responses. An answer's reasoning, its content and each of its calls is an item,
 * which is known here by its first event. */
#include <inttypes.h>

#include "server/reply.h"

typedef struct item_kind {
    const char *type;
    const char *id_prefix;
    const char *text_type; /* of its part, and in the names of its events */
} item_kind;

static const item_kind KINDS[] = {
    [MLPC_EVENT_REASONING] = {"reasoning", "rs", "reasoning_text"},
    [MLPC_EVENT_CONTENT] = {"message", "msg", "output_text"},
    [MLPC_EVENT_CALL] = {"function_call", "fc", "function_call_arguments"},
};

static bool begins_item(const mlpc_event *event, const mlpc_event *item) {
    return event->kind <= MLPC_EVENT_CALL && (item == NULL || !mlpc_events_are_alike(event, item));
}

static mlpc_path item_id(const mlpc_reply *self, const mlpc_event *item) {
    return mlpc_path_format("%s_%016" PRIx64 "%" PRIu32, KINDS[item->kind].id_prefix,
                            self->job->request.id, item->call);
}

static mlpc_text text_of(const mlpc_reply *self, mlpc_pool *pool, const mlpc_event *item) {
    mlpc_event pattern = *item;
    pattern.kind = item->kind == MLPC_EVENT_CALL ? MLPC_EVENT_ARGUMENTS : item->kind;
    return mlpc_events_join(pool, &self->events, pattern);
}

static bool was_cut_off(const mlpc_reply *self, mlpc_pool *pool) {
    return strcmp(mlpc_events_join(pool, &self->events, (mlpc_event){.kind = MLPC_EVENT_END}).bytes,
                  "length") == 0;
}

static void put_text_part(cJSON *part, const mlpc_event *item, mlpc_text text) {
    mlpc_json_put_string(part, "type", KINDS[item->kind].text_type);
    mlpc_json_put_text(part, "text", text.bytes, text.size);
    if (item->kind == MLPC_EVENT_CONTENT) {
        mlpc_json_put_array(part, "annotations");
    }
}

/* `status` is NULL for one that has just begun. */
static void put_item(const mlpc_reply *self, mlpc_pool *pool, cJSON *object, const mlpc_event *item,
                     const char *status) {
    const mlpc_text text = status != NULL ? text_of(self, pool, item) : (mlpc_text){"", 0};
    mlpc_json_put_string(object, "id", item_id(self, item).text);
    mlpc_json_put_string(object, "type", KINDS[item->kind].type);
    mlpc_json_put_string(object, "status", status != NULL ? status : "in_progress");
    if (item->kind == MLPC_EVENT_CALL) {
        mlpc_json_put_string(object, "call_id", mlpc_call_id(self->job->request.id, item).text);
        mlpc_json_put_string(object, "name", mlpc_event_text(item).bytes);
        mlpc_json_put_text(object, "arguments", text.bytes, text.size);
        return;
    }
    if (item->kind == MLPC_EVENT_CONTENT) {
        mlpc_json_put_string(object, "role", "assistant");
    } else {
        mlpc_json_put_array(object, "summary");
    }
    cJSON *content = mlpc_json_put_array(object, "content");
    if (status != NULL) {
        put_text_part(mlpc_json_put_object(content, NULL), item, text);
    }
}

static void put_usage(cJSON *response, const mlpc_outcome *outcome) {
    cJSON *usage = mlpc_json_put_object(response, "usage");
    mlpc_json_put_size(usage, "input_tokens", outcome->prompt_tokens);
    cJSON *input = mlpc_json_put_object(usage, "input_tokens_details");
    mlpc_json_put_size(input, "cached_tokens", outcome->reused_tokens);
    mlpc_json_put_size(input, "cache_write_tokens", 0);
    mlpc_json_put_size(usage, "output_tokens", outcome->answer_tokens);
    mlpc_json_put_size(mlpc_json_put_object(usage, "output_tokens_details"), "reasoning_tokens",
                       outcome->reasoning_tokens);
    mlpc_json_put_size(usage, "total_tokens", outcome->prompt_tokens + outcome->answer_tokens);
}

/* Returns its list of items. */
static cJSON *put_response(const mlpc_reply *self, cJSON *response, const char *status) {
    const mlpc_api_request *request = &self->job->request;
    mlpc_json_put_string(response, "id", mlpc_path_format("resp_%016" PRIx64, request->id).text);
    mlpc_json_put_string(response, "object", "response");
    mlpc_json_put_size(response, "created_at", self->created);
    mlpc_json_put_string(response, "model", self->model);
    mlpc_json_put_string(response, "status", status);
    mlpc_json_put_bool(response, "store", false);
    for (const cJSON *member = request->echoed->child; member != NULL; member = member->next) {
        mlpc_json_put_copy(response, member->string, member);
    }
    return mlpc_json_put_array(response, "output");
}

static void put_finished(const mlpc_reply *self, mlpc_pool *pool, cJSON *response) {
    const bool is_cut = was_cut_off(self, pool);
    const char *status = is_cut ? "incomplete" : "completed";
    cJSON *output = put_response(self, response, status);
    const mlpc_event *item = NULL;
    MLPC_EACH_EVENT(event, &self->events) {
        const bool is_end = event->kind == MLPC_EVENT_END;
        if (item != NULL && (is_end || begins_item(event, item))) {
            put_item(self, pool, mlpc_json_put_object(output, NULL), item,
                     is_end ? status : "completed");
        }
        item = begins_item(event, item) ? event : item;
    }
    mlpc_json_put_string(response, "error", NULL);
    if (is_cut) {
        mlpc_json_put_string(mlpc_json_put_object(response, "incomplete_details"), "reason",
                             "max_output_tokens");
    } else {
        mlpc_json_put_string(response, "incomplete_details", NULL);
    }
    put_usage(response, &self->job->outcome);
}

static void write_whole(mlpc_reply *self, mlpc_buffer *out) {
    mlpc_reply_part part = mlpc_reply_part_begin();
    put_finished(self, &part.pool, part.root);
    mlpc_reply_part_finish(&part, NULL, out);
}

/* Streams */

static void send(mlpc_reply *self, mlpc_reply_part *part, const char *subject, const char *verb,
                 mlpc_buffer *out) {
    const mlpc_path type =
        mlpc_path_format("response.%s%s%s", subject, *subject != '\0' ? "." : "", verb);
    mlpc_json_put_string(part->root, "type", type.text);
    mlpc_json_put_size(part->root, "sequence_number", self->sequence_number++);
    mlpc_reply_part_finish(part, type.text, out);
}

static void begin_stream(mlpc_reply *self, mlpc_buffer *out) {
    static const char *const verbs[] = {"created", "in_progress"};
    while (self->sequence_number < MLPC_COUNT(verbs)) {
        mlpc_reply_part part = mlpc_reply_part_begin();
        put_response(self, mlpc_json_put_object(part.root, "response"), "in_progress");
        send(self, &part, "", verbs[self->sequence_number], out);
    }
}

/* An event about the text of the open item. */
static mlpc_reply_part begin_within(const mlpc_reply *self, const mlpc_event *item) {
    const mlpc_reply_part part = mlpc_reply_part_begin();
    mlpc_json_put_string(part.root, "item_id", item_id(self, item).text);
    mlpc_json_put_size(part.root, "output_index", self->item_count - 1);
    if (item->kind != MLPC_EVENT_CALL) {
        mlpc_json_put_size(part.root, "content_index", 0);
    }
    return part;
}

static void send_text(mlpc_reply *self, mlpc_reply_part *part, const mlpc_event *item,
                      const char *key, mlpc_text text, mlpc_buffer *out) {
    mlpc_json_put_text(part->root, key, text.bytes, text.size);
    if (item->kind == MLPC_EVENT_CONTENT) {
        mlpc_json_put_array(part->root, "logprobs");
    }
    send(self, part, KINDS[item->kind].text_type, strcmp(key, "delta") == 0 ? "delta" : "done",
         out);
}

static void send_item(mlpc_reply *self, const mlpc_event *item, const char *status,
                      mlpc_buffer *out) {
    mlpc_reply_part part = mlpc_reply_part_begin();
    mlpc_json_put_size(part.root, "output_index", self->item_count - 1);
    put_item(self, &part.pool, mlpc_json_put_object(part.root, "item"), item, status);
    send(self, &part, "output_item", status != NULL ? "done" : "added", out);
}

static void send_part(mlpc_reply *self, const mlpc_event *item, bool is_done, mlpc_buffer *out) {
    if (item->kind != MLPC_EVENT_CALL) {
        mlpc_reply_part part = begin_within(self, item);
        put_text_part(mlpc_json_put_object(part.root, "part"), item,
                      is_done ? text_of(self, &part.pool, item) : (mlpc_text){"", 0});
        send(self, &part, "content_part", is_done ? "done" : "added", out);
    }
}

static void close_item(mlpc_reply *self, const mlpc_event *item, bool is_cut, mlpc_buffer *out) {
    mlpc_reply_part part = begin_within(self, item);
    if (item->kind == MLPC_EVENT_CALL) {
        mlpc_json_put_string(part.root, "name", mlpc_event_text(item).bytes);
    }
    send_text(self, &part, item, item->kind == MLPC_EVENT_CALL ? "arguments" : "text",
              text_of(self, &part.pool, item), out);
    send_part(self, item, true, out);
    send_item(self, item, is_cut ? "incomplete" : "completed", out);
}

static const mlpc_event *stream(mlpc_reply *self, const mlpc_event *event, mlpc_buffer *out) {
    begin_stream(self, out);
    const mlpc_event *item =
        self->item_count > 0 ? mlpc_event_at(&self->events, self->open_item) : NULL;
    const bool is_end = event->kind == MLPC_EVENT_END;
    if (item != NULL && (is_end || begins_item(event, item))) {
        close_item(self, item, is_end && strcmp(mlpc_event_text(event).bytes, "length") == 0, out);
    }
    if (begins_item(event, item)) {
        item = event;
        self->open_item = (size_t)((const char *)event - self->events.data);
        self->item_count++;
        send_item(self, item, NULL, out);
        send_part(self, item, false, out);
    }
    if (item == NULL || is_end || event->kind == MLPC_EVENT_CALL) {
        return mlpc_event_after(&self->events, event);
    }
    mlpc_reply_part part = begin_within(self, item);
    mlpc_text text;
    const mlpc_event *next = mlpc_reply_join_run(&part, &self->events, event, &text);
    send_text(self, &part, item, "delta", text, out);
    return next;
}

static void end_stream(mlpc_reply *self, mlpc_buffer *out) {
    begin_stream(self, out);
    const mlpc_refusal *refusal = &self->job->outcome.refusal;
    mlpc_reply_part part = mlpc_reply_part_begin();
    cJSON *response = mlpc_json_put_object(part.root, "response");
    if (refusal->http_status != 0) {
        put_response(self, response, "failed");
        mlpc_reply_put_error(response, refusal);
        send(self, &part, "", "failed", out);
    } else {
        put_finished(self, &part.pool, response);
        send(self, &part, "", was_cut_off(self, &part.pool) ? "incomplete" : "completed", out);
    }
}

const mlpc_reply_shape mlpc_response_shape = {write_whole, stream, end_stream};
