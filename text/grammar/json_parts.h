/* Grammars of JSON's strings and numbers. Each function returns a rule. */
#ifndef MLPC_TEXT_GRAMMAR_JSON_PARTS_H
#define MLPC_TEXT_GRAMMAR_JSON_PARTS_H

#include "text/grammar/grammar.h"

/* Of code points, with both ends. */
typedef struct mlpc_code_range {
    int32_t low;
    int32_t high;
} mlpc_code_range;

enum { MLPC_LAST_CODE_POINT = 0x10FFFF };

/* One of these characters as it stands within a string. Of the controls, only white space. */
mlpc_node mlpc_json_character_in(mlpc_grammar *grammar, const mlpc_code_range *ranges,
                                 size_t count);
/* Any one character, also by an escape. */
mlpc_node mlpc_json_character(mlpc_grammar *grammar);

/* A string's inside that a regular expression matches, in ECMAScript and in Python. One with
 * neither ^ nor $ is matched whole. `fault` is NULL, or names what it has that we cannot follow. */
mlpc_node mlpc_json_pattern(mlpc_grammar *grammar, const char *pattern, const char **fault);

typedef struct mlpc_string_format {
    const char *name;
    size_t shortest; /* bounds on the lengths that the pattern gives */
    size_t longest;
    const char *pattern;
} mlpc_string_format;

/* NULL for a "format" that we do not know. */
const mlpc_string_format *mlpc_json_format(const char *name);

/* Both ends count, and may be infinite. With a finite one, there are at most six decimals, and
 * none from 10⁹ on. */
mlpc_node mlpc_json_number_in(mlpc_grammar *grammar, double low, double high, bool is_integer);

#endif
