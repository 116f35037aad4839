/* The grammar of a whole answer: its reasoning, and then text, JSON or calls of tools. */
#ifndef MLPC_TEXT_GRAMMAR_ANSWER_H
#define MLPC_TEXT_GRAMMAR_ANSWER_H

#include "formats/json.h"
#include "text/chat/tools.h"
#include "text/grammar/grammar.h"

typedef struct mlpc_answer_rules {
    const cJSON *schema; /* of the content; NULL for any text */
    const cJSON *tools;  /* as mlpc_read_tools gives them, or NULL */
    bool must_call;
    const char *only_tool; /* may be NULL */
    bool calls_once;
    const mlpc_call_format *format;
    mlpc_reasoning reasoning;
} mlpc_answer_rules;

static inline const char *mlpc_tool_name(const cJSON *tool) {
    return cJSON_GetStringValue(mlpc_json_get(mlpc_json_get(tool, "function"), "name"));
}

static inline const cJSON *mlpc_tool_parameters(const cJSON *tool) {
    return mlpc_json_get(mlpc_json_get(tool, "function"), "parameters");
}

/* The bytes of the format's opening that begin calls in the midst of text; 0 where they can only
 * begin the answer. */
static inline size_t mlpc_answer_mark_size(const mlpc_answer_rules *rules) {
    return rules->schema == NULL ? mlpc_call_mark_size(rules->format) : 0;
}

/* `result` is NULL if the rules allow any text. A tool's parameters are enforced as far as they
 * can be, and unless it is "strict", the rest of them is no failure. */
mlpc_status mlpc_answer_grammar(mlpc_pool *pool, const mlpc_answer_rules *rules,
                                const mlpc_grammar **result, mlpc_error *error);

#endif
