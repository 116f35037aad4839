/* Compiles a JSON Schema. Every text of the grammar is valid, but not every valid text is in it:
 * members come in the schema's order, and spaces stand where Python's json.dumps puts them. */
#ifndef MLPC_TEXT_GRAMMAR_SCHEMA_H
#define MLPC_TEXT_GRAMMAR_SCHEMA_H

#include "formats/json.h"
#include "text/grammar/grammar.h"

typedef struct mlpc_schema_compiler mlpc_schema_compiler;

/* With `is_strict`, a keyword that cannot be enforced is a failure. Without, it is passed over.
 * It borrows the grammar and `root`. NULL if memory is short. */
mlpc_schema_compiler *mlpc_schema_compiler_create(mlpc_pool *pool, mlpc_grammar *grammar,
                                                  const cJSON *root, bool is_strict);
/* The first failure of the calls below. Its message names the keyword. */
mlpc_status mlpc_schema_compiler_check(const mlpc_schema_compiler *self, mlpc_error *error);

/* The rule for the root, or for a schema within it. NULL allows any value. */
mlpc_node mlpc_schema_rule(mlpc_schema_compiler *self, const cJSON *schema);
/* Likewise, for those of its values that are objects. */
mlpc_node mlpc_schema_object_rule(mlpc_schema_compiler *self, const cJSON *schema);

/* Another way than JSON's to write an object's members. Strings stand bare in it. */
typedef struct mlpc_member_syntax {
    const char *key_opening;
    const char *value_opening;
    const char *value_closing;
} mlpc_member_syntax;

/* The rule for the root's members in that syntax. */
mlpc_node mlpc_schema_members_rule(mlpc_schema_compiler *self, const mlpc_member_syntax *syntax);

typedef enum mlpc_member_form {
    MLPC_MEMBER_JSON,
    MLPC_MEMBER_BARE,
    MLPC_MEMBER_BARE_OR_NULL
} mlpc_member_form;

/* How that writes a member's value, for a root that has been compiled. */
mlpc_member_form mlpc_schema_member_form(const cJSON *root, const char *key);

#endif
