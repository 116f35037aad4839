#include "text/jinja/value.h"

#include <math.h>

#include "base/size.h"

jinja_value mlpc_jinja_sequence(jinja_run *run, jinja_kind kind, jinja_list items) {
    jinja_list *list = JINJA_NEW(run, jinja_list, 1);
    *list = items;
    return (jinja_value){kind, .list = list};
}

static jinja_value string_from(jinja_run *run, const char *string, mlpc_jinja_source source) {
    return mlpc_jinja_string(mlpc_jinja_text_from(run, string, strlen(string), source));
}

jinja_value mlpc_jinja_from_json(jinja_run *run, const cJSON *json, mlpc_jinja_source source) {
    if (cJSON_IsString(json)) {
        return string_from(run, json->valuestring, source);
    }
    if (cJSON_IsNumber(json)) {
        const double number = json->valuedouble;
        return fabs(number) <= 0x1p53 && number == floor(number)
                   ? mlpc_jinja_integer((int64_t)number)
                   : mlpc_jinja_float(number);
    }
    if (!cJSON_IsArray(json) && !cJSON_IsObject(json)) {
        return cJSON_IsBool(json) ? mlpc_jinja_boolean(cJSON_IsTrue(json)) : mlpc_jinja_none();
    }
    mlpc_jinja_enter(run);
    jinja_dict *dict = JINJA_NEW(run, jinja_dict, 1);
    for (const cJSON *member = json->child; member != NULL; member = member->next) {
        const jinja_value value = mlpc_jinja_from_json(run, member, source);
        if (cJSON_IsObject(json)) {
            mlpc_jinja_put(run, dict, string_from(run, member->string, source), value);
        } else {
            mlpc_jinja_push(run, &dict->values, value);
        }
    }
    mlpc_jinja_leave(run);
    return cJSON_IsObject(json) ? mlpc_jinja_dict(dict)
                                : (jinja_value){JINJA_LIST, .list = &dict->values};
}

const char *mlpc_jinja_kind_name(jinja_value value) {
    static const char *const names[] = {[JINJA_ABSENT] = "nothing",
                                        [JINJA_UNDEFINED] = "an undefined value",
                                        [JINJA_NONE] = "None",
                                        [JINJA_BOOLEAN] = "a boolean",
                                        [JINJA_INTEGER] = "an integer",
                                        [JINJA_FLOAT] = "a float",
                                        [JINJA_STRING] = "a string",
                                        [JINJA_LIST] = "a list",
                                        [JINJA_TUPLE] = "a tuple",
                                        [JINJA_RANGE] = "a range",
                                        [JINJA_VIEW] = "a view of a dict",
                                        [JINJA_GENERATOR] = "a generator",
                                        [JINJA_DICT] = "a dict",
                                        [JINJA_NAMESPACE] = "a namespace",
                                        [JINJA_LOOP] = "a loop",
                                        [JINJA_MACRO] = "a macro",
                                        [JINJA_FUNCTION] = "a function"};
    return names[value.kind];
}

void mlpc_jinja_reject(jinja_run *run, const char *what, jinja_value value) {
    if (value.kind == JINJA_UNDEFINED) {
        JINJA_MISTAKE(run, "%s is undefined", value.name);
    }
    JINJA_MISTAKE(run, "%s cannot take %s", what, mlpc_jinja_kind_name(value));
}

jinja_text mlpc_jinja_need_text(jinja_run *run, const char *what, jinja_value value) {
    if (value.kind != JINJA_STRING) {
        mlpc_jinja_reject(run, what, value);
    }
    return value.text;
}

int64_t mlpc_jinja_need_integer(jinja_run *run, const char *what, jinja_value value,
                                int64_t usual) {
    if (mlpc_jinja_is_given(value) && !mlpc_jinja_is_integer(value)) {
        mlpc_jinja_reject(run, what, value);
    }
    return mlpc_jinja_is_given(value) ? value.integer : usual;
}

/* Containers */

void mlpc_jinja_push(jinja_run *run, jinja_list *list, jinja_value item) {
    mlpc_jinja_spend(run, 1);
    if (list->items == NULL || list->count >= list->capacity) {
        list->capacity = 2 * list->count + 2;
        jinja_value *items = JINJA_NEW(run, jinja_value, list->capacity);
        list->items =
            list->items != NULL ? memcpy(items, list->items, list->count * sizeof *items) : items;
    }
    list->items[list->count++] = item;
}

jinja_value *mlpc_jinja_look_up(jinja_run *run, const jinja_dict *dict, jinja_value key) {
    for (size_t index = 0; index < dict->keys.count; index++) {
        if (mlpc_jinja_equal(run, dict->keys.items[index], key)) {
            return &dict->values.items[index];
        }
    }
    return NULL;
}

