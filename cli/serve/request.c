#include "cli/serve/request.h"

#include <math.h>
#include <string.h>

#include "base/unicode.h"
#include "formats/documents/images.h"
#include "formats/documents/values.h"

#define NAME "the request"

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
    *value = cJSON_IsTrue(item);
    MLPC_FAIL_IF(item != NULL && !cJSON_IsBool(item), error, MLPC_ERROR_INPUT,
                 "\"%s\" must be true or false", key);
    return MLPC_OK;
}

/* Clients draw seeds from all 64 bits, of which JSON's numbers keep the first 53. */
static mlpc_status read_seed(const cJSON *root, mlpc_chat_request *request, mlpc_error *error) {
    double seed = NAN;
    MLPC_TRY(read_number(root, "seed", -0x1p64, 0x1p64, &seed, error));
    if (!isnan(seed)) {
        const uint64_t size = (uint64_t)fmod(fabs(seed), 0x1p64);
        request->seed = seed < 0 ? -size : size;
        request->has_seed = true;
    }
    return MLPC_OK;
}

static mlpc_status read_sampling(const cJSON *root, mlpc_chat_request *request, mlpc_error *error) {
    mlpc_sampling *sampling = &request->sampling;
    MLPC_TRY(read_number(root, "temperature", 0, 100, &sampling->temperature, error));
    MLPC_TRY(read_number(root, "top_p", 0, 1, &sampling->top_p, error));
    MLPC_TRY(
        read_number(root, "repetition_penalty", 0.01, 100, &sampling->repetition_penalty, error));
    /* As vLLM's clients say "all". */
    if (cJSON_GetNumberValue(mlpc_json_get(root, "top_k")) == -1) {
        sampling->top_k = 0;
    } else {
        MLPC_TRY(read_whole(root, "top_k", 0, &sampling->top_k, error));
    }
    return read_seed(root, request, error);
}

static mlpc_status read_stops(const cJSON *root, mlpc_chat_request *request, mlpc_error *error) {
    const cJSON *value = mlpc_json_get(root, "stop");
    for (const cJSON *item = cJSON_IsArray(value) ? value->child : value; item != NULL;
         item = item == value ? NULL : item->next) {
        const char *text = cJSON_GetStringValue(item);
        MLPC_FAIL_IF(text == NULL || strlen(text) > MAX_STOP_BYTES ||
                         request->stop_count == MLPC_MAX_STOP_TEXTS,
                     error, MLPC_ERROR_INPUT,
                     "\"stop\" must be a string or a list of up to %d, of at most %d bytes each",
                     MLPC_MAX_STOP_TEXTS, MAX_STOP_BYTES);
        request->stops[request->stop_count] = text;
        request->stop_count += *text != '\0';
    }
    return MLPC_OK;
}

static bool is_string(const cJSON *item, const char *text) {
    return cJSON_IsString(item) && strcmp(item->valuestring, text) == 0;
}

static mlpc_status refuse_unsupported(const cJSON *root, mlpc_error *error) {
    static const char *const keys[] = {"tools",      "functions",        "logprobs",
                                       "logit_bias", "presence_penalty", "frequency_penalty",
                                       "audio"};
    for (size_t index = 0; index < MLPC_COUNT(keys); index++) {
        const cJSON *item = mlpc_json_get(root, keys[index]);
        MLPC_FAIL_IF(mlpc_json_has_content(item) && cJSON_GetNumberValue(item) != 0, error,
                     MLPC_ERROR_INPUT, "\"%s\" is not supported; leave it out", keys[index]);
    }
    const cJSON *choices = mlpc_json_get(root, "n");
    MLPC_FAIL_IF(choices != NULL && cJSON_GetNumberValue(choices) != 1, error, MLPC_ERROR_INPUT,
                 "\"n\" must be 1; send a request for each answer");
    const cJSON *format = mlpc_json_get(root, "response_format");
    MLPC_FAIL_IF(format != NULL && !is_string(mlpc_json_get(format, "type"), "text"), error,
                 MLPC_ERROR_INPUT, "\"response_format\" can only be text; leave it out");
    return MLPC_OK;
}

