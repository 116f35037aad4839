#include "text/tokenizer/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8

#include <ctype.h>
#include <pcre2.h>
#include <string.h>

#include "base/unicode.h"
#include "text/tokenizer/config.h"

/* Oniguruma's \s. PCRE2's also takes U+180E. */
#define WHITE_SPACE "\\p{Z}\\t-\\r\\x{85}"

struct mlpc_regex {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
};

/* The functions below give the length of a construct that means the same to both engines, or 0. */

/* Only general categories: a script's name covers more characters in PCRE2. */
static size_t category_length(const char *text) {
    if (text[2] != '{' || !isupper((unsigned char)text[3])) {
        return 0;
    }
    const size_t brace = islower((unsigned char)text[4]) ? 5 : 4;
    return text[brace] == '}' ? brace + 1 : 0;
}

static size_t escape_length(const char *text) {
    const unsigned char letter = (unsigned char)text[1];
    if (letter == 'p' || letter == 'P') {
        return category_length(text);
    }
    return letter != '\0' && (!isalnum(letter) || strchr("dDfnrt", letter) != NULL) ? 2 : 0;
}

/* Case is ignored only in English contractions, since Oniguruma also folds "ss" to one letter. */
static size_t group_length(const char *text) {
    static const char *const openings[] = {"(?:",
                                           "(?=",
                                           "(?!",
                                           "(?<=",
                                           "(?<!",
                                           "(?>",
                                           "(?i:'s|'t|'re|'ve|'m|'ll|'d)",
                                           "(?i:[sdmt]|ll|ve|re)"};
    for (size_t index = 0; index < MLPC_COUNT(openings); index++) {
        if (mlpc_starts_with(text, openings[index])) {
            return strlen(openings[index]);
        }
    }
    return text[1] == '?' || text[1] == '*' ? 0 : 1;
}

/* The engines disagree on {,n}, {n}? and {n,m}+. */
static size_t interval_length(const char *text) {
    const size_t brace = 1 + strspn(text + 1, "0123456789,");
    const bool plain = isdigit((unsigned char)text[1]) && text[brace] == '}' &&
                       text[brace + 1] != '+' && text[brace + 1] != '?';
    return plain ? brace + 1 : 0;
}

static size_t shared_length(const char *text, bool in_class) {
    if (*text == '\\') {
        return escape_length(text);
    }
    if (in_class) {
        return *text == '[' || mlpc_starts_with(text, "&&") ? 0 : 1;
    }
    switch (*text) {
    case '(':
        return group_length(text);
    case '{':
        return interval_length(text);
    case '[':
        return mlpc_starts_with(text, "[]") || mlpc_starts_with(text, "[^]") ? 0 : 1;
    default:
        return strchr("^$.", *text) != NULL ? 0 : 1;
    }
}

/* Returns NULL, or the place of the first construct that has no sure translation. */
static const char *translate(const char *pattern, mlpc_buffer *output) {
    bool in_class = false;
    while (*pattern != '\0') {
        size_t length = 2;
        if (mlpc_starts_with(pattern, "\\s")) {
            mlpc_buffer_format(output, "%s", in_class ? WHITE_SPACE : "[" WHITE_SPACE "]");
        } else if (mlpc_starts_with(pattern, "\\S") && !in_class) {
            mlpc_buffer_format(output, "%s", "[^" WHITE_SPACE "]");
        } else {
            length = shared_length(pattern, in_class);
            if (length == 0) {
                return pattern;
            }
            mlpc_buffer_append(output, pattern, length);
            in_class = *pattern == '[' || (in_class && *pattern != ']');
        }
        pattern += length;
    }
    return NULL;
}

static void release(void *resource) {
    mlpc_regex *regex = resource;
    pcre2_match_context_free(regex->limits);
    pcre2_match_data_free(regex->match);
    pcre2_code_free(regex->code);
}

static mlpc_status compile(const char *path, const char *pattern, uint32_t options,
                           mlpc_regex *regex, mlpc_error *error) {
    int code;
    size_t offset;
    regex->code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF | options,
                                &code, &offset, NULL);
    if (regex->code == NULL) {
        PCRE2_UCHAR reason[256];
        pcre2_get_error_message(code, reason, sizeof reason);
        return mlpc_fail(error, MLPC_ERROR_CORRUPT,
                         "%s: a Split pattern is not valid: %s; restore the file", path,
                         (const char *)reason);
    }
    /* Where the system forbids generated code this fails, and PCRE2 interprets the pattern. */
    (void)pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE);
    regex->match = pcre2_match_data_create(1, NULL);
    regex->limits = pcre2_match_context_create(NULL);
    if (regex->match == NULL || regex->limits == NULL) {
        return mlpc_out_of_memory(error);
    }
    /* One very long run of spaces passes the usual limit on backtracking. */
    pcre2_set_match_limit(regex->limits, UINT32_MAX);
    return MLPC_OK;
}

mlpc_status mlpc_regex_compile(mlpc_pool *pool, const char *path, const char *pattern, bool literal,
                               mlpc_regex **regex, mlpc_error *error) {
    mlpc_buffer buffer = {0};
    const char *unsupported = literal ? NULL : translate(pattern, &buffer);
    const char *source = literal ? pattern : mlpc_buffer_finish(&buffer, pool);
    *regex = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_regex, 1), release);
    MLPC_TRY(mlpc_pool_check(pool, error));
    if (unsupported != NULL) {
        return mlpc_tokenizer_refuse(error, path, "pattern syntax at", unsupported);
    }
    MLPC_TRY(compile(path, source, literal ? PCRE2_LITERAL : PCRE2_UCP, *regex, error));
    uint32_t matches_empty;
    if (pcre2_pattern_info((*regex)->code, PCRE2_INFO_MATCHEMPTY, &matches_empty) != 0 ||
        matches_empty) {
        return mlpc_tokenizer_refuse(error, path, "empty match of the pattern", pattern);
    }
    return MLPC_OK;
}

mlpc_status mlpc_regex_find(mlpc_regex *regex, mlpc_span text, const char *from, mlpc_span *match,
                            mlpc_error *error) {
    const int result =
        pcre2_match(regex->code, (PCRE2_SPTR)text.begin, mlpc_span_size(text),
                    (size_t)(from - text.begin), PCRE2_NO_UTF_CHECK, regex->match, regex->limits);
    if (result == PCRE2_ERROR_NOMATCH) {
        *match = (mlpc_span){text.end, text.end};
        return MLPC_OK;
    }
    MLPC_FAIL_IF(result < 0, error, MLPC_ERROR_INPUT,
                 "the tokenizer's pattern gave up on the text (PCRE2 error %d); shorten the text",
                 result);
    const size_t *offsets = pcre2_get_ovector_pointer(regex->match);
    *match = (mlpc_span){text.begin + offsets[0], text.begin + offsets[1]};
    return MLPC_OK;
}
