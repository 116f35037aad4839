/* The patterns of tokenizer.json, which are written for Oniguruma, run on PCRE2. */
#ifndef MLPC_TEXT_TOKENIZER_REGEX_H
#define MLPC_TEXT_TOKENIZER_REGEX_H

#include "text/tokenizer/unicode.h"

typedef struct mlpc_regex mlpc_regex;

/* Refuses a pattern that the two engines might read differently, or that can match empty text.
 * A `literal` pattern is plain text. `pool` owns the result. */
mlpc_status mlpc_regex_compile(mlpc_pool *pool, const char *path, const char *pattern, bool literal,
                               mlpc_regex **regex, mlpc_error *error);

/* The first match in valid `text` that begins at or after `from`, or an empty span at its end. */
mlpc_status mlpc_regex_find(mlpc_regex *regex, mlpc_span text, const char *from, mlpc_span *match,
                            mlpc_error *error);

#endif
