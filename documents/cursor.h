/* A place in a mapped file. A copy of a cursor looks ahead without moving the original. Pages left
 * behind are given back, so a pass over a file of any size takes little memory. */
#ifndef MLPC_DOCUMENTS_CURSOR_H
#define MLPC_DOCUMENTS_CURSOR_H

#include "base/files.h"
#include "documents/document.h"

#define MLPC_BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef struct mlpc_cursor {
    const char *name; /* for messages */
    const char *bytes;
    size_t size;
    size_t offset;
    size_t line; /* from 1 */
    size_t evicted;
    const mlpc_progress *progress; /* told of the offset; NULL on all but the final pass */
} mlpc_cursor;

mlpc_cursor mlpc_cursor_start(const char *name, mlpc_mapping mapping);

static inline size_t mlpc_cursor_left(const mlpc_cursor *cursor) {
    return cursor->size - cursor->offset;
}

static inline const char *mlpc_cursor_here(const mlpc_cursor *cursor) {
    return cursor->bytes + cursor->offset;
}

void mlpc_cursor_advance(mlpc_cursor *cursor, size_t size);

/* Steps over `prefix` if it comes next. */
bool mlpc_cursor_accept(mlpc_cursor *cursor, const char *prefix);

/* Takes a line, without its LF and with no NUL after it. False at the end. */
bool mlpc_cursor_take_line(mlpc_cursor *cursor, mlpc_text *line);

/* Without Unicode white space at either end. */
mlpc_text mlpc_text_trim(mlpc_text text);
bool mlpc_text_is_blank(mlpc_text text);
/* One more than its spaces. */
size_t mlpc_text_count_words(mlpc_text text);

/* Fills `error` with "NAME: line N: MESSAGE" and yields MLPC_ERROR_INPUT. */
#define mlpc_fail_at(error, name, line, ...)                                                       \
    (mlpc_error_set(error, MLPC_ERROR_INPUT, __VA_ARGS__),                                         \
     mlpc_error_prepend(error, "%s: line %zu: ", name, line), MLPC_ERROR_INPUT)

#endif
