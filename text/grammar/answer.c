#include "text/grammar/answer.h"

#include "text/grammar/schema.h"

enum { MAX_BLANK_LINES = 2 };

static mlpc_status compile_arguments(mlpc_grammar *grammar, const mlpc_call_format *format,
                                     const cJSON *tool, mlpc_node *rule, mlpc_error *error) {
    const cJSON *parameters = mlpc_tool_parameters(tool);
    const bool is_strict = cJSON_IsTrue(mlpc_json_get(mlpc_json_get(tool, "function"), "strict"));
    MLPC_SCOPED_POOL pool = {0};
    mlpc_schema_compiler *compiler =
        mlpc_schema_compiler_create(&pool, grammar, parameters, is_strict);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    const mlpc_member_syntax syntax = {format->key_opening, format->value_opening,
                                       format->value_closing};
    *rule = format->key_opening != NULL ? mlpc_schema_members_rule(compiler, &syntax)
            : parameters != NULL        ? mlpc_schema_object_rule(compiler, parameters)
                                        : mlpc_grammar_literal(grammar, "{}", MLPC_RETURN);
    const mlpc_status status = mlpc_schema_compiler_check(compiler, error);
    if (status != MLPC_OK) {
        mlpc_error_prepend(error, "\"tools\": the parameters of %s: ", mlpc_tool_name(tool));
    }
    return status;
}

/* From the first name on. */
static mlpc_status compile_calls(mlpc_grammar *grammar, const mlpc_answer_rules *rules,
                                 mlpc_node *calls, mlpc_error *error) {
    const mlpc_call_format *format = rules->format;
    const mlpc_node again = mlpc_grammar_declare(grammar);
    mlpc_node after = mlpc_grammar_literal(grammar, format->closing, MLPC_RETURN);
    if (format->between != NULL && !rules->calls_once) {
        after = mlpc_grammar_either(grammar, after,
                                    mlpc_grammar_literal(grammar, format->between, again));
    }
    *calls = MLPC_NEVER;
    for (const cJSON *tool = rules->tools->child; tool != NULL; tool = tool->next) {
        const char *name = mlpc_tool_name(tool);
        mlpc_node call = MLPC_NEVER;
        if (rules->only_tool == NULL || strcmp(name, rules->only_tool) == 0) {
            MLPC_TRY(compile_arguments(grammar, format, tool, &call, error));
        }
        call =
            mlpc_grammar_literal(grammar, format->middle, mlpc_grammar_call(grammar, call, after));
        *calls = mlpc_grammar_either(grammar, *calls, mlpc_grammar_literal(grammar, name, call));
    }
    mlpc_grammar_define(grammar, again, *calls);
    return MLPC_OK;
}

/* The end, or a byte that is not among `excluded` and then `any`. */
static mlpc_node any_but(mlpc_grammar *grammar, const char *excluded, mlpc_node any) {
    mlpc_node choices = MLPC_RETURN;
    for (unsigned low = 0, end = 1; low <= UINT8_MAX; low = ++end) {
        while (end <= UINT8_MAX && strchr(excluded, (int)end) == NULL) {
            end++;
        }
        choices =
            mlpc_grammar_either(grammar, choices, mlpc_grammar_range(grammar, low, end - 1, any));
    }
    return choices;
}

/* Any text, but if after white space it begins with `opening`, then `calls` follow. */
static mlpc_node text_unless_opened(mlpc_grammar *grammar, const char *opening, mlpc_node calls) {
    const mlpc_node any = mlpc_grammar_repeat(
        grammar, mlpc_grammar_range(grammar, 0, UINT8_MAX, MLPC_RETURN), 0, SIZE_MAX, MLPC_RETURN);
    for (size_t index = strlen(opening); index-- > 0;) {
        const mlpc_node goes_on = mlpc_grammar_literal(grammar, (char[]){opening[index], 0}, calls);
        const char excluded[] = {opening[index], index == 0 ? ' ' : '\0', '\n', '\0'};
        calls = mlpc_grammar_either(grammar, goes_on, any_but(grammar, excluded, any));
    }
    const mlpc_node space =
        mlpc_grammar_choice(grammar, (const char *[]){" ", "\n"}, 2, MLPC_RETURN);
    return mlpc_grammar_repeat(grammar, space, 0, SIZE_MAX, calls);
}

static mlpc_status compile_content(mlpc_grammar *grammar, const cJSON *schema, mlpc_node *rule,
                                   mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_schema_compiler *compiler = mlpc_schema_compiler_create(&pool, grammar, schema, true);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    *rule = mlpc_schema_rule(compiler, schema);
    const mlpc_status status = mlpc_schema_compiler_check(compiler, error);
    if (status != MLPC_OK) {
        mlpc_error_prepend(error, "the answer's schema: ");
    }
    return status;
}

static mlpc_status compile_body(mlpc_grammar *grammar, const mlpc_answer_rules *rules,
                                mlpc_node *body, mlpc_error *error) {
    *body = MLPC_NEVER;
    if (rules->schema != NULL && !rules->must_call) {
        MLPC_TRY(compile_content(grammar, rules->schema, body, error));
    }
    if (rules->tools == NULL) {
        return MLPC_OK;
    }
    mlpc_node calls;
    MLPC_TRY(compile_calls(grammar, rules, &calls, error));
    const char *opening = rules->format->opening;
    const size_t mark = mlpc_answer_mark_size(rules);
    if (rules->must_call || rules->schema != NULL) {
        *body = mlpc_grammar_either(grammar, *body, mlpc_grammar_literal(grammar, opening, calls));
    } else if (mark > 0) {
        *body =
            mlpc_grammar_until(grammar, mlpc_path_format("%.*s", (int)mark, opening).text,
                               mlpc_grammar_literal(grammar, opening + mark, calls), MLPC_RETURN);
    } else {
        *body = text_unless_opened(grammar, opening, calls);
    }
    return MLPC_OK;
}

mlpc_status mlpc_answer_grammar(mlpc_pool *pool, const mlpc_answer_rules *rules,
                                const mlpc_grammar **result, mlpc_error *error) {
    *result = NULL;
    if (rules->schema == NULL && rules->tools == NULL) {
        return MLPC_OK;
    }
    mlpc_grammar *grammar = mlpc_grammar_create(pool);
    MLPC_TRY(mlpc_pool_check(pool, error));
    mlpc_node start;
    MLPC_TRY(compile_body(grammar, rules, &start, error));
    if (rules->reasoning != MLPC_REASONING_NONE) {
        const mlpc_node spaced = mlpc_grammar_repeat(
            grammar, mlpc_grammar_literal(grammar, "\n", MLPC_RETURN), 0, MAX_BLANK_LINES, start);
        const mlpc_node reasoning =
            mlpc_grammar_until(grammar, MLPC_REASONING_CLOSING, spaced, MLPC_NEVER);
        start = rules->reasoning == MLPC_REASONING_OPEN
                    ? reasoning
                    : mlpc_grammar_either(
                          grammar, start,
                          mlpc_grammar_literal(grammar, MLPC_REASONING_OPENING, reasoning));
    }
    const mlpc_status status = mlpc_grammar_finish(grammar, start, error);
    if (status == MLPC_ERROR_INPUT) {
        mlpc_error_prepend(error, rules->tools != NULL ? "\"tools\": " : "the answer's schema: ");
    }
    *result = grammar;
    return status;
}
