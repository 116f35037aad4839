/* Attributes, items and slices, as the immutable sandbox gives them. */
#include "text/jinja/library.h"

static const jinja_value ABSENT = {.kind = JINJA_ABSENT};

static jinja_value loop_attribute(jinja_run *run, jinja_loop *loop, jinja_text name) {
    if (mlpc_jinja_spells(name, "last") || mlpc_jinja_spells(name, "nextitem")) {
        loop->admit(run, loop, loop->index + 2);
    } else if (mlpc_jinja_spells(name, "length") || mlpc_jinja_spells(name, "revindex") ||
               mlpc_jinja_spells(name, "revindex0")) {
        loop->admit(run, loop, SIZE_MAX);
    }
    const int64_t index = (int64_t)loop->index;
    const int64_t count = (int64_t)loop->items.count;
    const jinja_value *item = loop->items.items + index;
    const struct {
        const char *name;
        jinja_value value;
    } attributes[] = {
        {"index0", mlpc_jinja_integer(index)},
        {"first", mlpc_jinja_boolean(index == 0)},
        {"last", mlpc_jinja_boolean(index == count - 1)},
        {"index", mlpc_jinja_integer(index + 1)},
        {"length", mlpc_jinja_integer(count)},
        {"revindex", mlpc_jinja_integer(count - index)},
        {"revindex0", mlpc_jinja_integer(count - index - 1)},
        {"previtem", index > 0 ? item[-1] : mlpc_jinja_undefined("loop.previtem")},
        {"nextitem", index < count - 1 ? item[1] : mlpc_jinja_undefined("loop.nextitem")},
        {"depth", mlpc_jinja_integer(1)},
        {"depth0", mlpc_jinja_integer(0)},
    };
    for (size_t each = 0; each < MLPC_COUNT(attributes); each++) {
        if (mlpc_jinja_spells(name, attributes[each].name)) {
            return attributes[each].value;
        }
    }
    return ABSENT;
}

/* The sandbox hides the methods that would change a list or a dict. In the tables, their option is
 * negative. */
static jinja_value method(jinja_run *run, const jinja_function *table, jinja_value self,
                          jinja_text name) {
    const jinja_function *function = mlpc_jinja_function_called(table, name);
    if (function == NULL) {
        return ABSENT;
    }
    if (function->option < 0) {
        return mlpc_jinja_undefined("a method that changes its list or dict");
    }
    jinja_value *kept = JINJA_NEW(run, jinja_value, 1);
    *kept = self;
    return (jinja_value){JINJA_FUNCTION, .function = function, .self = kept};
}

static jinja_value entry(jinja_run *run, const jinja_dict *dict, jinja_value key) {
    const jinja_value *found = mlpc_jinja_look_up(run, dict, key);
    return found != NULL ? *found : ABSENT;
}

static jinja_value own_attribute(jinja_run *run, jinja_value value, jinja_text name) {
    switch (value.kind) {
    case JINJA_STRING:
        return method(run, mlpc_jinja_string_methods, value, name);
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_RANGE:
        return method(run, mlpc_jinja_list_methods, value, name);
    case JINJA_DICT:
        return method(run, mlpc_jinja_dict_methods, value, name);
    case JINJA_NAMESPACE:
        return entry(run, value.dict, mlpc_jinja_string(name));
    case JINJA_LOOP: {
        const jinja_value found = loop_attribute(run, value.loop, name);
        return found.kind != JINJA_ABSENT ? found
                                          : method(run, mlpc_jinja_loop_methods, value, name);
    }
    case JINJA_MACRO:
        JINJA_UNSUPPORTED(run, "an attribute of %s", mlpc_jinja_kind_name(value));
    case JINJA_UNDEFINED:
        mlpc_jinja_reject(run, "an attribute", value);
    default:
        return ABSENT;
    }
}

