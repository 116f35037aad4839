#include "documents/dialects.h"

#include "documents/conversation.h"
#include "documents/fields.h"
#include "documents/nested.h"

typedef struct translation {
    mlpc_pool *pool;
    cJSON *turns;
    cJSON *last; /* of those, or NULL */
} translation;

static bool has_string(const cJSON *object, const char *key, const char *wanted) {
    const char *text = mlpc_string_member(object, key);
    return text != NULL && mlpc_column_matches(text, wanted);
}

static bool has_type(const cJSON *object, const char *type) {
    return has_string(object, "type", type);
}

static bool is_sharegpt(const cJSON *turn) {
    return mlpc_json_get(turn, "role") == NULL && mlpc_string_member(turn, "from") != NULL;
}

static bool is_from(const cJSON *turn, const char *speaker) {
    return has_string(turn, is_sharegpt(turn) ? "from" : "role", speaker);
}

static const cJSON *words_of(const cJSON *turn) {
    return mlpc_json_get(turn, is_sharegpt(turn) ? "value" : "content");
}

bool mlpc_is_turn(const cJSON *value) {
    return (is_sharegpt(value) || mlpc_string_member(value, "role") != NULL) &&
           words_of(value) != NULL;
}

/* ShareGPT's forks give calls and results speakers of their own. */
static bool is_call(const cJSON *turn) {
    return is_from(turn, "function_call") || is_from(turn, "tool_call");
}

static bool is_result(const cJSON *turn) {
    return is_from(turn, "observation") || is_from(turn, "function_response") ||
           is_from(turn, "tool_response");
}

/* The Responses API has items with a type in place of a role. */
static bool is_item(const cJSON *turn, const char *type) {
    return mlpc_json_get(turn, "role") == NULL && has_type(turn, type);
}

static bool is_inline_image(const cJSON *part) {
    return has_type(part, "image") && has_type(mlpc_json_get(part, "source"), "base64");
}

static bool has_anthropic_parts(const cJSON *turn) {
    const cJSON *content = mlpc_json_get(turn, "content");
    bool has = false;
    for (const cJSON *part = cJSON_IsArray(content) ? content->child : NULL; part != NULL && !has;
         part = part->next) {
        has = has_type(part, "tool_use") || has_type(part, "tool_result") ||
              has_type(part, "thinking") || has_type(part, "redacted_thinking") ||
              is_inline_image(part);
    }
    return has;
}

static bool is_foreign(const cJSON *turn) {
    return is_sharegpt(turn) || is_call(turn) || is_result(turn) || has_anthropic_parts(turn) ||
           is_item(turn, "function_call") || is_item(turn, "function_call_output") ||
           is_item(turn, "reasoning");
}

static cJSON *put_turn(translation *self, const char *role, const cJSON *content) {
    self->last = mlpc_json_put_object(self->turns, NULL);
    mlpc_json_put_string(self->last, "role", role);
    if (content != NULL) {
        mlpc_json_put_copy(self->last, "content", content);
    }
    return self->last;
}

static void put_result(translation *self, const cJSON *content, const char *id) {
    static const cJSON nothing = {.type = cJSON_String, .valuestring = ""};
    cJSON *turn = put_turn(self, "tool", content != NULL ? content : &nothing);
    mlpc_json_put_string(turn, "tool_call_id", id);
}

static cJSON *list_in(cJSON *turn, const char *key) {
    cJSON *list = cJSON_GetObjectItemCaseSensitive(turn, key);
    if (cJSON_IsArray(list) || cJSON_IsInvalid(list)) { /* a put that failed must stay known */
        return list;
    }
    cJSON_DeleteItemFromObjectCaseSensitive(turn, key);
    return mlpc_json_put_array(turn, key);
}

/* A call belongs to the answer that leads up to it. */
static void put_call(translation *self, const cJSON *given, const char *id_key,
                     const char *arguments_key) {
    const char *role = mlpc_turn_role(self->last);
    cJSON *turn = role != NULL && strcmp(role, "assistant") == 0
                      ? self->last
                      : put_turn(self, "assistant", NULL);
    const cJSON *function = mlpc_json_get(given, "function");
    function = function != NULL ? function : given;
    cJSON *call = mlpc_json_put_object(list_in(turn, "tool_calls"), NULL);
    mlpc_json_put_copy(call, "id", mlpc_json_get(given, id_key));
    mlpc_json_put_copy(call, "name", mlpc_json_get(function, "name"));
    mlpc_json_put_copy(call, "arguments", mlpc_json_get(function, arguments_key));
}

