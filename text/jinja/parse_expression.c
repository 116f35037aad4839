/* One function for each level of precedence, from the tightest to the loosest. */
#include "text/jinja/library.h"
#include "text/jinja/parser.h"

static void advance(jinja_parser *in) {
    in->token = in->token->next;
    in->run->line = in->token->line;
}

jinja_node *mlpc_jinja_node(jinja_parser *in, jinja_node_kind kind, const jinja_node *left) {
    jinja_node *node = JINJA_NEW(in->run, jinja_node, 1);
    *node = (jinja_node){.kind = kind, .line = in->token->line, .left = left};
    return node;
}

bool mlpc_jinja_accept(jinja_parser *in, const char *spelling) {
    const bool is_there = mlpc_jinja_sees(in, spelling);
    if (is_there) {
        advance(in);
    }
    return is_there;
}

void mlpc_jinja_unexpected(const jinja_parser *in, const char *wanted) {
    JINJA_MISTAKE(in->run, "expected %s, and found %s", wanted, in->token->spelling);
}

void mlpc_jinja_expect(jinja_parser *in, const char *spelling) {
    if (!mlpc_jinja_accept(in, spelling)) {
        mlpc_jinja_unexpected(in, spelling);
    }
}

const char *mlpc_jinja_expect_name(jinja_parser *in) {
    const char *name = in->token->spelling;
    if (in->token->kind != JINJA_TOKEN_NAME) {
        mlpc_jinja_unexpected(in, "a name");
    }
    advance(in);
    return name;
}

/* Between the items of a list that `end` closes, which may have a last comma. */
static bool has_item(jinja_parser *in, const jinja_chain *items, const char *end) {
    if (items->first != NULL && !mlpc_jinja_sees(in, end)) {
        mlpc_jinja_expect(in, ",");
    }
    return !mlpc_jinja_accept(in, end);
}

static jinja_node *constant(jinja_parser *in, jinja_value value) {
    jinja_node *node = mlpc_jinja_node(in, JINJA_NODE_CONSTANT, NULL);
    node->value = value;
    return node;
}

static jinja_node *parse_name(jinja_parser *in) {
    if (mlpc_jinja_accept(in, "true") || mlpc_jinja_accept(in, "True")) {
        return constant(in, mlpc_jinja_boolean(true));
    }
    if (mlpc_jinja_accept(in, "false") || mlpc_jinja_accept(in, "False")) {
        return constant(in, mlpc_jinja_boolean(false));
    }
    if (mlpc_jinja_accept(in, "none") || mlpc_jinja_accept(in, "None")) {
        return constant(in, mlpc_jinja_none());
    }
    in->implied |= mlpc_jinja_sees(in, "varargs")  ? JINJA_READS_VARARGS
                   : mlpc_jinja_sees(in, "kwargs") ? JINJA_READS_KWARGS
                   : mlpc_jinja_sees(in, "caller") ? JINJA_READS_CALLER
                                                   : 0U;
    jinja_node *node = mlpc_jinja_node(in, JINJA_NODE_NAME, NULL);
    node->name = mlpc_jinja_expect_name(in);
    if (in->scopes == 0) {
        mlpc_jinja_put(in->run, &in->met, mlpc_jinja_word(node->name), mlpc_jinja_none());
    }
    return node;
}

/* Strings side by side are one. */
static jinja_node *parse_constant(jinja_parser *in) {
    jinja_node *node = constant(in, in->token->value);
    advance(in);
    if (node->value.kind == JINJA_STRING) {
        jinja_text text = node->value.text;
        for (; in->token->kind == JINJA_TOKEN_CONSTANT && in->token->value.kind == JINJA_STRING;
             advance(in)) {
            mlpc_jinja_append(in->run, &text, in->token->value.text);
        }
        node->value.text = (jinja_text){.bytes = text.bytes, .size = text.size};
    }
    return node;
}

static jinja_node *parse_primary(jinja_parser *in) {
    if (in->token->kind == JINJA_TOKEN_NAME) {
        return parse_name(in);
    }
    if (in->token->kind == JINJA_TOKEN_CONSTANT) {
        return parse_constant(in);
    }
    if (mlpc_jinja_accept(in, "(")) {
        jinja_node *node = mlpc_jinja_sees(in, ")")
                               ? mlpc_jinja_node(in, JINJA_NODE_TUPLE, NULL)
                               : mlpc_jinja_parse_tuple(in, mlpc_jinja_parse_expression);
        mlpc_jinja_expect(in, ")");
        return node;
    }
    const bool is_dict = mlpc_jinja_accept(in, "{");
    if (!is_dict && !mlpc_jinja_accept(in, "[")) {
        mlpc_jinja_unexpected(in, "an expression");
    }
    jinja_node *node = mlpc_jinja_node(in, is_dict ? JINJA_NODE_DICT : JINJA_NODE_LIST, NULL);
    jinja_chain items = {0};
    while (has_item(in, &items, is_dict ? "}" : "]")) {
        mlpc_jinja_link(&items, mlpc_jinja_parse_expression(in));
        if (is_dict) {
            mlpc_jinja_expect(in, ":");
            mlpc_jinja_link(&items, mlpc_jinja_parse_expression(in));
        }
    }
    node->items = items.first;
    return node;
}

