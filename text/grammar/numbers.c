/* A number between bounds is a string of digits between two others, in units of its last decimal.
 */
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "text/grammar/json_parts.h"

enum { MAX_DIGITS = 18, DECIMALS = 6 };

/* Doubles tell apart all decimals of 15 digits, and all integers up to the second. */
static const double LARGEST_WITH_DECIMALS = 1e9;
static const double LARGEST_EXACT = 0x1p53;

typedef struct digit_range {
    mlpc_grammar *grammar;
    char low[MAX_DIGITS + 3]; /* of one length */
    char high[MAX_DIGITS + 3];
    size_t point;                      /* the digits before it */
    mlpc_node unbound[MAX_DIGITS + 1]; /* from each place on, once neither end matters */
} digit_range;

/* From `place` on, where the digits so far are those of the low end, of the high end, or both. */
static mlpc_node digits_from(digit_range *range, size_t place, bool is_low, bool is_high) {
    mlpc_grammar *grammar = range->grammar;
    if (range->low[place] == '\0') {
        return MLPC_RETURN;
    }
    if (!is_low && !is_high && range->unbound[place] != MLPC_NEVER) {
        return range->unbound[place];
    }
    const unsigned low = is_low ? (unsigned)range->low[place] : '0';
    const unsigned high = is_high ? (unsigned)range->high[place] : '9';
    mlpc_node choices = mlpc_grammar_range(grammar, low + is_low, high - is_high,
                                           digits_from(range, place + 1, false, false));
    if (is_low) {
        const mlpc_node rest = digits_from(range, place + 1, true, is_high && low == high);
        choices =
            mlpc_grammar_either(grammar, choices, mlpc_grammar_range(grammar, low, low, rest));
    }
    if (is_high && !(is_low && low == high)) {
        const mlpc_node rest = digits_from(range, place + 1, false, true);
        choices =
            mlpc_grammar_either(grammar, choices, mlpc_grammar_range(grammar, high, high, rest));
    }
    choices = place == range->point ? mlpc_grammar_literal(grammar, ".", choices) : choices;
    /* Decimals that are left out are zeros. */
    if (place >= range->point &&
        (!is_low || strspn(range->low + place, "0") == strlen(range->low + place))) {
        choices = mlpc_grammar_either(grammar, choices, MLPC_RETURN);
    }
    range->unbound[place] = is_low || is_high ? range->unbound[place] : choices;
    return choices;
}

static mlpc_node magnitudes(mlpc_grammar *grammar, long long low, long long high, int decimals) {
    mlpc_node choices = MLPC_NEVER;
    long long first = 0;
    long long end = llround(pow(10, decimals + 1));
    for (int size = decimals + 1; size <= MAX_DIGITS && first <= high; size++) {
        if (low < end && low <= high) {
            digit_range range = {.grammar = grammar, .point = (size_t)(size - decimals)};
            snprintf(range.low, sizeof range.low, "%0*lld", size, low > first ? low : first);
            snprintf(range.high, sizeof range.high, "%0*lld", size, high < end ? high : end - 1);
            choices = mlpc_grammar_either(grammar, choices, digits_from(&range, 0, true, true));
        }
        first = end;
        end *= size < MAX_DIGITS ? 10 : 1;
    }
    return choices;
}

/* The least count of units that a parser will read as `bound` or more. */
static long long units_from(double bound, double scale) {
    if (!(fabs(bound) * scale < LARGEST_EXACT)) {
        return bound < 0 ? -(long long)LARGEST_EXACT : LLONG_MAX;
    }
    long long units = (long long)floor(bound * scale) - 1;
    while ((double)units / scale < bound) {
        units++;
    }
    return units;
}

static mlpc_node numbers_between(mlpc_grammar *grammar, double low, double high, int decimals) {
    const long long least = units_from(low, pow(10, decimals));
    const long long most = -units_from(-high, pow(10, decimals));
    const mlpc_node negative = magnitudes(grammar, most < 0 ? -most : 1, -least, decimals);
    const mlpc_node positive = magnitudes(grammar, least > 0 ? least : 0, most, decimals);
    return mlpc_grammar_either(grammar, positive, mlpc_grammar_literal(grammar, "-", negative));
}

mlpc_node mlpc_json_number_in(mlpc_grammar *grammar, double low, double high, bool is_integer) {
    if (!is_integer && low == -INFINITY && high == INFINITY) {
        return mlpc_json_pattern(grammar, "-?(0|[1-9]\\d{0,15})(\\.\\d{1,16})?([eE][+-]?\\d\\d?)?",
                                 &(const char *){NULL});
    }
    const mlpc_node integers = numbers_between(grammar, low, high, 0);
    low = fmax(low, -LARGEST_WITH_DECIMALS);
    high = fmin(high, LARGEST_WITH_DECIMALS);
    return is_integer ? integers
                      : mlpc_grammar_either(grammar, integers,
                                            numbers_between(grammar, low, high, DECIMALS));
}
