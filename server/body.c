#include "server/body.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/unicode.h"
#include "documents/conversation.h"
#include "documents/values.h"
#include "server/fields.h"
#include "server/prompt_fields.h"
#include "server/unsupported.h"

/* A value of two bytes becomes a node of eighty, so the size of a body is not limit enough. */
enum { MAX_VALUES = 1 << 16, MAX_STOP_BYTES = 1024, MAX_BIAS = 100, COMPLETION_TOKENS = 16 };

static mlpc_status check_text(mlpc_text body, mlpc_error *error) {
    const size_t offset = mlpc_utf8_size(body.bytes, strnlen(body.bytes, body.size));
    MLPC_FAIL_IF(offset < body.size, error, MLPC_ERROR_INPUT,
                 "the body is not text in UTF-8, at byte %zu; send JSON", offset);
    MLPC_FAIL_IF(mlpc_json_count_values(body.bytes, body.size) > MAX_VALUES, error,
                 MLPC_ERROR_INPUT, "the body has more than %d JSON values; send fewer messages",
                 MAX_VALUES);
    return MLPC_OK;
}

/* Clients draw seeds from all 64 bits, of which a double keeps 53, so the digits are read again. */
static mlpc_status read_seed(mlpc_text body, const cJSON *root, mlpc_api_request *request,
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
static mlpc_status read_length(const cJSON *root, mlpc_api_request *request, mlpc_error *error) {
    static const char *const keys[] = {"max_tokens", "max_completion_tokens", "n_predict"};
    for (size_t index = 0; index < MLPC_COUNT(keys); index++) {
        if (cJSON_GetNumberValue(mlpc_json_get(root, keys[index])) != -1) {
            MLPC_TRY(
                mlpc_field_whole(root, keys[index], 1, SIZE_MAX, &request->max_new_tokens, error));
        }
    }
    return mlpc_field_switch(root, "ignore_eos", &request->ignores_eos, error);
}

static mlpc_status read_sampling(const cJSON *root, mlpc_api_request *request, mlpc_error *error) {
    mlpc_sampling *sampling = &request->sampling;
    MLPC_TRY(mlpc_field_number(root, "temperature", 0, 100, &sampling->temperature, error));
    MLPC_TRY(mlpc_field_number(root, "top_p", 0, 1, &sampling->top_p, error));
    MLPC_TRY(mlpc_field_number(root, "min_p", 0, 1, &sampling->min_p, error));
    MLPC_TRY(mlpc_field_number(root, "repetition_penalty", 0.01, 100, &sampling->repetition_penalty,
                               error));
    /* As vLLM's clients say "all". */
    if (cJSON_GetNumberValue(mlpc_json_get(root, "top_k")) == -1) {
        sampling->top_k = 0;
    } else {
        MLPC_TRY(mlpc_field_whole(root, "top_k", 0, SIZE_MAX, &sampling->top_k, error));
    }
    return MLPC_OK;
}

static mlpc_status read_stops(mlpc_pool *pool, const cJSON *root, mlpc_api_request *request,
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

static mlpc_status read_changes(mlpc_pool *pool, const cJSON *root, mlpc_logit_changes *changes,
                                mlpc_error *error) {
    MLPC_TRY(mlpc_field_number(root, "presence_penalty", -2, 2, &changes->presence_penalty, error));
    MLPC_TRY(
        mlpc_field_number(root, "frequency_penalty", -2, 2, &changes->frequency_penalty, error));
    const cJSON *given = mlpc_json_get(root, "logit_bias");
    mlpc_logit_bias *biases = MLPC_NEW(pool, mlpc_logit_bias, (size_t)cJSON_GetArraySize(given));
    MLPC_TRY(mlpc_pool_check(pool, error));
    changes->biases = biases;
    bool is_valid = cJSON_IsObject(given) || !mlpc_json_has_content(given);
    for (const cJSON *item = given != NULL ? given->child : NULL; is_valid && item != NULL;
         item = item->next) {
        char *end;
        const long token = strtol(item->string, &end, 10);
        is_valid = end > item->string && *end == '\0' && token >= 0 && token <= INT32_MAX &&
                   fabs(cJSON_GetNumberValue(item)) <= MAX_BIAS;
        biases[changes->bias_count++] =
            (mlpc_logit_bias){(int32_t)token, is_valid ? (float)item->valuedouble : 0};
    }
    MLPC_FAIL_IF(
        !is_valid, error, MLPC_ERROR_INPUT,
        "\"logit_bias\" must map token ids to numbers from -100 to 100, as {\"42\": -5} does");
    return MLPC_OK;
}

/* The older API gives the number of alternatives in place of a switch. */
static mlpc_status read_logprobs(const cJSON *root, mlpc_api_request *request, mlpc_error *error) {
    const cJSON *given = mlpc_json_get(root, "logprobs");
    if (request->api == MLPC_API_COMPLETIONS) {
        request->wants_logprobs = given != NULL && !cJSON_IsFalse(given);
        return request->wants_logprobs
                   ? mlpc_field_whole(root, "logprobs", 0, MLPC_MAX_TOP_LOGPROBS,
                                      &request->top_logprobs, error)
                   : MLPC_OK;
    }
    MLPC_TRY(cJSON_GetNumberValue(given) == 0
                 ? MLPC_OK
                 : mlpc_field_switch(root, "logprobs", &request->wants_logprobs, error));
    MLPC_TRY(mlpc_field_whole(root, "top_logprobs", 0, MLPC_MAX_TOP_LOGPROBS,
                              &request->top_logprobs, error));
    MLPC_FAIL_IF(request->top_logprobs > 0 && !request->wants_logprobs, error, MLPC_ERROR_INPUT,
                 "\"top_logprobs\" needs \"logprobs\": true");
    return MLPC_OK;
}

static mlpc_status read_format(mlpc_pool *pool, const cJSON *root, const cJSON **schema,
                               mlpc_error *error) {
    const cJSON *format = mlpc_json_get(root, "response_format");
    if (!mlpc_json_has_content(format) || mlpc_field_is(format, "type", "text")) {
        return MLPC_OK;
    }
    const bool is_any = mlpc_field_is(format, "type", "json_object");
    /* llama.cpp's clients put the schema beside the type. */
    *schema = mlpc_json_get(is_any ? format : mlpc_json_get(format, "json_schema"), "schema");
    MLPC_FAIL_IF(!is_any && (!mlpc_field_is(format, "type", "json_schema") || *schema == NULL),
                 error, MLPC_ERROR_INPUT,
                 "\"response_format\" must have the \"type\" text or json_object; or json_schema, "
                 "with \"json_schema\": {\"schema\": {...}}");
    if (*schema == NULL) {
        cJSON *object = mlpc_json_new(pool);
        mlpc_json_put_string(object, "type", "object");
        *schema = object;
    }
    const char *text = mlpc_json_print(pool, *schema, false);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_FAIL_IF(mlpc_utf8_size(text, strlen(text)) < strlen(text), error, MLPC_ERROR_INPUT,
                 "\"response_format\" has a NUL or " MLPC_BROKEN_ESCAPE "; leave that out");
    return MLPC_OK;
}

static mlpc_status read_prompt(mlpc_pool *pool, const cJSON *prompt, mlpc_document *document,
                               mlpc_error *error) {
    *document = MLPC_REQUEST_DOCUMENT;
    if (cJSON_IsString(prompt)) {
        MLPC_FAIL_IF(!mlpc_json_restore_text(pool, prompt->valuestring, &document->text), error,
                     MLPC_ERROR_INPUT, "\"prompt\" has " MLPC_BROKEN_ESCAPE "; leave that out");
        return mlpc_pool_check(pool, error);
    }
    MLPC_FAIL_IF(!cJSON_IsArray(prompt) || !cJSON_IsNumber(prompt->child), error, MLPC_ERROR_INPUT,
                 "\"prompt\" must be a string, a list of token ids, or a list of either");
    return mlpc_document_set_json(pool, document->path, "prompt", prompt, document, error);
}

static mlpc_status read_prompts(mlpc_pool *pool, const cJSON *root, mlpc_api_request *request,
                                mlpc_error *error) {
    const cJSON *given = mlpc_json_get(root, "prompt");
    const bool is_list =
        cJSON_IsArray(given) && given->child != NULL && !cJSON_IsNumber(given->child);
    request->document_count = is_list ? (size_t)cJSON_GetArraySize(given) : 1;
    MLPC_FAIL_IF(mlpc_choice_count(request) > MLPC_MAX_ANSWERS, error, MLPC_ERROR_INPUT,
                 "\"prompt\" and \"n\" ask for more than %d answers; send several requests",
                 MLPC_MAX_ANSWERS);
    request->documents = MLPC_NEW(pool, mlpc_document, request->document_count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    const cJSON *prompt = is_list ? given->child : given;
    for (size_t index = 0; index < request->document_count; index++) {
        MLPC_TRY(read_prompt(pool, prompt, &request->documents[index], error));
        prompt = prompt->next;
    }
    return MLPC_OK;
}

static mlpc_status parse(mlpc_pool *pool, mlpc_text body, cJSON **root, mlpc_error *error) {
    MLPC_TRY(check_text(body, error));
    const mlpc_status status = mlpc_json_parse_cell(pool, body, root, error);
    if (status == MLPC_ERROR_INPUT) {
        mlpc_error_prepend(error, "the body ");
    }
    MLPC_TRY(status);
    MLPC_FAIL_IF(
        !cJSON_IsObject(*root), error, MLPC_ERROR_INPUT,
        "the body is not a JSON object; send one with \"messages\", \"prompt\" or \"input\"");
    return MLPC_OK;
}

mlpc_status mlpc_api_request_read(mlpc_pool *pool, mlpc_text body, mlpc_api_request *request,
                                  mlpc_error *error) {
    const size_t mark = strlen(MLPC_BYTE_ORDER_MARK);
    if (body.size >= mark && memcmp(body.bytes, MLPC_BYTE_ORDER_MARK, mark) == 0) {
        body = (mlpc_text){body.bytes + mark, body.size - mark};
    }
    cJSON *root;
    MLPC_TRY(parse(pool, body, &root, error));
    MLPC_TRY(read_seed(body, root, request, error));
    const bool is_raw = request->api == MLPC_API_COMPLETIONS;
    MLPC_TRY(request->api == MLPC_API_RESPONSES
                 ? mlpc_translate_response_fields(pool, root, request, error)
                 : MLPC_OK);
    MLPC_TRY(mlpc_refuse_unsupported(pool, root, request->api, error));
    request->answers = 1;
    if (is_raw && request->max_new_tokens == 0) {
        request->max_new_tokens = COMPLETION_TOKENS;
    }
    MLPC_TRY(mlpc_field_whole(root, "n", 1, MLPC_MAX_ANSWERS, &request->answers, error));
    MLPC_TRY(read_length(root, request, error));
    MLPC_TRY(read_sampling(root, request, error));
    MLPC_TRY(read_changes(pool, root, &request->changes, error));
    MLPC_TRY(read_logprobs(root, request, error));
    MLPC_TRY(read_format(pool, root, &request->rules.schema, error));
    MLPC_TRY(read_stops(pool, root, request, error));
    MLPC_TRY(mlpc_field_switch(root, "stream", &request->streams, error));
    MLPC_TRY(mlpc_field_switch(mlpc_json_get(root, "stream_options"), "include_usage",
                               &request->streams_usage, error));
    return is_raw ? read_prompts(pool, root, request, error)
                  : mlpc_read_chat_fields(pool, root, request, error);
}