static void put_sharegpt_calls(translation *self, const cJSON *words) {
    const cJSON *calls = mlpc_json_unwrap(self->pool, words);
    if (!cJSON_IsArray(calls) || calls->child == NULL) {
        put_call(self, calls, "id", "arguments");
        return;
    }
    for (const cJSON *call = calls->child; call != NULL; call = call->next) {
        put_call(self, call, "id", "arguments");
    }
}

static void put_inline_image(translation *self, cJSON *content, const cJSON *part) {
    const char *data = mlpc_string_member(mlpc_json_get(part, "source"), "data");
    cJSON *image = mlpc_json_put_object(content, NULL);
    mlpc_json_put_string(image, "type", "image");
    mlpc_json_put_string(
        image, "url", data != NULL ? mlpc_pool_format(self->pool, "data:;base64,%s", data) : NULL);
}

/* Each result is a turn of its own, before the user's other parts. */
static void put_anthropic_turn(translation *self, const cJSON *given) {
    MLPC_SCOPED_BUFFER reasoning = {0};
    cJSON *turn = NULL;
    for (const cJSON *part = words_of(given)->child; part != NULL; part = part->next) {
        if (has_type(part, "tool_result")) {
            put_result(self, mlpc_json_get(part, "content"),
                       mlpc_string_member(part, "tool_use_id"));
            continue;
        }
        turn = turn != NULL ? turn : put_turn(self, mlpc_string_member(given, "role"), NULL);
        cJSON *content = list_in(turn, "content");
        const char *thinking = mlpc_string_member(part, "thinking");
        if (has_type(part, "tool_use")) {
            put_call(self, part, "id", "input");
        } else if (is_inline_image(part)) {
            put_inline_image(self, content, part);
        } else if (has_type(part, "thinking")) {
            mlpc_buffer_format(&reasoning, "%s", thinking != NULL ? thinking : "");
        } else if (!has_type(part, "redacted_thinking")) {
            mlpc_json_put_copy(content, NULL, part);
        }
    }
    mlpc_json_put_string(turn, "reasoning_content", reasoning.data);
    self->pool->failed |= reasoning.failed;
}

static void put_sharegpt_turn(translation *self, const cJSON *given) {
    static const char *const kept[] = {"tool_calls", "tool_call_id", "name", "reasoning_content"};
    const bool is_answer = is_from(given, "bard") || is_from(given, "bing");
    const char *role = is_result(given) ? "tool"
                       : is_answer      ? "assistant"
                                        : mlpc_string_member(given, "from");
    cJSON *turn = put_turn(self, role, words_of(given));
    for (size_t index = 0; index < MLPC_COUNT(kept); index++) {
        mlpc_json_put_copy(turn, kept[index], mlpc_json_get(given, kept[index]));
    }
}

static void translate(translation *self, const cJSON *turn) {
    if (is_call(turn)) {
        put_sharegpt_calls(self, words_of(turn));
    } else if (is_sharegpt(turn) || is_result(turn)) {
        put_sharegpt_turn(self, turn);
    } else if (is_item(turn, "function_call")) {
        put_call(self, turn, "call_id", "arguments");
    } else if (is_item(turn, "function_call_output")) {
        put_result(self, mlpc_json_get(turn, "output"), mlpc_string_member(turn, "call_id"));
    } else if (has_anthropic_parts(turn)) {
        put_anthropic_turn(self, turn);
    } else if (!is_item(turn, "reasoning")) { /* which is encrypted, or only a summary */
        mlpc_json_put_copy(self->turns, NULL, turn);
        /* A list's first item points back to its last. */
        self->last = cJSON_IsArray(self->turns) ? self->turns->child->prev : NULL;
    }
}

const cJSON *mlpc_turns_translate(mlpc_pool *pool, const cJSON *turns) {
    const cJSON *turn = turns->child;
    while (turn != NULL && !is_foreign(turn)) {
        turn = turn->next;
    }
    if (turn == NULL) {
        return turns;
    }
    translation self = {pool, mlpc_json_put_array(mlpc_json_new(pool), "turns"), NULL};
    for (turn = turns->child; turn != NULL; turn = turn->next) {
        translate(&self, turn);
    }
    /* Printing finds a put that failed. */
    return mlpc_json_print(pool, self.turns, false) != NULL ? self.turns : turns;
}