/* After the "(". */
static const jinja_node *parse_arguments(jinja_parser *in) {
    jinja_chain items = {0};
    while (has_item(in, &items, ")")) {
        const char *name = in->token->spelling;
        const bool is_named =
            in->token->kind == JINJA_TOKEN_NAME && strcmp(in->token->next->spelling, "=") == 0;
        const bool is_keyword =
            mlpc_jinja_accept(in, "*") || mlpc_jinja_accept(in, "**") ||
            (is_named && mlpc_jinja_accept(in, name) && mlpc_jinja_accept(in, "="));
        jinja_node *item = mlpc_jinja_parse_expression(in);
        if (is_keyword) {
            item = mlpc_jinja_node(in, JINJA_NODE_KEYWORD, item);
            item->name = name;
        }
        mlpc_jinja_link(&items, item);
    }
    return items.first;
}

static jinja_node *parse_call(jinja_parser *in, const jinja_node *callee) {
    jinja_node *node = mlpc_jinja_node(in, JINJA_NODE_CALL, callee);
    node->items = parse_arguments(in);
    return node;
}

static jinja_node *parse_bound(jinja_parser *in) {
    return mlpc_jinja_sees(in, ":") || mlpc_jinja_sees(in, "]") ? constant(in, mlpc_jinja_none())
                                                                : mlpc_jinja_parse_expression(in);
}

/* After the "[". */
static jinja_node *parse_subscript(jinja_parser *in, const jinja_node *container) {
    jinja_node *node = mlpc_jinja_node(in, JINJA_NODE_ITEM, container);
    jinja_node *first =
        mlpc_jinja_sees(in, ":") ? parse_bound(in) : mlpc_jinja_parse_expression(in);
    if (mlpc_jinja_accept(in, ":")) {
        jinja_chain bounds = {first, first};
        mlpc_jinja_link(&bounds, parse_bound(in));
        mlpc_jinja_link(&bounds, mlpc_jinja_accept(in, ":") ? parse_bound(in)
                                                            : constant(in, mlpc_jinja_none()));
        node->kind = JINJA_NODE_SLICE;
        node->items = first;
    } else {
        node->right = first;
    }
    mlpc_jinja_expect(in, "]");
    return node;
}

static jinja_node *parse_postfix(jinja_parser *in, jinja_node *node) {
    for (;;) {
        if (mlpc_jinja_accept(in, "[")) {
            node = parse_subscript(in, node);
        } else if (mlpc_jinja_accept(in, "(")) {
            node = parse_call(in, node);
        } else if (!mlpc_jinja_accept(in, ".")) {
            return node;
        } else if (in->token->value.kind == JINJA_INTEGER) {
            node = mlpc_jinja_node(in, JINJA_NODE_ITEM, node);
            node->right = parse_constant(in);
        } else {
            node = mlpc_jinja_node(in, JINJA_NODE_ATTRIBUTE, node);
            node->name = mlpc_jinja_expect_name(in);
        }
    }
}

jinja_node *mlpc_jinja_parse_filters(jinja_parser *in, const jinja_node *operand) {
    jinja_node *node;
    do {
        operand = node = mlpc_jinja_node(in, JINJA_NODE_FILTER, operand);
        node->name = mlpc_jinja_expect_name(in);
        node->function = mlpc_jinja_filter_called(mlpc_jinja_literal(node->name));
        node->items = mlpc_jinja_accept(in, "(") ? parse_arguments(in) : NULL;
    } while (mlpc_jinja_accept(in, "|"));
    return node;
}

/* After the "is". One argument needs no parentheses. */
static jinja_node *parse_test(jinja_parser *in, const jinja_node *operand) {
    const bool is_negated = mlpc_jinja_accept(in, "not");
    jinja_node *node = mlpc_jinja_node(in, JINJA_NODE_TEST, operand);
    node->name = mlpc_jinja_expect_name(in);
    node->function = mlpc_jinja_test_called(mlpc_jinja_literal(node->name));
    const bool sees_operand = in->token->kind == JINJA_TOKEN_NAME ||
                              in->token->kind == JINJA_TOKEN_CONSTANT || mlpc_jinja_sees(in, "[") ||
                              mlpc_jinja_sees(in, "{");
    if (mlpc_jinja_accept(in, "(")) {
        node->items = parse_arguments(in);
    } else if (sees_operand && !mlpc_jinja_sees(in, "else") && !mlpc_jinja_sees(in, "or") &&
               !mlpc_jinja_sees(in, "and")) {
        node->items = parse_postfix(in, parse_primary(in));
    }
    return is_negated ? mlpc_jinja_node(in, JINJA_NODE_NOT, node) : node;
}

