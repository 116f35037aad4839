/* Cuts JSON Lines, concatenated JSON or one top-level array into records, and hands cJSON one at a
 * time. On the way it rewrites what logs contain and cJSON would refuse or cut short. */
#ifndef MLPC_DOCUMENTS_JSON_SCANNER_H
#define MLPC_DOCUMENTS_JSON_SCANNER_H

#include "base/buffer.h"
#include "documents/cursor.h"
#include "formats/json.h"

/* Bytes that UTF-8 never uses stand for these in a record's strings. */
#define MLPC_JSON_NUL '\xFF'
#define MLPC_JSON_LONE_SURROGATE '\xFE'

typedef struct mlpc_json_scanner {
    cJSON *record; /* NULL after the last */
    size_t line;   /* where it begins */
    bool is_torn;  /* its line ends before it does, and `record` is null */

    bool is_log; /* the caller sets this; otherwise torn lines and those two bytes are refused */
    mlpc_cursor cursor;
    bool in_array;
    size_t limit; /* the offset by which the records of `line` end */
} mlpc_json_scanner;

mlpc_json_scanner mlpc_json_scanner_start(mlpc_cursor text);

/* `pool` owns the record. */
mlpc_status mlpc_json_scanner_next(mlpc_json_scanner *scanner, mlpc_pool *pool, mlpc_error *error);

/* Whether the text begins with brackets, and then a quote or its end. White space does not count.
 */
bool mlpc_json_begins(mlpc_cursor text);

/* Parses all of `text` as one value, rewritten in the same way. `pool` owns it. The value is NULL
 * if the text is not JSON. */
mlpc_status mlpc_json_parse_cell(mlpc_pool *pool, mlpc_text text, cJSON **value, mlpc_error *error);
/* The same, with a message that names the place. */
mlpc_status mlpc_json_parse_cell_at(mlpc_pool *pool, const char *file, size_t line, mlpc_text text,
                                    cJSON **value, mlpc_error *error);

/* These hand such strings, joined or alone, to `pool` with their NULs restored. A lone surrogate
 * becomes '?' and makes the result false. The caller checks the pool. */
bool mlpc_json_finish_text(mlpc_pool *pool, mlpc_buffer *joined, mlpc_text *text);
bool mlpc_json_restore_text(mlpc_pool *pool, const char *string, mlpc_text *text);

#endif
