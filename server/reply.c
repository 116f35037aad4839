#include "server/reply.h"

#include <inttypes.h>
#include <microhttpd.h>

#define CHUNK "chat.completion.chunk"

typedef struct message {
    mlpc_pool pool;
    cJSON *root;
} message;

static message begin(void) {
    message result = {0};
    result.root = mlpc_json_new(&result.pool);
    return result;
}

static void finish(message *self, bool is_event, mlpc_buffer *out) {
    const char *json = mlpc_json_print(&self->pool, self->root, false);
    out->failed |= json == NULL;
    mlpc_buffer_format(out, is_event ? "data: %s\n\n" : "%s\n", json != NULL ? json : "");
    mlpc_pool_clear(&self->pool);
}

static void write_refusal(const mlpc_refusal *refusal, bool is_event, mlpc_buffer *out) {
    message self = begin();
    cJSON *error = mlpc_json_put_object(self.root, "error");
    mlpc_json_put_string(error, "message", refusal->error.message);
    mlpc_json_put_string(error, "type",
                         refusal->http_status >= MHD_HTTP_INTERNAL_SERVER_ERROR
                             ? "server_error"
                             : "invalid_request_error");
    mlpc_json_put_string(error, "param", NULL);
    mlpc_json_put_string(error, "code", refusal->code);
    finish(&self, is_event, out);
}

void mlpc_reply_refusal(const mlpc_refusal *refusal, mlpc_buffer *out) {
    write_refusal(refusal, false, out);
}

void mlpc_reply_models(const mlpc_heading *heading, bool as_list, mlpc_buffer *out) {
    message self = begin();
    cJSON *model = self.root;
    if (as_list) {
        mlpc_json_put_string(self.root, "object", "list");
        model = mlpc_json_put_object(mlpc_json_put_array(self.root, "data"), NULL);
    }
    mlpc_json_put_string(model, "id", heading->model);
    mlpc_json_put_string(model, "object", "model");
    mlpc_json_put_size(model, "created", heading->created);
    mlpc_json_put_string(model, "owned_by", "mlp-cache");
    finish(&self, false, out);
}

/* Returns the list of choices. */
static cJSON *put_heading(cJSON *root, const mlpc_heading *heading, const char *object) {
    mlpc_json_put_string(root, "id", mlpc_path_format("chatcmpl-%016" PRIx64, heading->id).text);
    mlpc_json_put_string(root, "object", object);
    mlpc_json_put_size(root, "created", heading->created);
    mlpc_json_put_string(root, "model", heading->model);
    return mlpc_json_put_array(root, "choices");
}

/* Returns its member `key`. `outcome` is NULL while the answer goes on. */
static cJSON *put_choice(cJSON *choices, const char *key, const mlpc_outcome *outcome) {
    cJSON *choice = mlpc_json_put_object(choices, NULL);
    mlpc_json_put_size(choice, "index", 0);
    cJSON *content = mlpc_json_put_object(choice, key);
    mlpc_json_put_string(choice, "logprobs", NULL);
    mlpc_json_put_string(choice, "finish_reason",
                         outcome == NULL        ? NULL
                         : outcome->was_cut_off ? "length"
                                                : "stop");
    return content;
}

static void put_usage(cJSON *root, const mlpc_outcome *outcome) {
    cJSON *usage = mlpc_json_put_object(root, "usage");
    mlpc_json_put_size(usage, "prompt_tokens", outcome->prompt_tokens);
    mlpc_json_put_size(usage, "completion_tokens", outcome->answer_tokens);
    mlpc_json_put_size(usage, "total_tokens", outcome->prompt_tokens + outcome->answer_tokens);
    mlpc_json_put_size(mlpc_json_put_object(usage, "prompt_tokens_details"), "cached_tokens",
                       outcome->reused_tokens);
}

void mlpc_reply_completion(const mlpc_heading *heading, mlpc_text text, const mlpc_outcome *outcome,
                           mlpc_buffer *out) {
    message self = begin();
    cJSON *answer =
        put_choice(put_heading(self.root, heading, "chat.completion"), "message", outcome);
    mlpc_json_put_string(answer, "role", "assistant");
    mlpc_json_put_text(answer, "content", text.size > 0 ? text.bytes : "", text.size);
    put_usage(self.root, outcome);
    finish(&self, false, out);
}

void mlpc_reply_stream_begin(const mlpc_heading *heading, mlpc_buffer *out) {
    message self = begin();
    cJSON *delta = put_choice(put_heading(self.root, heading, CHUNK), "delta", NULL);
    mlpc_json_put_string(delta, "role", "assistant");
    mlpc_json_put_string(delta, "content", "");
    finish(&self, true, out);
}

void mlpc_reply_stream_text(const mlpc_heading *heading, mlpc_text text, mlpc_buffer *out) {
    message self = begin();
    cJSON *delta = put_choice(put_heading(self.root, heading, CHUNK), "delta", NULL);
    mlpc_json_put_text(delta, "content", text.bytes, text.size);
    finish(&self, true, out);
}

void mlpc_reply_stream_end(const mlpc_heading *heading, const mlpc_job *job, mlpc_buffer *out) {
    if (job->outcome.refusal.http_status != 0) {
        write_refusal(&job->outcome.refusal, true, out);
        return;
    }
    message last = begin();
    put_choice(put_heading(last.root, heading, CHUNK), "delta", &job->outcome);
    finish(&last, true, out);
    if (job->request.streams_usage) {
        message usage = begin();
        put_heading(usage.root, heading, CHUNK);
        put_usage(usage.root, &job->outcome);
        finish(&usage, true, out);
    }
    mlpc_buffer_format(out, "data: [DONE]\n\n");
}
