/* Each statement's function begins after its keyword, and ends before its last "%}". Several are
 * expressed by others: a macro's definition is a `set`, and a `call` block is a call. */
#include "text/jinja/parser.h"

static jinja_node *parse_statement(jinja_parser *in);

static bool sees_end(const jinja_parser *in) {
    return mlpc_jinja_sees(in, "else") || mlpc_jinja_sees(in, "elif") ||
           strncmp(in->token->spelling, "end", 3) == 0;
}

static jinja_node *output_of(jinja_parser *in, const jinja_node *expression) {
    jinja_node *node = mlpc_jinja_node(in, JINJA_NODE_OUTPUT, NULL);
    node->right = expression;
    return node;
}

/* Up to the template's end, or the keyword that ends a body. */
static const jinja_node *parse_statements(jinja_parser *in) {
    mlpc_jinja_enter(in->run);
    jinja_chain body = {0};
    while (in->token->kind != JINJA_TOKEN_END) {
        if (in->token->kind == JINJA_TOKEN_DATA) {
            jinja_node *data = mlpc_jinja_node(in, JINJA_NODE_CONSTANT, NULL);
            data->value = in->token->value;
            mlpc_jinja_link(&body, output_of(in, data));
            in->token = in->token->next;
        } else if (mlpc_jinja_accept(in, "{{")) {
            mlpc_jinja_link(&body,
                            output_of(in, mlpc_jinja_parse_tuple(in, mlpc_jinja_parse_expression)));
            mlpc_jinja_expect(in, "}}");
        } else {
            mlpc_jinja_expect(in, "{%");
            if (sees_end(in)) {
                break;
            }
            mlpc_jinja_link(&body, parse_statement(in));
            mlpc_jinja_expect(in, "%}");
        }
    }
    mlpc_jinja_leave(in->run);
    return body.first;
}

static const jinja_node *parse_body(jinja_parser *in) {
    mlpc_jinja_accept(in, ":");
    mlpc_jinja_expect(in, "%}");
    return parse_statements(in);
}

static const jinja_node *parse_scope(jinja_parser *in, bool is_in_loop) {
    const bool was_in_loop = in->is_in_loop;
    in->is_in_loop = is_in_loop;
    in->scopes++;
    const jinja_node *body = parse_body(in);
    in->scopes--;
    in->is_in_loop = was_in_loop;
    return body;
}

static jinja_node *parse_block(jinja_parser *in, jinja_node *block, const char *end) {
    block->body = parse_scope(in, false);
    mlpc_jinja_expect(in, end);
    return block;
}

/* Assignments */

static jinja_node *parse_target(jinja_parser *in) {
    if (mlpc_jinja_accept(in, "(")) {
        mlpc_jinja_enter(in->run);
        jinja_node *node = mlpc_jinja_parse_tuple(in, parse_target);
        mlpc_jinja_expect(in, ")");
        mlpc_jinja_leave(in->run);
        return node;
    }
    jinja_node *node = mlpc_jinja_node(in, JINJA_NODE_NAME, NULL);
    node->name = mlpc_jinja_expect_name(in);
    if (mlpc_jinja_accept(in, ".")) {
        node = mlpc_jinja_node(in, JINJA_NODE_ATTRIBUTE, node);
        node->name = mlpc_jinja_expect_name(in);
    }
    return node;
}

static void note_target(jinja_parser *in, const jinja_node *target) {
    for (const jinja_node *item = target->items; item != NULL; item = item->next) {
        note_target(in, item);
    }
    if (target->kind == JINJA_NODE_NAME && in->scopes == 0) {
        const jinja_value name = mlpc_jinja_word(target->name);
        if (in->branches == 0 && mlpc_jinja_look_up(in->run, &in->met, name) == NULL) {
            mlpc_jinja_push(in->run, &in->hidden, name);
        }
        mlpc_jinja_put(in->run, &in->met, name, mlpc_jinja_none());
    }
}

