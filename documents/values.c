#include "documents/values.h"

#include <string.h>

#include "documents/conversation.h"
#include "documents/dialects.h"
#include "documents/fields.h"

static void set_text(mlpc_document *document, mlpc_text text) {
    if (mlpc_text_is_blank(text)) {
        mlpc_document_set_unusable(document, MLPC_EMPTY_TEXT);
    } else {
        document->form = MLPC_DOCUMENT_TEXT;
        document->text = text;
    }
}

static mlpc_status set_tokens(mlpc_pool *pool, const char *file, const char *field,
                              const cJSON *ids, mlpc_document *document, mlpc_error *error) {
    if (!cJSON_IsArray(ids)) {
        return mlpc_fail_at(error, file, document->line,
                            "\"%s\" is not a list of token ids; write it like [1, 2, 3]", field);
    }
    int32_t *tokens = MLPC_NEW(pool, int32_t, (size_t)cJSON_GetArraySize(ids));
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t count = 0;
    for (const cJSON *item = ids->child; item != NULL; item = item->next) {
        size_t id;
        if (!mlpc_json_as_size(item, &id) || id > INT32_MAX) {
            return mlpc_fail_at(error, file, document->line,
                                "item %zu of \"%s\" is not a whole number from 0 to %d; give one "
                                "flat list of token ids, without padding or masked labels",
                                count + 1, field, INT32_MAX);
        }
        tokens[count++] = (int32_t)id;
    }
    document->form = MLPC_DOCUMENT_TOKENS;
    document->tokens = tokens;
    document->token_count = count;
    return MLPC_OK;
}

/* For any value but a string. */
static mlpc_status set_structure(mlpc_pool *pool, const char *file, const char *field,
                                 const cJSON *value, mlpc_document *document, mlpc_error *error) {
    const cJSON *first = value != NULL && cJSON_IsArray(value) ? value->child : NULL;
    if (value == NULL || cJSON_IsNull(value)) {
        mlpc_document_set_unusable(document, MLPC_MISSING_FIELD);
    } else if (cJSON_IsArray(value) && first == NULL) {
        mlpc_document_set_unusable(document, MLPC_EMPTY_TEXT);
    } else if (cJSON_IsNumber(first) || mlpc_column_matches(field, "input_ids")) {
        return set_tokens(pool, file, field, value, document, error);
    } else if (cJSON_IsObject(first)) {
        mlpc_document_set_messages(pool, mlpc_turns_translate(pool, value), document);
    } else {
        mlpc_document_set_unusable(document, "field that is not text");
    }
    return mlpc_pool_check(pool, error);
}

/* True for "[{" and "[]", with any space between, but not for "[urgent] help". */
static bool opens_turns(mlpc_text text) {
    if (text.bytes[0] != '[') {
        return false;
    }
    const mlpc_text rest = mlpc_text_trim((mlpc_text){text.bytes + 1, text.size - 1});
    return rest.size > 0 && (rest.bytes[0] == '{' || (rest.bytes[0] == ']' && rest.size == 1));
}

/* A list of turns that Python printed, as pandas and datasets do when they write a table. */
static bool is_python_list(mlpc_text text, const char *key) {
    const mlpc_text rest = mlpc_text_trim((mlpc_text){text.bytes + 1, text.size - 1});
    return rest.size > 2 && memcmp(rest.bytes, "{'", 2) == 0 && rest.bytes[rest.size - 1] == ']' &&
           memmem(rest.bytes, rest.size, key, strlen(key)) != NULL;
}

mlpc_status mlpc_document_set_cell(mlpc_pool *pool, const char *file, const char *field,
                                   mlpc_text cell, mlpc_document *document, mlpc_error *error) {
    const mlpc_text trimmed = mlpc_text_trim(cell);
    const bool is_list = trimmed.size > 0 && opens_turns(trimmed);
    const bool may_be_turns = is_list && !mlpc_column_matches(field, "text");
    if ((is_list && is_python_list(trimmed, "'role':")) ||
        (may_be_turns && is_python_list(trimmed, "'from': 'human'"))) {
        /* Among people's own texts, one such must not stop the others. */
        mlpc_document_set_unusable(document,
                                   "a conversation as Python prints it, not as JSON; write "
                                   "it with json.dumps, in a field named messages");
        return !may_be_turns ? MLPC_OK
                             : mlpc_fail_at(error, file, document->line,
                                            "the \"%s\" cell is a conversation as Python prints it "
                                            "(its repr, which pandas writes), not JSON; write it "
                                            "with json.dumps, or save the table with to_json",
                                            field);
    }
    const bool must_be_json = (trimmed.size > 0 && mlpc_column_matches(field, "input_ids")) ||
                              (may_be_turns && mlpc_column_matches(field, "messages"));
    cJSON *value = NULL;
    MLPC_TRY(must_be_json || may_be_turns
                 ? mlpc_json_parse_cell_at(pool, file, document->line, cell, &value, error)
                 : MLPC_OK);
    const cJSON *first = value != NULL ? value->child : NULL;
    if (!must_be_json && !mlpc_is_turn(first)) {
        set_text(document, cell);
        return MLPC_OK;
    }
    if (value == NULL) {
        return mlpc_fail_at(error, file, document->line,
                            "the \"%s\" cell is not a JSON list; write it with json.dumps", field);
    }
    return set_structure(pool, file, field, value, document, error);
}

mlpc_status mlpc_document_set_json(mlpc_pool *pool, const char *file, const char *field,
                                   const cJSON *value, mlpc_document *document, mlpc_error *error) {
    if (value == NULL || !cJSON_IsString(value)) {
        return set_structure(pool, file, field, value, document, error);
    }
    /* A table that was exported as JSON keeps its cells as strings. */
    mlpc_text text;
    if (mlpc_json_restore_text(pool, value->valuestring, &text)) {
        MLPC_TRY(mlpc_document_set_cell(pool, file, field, text, document, error));
    } else {
        mlpc_document_set_unusable(document, MLPC_BROKEN_ESCAPE);
    }
    return mlpc_pool_check(pool, error);
}

mlpc_status mlpc_document_set_group(mlpc_pool *pool, const cJSON *value, mlpc_document *document,
                                    mlpc_error *error) {
    if (value == NULL || cJSON_IsNull(value)) {
        return MLPC_OK;
    }
    const char *string =
        cJSON_IsString(value) ? value->valuestring : mlpc_json_print(pool, value, false);
    if (string != NULL) {
        mlpc_json_restore_text(pool, string, &document->group);
    }
    return mlpc_pool_check(pool, error);
}
