/* Walks a parsed template. Each turn of a loop, each call of a macro and each block has a scope of
 * its own, and an `if` has none. */
#include "text/jinja/library.h"
#include "text/jinja/syntax.h"

typedef struct binding {
    const char *name;
    jinja_value value;
    struct binding *next;
} binding;

typedef struct jinja_scope {
    binding *bindings;
    const struct jinja_scope *outer;
    const jinja_dict *variables; /* the caller's, in the outermost scope */
} scope;

typedef struct jinja_macro {
    const jinja_node *definition;
    const scope *home;
} macro;

typedef enum flow { GOES_ON, BREAKS, CONTINUES } flow;

static jinja_value evaluate(jinja_run *run, const scope *names, const jinja_node *node);
static flow execute(jinja_run *run, scope *names, const jinja_node *node, jinja_text *out);

/* Names */

static scope *open_scope(jinja_run *run, const scope *outer) {
    scope *inner = JINJA_NEW(run, scope, 1);
    inner->outer = outer;
    return inner;
}

static binding *find_binding(jinja_run *run, const scope *names, const char *name) {
    binding *found = names->bindings;
    size_t passed = 0;
    for (; found != NULL && strcmp(found->name, name) != 0; found = found->next) {
        passed++;
    }
    mlpc_jinja_spend(run, passed / 8);
    return found;
}

static void bind(jinja_run *run, scope *names, const char *name, jinja_value value) {
    binding *found = find_binding(run, names, name);
    if (found == NULL) {
        found = JINJA_NEW(run, binding, 1);
        *found = (binding){.name = name, .next = names->bindings};
        names->bindings = found;
    }
    found->value = value;
}

static jinja_value resolve(jinja_run *run, const scope *names, const char *name) {
    for (; names->outer != NULL; names = names->outer) {
        const binding *found = find_binding(run, names, name);
        if (found != NULL) {
            return found->value;
        }
    }
    const jinja_value *variable = mlpc_jinja_look_up(run, names->variables, mlpc_jinja_word(name));
    if (variable != NULL) {
        return *variable;
    }
    const jinja_function *global =
        mlpc_jinja_function_called(mlpc_jinja_globals, mlpc_jinja_literal(name));
    return global != NULL ? (jinja_value){JINJA_FUNCTION, .function = global}
                          : mlpc_jinja_undefined(name);
}

static void assign(jinja_run *run, scope *names, const jinja_node *target, jinja_value value) {
    if (target->kind == JINJA_NODE_NAME) {
        bind(run, names, target->name, value);
    } else if (target->kind == JINJA_NODE_ATTRIBUTE) {
        const jinja_value object = resolve(run, names, target->left->name);
        if (object.kind != JINJA_NAMESPACE || target->name[0] == '_') {
            JINJA_MISTAKE(run, "%s.%s cannot be set", target->left->name, target->name);
        }
        mlpc_jinja_put(run, object.dict, mlpc_jinja_word(target->name), value);
    } else {
        const jinja_list items = mlpc_jinja_items(run, value);
        const jinja_node *part = target->items;
        size_t index = 0;
        for (; part != NULL && index < items.count; part = part->next) {
            assign(run, names, part, items.items[index++]);
        }
        if (part != NULL || index < items.count) {
            JINJA_MISTAKE(run, "it unpacks the wrong number of values");
        }
    }
}

/* Calls */

static void spread(jinja_run *run, jinja_value value, bool as_keywords, jinja_arguments *given) {
    if (as_keywords && value.kind != JINJA_DICT) {
        mlpc_jinja_reject(run, "**", value);
    }
    const jinja_list items = mlpc_jinja_items(run, value);
    for (size_t index = 0; index < items.count; index++) {
        if (as_keywords) {
            mlpc_jinja_put(run, &given->keywords, items.items[index],
                           value.dict->values.items[index]);
        } else {
            mlpc_jinja_push(run, &given->values, items.items[index]);
        }
    }
}

/* Also for the items of a list. */
static jinja_arguments evaluate_all(jinja_run *run, const scope *names, const jinja_node *items) {
    jinja_arguments given = {0};
    for (const jinja_node *item = items; item != NULL; item = item->next) {
        if (item->kind != JINJA_NODE_KEYWORD) {
            mlpc_jinja_push(run, &given.values, evaluate(run, names, item));
        } else if (item->name[0] == '*') {
            spread(run, evaluate(run, names, item->left), item->name[1] == '*', &given);
        } else {
            mlpc_jinja_put(run, &given.keywords, mlpc_jinja_word(item->name),
                           evaluate(run, names, item->left));
        }
    }
    return given;
}

