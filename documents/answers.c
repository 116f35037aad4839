#include "documents/answers.h"

#include "base/unicode.h"
#include "documents/conversation.h"
#include "documents/dialects.h"

static const cJSON *member_of(mlpc_pool *pool, const cJSON *object, const char *name) {
    const cJSON *value = mlpc_field_find(pool, object, name).value;
    return mlpc_json_has_content(value) ? value : NULL;
}

/* Chat completions, Ollama, the Responses API, and a reply that is a turn as Anthropic's is. */
static const cJSON *turns_in(mlpc_pool *pool, const cJSON *reply) {
    static const char *const names[] = {"choices.0.message", "message", "output"};
    for (size_t index = 0; index < MLPC_COUNT(names); index++) {
        const cJSON *turns = member_of(pool, reply, names[index]);
        if (mlpc_json_get(turns, "role") != NULL ||
            (cJSON_IsArray(turns) && mlpc_json_get(turns->child, "type") != NULL)) {
            return turns;
        }
    }
    const bool has_turns = cJSON_IsArray(reply) ? mlpc_is_turn(reply->child) ||
                                                      mlpc_json_get(reply->child, "type") != NULL
                                                : mlpc_json_get(reply, "role") != NULL;
    return has_turns ? reply : NULL;
}

/* A string, a turn, a list of turns or an API's whole reply; or NULL. */
static const cJSON *find_reply(mlpc_pool *pool, const mlpc_field *messages) {
    static const char *const names[] = {"response", "response_body", "output"};
    for (size_t depth = messages->depth; depth-- > 0;) {
        const cJSON *parent = messages->parents[depth];
        /* A stored completion is the reply itself, with the messages added. */
        if (member_of(pool, parent, "choices.0.message") != NULL) {
            return parent;
        }
        for (size_t index = 0; index < MLPC_COUNT(names); index++) {
            const cJSON *reply = member_of(pool, parent, names[index]);
            if (reply != NULL) {
                /* A batch's output has it within an HTTP response. */
                const cJSON *body =
                    mlpc_json_unwrap(pool, member_of(pool, mlpc_json_unwrap(pool, reply), "body"));
                return turns_in(pool, body) != NULL ? body : reply;
            }
        }
    }
    return NULL;
}

static bool was_cut(mlpc_pool *pool, const cJSON *reply) {
    static const char *const signs[][2] = {{"choices.0.finish_reason", "length"},
                                           {"done_reason", "length"},
                                           {"stop_reason", "max_tokens"},
                                           {"incomplete_details.reason", "max_output_tokens"}};
    bool is_cut = false;
    for (size_t index = 0; index < MLPC_COUNT(signs); index++) {
        const char *reason = cJSON_GetStringValue(member_of(pool, reply, signs[index][0]));
        is_cut |= reason != NULL && strcmp(reason, signs[index][1]) == 0;
    }
    return is_cut;
}

static void put_turn(cJSON *list, const char *role, const char *content) {
    cJSON *turn = mlpc_json_put_object(list, NULL);
    mlpc_json_put_string(turn, "role", role);
    mlpc_json_put_string(turn, "content", content);
}

/* They follow a stand-in for the question, since calls alone would be an empty conversation. */
static mlpc_document read_turns(mlpc_pool *pool, const cJSON *turns, const char *path) {
    cJSON *list = mlpc_json_put_array(mlpc_json_new(pool), "turns");
    put_turn(list, "user", "?");
    if (cJSON_IsString(turns)) {
        put_turn(list, "assistant", turns->valuestring);
    } else {
        for (const cJSON *turn = cJSON_IsArray(turns) ? turns->child : turns; turn != NULL;
             turn = turn == turns ? NULL : turn->next) {
            mlpc_json_put_copy(list, NULL, turn);
        }
    }
    mlpc_document read = {.path = path};
    if (mlpc_json_print(pool, list, false) != NULL) {
        mlpc_document_set_messages(pool, mlpc_turns_translate(pool, list), &read);
    }
    return read;
}

static bool is_answer(const mlpc_document *read) {
    bool has_images = false;
    for (size_t index = 1; index < read->message_count; index++) {
        const mlpc_text text = read->messages[index].content;
        has_images |= memchr(text.bytes, MLPC_IMAGE_MARK, text.size) != NULL;
    }
    return read->message_count > 1 && !has_images && mlpc_has_role(&read->messages[1], "assistant");
}

static bool append_turns(mlpc_pool *pool, const cJSON *turns, mlpc_document *document) {
    const mlpc_document read = read_turns(pool, turns, document->path);
    if (pool->failed || read.messages == NULL || !is_answer(&read)) {
        return false;
    }
    const size_t count = document->message_count;
    const size_t added = read.message_count - 1;
    mlpc_message *messages = MLPC_NEW(pool, mlpc_message, count + added);
    if (messages != NULL) {
        memcpy(messages, document->messages, count * sizeof *messages);
        memcpy(messages + count, read.messages + 1, added * sizeof *messages);
        document->messages = messages;
        document->message_count += added;
    }
    return messages != NULL;
}

/* Logs also keep errors, and replies that were truncated, streamed or printed by Python. */
static bool is_plain_answer(const char *text, const cJSON *parsed) {
    if (!cJSON_IsString(parsed)) {
        return mlpc_json_get(parsed, "error") == NULL && mlpc_json_get(parsed, "choices") == NULL;
    }
    const bool opens_reply = mlpc_starts_with(text, "{") || mlpc_starts_with(text, "data: {") ||
                             mlpc_starts_with(text, "event: ") ||
                             mlpc_starts_with(text, "ChatCompletion(");
    return !opens_reply || (strstr(text, "choices") == NULL && strstr(text, "assistant") == NULL);
}

void mlpc_document_add_answer(mlpc_pool *pool, const mlpc_field *messages,
                              mlpc_document *document) {
    if (pool->failed || document->form != MLPC_DOCUMENT_MESSAGES ||
        mlpc_has_role(&document->messages[document->message_count - 1], "assistant")) {
        return;
    }
    const cJSON *given = find_reply(pool, messages);
    if (given == NULL) {
        return;
    }
    /* A string may hold a whole reply as JSON, or an answer that happens to be JSON. */
    const cJSON *reply = mlpc_json_unwrap(pool, given);
    const cJSON *turns = turns_in(pool, reply);
    if (turns != NULL && append_turns(pool, turns, document)) {
        document->is_cut |= was_cut(pool, reply);
        if (document->author == NULL) {
            mlpc_document_set_side_field(pool, MLPC_SIDE_MODEL, mlpc_json_get(reply, "model"),
                                         document);
        }
    } else if (cJSON_IsString(given) && is_plain_answer(given->valuestring, reply)) {
        append_turns(pool, given, document);
    }
}
