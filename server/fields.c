#include "server/fields.h"

#include "documents/json_scanner.h"

mlpc_status mlpc_field_number(const cJSON *root, const char *key, double minimum, double maximum,
                              double *value, mlpc_error *error) {
    const cJSON *item = mlpc_json_get(root, key);
    *value = item != NULL ? cJSON_GetNumberValue(item) : *value;
    MLPC_FAIL_IF(item != NULL && !(*value >= minimum && *value <= maximum), error, MLPC_ERROR_INPUT,
                 "\"%s\" must be a number from %g to %g", key, minimum, maximum);
    return MLPC_OK;
}

mlpc_status mlpc_field_whole(const cJSON *root, const char *key, size_t minimum, size_t maximum,
                             size_t *value, mlpc_error *error) {
    const cJSON *item = mlpc_json_get(root, key);
    const bool is_valid =
        item == NULL || (mlpc_json_as_size(item, value) && *value >= minimum && *value <= maximum);
    MLPC_FAIL_IF(!is_valid && maximum == SIZE_MAX, error, MLPC_ERROR_INPUT,
                 "\"%s\" must be a whole number from %zu to 2^53", key, minimum);
    MLPC_FAIL_IF(!is_valid, error, MLPC_ERROR_INPUT,
                 "\"%s\" must be a whole number from %zu to %zu", key, minimum, maximum);
    return MLPC_OK;
}

mlpc_status mlpc_field_switch(const cJSON *root, const char *key, bool *value, mlpc_error *error) {
    const cJSON *item = mlpc_json_get(root, key);
    *value = item != NULL ? cJSON_IsTrue(item) : *value;
    MLPC_FAIL_IF(item != NULL && !cJSON_IsBool(item), error, MLPC_ERROR_INPUT,
                 "\"%s\" must be true or false", key);
    return MLPC_OK;
}

void mlpc_fields_print(mlpc_pool *pool, const cJSON *root, mlpc_buffer *out) {
    static const char marks[] = {MLPC_JSON_NUL, MLPC_JSON_LONE_SURROGATE, '\0'};
    const char *json = mlpc_json_print(pool, root, false);
    while (json != NULL && *json != '\0') {
        const size_t size = strcspn(json, marks);
        mlpc_buffer_append(out, json, size);
        json += size;
        if (*json != '\0') {
            mlpc_buffer_format(out, *json++ == MLPC_JSON_NUL ? "\\u0000" : "\\ufffd");
        }
    }
}