static jinja_node *parse_set(jinja_parser *in) {
    jinja_node *node =
        mlpc_jinja_node(in, JINJA_NODE_SET, mlpc_jinja_parse_tuple(in, parse_target));
    if (mlpc_jinja_accept(in, "=")) {
        node->right = mlpc_jinja_parse_tuple(in, mlpc_jinja_parse_expression);
    } else {
        jinja_node *block = mlpc_jinja_node(in, JINJA_NODE_BLOCK, NULL);
        node->right = mlpc_jinja_accept(in, "|") ? mlpc_jinja_parse_filters(in, block) : block;
        parse_block(in, block, "endset");
    }
    note_target(in, node->left);
    return node;
}

static jinja_node *parse_with(jinja_parser *in) {
    jinja_node *node = mlpc_jinja_node(in, JINJA_NODE_WITH, NULL);
    jinja_chain items = {0};
    while (!mlpc_jinja_sees(in, "%}") && (items.first == NULL || mlpc_jinja_accept(in, ","))) {
        jinja_node *item =
            mlpc_jinja_node(in, JINJA_NODE_SET, mlpc_jinja_parse_tuple(in, parse_target));
        mlpc_jinja_expect(in, "=");
        item->right = mlpc_jinja_parse_expression(in);
        mlpc_jinja_link(&items, item);
    }
    node->items = items.first;
    node->body = parse_scope(in, in->is_in_loop);
    mlpc_jinja_expect(in, "endwith");
    return node;
}

/* Control */

static jinja_node *parse_if(jinja_parser *in) {
    jinja_node *node = mlpc_jinja_node(in, JINJA_NODE_IF, NULL);
    mlpc_jinja_enter(in->run);
    node->condition = mlpc_jinja_parse_tuple(in, mlpc_jinja_parse_or);
    in->branches++;
    node->body = parse_body(in);
    if (mlpc_jinja_accept(in, "elif")) {
        node->otherwise = parse_if(in);
    } else {
        node->otherwise = mlpc_jinja_accept(in, "else") ? parse_body(in) : NULL;
        mlpc_jinja_expect(in, "endif");
    }
    in->branches--;
    mlpc_jinja_leave(in->run);
    return node;
}

static jinja_node *parse_for(jinja_parser *in) {
    jinja_node *node =
        mlpc_jinja_node(in, JINJA_NODE_FOR, mlpc_jinja_parse_tuple(in, parse_target));
    mlpc_jinja_expect(in, "in");
    node->right = mlpc_jinja_parse_tuple(in, mlpc_jinja_parse_or);
    in->scopes++;
    node->condition = mlpc_jinja_accept(in, "if") ? mlpc_jinja_parse_expression(in) : NULL;
    in->scopes--;
    if (mlpc_jinja_sees(in, "recursive")) {
        JINJA_UNSUPPORTED(in->run, "a recursive loop");
    }
    node->body = parse_scope(in, true);
    node->otherwise = mlpc_jinja_accept(in, "else") ? parse_scope(in, in->is_in_loop) : NULL;
    mlpc_jinja_expect(in, "endfor");
    return node;
}

/* Macros */

/* After the "(". */
static const jinja_node *parse_parameters(jinja_parser *in) {
    jinja_chain items = {0};
    in->scopes++;
    while (!mlpc_jinja_accept(in, ")")) {
        if (items.first != NULL) {
            mlpc_jinja_expect(in, ",");
        }
        jinja_node *item = mlpc_jinja_node(in, JINJA_NODE_KEYWORD, NULL);
        item->name = mlpc_jinja_expect_name(in);
        item->left = mlpc_jinja_accept(in, "=") ? mlpc_jinja_parse_expression(in) : NULL;
        mlpc_jinja_link(&items, item);
    }
    in->scopes--;
    return items.first;
}

static void parse_macro_body(jinja_parser *in, jinja_node *macro, const char *end) {
    const unsigned outer = in->implied;
    in->implied = 0;
    parse_block(in, macro, end);
    macro->implied = in->implied;
    in->implied |= outer;
}

static jinja_node *parse_macro(jinja_parser *in) {
    jinja_node *target = mlpc_jinja_node(in, JINJA_NODE_NAME, NULL);
    jinja_node *macro = mlpc_jinja_node(in, JINJA_NODE_MACRO, NULL);
    jinja_node *node = mlpc_jinja_node(in, JINJA_NODE_SET, target);
    node->right = macro;
    target->name = macro->name = mlpc_jinja_expect_name(in);
    mlpc_jinja_expect(in, "(");
    macro->items = parse_parameters(in);
    parse_macro_body(in, macro, "endmacro");
    note_target(in, target);
    return node;
}