static jinja_node *parse_signed(jinja_parser *in) {
    const char *sign = in->token->spelling;
    if (!mlpc_jinja_accept(in, "-") && !mlpc_jinja_accept(in, "+")) {
        return parse_postfix(in, parse_primary(in));
    }
    mlpc_jinja_enter(in->run);
    jinja_node *node = mlpc_jinja_node(in, JINJA_NODE_SIGN, parse_signed(in));
    node->name = sign;
    mlpc_jinja_leave(in->run);
    return node;
}

static jinja_node *parse_filtered(jinja_parser *in) {
    for (jinja_node *node = parse_signed(in);;) {
        if (mlpc_jinja_accept(in, "|")) {
            node = mlpc_jinja_parse_filters(in, node);
        } else if (mlpc_jinja_accept(in, "is")) {
            node = parse_test(in, node);
        } else if (mlpc_jinja_accept(in, "(")) {
            node = parse_call(in, node);
        } else {
            return node;
        }
    }
}

/* The one of `symbols` that comes next, or NULL. The list ends with NULL. */
static const char *accept_any(jinja_parser *in, const char *const *symbols) {
    while (*symbols != NULL && !mlpc_jinja_accept(in, *symbols)) {
        symbols++;
    }
    return *symbols;
}

static jinja_node *parse_arithmetic(jinja_parser *in, size_t level) {
    static const char *const levels[][5] = {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};
    if (level == MLPC_COUNT(levels)) {
        return parse_filtered(in);
    }
    jinja_node *node = parse_arithmetic(in, level + 1);
    for (const char *symbol; (symbol = accept_any(in, levels[level])) != NULL;) {
        node = mlpc_jinja_node(in, JINJA_NODE_OPERATOR, node);
        node->name = symbol;
        node->right = parse_arithmetic(in, level + 1);
    }
    return node;
}

static const char *accept_comparison(jinja_parser *in) {
    static const char *const symbols[] = {"==", "!=", "<", "<=", ">", ">=", "in", NULL};
    const bool is_negated =
        strcmp(in->token->next->spelling, "in") == 0 && mlpc_jinja_accept(in, "not");
    const char *symbol = accept_any(in, symbols);
    return is_negated ? "not in" : symbol;
}

static jinja_node *parse_comparison(jinja_parser *in) {
    jinja_node *node = parse_arithmetic(in, 0);
    jinja_chain items = {0};
    for (const char *symbol; (symbol = accept_comparison(in)) != NULL;) {
        jinja_node *item = mlpc_jinja_node(in, JINJA_NODE_OPERATOR, NULL);
        item->name = symbol;
        item->right = parse_arithmetic(in, 0);
        mlpc_jinja_link(&items, item);
    }
    if (items.first != NULL) {
        node = mlpc_jinja_node(in, JINJA_NODE_COMPARE, node);
        node->items = items.first;
    }
    return node;
}

static jinja_node *parse_not(jinja_parser *in) {
    mlpc_jinja_enter(in->run);
    jinja_node *node = mlpc_jinja_accept(in, "not")
                           ? mlpc_jinja_node(in, JINJA_NODE_NOT, parse_not(in))
                           : parse_comparison(in);
    mlpc_jinja_leave(in->run);
    return node;
}

static jinja_node *parse_and(jinja_parser *in) {
    jinja_node *node = parse_not(in);
    while (mlpc_jinja_accept(in, "and")) {
        node = mlpc_jinja_node(in, JINJA_NODE_AND, node);
        node->right = parse_not(in);
    }
    return node;
}

jinja_node *mlpc_jinja_parse_or(jinja_parser *in) {
    jinja_node *node = parse_and(in);
    while (mlpc_jinja_accept(in, "or")) {
        node = mlpc_jinja_node(in, JINJA_NODE_OR, node);
        node->right = parse_and(in);
    }
    return node;
}

jinja_node *mlpc_jinja_parse_expression(jinja_parser *in) {
    mlpc_jinja_enter(in->run);
    jinja_node *node = mlpc_jinja_parse_or(in);
    while (mlpc_jinja_accept(in, "if")) {
        node = mlpc_jinja_node(in, JINJA_NODE_CHOICE, node);
        node->condition = mlpc_jinja_parse_or(in);
        node->right = mlpc_jinja_accept(in, "else")
                          ? mlpc_jinja_parse_expression(in)
                          : constant(in, mlpc_jinja_undefined("an `if` with no `else`"));
    }
    mlpc_jinja_leave(in->run);
    return node;
}

jinja_node *mlpc_jinja_parse_tuple(jinja_parser *in, jinja_node *(*parse_item)(jinja_parser *in)) {
    jinja_node *node = parse_item(in);
    if (!mlpc_jinja_sees(in, ",")) {
        return node;
    }
    jinja_chain items = {node, node};
    while (mlpc_jinja_accept(in, ",") && !mlpc_jinja_sees(in, ")") && !mlpc_jinja_sees(in, "%}") &&
           !mlpc_jinja_sees(in, "}}")) {
        mlpc_jinja_link(&items, parse_item(in));
    }
    node = mlpc_jinja_node(in, JINJA_NODE_TUPLE, NULL);
    node->items = items.first;
    return node;
}