static jinja_value capture(jinja_run *run, scope *names, const jinja_node *body) {
    jinja_text text = mlpc_jinja_literal("");
    execute(run, names, body, &text);
    return mlpc_jinja_string(text);
}

/* Binds the keywords that name a parameter, and returns the others. */
static jinja_dict *bind_keywords(jinja_run *run, scope *names, const jinja_node *unfilled,
                                 bool takes_caller, const jinja_dict *keywords) {
    jinja_dict *others = JINJA_NEW(run, jinja_dict, 1);
    for (size_t index = 0; index < keywords->keys.count; index++) {
        const jinja_value key = keywords->keys.items[index];
        const jinja_text name = mlpc_jinja_need_text(run, "a keyword", key);
        const jinja_node *parameter = unfilled;
        for (; parameter != NULL && !mlpc_jinja_spells(name, parameter->name);
             parameter = parameter->next) {
            mlpc_jinja_spend(run, 1);
        }
        if (parameter != NULL || (takes_caller && mlpc_jinja_spells(name, "caller"))) {
            bind(run, names, parameter != NULL ? parameter->name : "caller",
                 keywords->values.items[index]);
        } else {
            mlpc_jinja_put(run, others, key, keywords->values.items[index]);
        }
    }
    return others;
}

static jinja_value call_macro(jinja_run *run, const macro *callee, const jinja_arguments *given) {
    const jinja_node *definition = callee->definition;
    const unsigned implied = definition->implied;
    scope *names = open_scope(run, callee->home);
    const jinja_node *parameter = definition->items;
    jinja_list rest = given->values;
    for (; parameter != NULL && rest.count > 0; parameter = parameter->next) {
        bind(run, names, parameter->name, *rest.items++);
        rest.count--;
    }
    jinja_dict *others =
        bind_keywords(run, names, parameter, implied & JINJA_READS_CALLER, &given->keywords);
    if ((rest.count > 0 && !(implied & JINJA_READS_VARARGS)) ||
        (others->keys.count > 0 && !(implied & JINJA_READS_KWARGS))) {
        JINJA_MISTAKE(run, "the macro %s has too many arguments", definition->name);
    }
    if ((implied & JINJA_READS_VARARGS) && find_binding(run, names, "varargs") == NULL) {
        bind(run, names, "varargs", mlpc_jinja_sequence(run, JINJA_TUPLE, rest));
    }
    if ((implied & JINJA_READS_KWARGS) && find_binding(run, names, "kwargs") == NULL) {
        bind(run, names, "kwargs", mlpc_jinja_dict(others));
    }
    for (; parameter != NULL; parameter = parameter->next) {
        if (find_binding(run, names, parameter->name) == NULL) {
            bind(run, names, parameter->name, mlpc_jinja_undefined(parameter->name));
            if (parameter->left != NULL) {
                bind(run, names, parameter->name, evaluate(run, names, parameter->left));
            }
        }
    }
    return capture(run, names, definition->body);
}

static jinja_value evaluate_call(jinja_run *run, const scope *names, const jinja_node *node) {
    const jinja_value left = evaluate(run, names, node->left);
    const jinja_arguments given = evaluate_all(run, names, node->items);
    run->line = node->line;
    if (node->kind != JINJA_NODE_CALL) {
        if (node->function == NULL) {
            JINJA_UNSUPPORTED(run, "the %s \"%s\"",
                              node->kind == JINJA_NODE_TEST ? "test" : "filter", node->name);
        }
        return mlpc_jinja_call(run, node->function, left, &given);
    }
    if (left.kind == JINJA_MACRO) {
        return call_macro(run, left.macro, &given);
    }
    if (left.kind != JINJA_FUNCTION) {
        mlpc_jinja_reject(run, "a call", left);
    }
    return mlpc_jinja_call(run, left.function, left.self != NULL ? *left.self : mlpc_jinja_none(),
                           &given);
}

/* Expressions */

static jinja_value evaluate_collection(jinja_run *run, const scope *names, const jinja_node *node) {
    const jinja_list items = evaluate_all(run, names, node->items).values;
    if (node->kind != JINJA_NODE_DICT) {
        return mlpc_jinja_sequence(run, node->kind == JINJA_NODE_LIST ? JINJA_LIST : JINJA_TUPLE,
                                   items);
    }
    jinja_dict *dict = JINJA_NEW(run, jinja_dict, 1);
    for (size_t index = 0; index + 1 < items.count; index += 2) {
        mlpc_jinja_put(run, dict, items.items[index], items.items[index + 1]);
    }
    return mlpc_jinja_dict(dict);
}

