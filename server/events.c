#include "server/events.h"

#include "base/random.h"
#include "base/size.h"

static size_t bytes_of(size_t text_size) {
    return mlpc_round_up(sizeof(mlpc_event) + text_size + 1, _Alignof(mlpc_event));
}

void mlpc_event_append(mlpc_buffer *events, mlpc_event event, mlpc_text text) {
    char *record = mlpc_buffer_extend(events, bytes_of(text.size));
    if (record != NULL) {
        event.size = text.size;
        memset(record, 0, bytes_of(text.size));
        memcpy(mempcpy(record, &event, sizeof event), text.bytes, text.size);
    }
}

const mlpc_event *mlpc_event_at(const mlpc_buffer *events, size_t offset) {
    return offset < events->size ? (const void *)(events->data + offset) : NULL;
}

const mlpc_event *mlpc_event_after(const mlpc_buffer *events, const mlpc_event *event) {
    return mlpc_event_at(events,
                         (size_t)((const char *)event - events->data) + bytes_of(event->size));
}

static mlpc_text join_after(mlpc_pool *pool, const mlpc_buffer *events, mlpc_event pattern,
                            mlpc_text start) {
    mlpc_buffer text = {0};
    mlpc_buffer_append(&text, start.bytes, start.size);
    MLPC_EACH_EVENT(event, events) {
        if (mlpc_events_are_alike(event, &pattern)) {
            mlpc_buffer_append(&text, mlpc_event_text(event).bytes, event->size);
        }
    }
    const size_t size = text.size;
    const char *bytes = mlpc_buffer_finish(&text, pool);
    return bytes != NULL && size > 0 ? (mlpc_text){bytes, size} : (mlpc_text){"", 0};
}

mlpc_text mlpc_events_join(mlpc_pool *pool, const mlpc_buffer *events, mlpc_event pattern) {
    return join_after(pool, events, pattern, (mlpc_text){"", 0});
}

mlpc_path mlpc_call_id(uint64_t request, const mlpc_event *call) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    uint64_t bits = mlpc_key_extend(mlpc_key_extend(request, call->choice), call->call);
    mlpc_path id = {""};
    for (size_t index = 0; index < 9; index++, bits /= strlen(letters)) {
        id.text[index] = letters[bits % strlen(letters)];
    }
    return id;
}

void mlpc_events_put_message(mlpc_pool *pool, cJSON *message, const mlpc_buffer *events,
                             uint64_t request, uint32_t choice, mlpc_text start) {
    mlpc_json_put_string(message, "role", "assistant");
    cJSON *calls = NULL;
    MLPC_EACH_EVENT(event, events) {
        if (event->kind != MLPC_EVENT_CALL || event->choice != choice) {
            continue;
        }
        calls = calls != NULL ? calls : mlpc_json_put_array(message, "tool_calls");
        cJSON *call = mlpc_json_put_object(calls, NULL);
        mlpc_json_put_string(call, "id", mlpc_call_id(request, event).text);
        mlpc_json_put_string(call, "type", "function");
        cJSON *function = mlpc_json_put_object(call, "function");
        mlpc_json_put_string(function, "name", mlpc_event_text(event).bytes);
        const mlpc_text arguments = mlpc_events_join(
            pool, events, (mlpc_event){MLPC_EVENT_ARGUMENTS, choice, .call = event->call});
        mlpc_json_put_text(function, "arguments", arguments.bytes, arguments.size);
    }
    const mlpc_text content =
        join_after(pool, events, (mlpc_event){MLPC_EVENT_CONTENT, .choice = choice}, start);
    mlpc_json_put_text(message, "content",
                       content.size == 0 && calls != NULL ? NULL : content.bytes, content.size);
    const mlpc_text reasoning =
        mlpc_events_join(pool, events, (mlpc_event){MLPC_EVENT_REASONING, .choice = choice});
    if (reasoning.size > 0) {
        mlpc_json_put_text(message, "reasoning_content", reasoning.bytes, reasoning.size);
    }
}