/* A document may name a file, which a client must never make the server read. */
static mlpc_status check_turn(cJSON *turn, mlpc_error *error) {
    cJSON *role = cJSON_GetObjectItemCaseSensitive(turn, "role");
    if (is_string(role, "developer")) {
        cJSON_SetValuestring(role, "system");
    }
    MLPC_FAIL_IF(!is_string(role, "system") && !is_string(role, "user") &&
                     !is_string(role, "assistant"),
                 error, MLPC_ERROR_INPUT,
                 "each message needs the \"role\" system, developer, user or assistant");
    const cJSON *content = mlpc_json_get(turn, "content");
    /* Go's clients leave out an empty string, such as an earlier answer of no text. */
    if (content == NULL && !is_string(role, "user")) {
        cJSON_DeleteItemFromObjectCaseSensitive(turn, "content");
        MLPC_TRY(cJSON_AddStringToObject(turn, "content", "") != NULL ? MLPC_OK
                                                                      : mlpc_out_of_memory(error));
    }
    for (const cJSON *part = content != NULL && cJSON_IsArray(content) ? content->child : content;
         part != NULL; part = part == content ? NULL : part->next) {
        const char *reference = cJSON_IsObject(part) ? mlpc_image_reference(part) : NULL;
        MLPC_FAIL_IF(reference != NULL && strncmp(reference, "data:", strlen("data:")) != 0, error,
                     MLPC_ERROR_INPUT,
                     "this server fetches no URL and reads no file; send each image as a data: URL "
                     "in base64");
    }
    return MLPC_OK;
}

static mlpc_status read_messages(mlpc_pool *pool, cJSON *root, mlpc_chat_request *request,
                                 mlpc_error *error) {
    cJSON *messages = cJSON_GetObjectItemCaseSensitive(root, "messages");
    MLPC_FAIL_IF(!cJSON_IsArray(messages) || messages->child == NULL, error, MLPC_ERROR_INPUT,
                 "\"messages\" must be a list such as [{\"role\": \"user\", \"content\": \"Hi\"}]");
    for (cJSON *turn = messages->child; turn != NULL; turn = turn->next) {
        MLPC_TRY(check_turn(turn, error));
    }
    request->messages = messages;
    request->document = (mlpc_document){.path = NAME, .text = {"", 0}, .group = {"", 0}};
    MLPC_TRY(mlpc_document_set_json(pool, NAME, "messages", messages, &request->document, error));
    MLPC_TRY(mlpc_document_finish_images(pool, NULL, &request->document, error));
    MLPC_FAIL_IF(request->document.form == MLPC_DOCUMENT_UNUSABLE, error, MLPC_ERROR_INPUT,
                 "\"messages\" cannot be answered: %s", request->document.reason);
    return MLPC_OK;
}

mlpc_status mlpc_chat_request_read(mlpc_pool *pool, mlpc_text body, mlpc_chat_request *request,
                                   mlpc_error *error) {
    static const char order_mark[] = "\xEF\xBB\xBF";
    if (body.size >= strlen(order_mark) &&
        memcmp(body.bytes, order_mark, strlen(order_mark)) == 0) {
        body = (mlpc_text){body.bytes + strlen(order_mark), body.size - strlen(order_mark)};
    }
    MLPC_TRY(check_text(body, error));
    cJSON *root;
    MLPC_TRY(mlpc_json_parse_cell(pool, body, &root, error));
    MLPC_FAIL_IF(!cJSON_IsObject(root), error, MLPC_ERROR_INPUT,
                 "the body is not a JSON object; send one with \"messages\"");
    MLPC_TRY(refuse_unsupported(root, error));
    MLPC_TRY(read_whole(root, "max_tokens", 1, &request->max_new_tokens, error));
    MLPC_TRY(read_whole(root, "max_completion_tokens", 1, &request->max_new_tokens, error));
    MLPC_TRY(read_sampling(root, request, error));
    MLPC_TRY(read_stops(root, request, error));
    MLPC_TRY(read_switch(root, "stream", &request->streams, error));
    MLPC_TRY(read_switch(mlpc_json_get(root, "stream_options"), "include_usage",
                         &request->streams_usage, error));
    return read_messages(pool, root, request, error);
}
