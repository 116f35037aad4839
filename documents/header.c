#include "documents/header.h"

#include <ctype.h>
#include <string.h>

#include "base/size.h"
#include "documents/fields.h"

enum { SAMPLE_ROWS = 40, SAMPLE_COLUMNS = 64, MAX_LABEL_BYTES = 24 };

typedef struct column_sample {
    size_t numbers; /* or dates */
    size_t phrases; /* of three words or more */
} column_sample;

typedef struct table_sample {
    size_t named; /* the column with the usual name */
    /* Above the header. */
    bool has_full_title; /* as many cells as the header, which may be a sentence with commas */
    bool has_wide_title; /* its width, and several cells */
    bool is_set_apart;   /* by a blank row, as the row below it is not */
    /* Below it. */
    size_t rows;
    size_t labels;    /* in the named column */
    bool name_recurs; /* there */
    column_sample columns[SAMPLE_COLUMNS];
} table_sample;

static mlpc_text cell_of(const mlpc_rows *rows, size_t column) {
    return mlpc_text_trim(mlpc_rows_cell(rows, column));
}

static bool is_number(mlpc_text cell) {
    return cell.size > 0 && isdigit((unsigned char)cell.bytes[0]) &&
           mlpc_text_count_words(cell) <= 2;
}

/* Such as "complaint" or "feature request". */
static bool is_label(mlpc_text cell) {
    return cell.size == 0 || (cell.size <= MAX_LABEL_BYTES && mlpc_text_count_words(cell) <= 2 &&
                              isalpha((unsigned char)cell.bytes[cell.size - 1]));
}

static size_t named_column(const mlpc_rows *header) {
    size_t best = 0;
    size_t best_rank = SIZE_MAX;
    for (size_t column = 0; column < header->width; column++) {
        const size_t rank = mlpc_column_rank(mlpc_rows_cell(header, column).bytes, NULL);
        best = rank < best_rank ? column : best;
        best_rank = mlpc_min(rank, best_rank);
    }
    return best;
}

static void add_row(table_sample *sample, const mlpc_rows *header, const mlpc_rows *row) {
    if (row->start.offset < header->start.offset) {
        if (strncmp(mlpc_rows_cell(row, 0).bytes, "# ", 2) == 0) {
            return; /* a comment */
        }
        const bool is_prose =
            header->dialect.delimiter == ',' &&
            (header->dialect.trims_spaces || mlpc_rows_cell(header, 1).bytes[0] == ' ');
        sample->has_full_title |= row->filled >= header->filled || is_prose;
        sample->has_wide_title |= row->width == header->width && row->filled > 1;
        sample->is_set_apart = row->cursor.line < header->start.line;
        return;
    }
    /* The header itself, or its copy in files that were joined. */
    if (row->cells.size == header->cells.size &&
        memcmp(row->cells.data, header->cells.data, row->cells.size) == 0) {
        return;
    }
    if (sample->rows++ == 0 && header->width == 1) {
        sample->is_set_apart &= row->start.line == header->cursor.line;
    }
    sample->labels += is_label(cell_of(row, sample->named));
    sample->name_recurs |= mlpc_column_matches(mlpc_rows_cell(row, sample->named).bytes,
                                               mlpc_rows_cell(header, sample->named).bytes);
    for (size_t column = 0; column < mlpc_min(header->width, SAMPLE_COLUMNS); column++) {
        sample->columns[column].numbers += is_number(cell_of(row, column));
        sample->columns[column].phrases += mlpc_text_count_words(cell_of(row, column)) > 2;
    }
}

static bool is_doubtful(const table_sample *sample, const mlpc_rows *header) {
    if (sample->has_full_title && !sample->is_set_apart) {
        return true;
    }
    /* Where the column holds only labels, "question" is likely to be one more. */
    const bool has_labels = header->width > 1 && sample->labels == sample->rows;
    bool is_like_rows = has_labels && (sample->name_recurs || sample->has_wide_title);
    for (size_t column = 0; column < mlpc_min(header->width, SAMPLE_COLUMNS); column++) {
        const column_sample *below = &sample->columns[column];
        const mlpc_text cell = cell_of(header, column);
        const bool may_be_year = cell.size == 4 && column > 0 && !has_labels;
        is_like_rows |= is_number(cell) && !may_be_year && 2 * below->numbers >= sample->rows;
        is_like_rows |= has_labels && mlpc_text_count_words(cell) > 1 &&
                        (below->phrases > 0 || mlpc_text_count_words(cell) > 2);
    }
    return is_like_rows;
}

mlpc_status mlpc_header_may_be_data(mlpc_cursor text, mlpc_cursor header, mlpc_dialect dialect,
                                    bool *may_be_data, mlpc_error *error) {
    mlpc_rows names;
    mlpc_rows rows;
    mlpc_rows_open(&names, header, dialect);
    mlpc_rows_open(&rows, text, dialect);
    mlpc_status status = mlpc_rows_next(&names, NULL);
    table_sample sample = {.named = status == MLPC_OK ? named_column(&names) : 0};
    while (status == MLPC_OK && sample.rows < SAMPLE_ROWS &&
           (status = mlpc_rows_next(&rows, NULL)) == MLPC_OK && rows.width > 0) {
        add_row(&sample, &names, &rows);
    }
    /* Broken quoting is told when the rows are read. */
    *may_be_data = status != MLPC_ERROR_MEMORY && is_doubtful(&sample, &names);
    mlpc_rows_close(&rows);
    mlpc_rows_close(&names);
    return status == MLPC_ERROR_MEMORY ? mlpc_out_of_memory(error) : MLPC_OK;
}
