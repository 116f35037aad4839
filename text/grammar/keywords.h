/* What JSON Schema's keywords say, before any grammar is made of them. */
#ifndef MLPC_TEXT_GRAMMAR_KEYWORDS_H
#define MLPC_TEXT_GRAMMAR_KEYWORDS_H

#include "formats/json.h"

/* A set of types. A number is an integer or a fraction. */
enum {
    MLPC_TYPE_NULL = 1,
    MLPC_TYPE_BOOLEAN = 2,
    MLPC_TYPE_INTEGER = 4,
    MLPC_TYPE_FRACTION = 8,
    MLPC_TYPE_STRING = 16,
    MLPC_TYPE_ARRAY = 32,
    MLPC_TYPE_OBJECT = 64,
    MLPC_TYPE_NUMBER = MLPC_TYPE_INTEGER | MLPC_TYPE_FRACTION,
    MLPC_TYPE_ANY = 127
};

typedef struct mlpc_keyword {
    const char *name;
    unsigned types; /* that it says anything of */
    int values;     /* the cJSON types that it takes; 0 if we do not enforce it */
} mlpc_keyword;

/* NULL for a member that asserts nothing, as annotations and unknown ones do. */
const mlpc_keyword *mlpc_keyword_of(const cJSON *member);

unsigned mlpc_type_of_value(const cJSON *value);
/* What its "type" allows. 0 if that is malformed. */
unsigned mlpc_declared_types(const cJSON *schema);

/* The schema that a "$ref" within the document names, or NULL. */
const cJSON *mlpc_schema_resolve(const cJSON *root, const char *reference);
/* Past any "$ref", and any "allOf" of one schema. */
const cJSON *mlpc_schema_target(const cJSON *root, const cJSON *schema);

/* Walks through references and alternatives. */
typedef struct mlpc_schema_walk {
    const cJSON *root;
    size_t *steps;  /* that are left. It gives up at 0 */
    bool has_cycle; /* a schema is among its own alternatives */
} mlpc_schema_walk;

/* All that its values may have, and perhaps more. */
unsigned mlpc_schema_types(mlpc_schema_walk *walk, const cJSON *schema);
/* True only if no value satisfies both: they differ in type, in constants, or in those of a member
 * that both require. */
bool mlpc_schemas_exclude(mlpc_schema_walk *walk, const cJSON *left, const cJSON *right);

bool mlpc_schema_requires(mlpc_schema_walk *walk, const cJSON *schema, const char *key);

#endif
