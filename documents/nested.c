#include "documents/nested.h"

#include <stdlib.h>

#include "base/size.h"
#include "documents/fields.h"

enum { MAX_INDEX_DIGITS = 9 };

const cJSON *mlpc_json_unwrap(mlpc_pool *pool, const cJSON *value) {
    cJSON *inner = NULL;
    if (cJSON_IsString(value)) {
        const mlpc_text text = {value->valuestring, strlen(value->valuestring)};
        pool->failed |= mlpc_json_parse_cell(pool, text, &inner, NULL) == MLPC_ERROR_MEMORY;
    }
    return cJSON_IsObject(inner) || cJSON_IsArray(inner) ? inner : value;
}

static const cJSON *find_child(const cJSON *parent, const char *name, size_t *match_count) {
    if (cJSON_IsArray(parent)) {
        const size_t digits = strspn(name, "0123456789");
        const bool is_index = digits > 0 && digits <= MAX_INDEX_DIGITS && name[digits] == '\0';
        return is_index ? cJSON_GetArrayItem(parent, (int)strtol(name, NULL, 10)) : NULL;
    }
    mlpc_column_search search = {.wanted = name};
    const cJSON *found = NULL;
    for (const cJSON *member = parent->child; member != NULL; member = member->next) {
        found = mlpc_column_offer(&search, member->string) ? member : found;
    }
    *match_count = mlpc_max(*match_count, search.match_count);
    return found;
}

/* The child that the longest beginning of the field's name finds. The name becomes the rest. */
static const cJSON *descend(const cJSON *parent, mlpc_field *field) {
    const char *name = field->name;
    for (const char *dot = strrchr(name, '.'); dot != NULL;
         dot = memrchr(name, '.', (size_t)(dot - name))) {
        const mlpc_path head = mlpc_path_format("%.*s", (int)(dot - name), name);
        const cJSON *child = find_child(parent, head.text, &field->match_count);
        if (child != NULL) {
            field->name = dot + 1;
            return child;
        }
    }
    return NULL;
}

mlpc_field mlpc_field_find(mlpc_pool *pool, const cJSON *record, const char *name) {
    mlpc_field field = {.name = name};
    for (const cJSON *parent = record; parent != NULL && field.depth < MLPC_MAX_FIELD_DEPTH;) {
        field.parents[field.depth++] = parent;
        field.value = find_child(parent, field.name, &field.match_count);
        parent = field.value == NULL ? mlpc_json_unwrap(pool, descend(parent, &field)) : NULL;
    }
    return field;
}

mlpc_field mlpc_field_beside(mlpc_pool *pool, const mlpc_field *field, const char *name) {
    const cJSON *parent = field->parents[field->depth - 1];
    const mlpc_field plain = mlpc_field_find(pool, parent, name);
    /* In a record that was flattened, "request.tools" stands beside "request.messages". */
    const char *dot = strrchr(field->name, '.');
    const char *flattened =
        plain.value == NULL && dot != NULL
            ? mlpc_pool_format(pool, "%.*s.%s", (int)(dot - field->name), field->name, name)
            : NULL;
    return flattened != NULL ? mlpc_field_find(pool, parent, flattened) : plain;
}
