#include "server/request.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/unicode.h"
#include "documents/conversation.h"
#include "documents/images.h"
#include "server/unsupported.h"

#define NAME "the request"
#define THINKING "enable_thinking"

/* A value of two bytes becomes a node of eighty, so the size of a body is not limit enough. */
enum { MAX_VALUES = 1 << 16, MAX_STOP_BYTES = 1024 };

static mlpc_status check_text(mlpc_text body, mlpc_error *error) {
    const size_t offset = mlpc_utf8_size(body.bytes, strnlen(body.bytes, body.size));
    MLPC_FAIL_IF(offset < body.size, error, MLPC_ERROR_INPUT,
                 "the body is not text in UTF-8, at byte %zu; send JSON", offset);
    MLPC_FAIL_IF(mlpc_json_count_values(body.bytes, body.size) > MAX_VALUES, error,
                 MLPC_ERROR_INPUT, "the body has more than %d JSON values; send fewer messages",
                 MAX_VALUES);
    return MLPC_OK;
}

static mlpc_status read_number(const cJSON *root, const char *key, double minimum, double maximum,
                               double *value, mlpc_error *error) {
    const cJSON *item = mlpc_json_get(root, key);
    *value = item != NULL ? cJSON_GetNumberValue(item) : *value;
    MLPC_FAIL_IF(item != NULL && !(*value >= minimum && *value <= maximum), error, MLPC_ERROR_INPUT,
                 "\"%s\" must be a number from %g to %g", key, minimum, maximum);
    return MLPC_OK;
}

static mlpc_status read_whole(const cJSON *root, const char *key, size_t minimum, size_t *value,
                              mlpc_error *error) {
    const cJSON *item = mlpc_json_get(root, key);
    MLPC_FAIL_IF(item != NULL && (!mlpc_json_as_size(item, value) || *value < minimum), error,
                 MLPC_ERROR_INPUT, "\"%s\" must be a whole number from %zu to 2^53", key, minimum);
    return MLPC_OK;
}

static mlpc_status read_switch(const cJSON *root, const char *key, bool *value, mlpc_error *error) {
    const cJSON *item = mlpc_json_get(root, key);
    *value = item != NULL ? cJSON_IsTrue(item) : *value;
    MLPC_FAIL_IF(item != NULL && !cJSON_IsBool(item), error, MLPC_ERROR_INPUT,
                 "\"%s\" must be true or false", key);
    return MLPC_OK;
}

/* Clients draw seeds from all 64 bits, of which a double keeps 53, so the digits are read again. */
static mlpc_status read_seed(mlpc_text body, const cJSON *root, mlpc_chat_request *request,
                             mlpc_error *error) {
    const cJSON *item = mlpc_json_get(root, "seed");
    if (item == NULL) {
        return MLPC_OK;
    }
    const double number = cJSON_GetNumberValue(item);
    bool is_valid = number == floor(number);
    if (is_valid && fabs(number) < 0x1p53) {
        request->seed = (uint64_t)(int64_t)number;
    } else if (is_valid) {
        /* The object's closing brace ends the digits at the latest. */
        const char *digits =
            body.bytes + mlpc_json_member_offset(body.bytes, body.size, root, item);
        char *end;
        errno = 0;
        request->seed =
            number < 0 ? (uint64_t)strtoll(digits, &end, 10) : strtoull(digits, &end, 10);
        is_valid = errno == 0 && strchr(".eE", *end) == NULL;
    }
    MLPC_FAIL_IF(!is_valid, error, MLPC_ERROR_INPUT,
                 "\"seed\" must be a whole number of at most 64 bits, written in digits");
    request->has_seed = true;
    return MLPC_OK;
}

/* Of several names, the last counts. For llama.cpp's clients, -1 is the server's default. */
static mlpc_status read_length(const cJSON *root, mlpc_chat_request *request, mlpc_error *error) {
    static const char *const keys[] = {"max_tokens", "max_completion_tokens", "n_predict"};
    for (size_t index = 0; index < MLPC_COUNT(keys); index++) {
        if (cJSON_GetNumberValue(mlpc_json_get(root, keys[index])) != -1) {
            MLPC_TRY(read_whole(root, keys[index], 1, &request->max_new_tokens, error));
        }
    }
    return read_switch(root, "ignore_eos", &request->ignores_eos, error);
}

