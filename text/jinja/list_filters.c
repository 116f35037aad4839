/* Jinja's filters of sequences and dicts. Those that give generators do their work at once. */
#include "text/jinja/library.h"

static jinja_value path_step(jinja_run *run, jinja_text step) {
    size_t digits = 0;
    while (digits < step.size && step.bytes[digits] >= '0' && step.bytes[digits] <= '9') {
        digits++;
    }
    return digits > 0 && digits == step.size
               ? mlpc_jinja_call(run, mlpc_jinja_filter_called(mlpc_jinja_literal("int")),
                                 mlpc_jinja_string(step), &(jinja_arguments){0})
               : mlpc_jinja_string(step);
}

/* What `path`, such as "function.name", leads to. `usual`, if it is given, replaces the undefined.
 */
static jinja_value follow(jinja_run *run, jinja_value item, jinja_value path, jinja_value usual) {
    for (size_t first = 0; mlpc_jinja_is_given(path) && first != JINJA_NOT_FOUND;) {
        jinja_value key = path;
        size_t dot = JINJA_NOT_FOUND;
        if (path.kind == JINJA_STRING) {
            dot = mlpc_jinja_find(run, path.text, mlpc_jinja_literal("."), first);
            key = path_step(run, mlpc_jinja_part(path.text, first,
                                                 dot != JINJA_NOT_FOUND ? dot : path.text.size));
        }
        item = mlpc_jinja_item(run, item, key);
        item = item.kind == JINJA_UNDEFINED && mlpc_jinja_is_given(usual) ? usual : item;
        first = dot != JINJA_NOT_FOUND ? dot + 1 : dot;
    }
    return item;
}

static jinja_list keys_of(jinja_run *run, jinja_list items, jinja_value path, bool keeps_case) {
    jinja_list keys = {0};
    for (size_t index = 0; index < items.count; index++) {
        const jinja_value key = follow(run, items.items[index], path, mlpc_jinja_none());
        mlpc_jinja_push(run, &keys,
                        key.kind == JINJA_STRING && !keeps_case
                            ? mlpc_jinja_string(mlpc_jinja_change_case(run, key.text, JINJA_LOWER))
                            : key);
    }
    return keys;
}

static jinja_value list(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    (void)given;
    return mlpc_jinja_sequence(run, JINJA_LIST, mlpc_jinja_items(run, self));
}

static jinja_value first(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    (void)given;
    const jinja_list items = mlpc_jinja_items(run, self);
    if (items.count > 0 && self.kind == JINJA_GENERATOR) {
        *self.list = (jinja_list){items.items + 1, items.count - 1, 0};
    }
    return items.count > 0 ? items.items[0] : mlpc_jinja_undefined("the first of no items");
}

static jinja_value last(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    if (self.kind == JINJA_GENERATOR) {
        mlpc_jinja_reject(run, given->function->name, self);
    }
    const jinja_list items = mlpc_jinja_items(run, self);
    return items.count > 0 ? items.items[items.count - 1]
                           : mlpc_jinja_undefined("the last of no items");
}

static jinja_value reverse(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_value backwards[] = {mlpc_jinja_none(), mlpc_jinja_none(), mlpc_jinja_integer(-1)};
    jinja_value reversed =
        mlpc_jinja_slice(run, self.kind == JINJA_STRING ? self : list(run, self, given), backwards);
    if (self.kind != JINJA_STRING && self.kind != JINJA_GENERATOR) {
        reversed.kind = JINJA_GENERATOR;
    }
    return reversed;
}

static jinja_value join(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_value *values = given->values.items;
    return mlpc_jinja_string(mlpc_jinja_join(
        run, keys_of(run, mlpc_jinja_items(run, self), values[1], true),
        values[0].kind != JINJA_ABSENT ? mlpc_jinja_str(run, values[0]) : mlpc_jinja_literal("")));
}

static jinja_value sum(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_value *values = given->values.items;
    const jinja_list terms = keys_of(run, mlpc_jinja_items(run, self), values[0], true);
    jinja_value total = values[1].kind != JINJA_ABSENT ? values[1] : mlpc_jinja_integer(0);
    for (size_t index = 0; index < terms.count; index++) {
        total = mlpc_jinja_operate(run, "+", total, terms.items[index]);
    }
    return total;
}

