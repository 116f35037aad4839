/* Python's strings, in UTF-8, with a source for each byte. None is ever changed, and parts share
 * their whole's memory. */
#ifndef MLPC_TEXT_JINJA_TEXT_H
#define MLPC_TEXT_JINJA_TEXT_H

#include <string.h>

#include "text/jinja/run.h"

#define JINJA_NOT_FOUND SIZE_MAX

/* No NUL follows it. */
typedef struct jinja_text {
    const char *bytes;
    size_t size;
    const mlpc_jinja_source *sources; /* NULL if it is all the template's */
    struct jinja_room *room;          /* NULL, or the buffer that it lies in */
} jinja_text;

/* The template's own. It borrows `string`. */
static inline jinja_text mlpc_jinja_literal(const char *string) {
    return (jinja_text){.bytes = string, .size = strlen(string)};
}

/* It borrows `bytes`, which are UTF-8. */
jinja_text mlpc_jinja_text_from(jinja_run *run, const char *bytes, size_t size,
                                mlpc_jinja_source source);

static inline mlpc_jinja_source mlpc_jinja_source_at(jinja_text text, size_t offset) {
    return text.sources != NULL ? text.sources[offset] : MLPC_JINJA_TEMPLATE;
}

/* By bytes. */
static inline jinja_text mlpc_jinja_part(jinja_text text, size_t first, size_t end) {
    return (jinja_text){text.bytes + first, end - first,
                        text.sources != NULL ? text.sources + first : NULL, text.room};
}

static inline bool mlpc_jinja_same_text(jinja_text left, jinja_text right) {
    return left.size == right.size && memcmp(left.bytes, right.bytes, left.size) == 0;
}

static inline bool mlpc_jinja_spells(jinja_text text, const char *string) {
    return mlpc_jinja_same_text(text, mlpc_jinja_literal(string));
}

/* These make `text` a longer string, in amortised linear time. */
void mlpc_jinja_append(jinja_run *run, jinja_text *text, jinja_text tail);
void mlpc_jinja_append_string(jinja_run *run, jinja_text *text, const char *string,
                              mlpc_jinja_source source);
void mlpc_jinja_append_character(jinja_run *run, jinja_text *text, int32_t code_point,
                                 mlpc_jinja_source source);

/* The character at `offset`, which then moves past it; and the one before, likewise. */
int32_t mlpc_jinja_next(jinja_text text, size_t *offset);
int32_t mlpc_jinja_previous(jinja_text text, size_t *offset);

size_t mlpc_jinja_count_characters(jinja_run *run, jinja_text text);
/* Where that character begins, or the size. */
size_t mlpc_jinja_offset_of(jinja_run *run, jinja_text text, size_t index);

/* The offset of the first `part` at or after `from`, or of the last. */
size_t mlpc_jinja_find(jinja_run *run, jinja_text text, jinja_text part, size_t from);
size_t mlpc_jinja_find_last(jinja_run *run, jinja_text text, jinja_text part);

enum { JINJA_START = 1, JINJA_END = 2 };
/* Without `characters`, it strips white space. */
jinja_text mlpc_jinja_strip(jinja_run *run, jinja_text text, const jinja_text *characters,
                            int ends);

/* All of them if `count` is negative. */
jinja_text mlpc_jinja_replace(jinja_run *run, jinja_text text, jinja_text old,
                              jinja_text replacement, int64_t count);

/* Takes the line at `offset`, without its break. False at the end. */
bool mlpc_jinja_next_line(jinja_text text, size_t *offset, jinja_text *line);

typedef enum jinja_case {
    JINJA_LOWER,
    JINJA_UPPER,
    JINJA_CAPITALIZED,
    JINJA_TITLE,       /* str.title: a word begins after any character that has no case */
    JINJA_TITLE_FILTER /* after white space, a hyphen or an opening bracket */
} jinja_case;

jinja_text mlpc_jinja_change_case(jinja_run *run, jinja_text text, jinja_case wanted);

/* With a NUL after it, and "…" for all that is not the template's. */
const char *mlpc_jinja_quote(jinja_run *run, jinja_text text);

#endif