jinja_value mlpc_jinja_attribute(jinja_run *run, jinja_value value, const char *name) {
    jinja_value found = own_attribute(run, value, mlpc_jinja_literal(name));
    if (found.kind == JINJA_ABSENT && value.kind == JINJA_DICT) {
        found = entry(run, value.dict, mlpc_jinja_word(name));
    }
    return found.kind != JINJA_ABSENT ? found : mlpc_jinja_undefined(name);
}

static jinja_value characters(jinja_run *run, jinja_value string, size_t first, size_t count) {
    const jinja_text rest = mlpc_jinja_part(
        string.text, mlpc_jinja_offset_of(run, string.text, first), string.text.size);
    string.text = mlpc_jinja_part(rest, 0, mlpc_jinja_offset_of(run, rest, count));
    return string;
}

jinja_value mlpc_jinja_item(jinja_run *run, jinja_value value, jinja_value key) {
    jinja_value found = ABSENT;
    if (value.kind == JINJA_UNDEFINED) {
        mlpc_jinja_reject(run, "an index", value);
    }
    if (value.kind == JINJA_DICT) {
        found = entry(run, value.dict, key);
    } else if (mlpc_jinja_is_integer(key) &&
               (value.kind == JINJA_STRING || mlpc_jinja_has_indexes(value))) {
        const int64_t count = (int64_t)mlpc_jinja_length(run, value);
        const int64_t index = key.integer < 0 ? key.integer + count : key.integer;
        if (index >= 0 && index < count) {
            found = value.kind == JINJA_STRING ? characters(run, value, (size_t)index, 1)
                                               : value.list->items[index];
        }
    }
    if (found.kind == JINJA_ABSENT && key.kind == JINJA_STRING) {
        found = own_attribute(run, value, key.text);
    }
    return found.kind != JINJA_ABSENT ? found : mlpc_jinja_undefined("an item that it asks for");
}

static int64_t clamp_bound(jinja_run *run, jinja_value bound, int64_t count, bool descends,
                           bool is_start) {
    const int64_t lowest = descends ? -1 : 0;
    const int64_t highest = count + lowest;
    if (!mlpc_jinja_is_given(bound)) {
        return descends == is_start ? highest : lowest;
    }
    int64_t index = mlpc_jinja_need_integer(run, "a slice", bound, 0);
    index += index < 0 ? count : 0;
    return index < lowest ? lowest : index > highest ? highest : index;
}

jinja_value mlpc_jinja_slice(jinja_run *run, jinja_value value, const jinja_value *bounds) {
    if (value.kind != JINJA_STRING && !mlpc_jinja_has_indexes(value)) {
        mlpc_jinja_reject(run, "a slice", value);
    }
    const int64_t count = (int64_t)mlpc_jinja_length(run, value);
    const int64_t step = mlpc_jinja_need_integer(run, "a slice", bounds[2], 1);
    if (step == 0) {
        JINJA_MISTAKE(run, "a slice has a step of 0");
    }
    const int64_t start = clamp_bound(run, bounds[0], count, step < 0, true);
    const int64_t stop = clamp_bound(run, bounds[1], count, step < 0, false);
    const int64_t span = step > 0 ? stop - start : start - stop;
    const int64_t taken = span > 0 ? 1 + (step > 0 ? (span - 1) / step : (1 - span) / step) : 0;
    if (step == 1 && value.kind == JINJA_STRING) {
        return characters(run, value, (size_t)start, (size_t)taken);
    }
    const jinja_list all = mlpc_jinja_items(run, value);
    if (step == 1 && taken > 0) {
        return mlpc_jinja_sequence(run, value.kind,
                                   (jinja_list){all.items + start, (size_t)taken, 0});
    }
    jinja_list items = {0};
    for (int64_t index = 0; index < taken; index++) {
        mlpc_jinja_push(run, &items, all.items[start + index * step]);
    }
    return value.kind == JINJA_STRING
               ? (jinja_value){JINJA_STRING, value.is_markup,
                               .text = mlpc_jinja_join(run, items, mlpc_jinja_literal(""))}
               : mlpc_jinja_sequence(run, value.kind, items);
}