static void need_hashable(jinja_run *run, jinja_value key) {
    if (key.kind == JINJA_LIST || key.kind == JINJA_DICT) {
        mlpc_jinja_reject(run, "a dict's key", key);
    }
    mlpc_jinja_enter(run);
    for (size_t index = 0; key.kind == JINJA_TUPLE && index < key.list->count; index++) {
        need_hashable(run, key.list->items[index]);
    }
    mlpc_jinja_leave(run);
}

void mlpc_jinja_put(jinja_run *run, jinja_dict *dict, jinja_value key, jinja_value value) {
    need_hashable(run, key);
    jinja_value *known = mlpc_jinja_look_up(run, dict, key);
    if (known != NULL) {
        *known = value;
    } else {
        mlpc_jinja_push(run, &dict->keys, key);
        mlpc_jinja_push(run, &dict->values, value);
    }
}

jinja_list mlpc_jinja_pairs(jinja_run *run, const jinja_dict *dict) {
    jinja_list pairs = {0};
    for (size_t index = 0; index < dict->keys.count; index++) {
        jinja_list pair = {0};
        mlpc_jinja_push(run, &pair, dict->keys.items[index]);
        mlpc_jinja_push(run, &pair, dict->values.items[index]);
        mlpc_jinja_push(run, &pairs, mlpc_jinja_sequence(run, JINJA_TUPLE, pair));
    }
    return pairs;
}

bool mlpc_jinja_is_true(jinja_value value) {
    if (mlpc_jinja_is_number(value)) {
        return mlpc_jinja_real(value) != 0;
    }
    if (mlpc_jinja_has_indexes(value) || value.kind == JINJA_VIEW) {
        return value.list->count > 0;
    }
    return value.kind == JINJA_STRING ? value.text.size > 0
           : value.kind == JINJA_DICT ? value.dict->keys.count > 0
                                      : value.kind > JINJA_NONE;
}

size_t mlpc_jinja_length(jinja_run *run, jinja_value value) {
    if (value.kind == JINJA_STRING) {
        return mlpc_jinja_count_characters(run, value.text);
    }
    if (value.kind == JINJA_GENERATOR || !mlpc_jinja_is_iterable(value)) {
        mlpc_jinja_reject(run, "length", value);
    }
    return mlpc_jinja_items(run, value).count;
}

jinja_list mlpc_jinja_items(jinja_run *run, jinja_value value) {
    jinja_list items = {0};
    if (!mlpc_jinja_is_iterable(value)) {
        mlpc_jinja_reject(run, "a loop", value);
    }
    if (value.kind == JINJA_STRING) {
        for (size_t offset = 0; offset < value.text.size;) {
            const size_t first = offset;
            mlpc_jinja_next(value.text, &offset);
            mlpc_jinja_push(run, &items,
                            mlpc_jinja_string(mlpc_jinja_part(value.text, first, offset)));
        }
    } else if (value.kind != JINJA_UNDEFINED) {
        items = value.kind == JINJA_DICT ? value.dict->keys : *value.list;
        items.capacity = 0; /* so that a push copies it */
    }
    if (value.kind == JINJA_GENERATOR) {
        value.list->count = 0;
    }
    return items;
}

/* Comparing */

static size_t common_start(jinja_run *run, const jinja_list *left, const jinja_list *right) {
    mlpc_jinja_enter(run);
    size_t count = 0;
    while (count < mlpc_min(left->count, right->count) &&
           mlpc_jinja_equal(run, left->items[count], right->items[count])) {
        count++;
    }
    mlpc_jinja_leave(run);
    return count;
}

static bool equal_dicts(jinja_run *run, const jinja_dict *left, const jinja_dict *right) {
    mlpc_jinja_enter(run);
    bool is_equal = left->keys.count == right->keys.count;
    for (size_t index = 0; is_equal && index < left->keys.count; index++) {
        const jinja_value *other = mlpc_jinja_look_up(run, right, left->keys.items[index]);
        is_equal = other != NULL && mlpc_jinja_equal(run, left->values.items[index], *other);
    }
    mlpc_jinja_leave(run);
    return is_equal;
}

