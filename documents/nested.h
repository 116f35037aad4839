/* Finds a field of a JSON record by a name such as "request.messages" or "choices.0.text". */
#ifndef MLPC_DOCUMENTS_NESTED_H
#define MLPC_DOCUMENTS_NESTED_H

#include "documents/json_scanner.h"

enum { MLPC_MAX_FIELD_DEPTH = 16 };

typedef struct mlpc_field {
    const cJSON *value; /* NULL if there is none */
    const char *name;   /* the end of the name that was wanted, as its parent knows it */
    const cJSON *parents[MLPC_MAX_FIELD_DEPTH]; /* from the record inwards */
    size_t depth;
    size_t match_count; /* above 1, several members have one of its names */
} mlpc_field;

/* Names match as columns do. At each level the longest wins, so a member may have dots in its own.
 * A string on the way may hold JSON, which `pool` then owns. The caller checks the pool. */
mlpc_field mlpc_field_find(mlpc_pool *pool, const cJSON *record, const char *name);

/* Another member of the parent of a field that was found. */
mlpc_field mlpc_field_beside(mlpc_pool *pool, const mlpc_field *field, const char *name);

/* The object or list that a string holds as JSON; any other value as it is. */
const cJSON *mlpc_json_unwrap(mlpc_pool *pool, const cJSON *value);

/* An object's member, if that is a string; or NULL. */
static inline const char *mlpc_string_member(const cJSON *object, const char *key) {
    return cJSON_GetStringValue(mlpc_json_get(object, key));
}

#endif
