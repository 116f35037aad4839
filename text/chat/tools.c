#include "text/chat/tools.h"

#include "formats/json.h"
#include "text/chat/internal.h"

#define OPENING "<tool_call>\n{\"name\": \""
#define MIDDLE "\", \"arguments\": "
#define CLOSING "}\n</tool_call>"

static const mlpc_call_format TEXT_FORMAT = {OPENING, MIDDLE, CLOSING "\n" OPENING,
                                             .closing = CLOSING};

const mlpc_call_format *mlpc_chat_call_format(const mlpc_chat_template *chat) {
    return chat->calls.opening != NULL ? &chat->calls : &TEXT_FORMAT;
}

size_t mlpc_call_mark_size(const mlpc_call_format *format) {
    const char *opening = format->opening;
    const char *end = *opening == '<'   ? strchr(opening, '>')
                      : *opening == '[' ? strchr(opening, ']')
                                        : NULL;
    return end != NULL ? (size_t)(end + 1 - opening) : 0;
}

/* Spaced as Python writes it, which is how models know it. */
static void append_json(mlpc_pool *pool, const cJSON *value, mlpc_buffer *text) {
    const char *compact = mlpc_json_print(pool, value, false);
    mlpc_json_append_spaced(text, compact != NULL ? compact : "");
}

static void append_tools(mlpc_pool *pool, const cJSON *tools, mlpc_buffer *text) {
    mlpc_buffer_format(text, "%sYou can call these functions:\n<tools>\n",
                       text->size > 0 ? "\n\n" : "");
    for (const cJSON *tool = tools->child; tool != NULL; tool = tool->next) {
        const cJSON *function = mlpc_json_get(tool, "function");
        append_json(pool, function != NULL ? function : tool, text);
        mlpc_buffer_format(text, "\n");
    }
    mlpc_buffer_format(text, "</tools>\nWhere one would help, call it like this, and wait for its "
                             "result:\n" OPENING "NAME" MIDDLE "{\"KEY\": VALUE}" CLOSING);
}

static void append_message(mlpc_pool *pool, const mlpc_message *message, mlpc_buffer *text) {
    const bool is_result = mlpc_has_role(message, "tool");
    mlpc_buffer_format(text, "%s%s", text->size > 0 ? "\n" : "",
                       is_result ? "<tool_response>\n" : "");
    mlpc_buffer_append(text, message->content.bytes, message->content.size);
    mlpc_buffer_format(text, "%s", is_result ? "\n</tool_response>" : "");
    const cJSON *call;
    const cJSON *calls = mlpc_json_get(message->details, "tool_calls");
    cJSON_ArrayForEach(call, calls) {
        const cJSON *function = mlpc_json_get(call, "function");
        mlpc_buffer_format(text, "%s" OPENING "%s" MIDDLE, text->size > 0 ? "\n" : "",
                           cJSON_GetStringValue(mlpc_json_get(function, "name")));
        append_json(pool, mlpc_json_get(function, "arguments"), text);
        mlpc_buffer_format(text, CLOSING);
    }
}

static mlpc_text finish_text(mlpc_pool *pool, mlpc_buffer *text) {
    const size_t size = text->size;
    const char *bytes = mlpc_buffer_finish(text, pool);
    return (mlpc_text){size > 0 && bytes != NULL ? bytes : "", bytes != NULL ? size : 0};
}

/* Results become the user's turn, and one turn, since many templates want the roles to alternate.
 * Returns how many messages it took. */
static size_t adapt_turn(mlpc_pool *pool, const mlpc_message *messages, size_t count,
                         mlpc_message *turn) {
    mlpc_buffer text = {0};
    size_t taken = 0;
    do {
        append_message(pool, &messages[taken++], &text);
    } while (taken < count && mlpc_has_role(&messages[taken - 1], "tool") &&
             (mlpc_has_role(&messages[taken], "tool") || mlpc_has_role(&messages[taken], "user")));
    *turn = (mlpc_message){mlpc_has_role(messages, "tool") ? "user" : messages->role,
                           finish_text(pool, &text), messages->reasoning, NULL};
    return taken;
}

mlpc_status mlpc_chat_adapt_tools(mlpc_pool *pool, const mlpc_chat_template *chat,
                                  mlpc_conversation *conversation, mlpc_error *error) {
    const mlpc_message *messages = conversation->messages;
    const size_t count = conversation->count;
    const cJSON *tools = conversation->extras.tools;
    bool has_any = tools != NULL;
    for (size_t index = 0; index < count; index++) {
        has_any |= messages[index].details != NULL;
    }
    if (!has_any || count == 0 || chat->calls.opening != NULL) {
        return MLPC_OK;
    }
    mlpc_message *turns = MLPC_NEW(pool, mlpc_message, count + 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t made = 0;
    size_t next = 0;
    if (tools != NULL) {
        mlpc_buffer text = {0};
        if (mlpc_has_role(messages, "system")) {
            append_message(pool, &messages[next++], &text);
        }
        append_tools(pool, tools, &text);
        turns[made++] = (mlpc_message){"system", .content = finish_text(pool, &text)};
    }
    while (next < count) {
        next += adapt_turn(pool, messages + next, count - next, &turns[made++]);
    }
    conversation->messages = turns;
    conversation->count = made;
    conversation->extras.tools = NULL;
    return mlpc_pool_check(pool, error);
}