static jinja_node *parse_call_block(jinja_parser *in) {
    jinja_node *macro = mlpc_jinja_node(in, JINJA_NODE_MACRO, NULL);
    jinja_node *keyword = mlpc_jinja_node(in, JINJA_NODE_KEYWORD, macro);
    keyword->name = macro->name = "caller";
    macro->items = mlpc_jinja_accept(in, "(") ? parse_parameters(in) : NULL;
    jinja_node *call = mlpc_jinja_parse_expression(in);
    if (call->kind != JINJA_NODE_CALL) {
        mlpc_jinja_unexpected(in, "a call");
    }
    keyword->next = call->items;
    call->items = keyword;
    parse_macro_body(in, macro, "endcall");
    return output_of(in, call);
}

static jinja_node *parse_filter_block(jinja_parser *in) {
    jinja_node *block = mlpc_jinja_node(in, JINJA_NODE_BLOCK, NULL);
    jinja_node *node = output_of(in, mlpc_jinja_parse_filters(in, block));
    parse_block(in, block, "endfilter");
    return node;
}

/* Transformers' mark of what a model is trained on. */
static jinja_node *parse_generation(jinja_parser *in) {
    return output_of(in,
                     parse_block(in, mlpc_jinja_node(in, JINJA_NODE_BLOCK, NULL), "endgeneration"));
}

static jinja_node *parse_statement(jinja_parser *in) {
    static const struct {
        const char *keyword;
        jinja_node *(*parse)(jinja_parser *in);
    } statements[] = {{"if", parse_if},
                      {"for", parse_for},
                      {"set", parse_set},
                      {"with", parse_with},
                      {"macro", parse_macro},
                      {"call", parse_call_block},
                      {"filter", parse_filter_block},
                      {"generation", parse_generation}};
    const char *keyword = mlpc_jinja_expect_name(in);
    for (size_t index = 0; index < MLPC_COUNT(statements); index++) {
        if (strcmp(keyword, statements[index].keyword) == 0) {
            return statements[index].parse(in);
        }
    }
    const bool breaks = strcmp(keyword, "break") == 0;
    if (!breaks && strcmp(keyword, "continue") != 0) {
        JINJA_UNSUPPORTED(in->run, "the tag \"%s\"", keyword);
    }
    if (!in->is_in_loop) {
        JINJA_UNSUPPORTED(in->run, "%s outside a loop's own body", keyword);
    }
    return mlpc_jinja_node(in, breaks ? JINJA_NODE_BREAK : JINJA_NODE_CONTINUE, NULL);
}

typedef struct parsing {
    jinja_text source;
    mlpc_jinja_template *result;
} parsing;

static void parse(jinja_run *run, void *context) {
    parsing *job = context;
    jinja_parser in = {.run = run, .token = mlpc_jinja_tokenize(run, job->source)};
    const jinja_node *body = parse_statements(&in);
    if (in.token->kind != JINJA_TOKEN_END) {
        mlpc_jinja_unexpected(&in, "no more ends of blocks");
    }
    job->result = JINJA_NEW(run, mlpc_jinja_template, 1);
    *job->result = (mlpc_jinja_template){body, in.hidden};
}

mlpc_status mlpc_jinja_parse(mlpc_pool *pool, const char *name, const char *text, size_t size,
                             const mlpc_jinja_template **result, mlpc_error *error) {
    mlpc_jinja_output outcome = {0};
    jinja_run run = {.pool = pool, .limits = MLPC_JINJA_LIMITS, .output = &outcome};
    parsing job = {.source = {.bytes = size > 0 ? text : "", .size = size}};
    mlpc_jinja_protect(&run, parse, &job);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_FAIL_IF(outcome.fault != MLPC_JINJA_NO_FAULT, error, MLPC_ERROR_INPUT, "%s, line %zu: %s",
                 name, outcome.line, outcome.cause);
    *result = job.result;
    return MLPC_OK;
}
