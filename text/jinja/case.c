/* Upper and lower case as Python has them. utf8proc maps one character to one, so the rest of
 * Unicode's rules are here. */
#include <utf8proc.h>

#include "text/jinja/text.h"
#include "text/tokenizer/unicode.h"

enum { DOTTED_CAPITAL_I = 0x130, DOT_ABOVE = 0x307, CAPITAL_SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2 };

static bool has_case(int32_t code_point) {
    const utf8proc_category_t category = utf8proc_category(code_point);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT) ||
           utf8proc_toupper(code_point) != utf8proc_tolower(code_point);
}

static bool is_passed_over(int32_t code_point) {
    const utf8proc_category_t category = utf8proc_category(code_point);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
           category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
           category == UTF8PROC_CATEGORY_SK || code_point == '\'' || code_point == '.' ||
           code_point == ':' || code_point == 0xB7 || code_point == 0x2018 || code_point == 0x2019;
}

static bool ends_word(jinja_text text, size_t first, size_t end) {
    int32_t before = '.';
    int32_t after = '.';
    while (first > 0 && is_passed_over(before)) {
        before = mlpc_jinja_previous(text, &first);
    }
    while (end < text.size && is_passed_over(after)) {
        after = mlpc_jinja_next(text, &end);
    }
    return has_case(before) && !has_case(after);
}

/* A letter with no capital of its own, such as ß, folds into several that have one. */
static void append_capital(jinja_run *run, jinja_text *result, int32_t code_point, bool is_title,
                           mlpc_jinja_source source) {
    int32_t parts[4];
    utf8proc_ssize_t count =
        utf8proc_decompose_char(code_point, parts, MLPC_COUNT(parts), UTF8PROC_CASEFOLD, NULL);
    if (count < 2 || utf8proc_category(code_point) == UTF8PROC_CATEGORY_LU) {
        parts[0] = code_point;
        count = 1;
    }
    for (utf8proc_ssize_t index = 0; index < count; index++) {
        const int32_t title = index == 0 ? utf8proc_totitle(parts[0]) : parts[index];
        mlpc_jinja_append_character(run, result, is_title ? title : utf8proc_toupper(parts[index]),
                                    source);
    }
}

static bool is_capital(jinja_case wanted, size_t offset, int32_t before) {
    switch (wanted) {
    case JINJA_CAPITALIZED:
        return offset == 0;
    case JINJA_TITLE:
        return !has_case(before);
    case JINJA_TITLE_FILTER:
        return mlpc_is_python_space(before) ||
               (before > 0 && before < 0x80 && strchr("-({[<", before) != NULL);
    default:
        return wanted == JINJA_UPPER;
    }
}

jinja_text mlpc_jinja_change_case(jinja_run *run, jinja_text text, jinja_case wanted) {
    jinja_text result = mlpc_jinja_literal("");
    int32_t before = ' ';
    size_t seen = 0; /* the filter lowers the rest of each word apart from its capital */
    for (size_t offset = 0; offset < text.size;) {
        const size_t first = offset;
        const mlpc_jinja_source source = mlpc_jinja_source_at(text, first);
        const int32_t code_point = mlpc_jinja_next(text, &offset);
        if (is_capital(wanted, first, before)) {
            append_capital(run, &result, code_point,
                           wanted == JINJA_CAPITALIZED || wanted == JINJA_TITLE, source);
            seen = wanted == JINJA_TITLE_FILTER ? offset : 0;
        } else {
            const bool is_final =
                code_point == CAPITAL_SIGMA &&
                ends_word(mlpc_jinja_part(text, seen, text.size), first - seen, offset - seen);
            mlpc_jinja_append_character(
                run, &result, is_final ? FINAL_SIGMA : utf8proc_tolower(code_point), source);
            if (code_point == DOTTED_CAPITAL_I) {
                mlpc_jinja_append_character(run, &result, DOT_ABOVE, source);
            }
        }
        before = code_point;
    }
    return result;
}
