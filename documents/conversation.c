#include "documents/conversation.h"

#include <string.h>

#include "documents/fields.h"
#include "documents/images.h"
#include "documents/tool_turns.h"

#define NOT_TEXT "content that is not text"

enum { SHOWN_ROLE_BYTES = 40 };

static const char *string_member(const cJSON *object, const char *key) {
    return cJSON_IsObject(object) ? cJSON_GetStringValue(mlpc_json_get(object, key)) : NULL;
}

const char *mlpc_turn_role(const cJSON *turn) {
    static const char *const spellings[][2] = {
        {"system", "system"},     {"developer", "system"},    {"user", "user"},
        {"human", "user"},        {"assistant", "assistant"}, {"gpt", "assistant"},
        {"chatgpt", "assistant"}, {"ai", "assistant"},        {"model", "assistant"},
        {"bot", "assistant"},     {"chatbot", "assistant"},   {"tool", "tool"},
        {"function", "tool"},     {"ipython", "tool"}};
    const char *name = string_member(turn, "role");
    for (size_t index = 0; name != NULL && index < MLPC_COUNT(spellings); index++) {
        if (mlpc_column_matches(name, spellings[index][0])) {
            return spellings[index][1];
        }
    }
    return NULL;
}

static const char *name_unknown_role(mlpc_pool *pool, const cJSON *turn) {
    const char *name = string_member(turn, "role");
    if (name == NULL || *name == '\0') {
        return "turn without a role";
    }
    /* A message has its controls escaped, and is UTF-8 wherever it was cut. */
    mlpc_error reason;
    mlpc_error_set(&reason, MLPC_ERROR_INPUT, "the unknown role `%.*s`", SHOWN_ROLE_BYTES, name);
    const char *copy = mlpc_pool_format(pool, "%s", reason.message);
    return copy != NULL ? copy : "an unknown role";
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
        return NOT_TEXT;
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
    const bool is_whole = mlpc_json_finish_text(pool, &joined, text);
    return reason == NULL && !is_whole ? MLPC_BROKEN_ESCAPE : reason;
}

static const char *read_turn(mlpc_pool *pool, const cJSON *turn, mlpc_message *message,
                             mlpc_document *document) {
    message->role = mlpc_turn_role(turn);
    if (message->role == NULL) {
        return name_unknown_role(pool, turn);
    }
    const char *reason = mlpc_read_tool_turn(pool, turn, message);
    if (reason != NULL) {
        return reason;
    }
    if (mlpc_json_has_content(mlpc_json_get(turn, "images"))) {
        return "a turn's own \"images\"; give them as parts of its content";
    }
    const char *reasoning = string_member(turn, "reasoning_content");
    if (reasoning != NULL && !mlpc_json_restore_text(pool, reasoning, &message->reasoning)) {
        return MLPC_BROKEN_ESCAPE;
    }
    const cJSON *content = mlpc_json_get(turn, "content");
    if (content == NULL) {
        message->content = (mlpc_text){"", 0};
        return message->details != NULL ? NULL : "null content";
    }
    return read_content(pool, content, &message->content, document);
}

void mlpc_document_set_messages(mlpc_pool *pool, const cJSON *turns, mlpc_document *document) {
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
        mlpc_document_set_unusable(document, MLPC_EMPTY_TEXT);
        return;
    }
    document->form = MLPC_DOCUMENT_MESSAGES;
    document->messages = messages;
    document->message_count = count;
}

static const char *add_system(mlpc_pool *pool, const cJSON *content, mlpc_document *document) {
    mlpc_message system = {.role = "system"};
    mlpc_document with_images = {.path = document->path};
    const char *reason = read_content(pool, content, &system.content, &with_images);
    const mlpc_text text = system.content;
    if (reason != NULL || memchr(text.bytes, MLPC_IMAGE_MARK, text.size) != NULL) {
        return reason != NULL ? reason : NOT_TEXT;
    }
    if (mlpc_text_is_blank(text)) {
        return NULL;
    }
    const mlpc_message *first = document->messages;
    if (mlpc_has_role(first, "system")) {
        const bool is_copy = first->content.size == text.size &&
                             memcmp(first->content.bytes, text.bytes, text.size) == 0;
        return is_copy ? NULL : "a system field that differs from the system turn";
    }
    mlpc_message *messages = MLPC_NEW(pool, mlpc_message, document->message_count + 1);
    if (messages != NULL) {
        messages[0] = system;
        memcpy(messages + 1, first, document->message_count++ * sizeof *first);
        document->messages = messages;
    }
    return NULL;
}

const char *mlpc_side_field_name(mlpc_side_field field) {
    static const char *const names[MLPC_SIDE_FIELD_COUNT] = {"system", "model", "finish_reason",
                                                             "tools", "chat_template_kwargs"};
    return names[field];
}

void mlpc_document_set_side_field(mlpc_pool *pool, mlpc_side_field field, const cJSON *value,
                                  mlpc_document *document) {
    if (value == NULL || cJSON_IsNull(value) || document->form != MLPC_DOCUMENT_MESSAGES) {
        return;
    }
    const char *text = cJSON_GetStringValue(value);
    const char *reason = NULL;
    switch (field) {
    case MLPC_SIDE_SYSTEM:
        reason = add_system(pool, value, document);
        break;
    case MLPC_SIDE_TOOLS:
        reason = mlpc_read_tools(pool, value, &document->extras.tools);
        break;
    case MLPC_SIDE_VARIABLES:
        reason = mlpc_read_variables(pool, value, &document->extras.variables);
        break;
    case MLPC_SIDE_MODEL:
        document->author = text != NULL && *text != '\0' ? text : NULL;
        break;
    default:
        document->is_cut = text != NULL && mlpc_column_matches(text, "length");
    }
    if (reason != NULL) {
        mlpc_document_set_unusable(document, reason);
    }
}
