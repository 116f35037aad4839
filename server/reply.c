#include "server/reply.h"

#include <microhttpd.h>

#include "server/fields.h"

mlpc_reply_part mlpc_reply_part_begin(void) {
    mlpc_reply_part part = {0};
    part.root = mlpc_json_new(&part.pool);
    return part;
}

void mlpc_reply_part_finish(mlpc_reply_part *part, const char *name, mlpc_buffer *out) {
    if (name != NULL && *name != '\0') {
        mlpc_buffer_format(out, "event: %s\n", name);
    }
    mlpc_buffer_format(out, "%s", name != NULL ? "data: " : "");
    mlpc_fields_print(&part->pool, part->root, out);
    mlpc_buffer_format(out, "%s", name != NULL ? "\n\n" : "\n");
    out->failed |= part->pool.failed;
    mlpc_pool_clear(&part->pool);
}

void mlpc_reply_put_error(cJSON *root, const mlpc_refusal *refusal) {
    cJSON *error = mlpc_json_put_object(root, "error");
    mlpc_json_put_string(error, "message", refusal->error.message);
    mlpc_json_put_string(error, "type",
                         refusal->http_status >= MHD_HTTP_INTERNAL_SERVER_ERROR
                             ? "server_error"
                             : "invalid_request_error");
    mlpc_json_put_string(error, "param", NULL);
    mlpc_json_put_string(error, "code", refusal->code);
}

void mlpc_reply_refusal(const mlpc_refusal *refusal, mlpc_buffer *out) {
    mlpc_reply_part part = mlpc_reply_part_begin();
    mlpc_reply_put_error(part.root, refusal);
    mlpc_reply_part_finish(&part, NULL, out);
}

void mlpc_reply_models(const char *model, size_t created, bool as_list, mlpc_buffer *out) {
    mlpc_reply_part part = mlpc_reply_part_begin();
    cJSON *entry = part.root;
    if (as_list) {
        mlpc_json_put_string(part.root, "object", "list");
        entry = mlpc_json_put_object(mlpc_json_put_array(part.root, "data"), NULL);
    }
    mlpc_json_put_string(entry, "id", model);
    mlpc_json_put_string(entry, "object", "model");
    mlpc_json_put_size(entry, "created", created);
    mlpc_json_put_string(entry, "owned_by", "mlp-cache");
    mlpc_reply_part_finish(&part, NULL, out);
}

const mlpc_event *mlpc_reply_join_run(mlpc_reply_part *part, const mlpc_buffer *events,
                                      const mlpc_event *event, mlpc_text *text) {
    const mlpc_event *next = mlpc_event_after(events, event);
    while (next != NULL && mlpc_events_are_alike(next, event)) {
        next = mlpc_event_after(events, next);
    }
    const char *end = next != NULL ? (const char *)next : events->data + events->size;
    const mlpc_buffer run = {.data = (char *)event, .size = (size_t)(end - (const char *)event)};
    *text = mlpc_events_join(&part->pool, &run, *event);
    return next;
}