static mlpc_status read_thinking(const cJSON *root, mlpc_chat_request *request, mlpc_error *error) {
    const cJSON *variables = mlpc_json_get(root, "chat_template_kwargs");
    MLPC_FAIL_IF(variables != NULL && !cJSON_IsObject(variables), error, MLPC_ERROR_INPUT,
                 "\"chat_template_kwargs\" must be an object, such as {\"" THINKING "\": false}");
    const cJSON *variable;
    cJSON_ArrayForEach(variable, variables) {
        MLPC_FAIL_IF(strcmp(variable->string, THINKING) != 0 && !cJSON_IsNull(variable), error,
                     MLPC_ERROR_INPUT,
                     "\"chat_template_kwargs\" can only have \"" THINKING "\"; leave out \"%.80s\"",
                     variable->string);
    }
    /* Any other effort has been refused. */
    bool is_said = mlpc_json_has_content(mlpc_json_get(root, "reasoning_effort"));
    request->thinking &= !is_said;
    const cJSON *places[] = {root, variables};
    for (size_t index = 0; index < MLPC_COUNT(places); index++) {
        const bool before = request->thinking;
        MLPC_TRY(read_switch(places[index], THINKING, &request->thinking, error));
        MLPC_FAIL_IF(is_said && request->thinking != before, error, MLPC_ERROR_INPUT,
                     "\"" THINKING
                     "\", \"chat_template_kwargs\" and \"reasoning_effort\" contradict "
                     "each other; give one");
        is_said |= mlpc_json_get(places[index], THINKING) != NULL;
    }
    return MLPC_OK;
}

static mlpc_status read_sampling(const cJSON *root, mlpc_chat_request *request, mlpc_error *error) {
    mlpc_sampling *sampling = &request->sampling;
    MLPC_TRY(read_number(root, "temperature", 0, 100, &sampling->temperature, error));
    MLPC_TRY(read_number(root, "top_p", 0, 1, &sampling->top_p, error));
    MLPC_TRY(read_number(root, "min_p", 0, 1, &sampling->min_p, error));
    MLPC_TRY(
        read_number(root, "repetition_penalty", 0.01, 100, &sampling->repetition_penalty, error));
    /* As vLLM's clients say "all". */
    if (cJSON_GetNumberValue(mlpc_json_get(root, "top_k")) == -1) {
        sampling->top_k = 0;
    } else {
        MLPC_TRY(read_whole(root, "top_k", 0, &sampling->top_k, error));
    }
    return MLPC_OK;
}

static mlpc_status read_stops(mlpc_pool *pool, const cJSON *root, mlpc_chat_request *request,
                              mlpc_error *error) {
    const cJSON *value = mlpc_json_get(root, "stop");
    for (const cJSON *item = cJSON_IsArray(value) ? value->child : value; item != NULL;
         item = item == value ? NULL : item->next) {
        const char *text = cJSON_GetStringValue(item);
        MLPC_FAIL_IF(text == NULL || strlen(text) > MAX_STOP_BYTES ||
                         request->stop_count == MLPC_MAX_STOP_TEXTS,
                     error, MLPC_ERROR_INPUT,
                     "\"stop\" must be a string or a list of up to %d, of at most %d bytes each",
                     MLPC_MAX_STOP_TEXTS, MAX_STOP_BYTES);
        /* Half of a surrogate pair can never be met. */
        const bool is_text =
            mlpc_json_restore_text(pool, text, &request->stops[request->stop_count]);
        request->stop_count += is_text && *text != '\0';
    }
    return mlpc_pool_check(pool, error);
}