static jinja_value evaluate_comparison(jinja_run *run, const scope *names, const jinja_node *item,
                                       jinja_value left) {
    for (; item != NULL; item = item->next) {
        const jinja_value right = evaluate(run, names, item->right);
        if (!mlpc_jinja_is_true(mlpc_jinja_operate(run, item->name, left, right))) {
            return mlpc_jinja_boolean(false);
        }
        left = right;
    }
    return mlpc_jinja_boolean(true);
}

/* A node that begins with its left operand. */
static jinja_value evaluate_operation(jinja_run *run, const scope *names, const jinja_node *node) {
    const jinja_value left = evaluate(run, names, node->left);
    switch (node->kind) {
    case JINJA_NODE_ATTRIBUTE:
        return mlpc_jinja_attribute(run, left, node->name);
    case JINJA_NODE_ITEM:
        return mlpc_jinja_item(run, left, evaluate(run, names, node->right));
    case JINJA_NODE_SLICE:
        return mlpc_jinja_slice(run, left, evaluate_all(run, names, node->items).values.items);
    case JINJA_NODE_NOT:
        return mlpc_jinja_boolean(!mlpc_jinja_is_true(left));
    case JINJA_NODE_SIGN:
        if (!mlpc_jinja_is_number(left)) {
            mlpc_jinja_reject(run, node->name, left);
        }
        return mlpc_jinja_operate(run, "*", left,
                                  mlpc_jinja_integer(node->name[0] == '-' ? -1 : 1));
    case JINJA_NODE_AND:
    case JINJA_NODE_OR:
        return mlpc_jinja_is_true(left) == (node->kind == JINJA_NODE_OR)
                   ? left
                   : evaluate(run, names, node->right);
    case JINJA_NODE_COMPARE:
        return evaluate_comparison(run, names, node->items, left);
    default:
        return mlpc_jinja_operate(run, node->name, left, evaluate(run, names, node->right));
    }
}

static jinja_value evaluate_node(jinja_run *run, const scope *names, const jinja_node *node) {
    switch (node->kind) {
    case JINJA_NODE_CONSTANT:
        return node->value;
    case JINJA_NODE_NAME:
        return resolve(run, names, node->name);
    case JINJA_NODE_LIST:
    case JINJA_NODE_TUPLE:
    case JINJA_NODE_DICT:
        return evaluate_collection(run, names, node);
    case JINJA_NODE_CALL:
    case JINJA_NODE_FILTER:
    case JINJA_NODE_TEST:
        return evaluate_call(run, names, node);
    case JINJA_NODE_CHOICE:
        return evaluate(run, names,
                        mlpc_jinja_is_true(evaluate(run, names, node->condition)) ? node->left
                                                                                  : node->right);
    case JINJA_NODE_BLOCK:
        return capture(run, open_scope(run, names), node->body);
    case JINJA_NODE_MACRO: {
        macro *made = JINJA_NEW(run, macro, 1);
        *made = (macro){node, names};
        return (jinja_value){JINJA_MACRO, .macro = made};
    }
    default:
        return evaluate_operation(run, names, node);
    }
}

static jinja_value evaluate(jinja_run *run, const scope *names, const jinja_node *node) {
    run->line = node->line;
    mlpc_jinja_enter(run);
    const jinja_value value = evaluate_node(run, names, node);
    mlpc_jinja_leave(run);
    return value;
}

/* Statements */

/* Jinja tries a loop's condition on an item only when the item is due, and so after the body has
 * changed a namespace. It looks further only for a body that asks where the end is. */
static void admit(jinja_run *run, jinja_loop *loop, size_t count) {
    while (loop->items.count < count && loop->waiting.count > 0) {
        loop->waiting.count--;
        const jinja_value item = *loop->waiting.items++;
        scope *names = open_scope(run, loop->home);
        assign(run, names, loop->node->left, item);
        if (mlpc_jinja_is_true(evaluate(run, names, loop->node->condition))) {
            mlpc_jinja_push(run, &loop->items, item);
        }
    }
}

