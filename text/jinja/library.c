/* Calls, and the functions that a template finds by name. */
#include "text/jinja/library.h"

enum { MAX_PARAMETERS = 4, MAX_RANGE = 100000 /* the sandbox's */ };

const jinja_function *mlpc_jinja_function_called(const jinja_function *table, jinja_text name) {
    while (table->name != NULL && !mlpc_jinja_spells(name, table->name)) {
        table++;
    }
    return table->name != NULL ? table : NULL;
}

const jinja_function *mlpc_jinja_filter_called(jinja_text name) {
    const jinja_function *found = mlpc_jinja_function_called(mlpc_jinja_filters, name);
    return found != NULL ? found : mlpc_jinja_function_called(mlpc_jinja_list_filters, name);
}

const jinja_function *mlpc_jinja_test_called(jinja_text name) {
    return mlpc_jinja_function_called(mlpc_jinja_tests, name);
}

/* Returns how many parameters there are. */
static size_t match_parameters(jinja_run *run, const jinja_function *function,
                               const jinja_arguments *given, jinja_value *values) {
    size_t count = 0;
    size_t keywords = 0;
    for (const char *next = function->parameters; *next != '\0'; count++) {
        const jinja_text name = {.bytes = next, .size = strcspn(next, "? ")};
        const jinja_value *named =
            mlpc_jinja_look_up(run, &given->keywords, mlpc_jinja_string(name));
        if (count < given->values.count) {
            values[count] = given->values.items[count];
        } else if (named != NULL) {
            values[count] = *named;
            keywords++;
        } else if (next[name.size] != '?') {
            JINJA_MISTAKE(run, "%s needs the argument %.*s", function->name, (int)name.size, next);
        }
        next += name.size + strspn(next + name.size, "? ");
    }
    if (given->values.count > count || keywords < given->keywords.keys.count) {
        JINJA_UNSUPPORTED(run, "%s with other arguments than (%s)", function->name,
                          function->parameters);
    }
    return count;
}

jinja_value mlpc_jinja_call(jinja_run *run, const jinja_function *function, jinja_value self,
                            const jinja_arguments *given) {
    if (function->call == NULL) {
        JINJA_UNSUPPORTED(run, "the function \"%s\"", function->name);
    }
    jinja_value values[MAX_PARAMETERS] = {0};
    jinja_arguments matched = *given;
    if (*function->parameters != '*') {
        matched = (jinja_arguments){
            .values = {values, match_parameters(run, function, given, values), 0}};
    }
    matched.function = function;
    mlpc_jinja_enter(run);
    const jinja_value result = function->call(run, self, &matched);
    mlpc_jinja_leave(run);
    return result;
}

static jinja_value range(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    (void)self;
    const jinja_value *bounds = given->values.items;
    const bool has_start = bounds[1].kind != JINJA_ABSENT;
    const int64_t stop = mlpc_jinja_need_integer(run, "range", bounds[has_start], 0);
    const int64_t step = mlpc_jinja_need_integer(run, "range", bounds[2], 1);
    int64_t next = has_start ? mlpc_jinja_need_integer(run, "range", bounds[0], 0) : 0;
    if (step == 0 || !mlpc_jinja_is_given(bounds[0]) || !mlpc_jinja_is_given(bounds[has_start])) {
        JINJA_MISTAKE(run, "range needs integers, and a step that is not 0");
    }
    jinja_list items = {0};
    for (bool overflows = false; !overflows && (step > 0 ? next < stop : next > stop);
         overflows = __builtin_add_overflow(next, step, &next)) {
        if (items.count == MAX_RANGE) {
            JINJA_MISTAKE(run, "a range has more than %d items", MAX_RANGE);
        }
        mlpc_jinja_push(run, &items, mlpc_jinja_integer(next));
    }
    return mlpc_jinja_sequence(run, JINJA_RANGE, items);
}

static jinja_value make_dict(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    (void)self;
    if (given->values.count > 1) {
        JINJA_MISTAKE(run, "%s takes one argument without a name", given->function->name);
    }
    jinja_dict *dict = JINJA_NEW(run, jinja_dict, 1);
    const jinja_value first =
        given->values.count > 0 ? given->values.items[0] : mlpc_jinja_dict(dict);
    const jinja_list parts[] = {first.kind == JINJA_DICT ? mlpc_jinja_pairs(run, first.dict)
                                                         : mlpc_jinja_items(run, first),
                                mlpc_jinja_pairs(run, &given->keywords)};
    for (const jinja_list *part = parts; part < parts + MLPC_COUNT(parts); part++) {
        for (size_t index = 0; index < part->count; index++) {
            const jinja_list pair = mlpc_jinja_items(run, part->items[index]);
            if (pair.count != 2) {
                JINJA_MISTAKE(run, "%s needs pairs", given->function->name);
            }
            mlpc_jinja_put(run, dict, pair.items[0], pair.items[1]);
        }
    }
    return (jinja_value){(jinja_kind)given->function->option, .dict = dict};
}

static jinja_value raise_exception(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    (void)self;
    mlpc_jinja_fail(run, MLPC_JINJA_RAISED, "%s",
                    mlpc_jinja_quote(run, mlpc_jinja_str(run, given->values.items[0])));
}

/* Python's time has no zone, so %z and %Z give nothing. */
static jinja_value strftime_now(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    (void)self;
    const jinja_text format = mlpc_jinja_need_text(run, "strftime_now", given->values.items[0]);
    struct tm now = {0};
    localtime_r(&run->now, &now);
    jinja_text out = mlpc_jinja_literal("");
    for (size_t offset = 0; offset < format.size; offset++) {
        if (format.bytes[offset] != '%') {
            mlpc_jinja_append(run, &out, mlpc_jinja_part(format, offset, offset + 1));
            continue;
        }
        char field[4] = "%";
        const size_t size = offset + 1 < format.size && format.bytes[offset + 1] == '-' ? 2 : 1;
        memcpy(field + 1, format.bytes + offset + 1, offset + size < format.size ? size : 0);
        if (field[size] == '\0' ||
            strchr("aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyYzZ%", field[size]) == NULL) {
            JINJA_UNSUPPORTED(run, "the time format \"%s\"", mlpc_jinja_quote(run, format));
        }
        char text[128] = "";
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
        text[strchr("zZ", field[size]) != NULL ? 0 : strftime(text, sizeof text, field, &now)] =
            '\0';
#pragma GCC diagnostic pop
        mlpc_jinja_append_string(run, &out, text, mlpc_jinja_source_at(format, offset));
        offset += size;
    }
    return mlpc_jinja_string(out);
}

const jinja_function mlpc_jinja_globals[] = {
    {"range", range, "start stop? step?", 0},
    {"dict", make_dict, "*", JINJA_DICT},
    {"namespace", make_dict, "*", JINJA_NAMESPACE},
    {"raise_exception", raise_exception, "message", 0},
    {"strftime_now", strftime_now, "format", 0},
    {.name = "cycler"},
    {.name = "joiner"},
    {.name = "lipsum"},
    {0},
};