bool mlpc_jinja_equal(jinja_run *run, jinja_value left, jinja_value right) {
    mlpc_jinja_spend(run, 1);
    if (mlpc_jinja_is_number(left) && mlpc_jinja_is_number(right)) {
        return mlpc_jinja_is_integer(left) && mlpc_jinja_is_integer(right)
                   ? left.integer == right.integer
                   : mlpc_jinja_real(left) == mlpc_jinja_real(right);
    }
    if (left.kind != right.kind) {
        return false;
    }
    switch (left.kind) {
    case JINJA_UNDEFINED:
    case JINJA_NONE:
        return true;
    case JINJA_STRING:
        mlpc_jinja_spend(run, left.text.size == right.text.size ? left.text.size / 32 : 0);
        return mlpc_jinja_same_text(left.text, right.text);
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_RANGE:
        return left.list->count == right.list->count &&
               common_start(run, left.list, right.list) == left.list->count;
    case JINJA_DICT:
        return equal_dicts(run, left.dict, right.dict);
    case JINJA_NAMESPACE:
        return left.dict == right.dict;
    default:
        JINJA_UNSUPPORTED(run, "comparing %s", mlpc_jinja_kind_name(left));
    }
}

bool mlpc_jinja_less(jinja_run *run, jinja_value left, jinja_value right) {
    mlpc_jinja_spend(run, 1);
    if (mlpc_jinja_is_number(left) && mlpc_jinja_is_number(right)) {
        return mlpc_jinja_is_integer(left) && mlpc_jinja_is_integer(right)
                   ? left.integer < right.integer
                   : mlpc_jinja_real(left) < mlpc_jinja_real(right);
    }
    if (left.kind == JINJA_STRING &&
        right.kind == JINJA_STRING) { /* UTF-8 keeps the order of characters */
        const size_t size = mlpc_min(left.text.size, right.text.size);
        mlpc_jinja_spend_on_bytes(run, size);
        const int order = memcmp(left.text.bytes, right.text.bytes, size);
        return order != 0 ? order < 0 : left.text.size < right.text.size;
    }
    if (left.kind != right.kind || (left.kind != JINJA_LIST && left.kind != JINJA_TUPLE)) {
        mlpc_jinja_reject(run, "ordering",
                          mlpc_jinja_is_number(left) || left.kind == JINJA_STRING ? right : left);
    }
    const size_t index = common_start(run, left.list, right.list);
    return index < mlpc_min(left.list->count, right.list->count)
               ? mlpc_jinja_less(run, left.list->items[index], right.list->items[index])
               : left.list->count < right.list->count;
}

bool mlpc_jinja_contains(jinja_run *run, jinja_value container, jinja_value item) {
    if (container.kind == JINJA_STRING) {
        return mlpc_jinja_find(run, container.text,
                               mlpc_jinja_need_text(run, "searching a string", item),
                               0) != JINJA_NOT_FOUND;
    }
    if (container.kind == JINJA_DICT) {
        need_hashable(run, item);
    }
    const jinja_list items = mlpc_jinja_items(run, container);
    for (size_t index = 0; index < items.count; index++) {
        if (mlpc_jinja_equal(run, items.items[index], item)) {
            if (container.kind == JINJA_GENERATOR) {
                *container.list = (jinja_list){items.items + index + 1, items.count - index - 1, 0};
            }
            return true;
        }
    }
    return false;
}

typedef struct sorter {
    const jinja_value *keys;
    bool descends;
    size_t *spare;
} sorter;

/* Not qsort, which is not stable, and must not be left by a long jump. */
static void merge_sort(jinja_run *run, const sorter *sort, size_t *order, size_t count) {
    if (count < 2) {
        return;
    }
    const size_t half = count / 2;
    merge_sort(run, sort, order, half);
    merge_sort(run, sort, order + half, count - half);
    memcpy(sort->spare, order, half * sizeof *order);
    for (size_t left = 0, right = half; left < half;) {
        bool takes_right = right < count;
        if (takes_right) {
            const jinja_value early = sort->keys[sort->spare[left]];
            const jinja_value late = sort->keys[order[right]];
            takes_right = sort->descends ? mlpc_jinja_less(run, early, late)
                                         : mlpc_jinja_less(run, late, early);
        }
        const size_t place = left + right - half;
        order[place] = takes_right ? order[right++] : sort->spare[left++];
    }
}

jinja_list mlpc_jinja_sort(jinja_run *run, jinja_list items, jinja_list keys, bool descends) {
    size_t *order = JINJA_NEW(run, size_t, items.count);
    for (size_t index = 0; index < items.count; index++) {
        order[index] = index;
    }
    merge_sort(run, &(sorter){keys.items, descends, JINJA_NEW(run, size_t, items.count)}, order,
               items.count);
    jinja_list sorted = {0};
    for (size_t index = 0; index < items.count; index++) {
        mlpc_jinja_push(run, &sorted, items.items[order[index]]);
    }
    return sorted;
}
