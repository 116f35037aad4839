/* Members of a request's body. One that is absent or null leaves `value` as it is. */
#ifndef MLPC_SERVER_FIELDS_H
#define MLPC_SERVER_FIELDS_H

#include <string.h>

#include "formats/json.h"

mlpc_status mlpc_field_number(const cJSON *root, const char *key, double minimum, double maximum,
                              double *value, mlpc_error *error);
mlpc_status mlpc_field_whole(const cJSON *root, const char *key, size_t minimum, size_t maximum,
                             size_t *value, mlpc_error *error);
mlpc_status mlpc_field_switch(const cJSON *root, const char *key, bool *value, mlpc_error *error);

/* Empty unless it is a string. */
static inline const char *mlpc_field_text(const cJSON *root, const char *key) {
    const char *text = cJSON_GetStringValue(mlpc_json_get(root, key));
    return text != NULL ? text : "";
}

static inline bool mlpc_field_is(const cJSON *root, const char *key, const char *text) {
    return strcmp(mlpc_field_text(root, key), text) == 0;
}

/* Appends a tree that may hold parts of a body as JSON, with what parsing marked in their strings
 * spelled again. The caller checks `pool`. */
void mlpc_fields_print(mlpc_pool *pool, const cJSON *root, mlpc_buffer *out);

#endif