/* A document may name a file, which a client must never make the server read. */
static mlpc_status check_images(const cJSON *content, mlpc_error *error) {
    for (const cJSON *part = content != NULL && cJSON_IsArray(content) ? content->child : content;
         part != NULL; part = part == content ? NULL : part->next) {
        const char *reference = cJSON_IsObject(part) ? mlpc_image_reference(part) : NULL;
        MLPC_FAIL_IF(reference != NULL && !mlpc_starts_with(reference, "data:"), error,
                     MLPC_ERROR_INPUT,
                     "this server fetches no URL and reads no file; send each image as a data: URL "
                     "in base64");
    }
    return MLPC_OK;
}

static mlpc_status check_turn(cJSON *turn, mlpc_error *error) {
    const char *role = mlpc_turn_role(turn);
    const cJSON *content = mlpc_json_get(turn, "content");
    /* Go's clients leave out an empty string, such as an earlier answer of no text. */
    if (content == NULL && role != NULL && strcmp(role, "user") != 0) {
        cJSON_DeleteItemFromObjectCaseSensitive(turn, "content");
        MLPC_TRY(cJSON_AddStringToObject(turn, "content", "") != NULL ? MLPC_OK
                                                                      : mlpc_out_of_memory(error));
    }
    return check_images(content, error);
}

static mlpc_status read_messages(mlpc_pool *pool, cJSON *root, mlpc_chat_request *request,
                                 mlpc_error *error) {
    cJSON *messages = cJSON_GetObjectItemCaseSensitive(root, "messages");
    MLPC_FAIL_IF(!cJSON_IsArray(messages) || messages->child == NULL, error, MLPC_ERROR_INPUT,
                 "\"messages\" must be a list such as [{\"role\": \"user\", \"content\": \"Hi\"}]");
    for (cJSON *turn = messages->child; turn != NULL; turn = turn->next) {
        MLPC_TRY(check_turn(turn, error));
    }
    const cJSON *system = mlpc_json_get(root, "system");
    MLPC_TRY(check_images(system, error));
    request->messages = messages;
    request->document = (mlpc_document){.path = NAME, .text = {"", 0}, .group = {"", 0}};
    mlpc_document_set_messages(pool, messages, &request->document);
    mlpc_document_set_side_field(pool, MLPC_SIDE_SYSTEM, system, &request->document);
    MLPC_TRY(mlpc_document_finish_images(pool, NULL, &request->document, error));
    const char *reason = request->document.reason;
    MLPC_FAIL_IF(request->document.form == MLPC_DOCUMENT_UNUSABLE, error, MLPC_ERROR_INPUT,
                 "\"messages\" cannot be answered: %s%s", reason,
                 strstr(reason, " role") != NULL
                     ? "; give each the \"role\" system, user or assistant"
                     : "");
    return MLPC_OK;
}

mlpc_status mlpc_chat_request_read(mlpc_pool *pool, mlpc_text body, mlpc_chat_request *request,
                                   mlpc_error *error) {
    const size_t mark = strlen(MLPC_BYTE_ORDER_MARK);
    if (body.size >= mark && memcmp(body.bytes, MLPC_BYTE_ORDER_MARK, mark) == 0) {
        body = (mlpc_text){body.bytes + mark, body.size - mark};
    }
    MLPC_TRY(check_text(body, error));
    cJSON *root;
    const mlpc_status status = mlpc_json_parse_cell(pool, body, &root, error);
    if (status == MLPC_ERROR_INPUT) {
        mlpc_error_prepend(error, "the body ");
    }
    MLPC_TRY(status);
    MLPC_FAIL_IF(!cJSON_IsObject(root), error, MLPC_ERROR_INPUT,
                 "the body is not a JSON object; send one with \"messages\"");
    MLPC_TRY(mlpc_refuse_unsupported(pool, root, error));
    MLPC_TRY(read_length(root, request, error));
    MLPC_TRY(read_sampling(root, request, error));
    MLPC_TRY(read_seed(body, root, request, error));
    MLPC_TRY(read_thinking(root, request, error));
    MLPC_TRY(read_stops(pool, root, request, error));
    MLPC_TRY(read_switch(root, "stream", &request->streams, error));
    MLPC_TRY(read_switch(mlpc_json_get(root, "stream_options"), "include_usage",
                         &request->streams_usage, error));
    return read_messages(pool, root, request, error);
}