static jinja_value extreme(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_list items = mlpc_jinja_items(run, self);
    const jinja_list keys =
        keys_of(run, items, given->values.items[1], mlpc_jinja_is_true(given->values.items[0]));
    size_t best = 0;
    for (size_t index = 1; index < keys.count; index++) {
        const jinja_value beats = mlpc_jinja_operate(
            run, given->function->option == '<' ? "<" : ">", keys.items[index], keys.items[best]);
        best = mlpc_jinja_is_true(beats) ? index : best;
    }
    return items.count > 0 ? items.items[best] : mlpc_jinja_undefined("the extreme of no items");
}

static jinja_value unique(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_list items = mlpc_jinja_items(run, self);
    const jinja_list keys =
        keys_of(run, items, given->values.items[1], mlpc_jinja_is_true(given->values.items[0]));
    jinja_dict seen = {0};
    for (size_t index = 0; index < keys.count; index++) {
        if (mlpc_jinja_look_up(run, &seen, keys.items[index]) == NULL) {
            mlpc_jinja_put(run, &seen, keys.items[index], items.items[index]);
        }
    }
    return mlpc_jinja_sequence(run, JINJA_GENERATOR, seen.values);
}

static bool descends(jinja_run *run, jinja_value reverse) {
    if (reverse.kind != JINJA_ABSENT && !mlpc_jinja_is_integer(reverse)) {
        mlpc_jinja_reject(run, "reverse", reverse);
    }
    return mlpc_jinja_is_true(reverse);
}

/* The attribute may be several, with commas between. */
static jinja_value sort(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_value *values = given->values.items;
    const jinja_list items = mlpc_jinja_items(run, self);
    jinja_list paths = {given->values.items + 2, 1, 0};
    if (values[2].kind == JINJA_STRING) {
        const jinja_arguments comma = {.values = {(jinja_value[]){mlpc_jinja_word(",")}, 1, 0}};
        paths = *mlpc_jinja_call(run,
                                 mlpc_jinja_function_called(mlpc_jinja_string_methods,
                                                            mlpc_jinja_literal("split")),
                                 values[2], &comma)
                     .list;
    }
    jinja_list keys = {0};
    for (size_t index = 0; index < items.count; index++) {
        jinja_list key = {0};
        for (size_t path = 0; path < paths.count; path++) {
            const jinja_list item = {items.items + index, 1, 0};
            mlpc_jinja_push(
                run, &key,
                keys_of(run, item, paths.items[path], mlpc_jinja_is_true(values[1])).items[0]);
        }
        mlpc_jinja_push(run, &keys, mlpc_jinja_sequence(run, JINJA_LIST, key));
    }
    return mlpc_jinja_sequence(run, JINJA_LIST,
                               mlpc_jinja_sort(run, items, keys, descends(run, values[0])));
}

static jinja_list pairs_of(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    if (self.kind != JINJA_DICT) {
        mlpc_jinja_reject(run, given->function->name, self);
    }
    return mlpc_jinja_pairs(run, self.dict);
}

static jinja_value dict_items(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    return mlpc_jinja_sequence(run, JINJA_GENERATOR,
                               self.kind == JINJA_UNDEFINED ? (jinja_list){0}
                                                            : pairs_of(run, self, given));
}

static jinja_value dict_sort(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_value *values = given->values.items;
    const bool by_value = mlpc_jinja_equal(run, values[1], mlpc_jinja_word("value"));
    if (!by_value && values[1].kind != JINJA_ABSENT &&
        !mlpc_jinja_equal(run, values[1], mlpc_jinja_word("key"))) {
        JINJA_MISTAKE(run, "dictsort sorts by key or value");
    }
    const jinja_list pairs = pairs_of(run, self, given);
    return mlpc_jinja_sequence(run, JINJA_LIST,
                               mlpc_jinja_sort(run, pairs,
                                               keys_of(run, pairs, mlpc_jinja_integer(by_value),
                                                       mlpc_jinja_is_true(values[0])),
                                               descends(run, values[2])));
}

