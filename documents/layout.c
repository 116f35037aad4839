#include "documents/layout.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/size.h"
#include "documents/fields.h"
#include "documents/header.h"

enum {
    SAMPLE_ROWS = 40,
    SAMPLE_BYTES = 1 << 20,
    MAX_TITLE_ROWS = 20,
    MAX_NAME_BYTES = 48,
    MAX_NAME_WORDS = 4
};

typedef struct row_shape {
    mlpc_cursor start;
    size_t width;
    size_t filled;
    size_t odd_names; /* cells that are unlike a column's name */
    bool has_data;    /* such a cell is a number or a sentence, and no name such as "Solved?" */
    bool has_field;
    bool is_lone_name; /* such as "body" */
    bool ends_blank;
    bool is_padded; /* a space follows a delimiter */
} row_shape;

typedef struct row_sample {
    row_shape rows[SAMPLE_ROWS];
    size_t count;
    bool is_broken;
} row_sample;

static bool begins_with_quote(mlpc_cursor text) {
    return mlpc_cursor_accept(&text, "\"");
}

static bool looks_like_name(mlpc_text cell) {
    const mlpc_text name = mlpc_text_trim(cell);
    if (name.size == 0) {
        return true;
    }
    return name.size <= MAX_NAME_BYTES && mlpc_text_count_words(name) <= MAX_NAME_WORDS &&
           !isdigit((unsigned char)name.bytes[0]) && strchr("#[{", name.bytes[0]) == NULL &&
           strchr(".?!:", name.bytes[name.size - 1]) == NULL;
}

static row_shape describe_row(const mlpc_rows *rows, const char *column) {
    row_shape shape = {.start = rows->start,
                       .width = rows->width,
                       .filled = rows->filled,
                       .is_lone_name = rows->width == 1 &&
                                       mlpc_column_names_text(mlpc_rows_cell(rows, 0).bytes),
                       .ends_blank = mlpc_text_is_blank(mlpc_rows_cell(rows, rows->width - 1))};
    for (size_t index = 0; index < rows->width; index++) {
        const mlpc_text cell = mlpc_rows_cell(rows, index);
        shape.has_field |= mlpc_column_rank(cell.bytes, column) != SIZE_MAX;
        if (!looks_like_name(cell)) {
            const mlpc_text odd = mlpc_text_trim(cell);
            shape.odd_names++;
            shape.has_data |=
                mlpc_text_count_words(odd) > 2 || isdigit((unsigned char)odd.bytes[0]);
        }
        shape.is_padded |= index > 0 && cell.bytes[0] == ' ';
    }
    return shape;
}

static mlpc_status take_sample(mlpc_cursor text, mlpc_dialect dialect, const char *column,
                               row_sample *sample, mlpc_error *error) {
    text.size = mlpc_min(text.size, text.offset + SAMPLE_BYTES);
    mlpc_rows rows;
    mlpc_rows_open(&rows, text, dialect);
    mlpc_status status = MLPC_OK;
    sample->count = 0;
    while (sample->count < SAMPLE_ROWS && (status = mlpc_rows_next(&rows, NULL)) == MLPC_OK &&
           rows.width > 0) {
        sample->rows[sample->count++] = describe_row(&rows, column);
    }
    mlpc_rows_close(&rows);
    sample->is_broken = status != MLPC_OK;
    return status == MLPC_ERROR_MEMORY ? mlpc_out_of_memory(error) : MLPC_OK;
}

/* Keeps a data row that happens to hold the word "question" from passing for the header. */
static bool can_be_title(const row_shape *row, const row_shape *header) {
    const bool is_prose = row->odd_names > 0 || (row->is_padded && !header->is_padded);
    if (row->is_lone_name && header->is_padded) {
        return false; /* it is the header, and what follows is a sentence */
    }
    if (row->filled == 1 || row->width < header->filled) {
        return true;
    }
    return header->odd_names == 0 &&
           (row->filled < header->filled || (is_prose && header->has_field));
}