static flow execute_loop(jinja_run *run, scope *names, const jinja_node *node, jinja_text *out) {
    jinja_loop *loop = JINJA_NEW(run, jinja_loop, 1);
    *loop = (jinja_loop){.node = node, .home = names, .admit = admit};
    *(node->condition != NULL ? &loop->waiting : &loop->items) =
        mlpc_jinja_items(run, evaluate(run, names, node->right));
    bool has_finished_a_turn = false; /* Jinja's `else` does not count one that was left early */
    for (size_t index = 0; admit(run, loop, index + 1), index < loop->items.count; index++) {
        loop->index = index;
        scope *inner = open_scope(run, names);
        bind(run, inner, "loop", (jinja_value){JINJA_LOOP, .loop = loop});
        assign(run, inner, node->left, loop->items.items[index]);
        const flow next = execute(run, inner, node->body, out);
        has_finished_a_turn |= next == GOES_ON;
        if (next == BREAKS) {
            break;
        }
    }
    return has_finished_a_turn ? GOES_ON
                               : execute(run, open_scope(run, names), node->otherwise, out);
}

static flow execute_one(jinja_run *run, scope *names, const jinja_node *node, jinja_text *out) {
    switch (node->kind) {
    case JINJA_NODE_OUTPUT:
        mlpc_jinja_append(run, out, mlpc_jinja_str(run, evaluate(run, names, node->right)));
        return GOES_ON;
    case JINJA_NODE_SET:
        assign(run, names, node->left, evaluate(run, names, node->right));
        return GOES_ON;
    case JINJA_NODE_IF:
        return execute(run, names,
                       mlpc_jinja_is_true(evaluate(run, names, node->condition)) ? node->body
                                                                                 : node->otherwise,
                       out);
    case JINJA_NODE_FOR:
        return execute_loop(run, names, node, out);
    case JINJA_NODE_WITH: {
        scope *inner = open_scope(run, names);
        for (const jinja_node *item = node->items; item != NULL; item = item->next) {
            assign(run, inner, item->left, evaluate(run, names, item->right));
        }
        return execute(run, inner, node->body, out);
    }
    default:
        return node->kind == JINJA_NODE_BREAK ? BREAKS : CONTINUES;
    }
}

static flow execute(jinja_run *run, scope *names, const jinja_node *node, jinja_text *out) {
    mlpc_jinja_enter(run);
    flow next = GOES_ON;
    for (; node != NULL && next == GOES_ON; node = node->next) {
        next = execute_one(run, names, node, out);
    }
    mlpc_jinja_leave(run);
    return next;
}

typedef struct rendering {
    const mlpc_jinja_template *parsed;
    const mlpc_jinja_job *job;
} rendering;

static void render(jinja_run *run, void *context) {
    const rendering *work = context;
    jinja_dict variables = {0};
    work->job->define(run, &variables, work->job->context);
    const scope outermost = {.variables = &variables};
    scope *top = open_scope(run, &outermost);
    for (size_t index = 0; index < work->parsed->hidden.count; index++) {
        const char *name = work->parsed->hidden.items[index].text.bytes;
        bind(run, top, name, mlpc_jinja_undefined(name));
    }
    const jinja_text text = capture(run, top, work->parsed->body).text;
    mlpc_buffer_append(&run->output->text, text.bytes, text.size);
    mlpc_jinja_source *sources =
        mlpc_buffer_extend(&run->output->sources, text.size * sizeof *sources);
    for (size_t offset = 0; sources != NULL && offset < text.size; offset++) {
        sources[offset] = mlpc_jinja_source_at(text, offset);
    }
}

mlpc_status mlpc_jinja_render(const mlpc_jinja_template *parsed, const mlpc_jinja_job *job,
                              mlpc_jinja_output *output, mlpc_error *error) {
    mlpc_buffer_truncate(&output->text, 0);
    mlpc_buffer_truncate(&output->sources, 0);
    output->fault = MLPC_JINJA_NO_FAULT;
    MLPC_SCOPED_POOL pool = {0};
    jinja_run run = {.pool = &pool, .limits = job->limits, .now = job->now, .output = output};
    mlpc_jinja_protect(&run, render, &(rendering){parsed, job});
    const bool is_short = pool.failed || output->text.failed || output->sources.failed;
    return is_short ? mlpc_out_of_memory(error) : MLPC_OK;
}

void mlpc_jinja_output_free(mlpc_jinja_output *output) {
    mlpc_buffer_free(&output->text);
    mlpc_buffer_free(&output->sources);
}
