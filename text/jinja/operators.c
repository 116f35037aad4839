/* Python's operators. Integers have 64 bits here, and a larger result is refused. */
#include <math.h>

#include "text/jinja/library.h"

static bool is(const char *symbol, const char *wanted) {
    return strcmp(symbol, wanted) == 0;
}

static bool raise_to_power(int64_t base, int64_t exponent, int64_t *result) {
    bool overflows = false;
    for (*result = 1; exponent > 0 && !overflows; exponent /= 2) {
        overflows = (exponent % 2 == 1 && __builtin_mul_overflow(*result, base, result)) ||
                    (exponent > 1 && __builtin_mul_overflow(base, base, &base));
    }
    return overflows;
}

static jinja_value on_integers(jinja_run *run, const char *symbol, int64_t left, int64_t right) {
    int64_t result = 0;
    bool overflows;
    if (is(symbol, "+")) {
        overflows = __builtin_add_overflow(left, right, &result);
    } else if (is(symbol, "-")) {
        overflows = __builtin_sub_overflow(left, right, &result);
    } else if (is(symbol, "*")) {
        overflows = __builtin_mul_overflow(left, right, &result);
    } else if (is(symbol, "**")) {
        overflows = raise_to_power(left, right, &result);
    } else {
        overflows = right == 0 || (left == INT64_MIN && right == -1);
        if (!overflows) { /* Python rounds down, and C towards zero */
            const bool differs = left % right != 0 && (left < 0) != (right < 0);
            result = is(symbol, "//") ? left / right - differs : left % right + differs * right;
        }
    }
    if (overflows) {
        JINJA_UNSUPPORTED(run, "a number beyond 64 bits");
    }
    return mlpc_jinja_integer(result);
}

static double on_floats(const char *symbol, double left, double right) {
    if (is(symbol, "//") || is(symbol, "%")) {
        const double rest = fmod(left, right);
        const double modulus = rest != 0 && (rest < 0) != (right < 0) ? rest + right : rest;
        return is(symbol, "%") ? copysign(modulus, right)
                               : copysign(round((left - modulus) / right), left / right);
    }
    return is(symbol, "+")   ? left + right
           : is(symbol, "-") ? left - right
           : is(symbol, "*") ? left * right
           : is(symbol, "/") ? left / right
                             : pow(left, right);
}

static jinja_value on_numbers(jinja_run *run, const char *symbol, jinja_value left,
                              jinja_value right) {
    if ((*symbol == '/' || *symbol == '%') && mlpc_jinja_real(right) == 0) {
        JINJA_MISTAKE(run, "it divides by zero");
    }
    if (mlpc_jinja_is_integer(left) && mlpc_jinja_is_integer(right) && !is(symbol, "/") &&
        !(is(symbol, "**") && right.integer < 0)) {
        return on_integers(run, symbol, left.integer, right.integer);
    }
    const double result = on_floats(symbol, mlpc_jinja_real(left), mlpc_jinja_real(right));
    if (is(symbol, "**") && !isfinite(result)) {
        JINJA_UNSUPPORTED(run, "a power that is no finite real number");
    }
    return mlpc_jinja_float(result);
}

static bool is_sequence(jinja_value value) {
    return value.kind == JINJA_STRING || value.kind == JINJA_LIST || value.kind == JINJA_TUPLE;
}

static void push_all(jinja_run *run, jinja_list *list, const jinja_list *items) {
    for (size_t index = 0; index < items->count; index++) {
        mlpc_jinja_push(run, list, items->items[index]);
    }
}

static jinja_value concatenate(jinja_run *run, jinja_value left, jinja_value right) {
    if (left.kind != JINJA_STRING) {
        const size_t count = left.list->count + right.list->count;
        jinja_list items = {JINJA_NEW(run, jinja_value, count), 0, count};
        push_all(run, &items, left.list);
        push_all(run, &items, right.list);
        return mlpc_jinja_sequence(run, left.kind, items);
    }
    const bool is_markup = left.is_markup || right.is_markup;
    jinja_text text = is_markup ? mlpc_jinja_escape(run, left) : left.text;
    mlpc_jinja_append(run, &text, is_markup ? mlpc_jinja_escape(run, right) : right.text);
    return (jinja_value){JINJA_STRING, is_markup, .text = text};
}

static jinja_value repeat(jinja_run *run, jinja_value sequence, int64_t count) {
    jinja_text text = mlpc_jinja_literal("");
    jinja_list items = {0};
    for (; count > 0 && mlpc_jinja_is_true(sequence); count--) {
        if (sequence.kind == JINJA_STRING) {
            mlpc_jinja_append(run, &text, sequence.text);
        } else {
            push_all(run, &items, sequence.list);
        }
    }
    return sequence.kind == JINJA_STRING
               ? (jinja_value){JINJA_STRING, sequence.is_markup, .text = text}
               : mlpc_jinja_sequence(run, sequence.kind, items);
}

static bool compare(jinja_run *run, const char *symbol, jinja_value one, jinja_value other) {
    switch (*symbol) {
    case '=':
    case '!':
        return mlpc_jinja_equal(run, one, other) == (*symbol == '=');
    case 'i':
    case 'n':
        return mlpc_jinja_contains(run, other, one) == (*symbol == 'i');
    default:
        return (*symbol == '<' ? mlpc_jinja_less(run, one, other)
                               : mlpc_jinja_less(run, other, one)) ||
               (symbol[1] == '=' && mlpc_jinja_equal(run, one, other));
    }
}

jinja_value mlpc_jinja_operate(jinja_run *run, const char *symbol, jinja_value left,
                               jinja_value right) {
    if (strchr("=!<>in", *symbol) != NULL) {
        return mlpc_jinja_boolean(compare(run, symbol, left, right));
    }
    if (is(symbol, "~")) {
        return concatenate(run, mlpc_jinja_string(mlpc_jinja_str(run, left)),
                           mlpc_jinja_string(mlpc_jinja_str(run, right)));
    }
    if (mlpc_jinja_is_number(left) && mlpc_jinja_is_number(right)) {
        return on_numbers(run, symbol, left, right);
    }
    if (is(symbol, "+") && is_sequence(left) && left.kind == right.kind) {
        return concatenate(run, left, right);
    }
    if (is(symbol, "*") && is_sequence(left) && mlpc_jinja_is_integer(right)) {
        return repeat(run, left, right.integer);
    }
    if (is(symbol, "*") && is_sequence(right) && mlpc_jinja_is_integer(left)) {
        return repeat(run, right, left.integer);
    }
    if (is(symbol, "%") && left.kind == JINJA_STRING) {
        if (left.is_markup) {
            JINJA_UNSUPPORTED(run, "formatting a string that is marked safe");
        }
        return mlpc_jinja_string(mlpc_jinja_percent(run, left.text, right));
    }
    if (left.kind == JINJA_UNDEFINED || right.kind == JINJA_UNDEFINED) {
        mlpc_jinja_reject(run, symbol, left.kind == JINJA_UNDEFINED ? left : right);
    }
    JINJA_MISTAKE(run, "%s cannot take %s and %s", symbol, mlpc_jinja_kind_name(left),
                  mlpc_jinja_kind_name(right));
}