/* A spreadsheet pads a title to the table's width, and the title may be a word like "Messages". */
static bool is_padded_title(const row_sample *sample, size_t index) {
    const row_shape *title = &sample->rows[index];
    const row_shape *end = sample->rows + mlpc_min(sample->count, MAX_TITLE_ROWS + 1);
    const row_shape *fuller = title;
    while (fuller < end && fuller->filled <= title->filled) {
        fuller++;
    }
    return title->filled == 1 && title->ends_blank && fuller < end && fuller->has_field &&
           fuller->odd_names == 0;
}

static bool can_be_header(const row_sample *sample, size_t header) {
    for (size_t index = 0; index < header; index++) {
        if (!can_be_title(&sample->rows[index], &sample->rows[header])) {
            return false;
        }
    }
    return !is_padded_title(sample, header);
}

static mlpc_layout layout_with_header(const row_sample *sample, size_t index, char delimiter) {
    const row_shape *header = &sample->rows[index];
    size_t agreeing = 0;
    size_t padded = 0;
    for (const row_shape *row = header + 1; row < sample->rows + sample->count; row++) {
        agreeing += row->width == header->width;
        padded += row->is_padded;
    }
    const size_t below = sample->count - index - 1;
    /* Beside the wanted column, a few may have names such as "#" or "Resolved?". */
    const bool has_names =
        header->odd_names == 0 || (index == 0 && header->has_field && !header->has_data &&
                                   2 * header->odd_names < header->filled);
    const bool is_prose = header->is_padded && delimiter == ',';
    return (mlpc_layout){
        .dialect = {delimiter, .trims_spaces = header->is_padded && padded > below / 2},
        .header = header->start,
        .title_count = index,
        .width = header->width,
        .has_field = header->has_field,
        .looks_like_names = has_names && !is_prose,
        .rows_agree = agreeing > below / 2,
        .is_prose = is_prose};
}

/* Each piece of evidence outweighs all that follow it. Any lines make a grid of one column, so
 * only wider ones count, and not a sentence below the first row. Of equal layouts the first that
 * was tried wins. */
static int score(const mlpc_layout *layout) {
    const bool is_wide = layout->width > 1 && !(layout->is_prose && layout->title_count > 0);
    return 8 * layout->has_field + 4 * (is_wide && layout->rows_agree) +
           2 * (is_wide && layout->title_count == 0) + (layout->width > 0);
}

static mlpc_status try_delimiter(mlpc_cursor text, const char *column, char delimiter,
                                 mlpc_layout *best, mlpc_error *error) {
    row_sample sample;
    mlpc_dialect dialect = {.delimiter = delimiter};
    MLPC_TRY(take_sample(text, dialect, column, &sample, error));
    if (sample.is_broken && delimiter == '\t' && !begins_with_quote(text)) {
        dialect.ignores_quotes = true;
        MLPC_TRY(take_sample(text, dialect, column, &sample, error));
    }
    for (size_t index = 0; index < mlpc_min(sample.count, MAX_TITLE_ROWS + 1); index++) {
        const mlpc_layout layout = layout_with_header(&sample, index, delimiter);
        if (can_be_header(&sample, index) && score(&layout) > score(best)) {
            *best = layout;
        }
    }
    return MLPC_OK;
}

/* Steps over Excel's "sep=;" line and returns its delimiter, or 0. */
static char take_declared_delimiter(mlpc_cursor *text) {
    mlpc_cursor after = *text;
    mlpc_text line;
    mlpc_cursor_take_line(&after, &line);
    if (line.size > 2 && line.bytes[0] == '"' && line.bytes[line.size - 1] == '"') {
        line = (mlpc_text){line.bytes + 1, line.size - 2};
    }
    const size_t size = strlen("sep=");
    if (line.size != size + 1 || strncasecmp(line.bytes, "sep=", size) != 0) {
        return '\0';
    }
    *text = after;
    return line.bytes[size];
}