/* Filters that call a filter or a test */

static jinja_value take_argument(jinja_run *run, jinja_arguments *rest) {
    if (rest->values.count == 0) {
        JINJA_MISTAKE(run, "%s has too few arguments", rest->function->name);
    }
    rest->values = (jinja_list){rest->values.items + 1, rest->values.count - 1, 0};
    return rest->values.items[-1];
}

static const jinja_function *take_function(jinja_run *run, jinja_arguments *rest, bool is_test) {
    const jinja_text name =
        mlpc_jinja_need_text(run, rest->function->name, take_argument(run, rest));
    const jinja_function *function =
        is_test ? mlpc_jinja_test_called(name) : mlpc_jinja_filter_called(name);
    if (function == NULL) {
        JINJA_UNSUPPORTED(run, "the %s \"%s\"", is_test ? "test" : "filter",
                          mlpc_jinja_quote(run, name));
    }
    return function;
}

static jinja_value map(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_list items =
        mlpc_jinja_is_true(self) ? mlpc_jinja_items(run, self) : (jinja_list){0};
    const jinja_value *path =
        given->values.count == 0
            ? mlpc_jinja_look_up(run, &given->keywords, mlpc_jinja_word("attribute"))
            : NULL;
    const jinja_value *usual =
        mlpc_jinja_look_up(run, &given->keywords, mlpc_jinja_word("default"));
    jinja_arguments rest = *given;
    const jinja_function *filter = path == NULL ? take_function(run, &rest, false) : NULL;
    jinja_list mapped = {0};
    for (size_t index = 0; index < items.count; index++) {
        const jinja_value item = items.items[index];
        mlpc_jinja_push(run, &mapped,
                        path == NULL
                            ? mlpc_jinja_call(run, filter, item, &rest)
                            : follow(run, item, *path, usual != NULL ? *usual : mlpc_jinja_none()));
    }
    return mlpc_jinja_sequence(run, JINJA_GENERATOR, mapped);
}

enum { KEEPS = 1, BY_ATTRIBUTE = 2 };

static jinja_value select_items(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const int option = given->function->option;
    const jinja_list items =
        mlpc_jinja_is_true(self) ? mlpc_jinja_items(run, self) : (jinja_list){0};
    jinja_arguments rest = *given;
    const jinja_value path = option & BY_ATTRIBUTE ? take_argument(run, &rest) : mlpc_jinja_none();
    const jinja_function *test = rest.values.count > 0 ? take_function(run, &rest, true) : NULL;
    const jinja_list keys = keys_of(run, items, path, true);
    jinja_list kept = {0};
    for (size_t index = 0; index < keys.count; index++) {
        const jinja_value key = keys.items[index];
        if (mlpc_jinja_is_true(test != NULL ? mlpc_jinja_call(run, test, key, &rest) : key) ==
            (option & KEEPS)) {
            mlpc_jinja_push(run, &kept, items.items[index]);
        }
    }
    return mlpc_jinja_sequence(run, JINJA_GENERATOR, kept);
}

const jinja_function mlpc_jinja_list_filters[] = {
    {"list", list, "", 0},
    {"first", first, "", 0},
    {"last", last, "", 0},
    {"reverse", reverse, "", 0},
    {"join", join, "d? attribute?", 0},
    {"sum", sum, "attribute? start?", 0},
    {"min", extreme, "case_sensitive? attribute?", '<'},
    {"max", extreme, "case_sensitive? attribute?", '>'},
    {"unique", unique, "case_sensitive? attribute?", 0},
    {"sort", sort, "reverse? case_sensitive? attribute?", 0},
    {"items", dict_items, "", 0},
    {"dictsort", dict_sort, "case_sensitive? by? reverse?", 0},
    {"map", map, "*", 0},
    {"select", select_items, "*", KEEPS},
    {"reject", select_items, "*", 0},
    {"selectattr", select_items, "*", KEEPS | BY_ATTRIBUTE},
    {"rejectattr", select_items, "*", BY_ATTRIBUTE},
    {0},
};
