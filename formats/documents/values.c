#include "formats/documents/values.h"

#include <string.h>

#include "formats/documents/fields.h"
#include "formats/documents/images.h"

#define EMPTY_TEXT "empty text"
#define BROKEN_ESCAPE "half of a Unicode surrogate pair"

static void set_text(mlpc_document *document, mlpc_text text) {
    if (mlpc_text_is_blank(text)) {
        mlpc_document_set_unusable(document, EMPTY_TEXT);
    } else {
        document->form = MLPC_DOCUMENT_TEXT;
        document->text = text;
    }
}

/* Hands the scanner's strings, joined in `joined`, to `pool` with their NULs restored. A lone
 * surrogate becomes '?' and makes the result false. The caller checks the pool. */
static bool finish_text(mlpc_pool *pool, mlpc_buffer *joined, mlpc_text *text) {
    const size_t size = joined->size;
    char *bytes = mlpc_buffer_finish(joined, pool);
    *text = bytes == NULL ? (mlpc_text){"", 0} : (mlpc_text){bytes, size};
    bool is_whole = true;
    for (size_t index = 0; index < text->size; index++) {
        if (bytes[index] == MLPC_JSON_NUL) {
            bytes[index] = '\0';
        } else if (bytes[index] == MLPC_JSON_LONE_SURROGATE) {
            bytes[index] = '?';
            is_whole = false;
        }
    }
    return is_whole;
}

static bool restore_text(mlpc_pool *pool, const char *string, mlpc_text *text) {
    mlpc_buffer copy = {0};
    mlpc_buffer_append(&copy, string, strlen(string));
    return finish_text(pool, &copy, text);
}

static const char *string_member(const cJSON *object, const char *key) {
    return cJSON_IsObject(object) ? cJSON_GetStringValue(mlpc_json_get(object, key)) : NULL;
}

/* The functions that read a turn return why it cannot be used, or NULL. */
static const char *append_part(mlpc_pool *pool, mlpc_buffer *joined, const cJSON *part,
                               mlpc_document *document) {
    const char *type = string_member(part, "type");
    if (type != NULL && strstr(type, "image") != NULL) {
        mlpc_buffer_append(joined, &(char){MLPC_IMAGE_MARK}, 1);
        /* A part with only its type leaves the image to the record's own list. */
        return mlpc_image_reference(part) != NULL ? mlpc_document_add_images(pool, part, document)
                                                  : NULL;
    }
    if (type != NULL && strstr(type, "tool") != NULL) {
        return "tool call";
    }
    const bool is_text = type == NULL || strcmp(type, "text") == 0 ||
                         strcmp(type, "input_text") == 0 || strcmp(type, "output_text") == 0;
    const char *text = cJSON_IsString(part) ? part->valuestring : string_member(part, "text");
    if (!is_text || text == NULL) {
        return "content that is not text";
    }
    mlpc_buffer_append(joined, text, strlen(text));
    return NULL;
}

static const char *read_content(mlpc_pool *pool, const cJSON *content, mlpc_text *text,
                                mlpc_document *document) {
    mlpc_buffer joined = {0};
    const char *reason = NULL;
    if (cJSON_IsArray(content)) {
        for (const cJSON *part = content->child; part != NULL && reason == NULL;
             part = part->next) {
            reason = append_part(pool, &joined, part, document);
        }
    } else {
        reason = append_part(pool, &joined, content, document);
    }
    const bool is_whole = finish_text(pool, &joined, text);
    return reason == NULL && !is_whole ? BROKEN_ESCAPE : reason;
}

static const char *read_turn(mlpc_pool *pool, const cJSON *turn, mlpc_message *message,
                             mlpc_document *document) {
    static const char marks[] = {MLPC_JSON_NUL, MLPC_JSON_LONE_SURROGATE, '\0'};
    message->role = string_member(turn, "role");
    if (message->role == NULL || *message->role == '\0' || strpbrk(message->role, marks) != NULL) {
        return "turn without a role";
    }
    if (mlpc_json_has_content(mlpc_json_get(turn, "tool_calls")) ||
        mlpc_json_has_content(mlpc_json_get(turn, "function_call"))) {
        return "tool call";
    }
    if (mlpc_json_has_content(mlpc_json_get(turn, "images"))) {
        return "a turn's own \"images\"; give them as parts of its content";
    }
    const char *reasoning = string_member(turn, "reasoning_content");
    if (reasoning != NULL && !restore_text(pool, reasoning, &message->reasoning)) {
        return BROKEN_ESCAPE;
    }
    const cJSON *content = mlpc_json_get(turn, "content");
    return content == NULL ? "null content"
                           : read_content(pool, content, &message->content, document);
}

static void set_messages(mlpc_pool *pool, const cJSON *turns, mlpc_document *document) {
    mlpc_message *messages = MLPC_NEW(pool, mlpc_message, (size_t)cJSON_GetArraySize(turns));
    size_t count = 0;
    bool is_blank = true;
    for (const cJSON *turn = turns->child; turn != NULL && messages != NULL; turn = turn->next) {
        const char *reason = read_turn(pool, turn, &messages[count], document);
        if (reason != NULL) {
            mlpc_document_set_unusable(document, reason);
            return;
        }
        is_blank &= mlpc_text_is_blank(messages[count++].content);
    }
    if (is_blank) {
        mlpc_document_set_unusable(document, EMPTY_TEXT);
        return;
    }
    document->form = MLPC_DOCUMENT_MESSAGES;
    document->messages = messages;
    document->message_count = count;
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
        mlpc_document_set_unusable(document, EMPTY_TEXT);
    } else if (cJSON_IsNumber(first) || mlpc_column_matches(field, "input_ids")) {
        return set_tokens(pool, file, field, value, document, error);
    } else if (cJSON_IsObject(first)) {
        set_messages(pool, value, document);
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

mlpc_status mlpc_document_set_cell(mlpc_pool *pool, const char *file, const char *field,
                                   mlpc_text cell, mlpc_document *document, mlpc_error *error) {
    const mlpc_text trimmed = mlpc_text_trim(cell);
    const bool may_be_turns =
        trimmed.size > 0 && opens_turns(trimmed) && !mlpc_column_matches(field, "text");
    const bool must_be_json = (trimmed.size > 0 && mlpc_column_matches(field, "input_ids")) ||
                              (may_be_turns && mlpc_column_matches(field, "messages"));
    cJSON *value = NULL;
    MLPC_TRY(must_be_json || may_be_turns ? mlpc_json_parse_cell(pool, cell, &value, error)
                                          : MLPC_OK);
    const cJSON *first = value != NULL ? value->child : NULL;
    if (!must_be_json &&
        (string_member(first, "role") == NULL || mlpc_json_get(first, "content") == NULL)) {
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
    if (restore_text(pool, value->valuestring, &text)) {
        MLPC_TRY(mlpc_document_set_cell(pool, file, field, text, document, error));
    } else {
        mlpc_document_set_unusable(document, BROKEN_ESCAPE);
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
        restore_text(pool, string, &document->group);
    }
    return mlpc_pool_check(pool, error);
}