mlpc_status mlpc_layout_guess(mlpc_cursor text, const char *column, char preferred,
                              mlpc_layout *layout, mlpc_error *error) {
    const char declared = take_declared_delimiter(&text);
    if (declared != '\0') {
        preferred = declared;
    }
    *layout = (mlpc_layout){.dialect = {.delimiter = preferred}, .header = text};
    MLPC_TRY(try_delimiter(text, column, preferred, layout, error));
    for (const char *other = ",\t;|"; declared == '\0' && *other != '\0'; other++) {
        if (*other != preferred) {
            MLPC_TRY(try_delimiter(text, column, *other, layout, error));
        }
    }
    layout->header.size = text.size; /* the sample may have ended sooner */
    if (column == NULL && layout->has_field) {
        MLPC_TRY(mlpc_header_may_be_data(text, layout->header, layout->dialect,
                                         &layout->may_be_data, error));
        layout->looks_like_names &= !layout->may_be_data;
    }
    return MLPC_OK;
}

typedef struct table_survey {
    bool is_regular; /* well quoted, with every row as wide as the header */
    bool saw_bare_quote;
    size_t first_long_row; /* the line of the first row that spans lines, or 0 */
} table_survey;

static mlpc_status survey_table(const mlpc_layout *layout, bool ignores_quotes,
                                table_survey *survey, mlpc_error *error) {
    mlpc_dialect dialect = layout->dialect;
    dialect.ignores_quotes = ignores_quotes;
    mlpc_rows rows;
    mlpc_rows_open(&rows, layout->header, dialect);
    *survey = (table_survey){0};
    mlpc_status status;
    while ((status = mlpc_rows_next(&rows, NULL)) == MLPC_OK && rows.width == layout->width) {
        if (survey->first_long_row == 0 && rows.cursor.line > rows.start.line + 1) {
            survey->first_long_row = rows.start.line;
        }
    }
    survey->is_regular = status == MLPC_OK && rows.width == 0;
    survey->saw_bare_quote = rows.saw_bare_quote;
    mlpc_rows_close(&rows);
    return status == MLPC_ERROR_MEMORY ? mlpc_out_of_memory(error) : MLPC_OK;
}

mlpc_status mlpc_layout_settle_quotes(mlpc_layout *layout, mlpc_error *error) {
    if (layout->width == 0 || layout->dialect.delimiter != '\t' ||
        begins_with_quote(layout->header)) {
        return MLPC_OK;
    }
    table_survey literal;
    MLPC_TRY(survey_table(layout, true, &literal, error));
    if (!literal.is_regular) {
        return MLPC_OK;
    }
    table_survey quoted;
    MLPC_TRY(survey_table(layout, false, &quoted, error));
    /* A program that quotes cells would have quoted the one with the bare quote. */
    layout->dialect.ignores_quotes = !quoted.is_regular || quoted.saw_bare_quote;
    if (!layout->dialect.ignores_quotes && quoted.first_long_row != 0 && layout->width > 1) {
        return mlpc_fail_at(error, layout->header.name, quoted.first_long_row,
                            "a quote may open a cell of several lines or be part of the text, and "
                            "the rows differ; save the file as CSV or JSON Lines");
    }
    return MLPC_OK;
}

mlpc_status mlpc_layout_settle_one_column(mlpc_cursor text, mlpc_dialect *dialect,
                                          mlpc_error *error) {
    mlpc_rows rows;
    mlpc_rows_open(&rows, text, *dialect);
    size_t count = 0;
    size_t width = 0;
    bool is_even = true;
    bool has_more_cells = false;
    mlpc_status status = MLPC_OK;
    while (is_even && (status = mlpc_rows_next(&rows, NULL)) == MLPC_OK && rows.width > 0) {
        width = count++ == 0 ? rows.width : width;
        has_more_cells |= rows.filled > 1;
        is_even = rows.width == width && (rows.filled == 1 || !describe_row(&rows, NULL).is_padded);
    }
    mlpc_rows_close(&rows);
    dialect->is_one_column = status != MLPC_OK || !is_even || (has_more_cells && count == 1);
    return status == MLPC_ERROR_MEMORY ? mlpc_out_of_memory(error) : MLPC_OK;
}
