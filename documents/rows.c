#include "documents/rows.h"

#include <string.h>

#include "base/size.h"

enum { OPTIONS = CSV_STRICT | CSV_REPALL_NL };

static int is_space(unsigned char byte) {
    return byte == ' ';
}

static int is_never_space(unsigned char byte) {
    (void)byte;
    return 0;
}

void mlpc_rows_open(mlpc_rows *rows, mlpc_cursor cursor, mlpc_dialect dialect) {
    *rows = (mlpc_rows){.dialect = dialect, .cursor = cursor, .start = cursor};
    csv_init(&rows->parser, OPTIONS); /* fails only for a null parser */
    csv_set_delim(&rows->parser, (unsigned char)dialect.delimiter);
    csv_set_quote(&rows->parser, dialect.ignores_quotes ? '\0' : '"'); /* the text has no NUL */
    csv_set_space_func(&rows->parser, dialect.trims_spaces ? is_space : is_never_space);
}

void mlpc_rows_close(mlpc_rows *rows) {
    csv_free(&rows->parser);
    mlpc_buffer_free(&rows->cells);
    mlpc_buffer_free(&rows->offsets);
}

static void add_cell(void *bytes, size_t size, void *context) {
    mlpc_rows *rows = context;
    mlpc_buffer_append(&rows->offsets, &rows->cells.size, sizeof(size_t));
    mlpc_buffer_append(&rows->cells, bytes, size);
    mlpc_buffer_append(&rows->cells, "", 1);
    rows->width++;
    rows->filled += !mlpc_text_is_blank((mlpc_text){bytes, size});
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    ((mlpc_rows *)context)->row_ended = true;
}

static size_t parse(mlpc_rows *rows, const char *bytes, size_t size, unsigned char options) {
    csv_set_opts(&rows->parser, options);
    /* libcsv grows its buffer by a fixed step; doubling keeps a huge cell linear in time. */
    csv_set_blk_size(&rows->parser, mlpc_max(csv_get_buffer_size(&rows->parser), size));
    return csv_parse(&rows->parser, bytes, size, add_cell, end_row, rows);
}

/* Strict parsing stops at text after a closing quote, which is how a lost quote shows. It also
 * stops at the harmless quote in `a 5" screen`, so that one byte is fed leniently. */
static mlpc_status feed(mlpc_rows *rows, mlpc_text text, mlpc_error *error) {
    for (size_t done = 0; done < text.size;) {
        done += parse(rows, text.bytes + done, text.size - done, OPTIONS);
        if (done == text.size) {
            break;
        }
        if (csv_error(&rows->parser) != CSV_EPARSE) {
            return mlpc_out_of_memory(error);
        }
        if (rows->parser.quoted) {
            return mlpc_fail_at(error, rows->start.name, rows->start.line,
                                "a quoted cell is not closed, or text follows its closing quote; "
                                "close the quote, and double any quote inside the cell");
        }
        rows->saw_bare_quote = true;
        done += parse(rows, text.bytes + done, 1, OPTIONS & ~CSV_STRICT);
    }
    return MLPC_OK;
}

/* Whether a line's first quote is part of its text, as in `"Hi", she said`. */
static bool begins_with_quotation(mlpc_text line, char delimiter) {
    size_t end = 1;
    bool is_open = true;
    for (; end < line.size && (is_open || line.bytes[end] == '"'); end++) {
        is_open ^= line.bytes[end] == '"';
    }
    const mlpc_text rest = {line.bytes + end, line.size - end};
    return rest.size > 0 && (rest.bytes[0] != delimiter || (rest.size > 1 && rest.bytes[1] == ' '));
}

/* Takes the first line of a row as its only cell, if the dialect says so. */
static bool take_whole_line(mlpc_rows *rows, mlpc_text line) {
    const char delimiter = rows->dialect.delimiter;
    if (!rows->dialect.is_one_column || rows->parser.quoted ||
        (line.size > 0 && line.bytes[0] == '"' && !rows->dialect.ignores_quotes &&
         !begins_with_quotation(line, delimiter))) {
        return false;
    }
    size_t padding = 0;
    while (padding < line.size && line.bytes[padding] == delimiter) {
        padding++;
    }
    add_cell((char *)line.bytes, padding < line.size ? line.size : 0, rows);
    rows->row_ended = true;
    return true;
}

/* Leaves `row_ended` false at the end of the text. */
static mlpc_status read_row(mlpc_rows *rows, mlpc_error *error) {
    mlpc_buffer_truncate(&rows->cells, 0);
    mlpc_buffer_truncate(&rows->offsets, 0);
    rows->start = rows->cursor;
    rows->width = rows->filled = 0;
    rows->row_ended = false;
    mlpc_text line;
    while (!rows->row_ended && mlpc_cursor_take_line(&rows->cursor, &line)) {
        if (!take_whole_line(rows, line)) {
            MLPC_TRY(feed(rows, line, error));
            MLPC_TRY(feed(rows, (mlpc_text){"\n", 1}, error));
        }
    }
    if (!rows->row_ended && rows->parser.quoted) {
        return mlpc_fail_at(error, rows->start.name, rows->start.line,
                            "a quoted cell is not closed; close the quote, or check that the file "
                            "was not cut short");
    }
    MLPC_TRY(mlpc_buffer_check(&rows->cells, error));
    return mlpc_buffer_check(&rows->offsets, error);
}

mlpc_status mlpc_rows_next(mlpc_rows *rows, mlpc_error *error) {
    do {
        MLPC_TRY(read_row(rows, error));
    } while (rows->row_ended && rows->filled == 0);
    return MLPC_OK;
}

mlpc_text mlpc_rows_cell(const mlpc_rows *rows, size_t index) {
    if (index >= rows->width) {
        return (mlpc_text){"", 0};
    }
    const size_t *offsets = (const void *)rows->offsets.data;
    const size_t end = index + 1 < rows->width ? offsets[index + 1] : rows->cells.size;
    return (mlpc_text){rows->cells.data + offsets[index], end - offsets[index] - 1};
}
