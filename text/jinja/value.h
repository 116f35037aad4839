/* The values of a template, which behave as Python's do. Only a namespace can change. */
#ifndef MLPC_TEXT_JINJA_VALUE_H
#define MLPC_TEXT_JINJA_VALUE_H

#include <cJSON.h>

#include "text/jinja/text.h"

typedef enum jinja_kind {
    JINJA_ABSENT, /* an argument that was left out; no template ever holds one */
    JINJA_UNDEFINED,
    JINJA_NONE,
    JINJA_BOOLEAN,
    JINJA_INTEGER,
    JINJA_FLOAT,
    JINJA_STRING,
    JINJA_LIST,
    JINJA_TUPLE,
    JINJA_RANGE,
    JINJA_VIEW,      /* of a dict: it has a length, but no indexes */
    JINJA_GENERATOR, /* it has neither, is always true, and gives each item once */
    JINJA_DICT,
    JINJA_NAMESPACE,
    JINJA_LOOP,
    JINJA_MACRO,
    JINJA_FUNCTION
} jinja_kind;

typedef struct jinja_value {
    jinja_kind kind;
    bool is_markup; /* a string from the filter `safe`, which escapes what is added to it */
    union {
        const char *name; /* of what is undefined */
        int64_t integer;  /* of a boolean too */
        double real;
        jinja_text text;
        struct jinja_list *list; /* from a list to a generator */
        struct jinja_dict *dict; /* a namespace's too */
        struct jinja_loop *loop;
        const struct jinja_macro *macro;
        struct {
            const struct jinja_function *function;
            const struct jinja_value *self; /* NULL unless it is a method */
        };
    };
} jinja_value;

typedef struct jinja_list {
    jinja_value *items;
    size_t count;
    size_t capacity;
} jinja_list;

/* In the order of insertion. */
typedef struct jinja_dict {
    jinja_list keys;
    jinja_list values;
} jinja_dict;

typedef struct jinja_loop {
    jinja_list items;
    size_t index;
    jinja_value last_changed;
    /* For a loop with a condition: the items not yet tried, and what tries them until `items` has
     * `count`. */
    jinja_list waiting;
    void (*admit)(jinja_run *run, struct jinja_loop *loop, size_t count);
    const struct jinja_node *node;
    const struct jinja_scope *home;
} jinja_loop;

static inline jinja_value mlpc_jinja_undefined(const char *name) {
    return (jinja_value){JINJA_UNDEFINED, .name = name};
}

static inline jinja_value mlpc_jinja_none(void) {
    return (jinja_value){.kind = JINJA_NONE};
}

static inline jinja_value mlpc_jinja_boolean(bool truth) {
    return (jinja_value){JINJA_BOOLEAN, .integer = truth};
}

static inline jinja_value mlpc_jinja_integer(int64_t integer) {
    return (jinja_value){JINJA_INTEGER, .integer = integer};
}

static inline jinja_value mlpc_jinja_float(double real) {
    return (jinja_value){JINJA_FLOAT, .real = real};
}

static inline jinja_value mlpc_jinja_string(jinja_text text) {
    return (jinja_value){JINJA_STRING, .text = text};
}

/* A string of the template's own. */
static inline jinja_value mlpc_jinja_word(const char *string) {
    return mlpc_jinja_string(mlpc_jinja_literal(string));
}

static inline jinja_value mlpc_jinja_dict(jinja_dict *dict) {
    return (jinja_value){JINJA_DICT, .dict = dict};
}

jinja_value mlpc_jinja_sequence(jinja_run *run, jinja_kind kind, jinja_list items);

/* Its strings and keys get `source`. A whole number becomes an integer. */
jinja_value mlpc_jinja_from_json(jinja_run *run, const cJSON *json, mlpc_jinja_source source);

static inline bool mlpc_jinja_is_integer(jinja_value value) {
    return value.kind == JINJA_INTEGER || value.kind == JINJA_BOOLEAN;
}

static inline bool mlpc_jinja_is_number(jinja_value value) {
    return mlpc_jinja_is_integer(value) || value.kind == JINJA_FLOAT;
}

static inline double mlpc_jinja_real(jinja_value number) {
    return number.kind == JINJA_FLOAT ? number.real : (double)number.integer;
}

static inline bool mlpc_jinja_has_indexes(jinja_value value) {
    return value.kind >= JINJA_LIST && value.kind <= JINJA_RANGE;
}

static inline bool mlpc_jinja_is_iterable(jinja_value value) {
    return value.kind == JINJA_UNDEFINED ||
           (value.kind >= JINJA_STRING && value.kind <= JINJA_DICT);
}

/* For an argument: neither left out nor None. */
static inline bool mlpc_jinja_is_given(jinja_value value) {
    return value.kind != JINJA_ABSENT && value.kind != JINJA_NONE;
}

/* Such as "a list". */
const char *mlpc_jinja_kind_name(jinja_value value);
/* Fails with "WHAT cannot take a list", or says what is undefined. */
_Noreturn void mlpc_jinja_reject(jinja_run *run, const char *what, jinja_value value);
jinja_text mlpc_jinja_need_text(jinja_run *run, const char *what, jinja_value value);
/* `usual` is for an argument that was not given. */
int64_t mlpc_jinja_need_integer(jinja_run *run, const char *what, jinja_value value, int64_t usual);

void mlpc_jinja_push(jinja_run *run, jinja_list *list, jinja_value item);
/* NULL if the key is not there. */
jinja_value *mlpc_jinja_look_up(jinja_run *run, const jinja_dict *dict, jinja_value key);
void mlpc_jinja_put(jinja_run *run, jinja_dict *dict, jinja_value key, jinja_value value);
/* Of tuples. */
jinja_list mlpc_jinja_pairs(jinja_run *run, const jinja_dict *dict);

bool mlpc_jinja_is_true(jinja_value value);
size_t mlpc_jinja_length(jinja_run *run, jinja_value value);
/* What a loop would go through. Do not change it. */
jinja_list mlpc_jinja_items(jinja_run *run, jinja_value value);

bool mlpc_jinja_equal(jinja_run *run, jinja_value left, jinja_value right);
bool mlpc_jinja_less(jinja_run *run, jinja_value left, jinja_value right);
bool mlpc_jinja_contains(jinja_run *run, jinja_value container, jinja_value item);
/* A copy of `items` in the order of `keys`. It is stable. */
jinja_list mlpc_jinja_sort(jinja_run *run, jinja_list items, jinja_list keys, bool descends);

#endif
