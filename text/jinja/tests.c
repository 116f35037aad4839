/* What may follow `is`. */
#include "text/jinja/library.h"

#define KIND(name) (1 << JINJA_##name)

enum {
    NUMBERS = KIND(BOOLEAN) | KIND(INTEGER) | KIND(FLOAT),
    /* Whatever has a length and items, as even the undefined has. */
    SEQUENCES =
        KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLES = SEQUENCES | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP),
    CALLABLES = KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION)
};

static jinja_value is_of_kind(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    (void)run;
    return mlpc_jinja_boolean((given->function->option >> self.kind) & 1);
}

static jinja_value is_boolean(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    (void)run;
    return mlpc_jinja_boolean(self.kind == JINJA_BOOLEAN &&
                              self.integer == given->function->option);
}

static jinja_value leaves_remainder(jinja_run *run, jinja_value self,
                                    const jinja_arguments *given) {
    const jinja_value divisor =
        given->values.count > 0 ? given->values.items[0] : mlpc_jinja_integer(2);
    return mlpc_jinja_boolean(mlpc_jinja_equal(run, mlpc_jinja_operate(run, "%", self, divisor),
                                               mlpc_jinja_integer(given->function->option)));
}

static jinja_value is_in_case(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_text method =
        mlpc_jinja_literal(given->function->option == JINJA_UPPER ? "isupper" : "islower");
    return mlpc_jinja_call(run, mlpc_jinja_function_called(mlpc_jinja_string_methods, method),
                           mlpc_jinja_string(mlpc_jinja_str(run, self)), given);
}

/* Whether two equal strings or numbers are one object is an accident of Python's. */
static jinja_value is_same(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_value other = given->values.items[0];
    if (self.kind != other.kind || !mlpc_jinja_equal(run, self, other)) {
        return mlpc_jinja_boolean(false);
    }
    if (self.kind == JINJA_DICT || self.kind == JINJA_NAMESPACE) {
        return mlpc_jinja_boolean(self.dict == other.dict);
    }
    if (self.kind != JINJA_NONE && self.kind != JINJA_BOOLEAN) {
        JINJA_UNSUPPORTED(run, "sameas on %s", mlpc_jinja_kind_name(self));
    }
    return mlpc_jinja_boolean(true);
}

enum { EQUAL, UNEQUAL, LESS, AT_MOST, GREATER, AT_LEAST, WITHIN };

static jinja_value compare(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    static const char *const symbols[] = {"==", "!=", "<", "<=", ">", ">=", "in"};
    return mlpc_jinja_operate(run, symbols[given->function->option], self, given->values.items[0]);
}

const jinja_function mlpc_jinja_tests[] = {
    {"defined", is_of_kind, "", ~KIND(UNDEFINED)},
    {"undefined", is_of_kind, "", KIND(UNDEFINED)},
    {"none", is_of_kind, "", KIND(NONE)},
    {"boolean", is_of_kind, "", KIND(BOOLEAN)},
    {"integer", is_of_kind, "", KIND(INTEGER)},
    {"float", is_of_kind, "", KIND(FLOAT)},
    {"number", is_of_kind, "", NUMBERS},
    {"string", is_of_kind, "", KIND(STRING)},
    {"mapping", is_of_kind, "", KIND(DICT)},
    {"sequence", is_of_kind, "", SEQUENCES},
    {"iterable", is_of_kind, "", ITERABLES},
    {"callable", is_of_kind, "", CALLABLES},
    {"true", is_boolean, "", true},
    {"false", is_boolean, "", false},
    {"odd", leaves_remainder, "", 1},
    {"even", leaves_remainder, "", 0},
    {"divisibleby", leaves_remainder, "num", 0},
    {"lower", is_in_case, "", JINJA_LOWER},
    {"upper", is_in_case, "", JINJA_UPPER},
    {"sameas", is_same, "other", 0},
    {"in", compare, "seq", WITHIN},
    {"==", compare, "other", EQUAL},
    {"eq", compare, "other", EQUAL},
    {"equalto", compare, "other", EQUAL},
    {"!=", compare, "other", UNEQUAL},
    {"ne", compare, "other", UNEQUAL},
    {"<", compare, "other", LESS},
    {"lt", compare, "other", LESS},
    {"lessthan", compare, "other", LESS},
    {"<=", compare, "other", AT_MOST},
    {"le", compare, "other", AT_MOST},
    {">", compare, "other", GREATER},
    {"gt", compare, "other", GREATER},
    {"greaterthan", compare, "other", GREATER},
    {">=", compare, "other", AT_LEAST},
    {"ge", compare, "other", AT_LEAST},
    {0},
};
