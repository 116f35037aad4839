#include <utf8proc.h>

#include "text/grammar/json_parts.h"

enum { FIRST_SURROGATE = 0xD800, LAST_SURROGATE = 0xDFFF, CONTINUATION_BITS = 6 };

/* The range is cut until the ends of each piece differ only in ways that bytes' ranges can say. */
static mlpc_node encode_range(mlpc_grammar *grammar, int32_t low, int32_t high) {
    static const int32_t last_of_a_size[] = {0x7F, 0x7FF, 0xFFFF};
    if (low > high) {
        return MLPC_NEVER;
    }
    int32_t cut = -1; /* the last of the first piece */
    for (int trailing = 1; trailing <= 3 && high > last_of_a_size[0]; trailing++) {
        const int32_t mask = (1 << trailing * CONTINUATION_BITS) - 1;
        if (cut < 0 && (low | mask) != (high | mask)) {
            cut = (low & mask) != 0 ? low | mask : (high & mask) != mask ? (high & ~mask) - 1 : -1;
        }
    }
    for (size_t size = 0; size < MLPC_COUNT(last_of_a_size); size++) {
        cut =
            low <= last_of_a_size[size] && high > last_of_a_size[size] ? last_of_a_size[size] : cut;
    }
    if (cut >= 0) {
        const mlpc_node first = encode_range(grammar, low, cut);
        return mlpc_grammar_either(grammar, first, encode_range(grammar, cut + 1, high));
    }
    uint8_t lowest[4];
    uint8_t highest[4];
    utf8proc_encode_char(high, highest);
    mlpc_node next = MLPC_RETURN;
    for (utf8proc_ssize_t index = utf8proc_encode_char(low, lowest); index-- > 0;) {
        next = mlpc_grammar_range(grammar, lowest[index], highest[index], next);
    }
    return next;
}

mlpc_node mlpc_json_character_in(mlpc_grammar *grammar, const mlpc_code_range *ranges,
                                 size_t count) {
    static const mlpc_code_range plain[] = {{' ', '"' - 1},
                                            {'"' + 1, '\\' - 1},
                                            {'\\' + 1, FIRST_SURROGATE - 1},
                                            {LAST_SURROGATE + 1, MLPC_LAST_CODE_POINT}};
    static const char *const escapes[] = {"\"\\\"", "\\\\\\", "\n\\n", "\r\\r", "\t\\t"};
    mlpc_node choices = MLPC_NEVER;
    for (const mlpc_code_range *range = ranges; range < ranges + count; range++) {
        for (const mlpc_code_range *own = plain; own < plain + MLPC_COUNT(plain); own++) {
            choices = mlpc_grammar_either(
                grammar, choices,
                encode_range(grammar, range->low > own->low ? range->low : own->low,
                             range->high < own->high ? range->high : own->high));
        }
        for (size_t index = 0; index < MLPC_COUNT(escapes); index++) {
            if (range->low <= *escapes[index] && *escapes[index] <= range->high) {
                choices = mlpc_grammar_either(
                    grammar, choices,
                    mlpc_grammar_literal(grammar, escapes[index] + 1, MLPC_RETURN));
            }
        }
    }
    return choices;
}

/* From 0 to `most`, which is at least 7. */
static mlpc_node hex_digit(mlpc_grammar *grammar, unsigned most, mlpc_node next) {
    const mlpc_node decimal = mlpc_grammar_range(grammar, '0', most < 9 ? '0' + most : '9', next);
    const mlpc_node lower = mlpc_grammar_range(grammar, 'a', 'a' + most - 10, next);
    const mlpc_node upper = mlpc_grammar_range(grammar, 'A', 'A' + most - 10, next);
    return mlpc_grammar_either(grammar, decimal, mlpc_grammar_either(grammar, lower, upper));
}

/* An escape of half a surrogate pair would be no text, so those characters are written in UTF-8. */
mlpc_node mlpc_json_character(mlpc_grammar *grammar) {
    const mlpc_node two = hex_digit(grammar, 15, hex_digit(grammar, 15, MLPC_RETURN));
    const mlpc_node three = hex_digit(grammar, 15, two);
    mlpc_node code = hex_digit(grammar, 12, three);
    code = mlpc_grammar_either(
        grammar, code,
        mlpc_grammar_choice(grammar, (const char *[]){"d", "D"}, 2, hex_digit(grammar, 7, two)));
    code = mlpc_grammar_either(
        grammar, code,
        mlpc_grammar_choice(grammar, (const char *[]){"e", "E", "f", "F"}, 4, three));
    const mlpc_node rare =
        mlpc_grammar_choice(grammar, (const char *[]){"\\/", "\\b", "\\f"}, 3, MLPC_RETURN);
    const mlpc_node escapes =
        mlpc_grammar_either(grammar, rare, mlpc_grammar_literal(grammar, "\\u", code));
    return mlpc_grammar_either(
        grammar, escapes,
        mlpc_json_character_in(grammar, &(mlpc_code_range){0, MLPC_LAST_CODE_POINT}, 1));
}
