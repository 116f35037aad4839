#include "documents/table.h"

#include <string.h>

#include "base/size.h"
#include "documents/answers.h"
#include "documents/conversation.h"
#include "documents/fields.h"
#include "documents/images.h"
#include "documents/record.h"
#include "documents/values.h"

#define NO_COLUMN SIZE_MAX

enum { SURVEYED_ROWS = 1000 };

typedef struct table_reader {
    const mlpc_reading *reading;
    mlpc_layout layout;
    mlpc_rows header; /* stays on the header row */
    mlpc_rows rows;
    const char *field;
    mlpc_record_shape shape; /* has a field if each row is read as a record */
    size_t column;
    size_t group_column;
    size_t image_column;
    size_t short_row_count;
    size_t first_short_line;
} table_reader;

static mlpc_status find_column(const mlpc_rows *header, const char *wanted, size_t *column,
                               mlpc_error *error) {
    mlpc_column_search search = {.wanted = wanted};
    *column = NO_COLUMN;
    for (size_t index = 0; index < header->width; index++) {
        if (mlpc_column_offer(&search, mlpc_rows_cell(header, index).bytes)) {
            *column = index;
        }
    }
    if (search.match_count > 1) {
        return mlpc_fail_at(error, header->start.name, header->start.line,
                            "%zu columns are named %s; rename or remove all but one",
                            search.match_count, wanted);
    }
    return MLPC_OK;
}

static mlpc_status refuse_header(const mlpc_rows *header, const char *wanted, const char *flag,
                                 mlpc_error *error) {
    mlpc_column_list names = {0};
    for (size_t index = 0; index < header->width; index++) {
        mlpc_column_list_add(&names, mlpc_rows_cell(header, index).bytes);
    }
    return mlpc_fail_at(error, header->start.name, header->start.line,
                        "no column is named %s (columns: %s); choose one with %s", wanted,
                        names.text, flag);
}

static mlpc_status refuse_doubtful(const table_reader *table, mlpc_error *error) {
    const mlpc_cursor *start = &table->header.start;
    return mlpc_fail_at(error, start->name, start->line,
                        "has the word \"%s\", and may be the header or a row of data; confirm the "
                        "header with --column %s, or else put a header row on the first line",
                        table->field, table->field);
}

static mlpc_status choose_column(table_reader *table, mlpc_error *error) {
    const mlpc_rows *header = &table->header;
    const char *column = table->reading->fields.column;
    for (size_t rank = 0; (table->field = mlpc_column_candidate(column, rank)) != NULL; rank++) {
        MLPC_TRY(find_column(header, table->field, &table->column, error));
        if (table->column != NO_COLUMN) {
            return table->layout.may_be_data ? refuse_doubtful(table, error) : MLPC_OK;
        }
    }
    const bool is_only = column == NULL && header->width == 1;
    if (is_only && table->layout.title_count == 0 &&
        mlpc_column_names_text(mlpc_rows_cell(header, 0).bytes)) {
        table->column = 0;
        table->field = mlpc_rows_cell(header, 0).bytes;
        mlpc_progress_note(table->reading->progress, "%s: reading its only column, \"%s\"",
                           header->start.name, table->field);
        return MLPC_OK;
    }
    const mlpc_status status =
        refuse_header(header, column != NULL ? column : MLPC_USUAL_FIELDS, "--column", error);
    if (is_only || !table->layout.looks_like_names) {
        mlpc_error_append(error, ", add a header row or, for one document a line, name the file "
                                 "*.txt");
    }
    return status;
}

static mlpc_status choose_group_column(table_reader *table, mlpc_error *error) {
    const char *group_by = table->reading->fields.group_by;
    table->group_column = NO_COLUMN;
    if (group_by == NULL) {
        return MLPC_OK;
    }
    MLPC_TRY(find_column(&table->header, group_by, &table->group_column, error));
    return table->group_column != NO_COLUMN
               ? MLPC_OK
               : refuse_header(&table->header, group_by, "--group-by", error);
}

/* The row as an object of strings, which borrows them; or NULL, with the pool marked failed. */
static const cJSON *as_record(mlpc_pool *pool, const table_reader *table, const mlpc_rows *rows) {
    const size_t width = mlpc_min(table->header.width, rows->width);
    cJSON *record = MLPC_NEW(pool, cJSON, width + 1);
    if (record == NULL) {
        return NULL;
    }
    *record = (cJSON){.type = cJSON_Object};
    for (size_t index = width; index-- > 0;) {
        /* add_images reads those cells, which have rules of their own. */
        if (index != table->image_column) {
            record[index + 1] =
                (cJSON){.type = cJSON_String,
                        .next = record->child,
                        .string = (char *)mlpc_rows_cell(&table->header, index).bytes,
                        .valuestring = (char *)mlpc_rows_cell(rows, index).bytes};
            record->child = &record[index + 1];
        }
    }
    return record;
}

/* Where the header lacks a column, the first rows may have it within their JSON, or be a log's.
 * `refusal` changes if they have the documents' field but not the group's. */
static mlpc_status survey_rows(table_reader *table, mlpc_error *refusal, mlpc_error *error) {
    const mlpc_document_fields *fields = &table->reading->fields;
    mlpc_field_survey survey = mlpc_survey_start(fields);
    mlpc_rows rows;
    mlpc_rows_open(&rows, table->header.cursor, table->layout.dialect);
    mlpc_status status = MLPC_OK;
    for (size_t count = 0; status == MLPC_OK && count < SURVEYED_ROWS &&
                           (status = mlpc_rows_next(&rows, NULL)) == MLPC_OK && rows.width > 0;
         count++) {
        MLPC_SCOPED_POOL pool = {0};
        const cJSON *record = as_record(&pool, table, &rows);
        status =
            record != NULL ? mlpc_survey_add(&survey, fields, record, NULL) : MLPC_ERROR_MEMORY;
    }
    mlpc_rows_close(&rows);
    if (survey.rank != SIZE_MAX) {
        mlpc_survey_choose(&survey, table->reading, &table->shape,
                           table->column == NO_COLUMN ? refusal : NULL);
    }
    return status == MLPC_ERROR_MEMORY ? mlpc_out_of_memory(error) : MLPC_OK;
}

static mlpc_status choose_columns(table_reader *table, mlpc_error *error) {
    mlpc_error refusal = {0};
    mlpc_status status = choose_column(table, &refusal);
    status = status == MLPC_OK ? choose_group_column(table, &refusal) : status;
    if (status == MLPC_OK) {
        /* Beside a flattened "request.messages", the other fields have such names too. */
        table->shape.field = strchr(table->field, '.') != NULL ? table->field : NULL;
        return MLPC_OK;
    }
    const bool is_absent = table->column == NO_COLUMN || table->group_column == NO_COLUMN;
    MLPC_TRY(is_absent ? survey_rows(table, &refusal, error) : MLPC_OK);
    MLPC_FAIL_IF(table->shape.field == NULL, error, status, "%s", refusal.message);
    return MLPC_OK;
}

/* Empty cells beyond the header are a spreadsheet's padding, unless a cell begins with the space
 * that follows a comma in a sentence: then the row has been pushed along. */
static bool has_extra_cells(const table_reader *table) {
    const mlpc_rows *rows = &table->rows;
    for (size_t index = 1; index < rows->width && rows->width > table->header.width; index++) {
        const mlpc_text cell = mlpc_rows_cell(rows, index);
        if (!mlpc_text_is_blank(cell) && (index >= table->header.width || cell.bytes[0] == ' ')) {
            return true;
        }
    }
    return false;
}

static mlpc_status check_width(table_reader *table, mlpc_error *error) {
    const mlpc_rows *rows = &table->rows;
    if (rows->width < table->header.filled && table->short_row_count++ == 0) {
        table->first_short_line = rows->start.line;
    }
    if (!has_extra_cells(table)) {
        return MLPC_OK;
    }
    const char delimiter = table->layout.dialect.delimiter;
    const mlpc_status status = mlpc_fail_at(
        error, rows->start.name, rows->start.line,
        "the row has %zu cells but the header has %zu; put quotes around text that contains %s",
        rows->width, table->header.width,
        delimiter == ','    ? "a comma"
        : delimiter == '\t' ? "a tab"
                            : "the delimiter");
    if (table->header.width == 1) {
        mlpc_error_append(error, ", or name every column in the header");
    }
    return status;
}

/* Files that were joined with cat repeat their header. */
static bool repeats_header(const table_reader *table) {
    const mlpc_buffer *names = &table->header.cells;
    const mlpc_buffer *cells = &table->rows.cells;
    return table->header.width > 1 && cells->size == names->size &&
           memcmp(cells->data, names->data, names->size) == 0;
}

/* Markdown and database shells draw a line under the header. */
static bool is_rule(const table_reader *table) {
    const mlpc_rows *rows = &table->rows;
    bool is_drawn = rows->start.line == table->header.start.line + 1;
    for (size_t index = 0; index < rows->width && is_drawn; index++) {
        const mlpc_text cell = mlpc_text_trim(mlpc_rows_cell(rows, index));
        is_drawn = cell.size != 1 && strspn(cell.bytes, "-:+") == cell.size;
    }
    return is_drawn;
}

/* The cell has one image, or a JSON list of them. A number only counts some that are not given. */
static mlpc_status add_images(mlpc_pool *pool, mlpc_text cell, mlpc_document *document,
                              mlpc_error *error) {
    const char *reference = mlpc_pool_format(pool, "%.*s", (int)cell.size, cell.bytes);
    MLPC_TRY(mlpc_pool_check(pool, error));
    const bool is_count = strspn(reference, "0123456789.") == cell.size;
    cJSON *list = NULL;
    MLPC_TRY(reference[0] == '['
                 ? mlpc_json_parse_cell_at(pool, document->path, document->line, cell, &list, error)
                 : MLPC_OK);
    const char *fault = list != NULL ? mlpc_document_add_images(pool, list, document)
                        : !is_count  ? mlpc_document_add_image(pool, reference, document)
                                     : NULL;
    return mlpc_document_finish_images(pool, fault, document, error);
}

static mlpc_status add_side_fields(mlpc_pool *pool, const table_reader *table,
                                   mlpc_document *document, mlpc_error *error) {
    for (mlpc_side_field side = 0;
         side < MLPC_SIDE_FIELD_COUNT && document->form == MLPC_DOCUMENT_MESSAGES; side++) {
        size_t column;
        MLPC_TRY(find_column(&table->header, mlpc_side_field_name(side), &column, error));
        const cJSON cell = {.type = cJSON_String,
                            .valuestring = (char *)mlpc_rows_cell(&table->rows, column).bytes};
        mlpc_document_set_side_field(pool, side, &cell, document);
    }
    const cJSON *record =
        document->form == MLPC_DOCUMENT_MESSAGES ? as_record(pool, table, &table->rows) : NULL;
    if (record != NULL) {
        mlpc_document_add_answer(pool, &(mlpc_field){.parents = {record}, .depth = 1}, document);
    }
    return MLPC_OK;
}

static mlpc_status read_cells(mlpc_pool *pool, const table_reader *table, mlpc_document *document,
                              mlpc_error *error) {
    const mlpc_rows *rows = &table->rows;
    if (table->shape.field != NULL) {
        const cJSON *record = as_record(pool, table, rows);
        MLPC_TRY(mlpc_pool_check(pool, error));
        return mlpc_record_read(pool, table->reading, table->shape, record, document, error);
    }
    document->group = mlpc_rows_cell(rows, table->group_column);
    if (table->column >= rows->width) {
        mlpc_document_set_unusable(document, MLPC_MISSING_FIELD);
        return MLPC_OK;
    }
    MLPC_TRY(mlpc_document_set_cell(pool, rows->start.name, table->field,
                                    mlpc_rows_cell(rows, table->column), document, error));
    return add_side_fields(pool, table, document, error);
}

static mlpc_status visit_row(mlpc_pool *pool, const table_reader *table, mlpc_error *error) {
    const mlpc_reading *reading = table->reading;
    const mlpc_rows *rows = &table->rows;
    mlpc_document document = mlpc_reading_document(reading, rows->start.line);
    MLPC_TRY(read_cells(pool, table, &document, error));
    MLPC_TRY(add_images(pool, mlpc_text_trim(mlpc_rows_cell(rows, table->image_column)), &document,
                        error));
    return reading->visit(reading->context, &document, error);
}

static mlpc_status visit_rows(table_reader *table, mlpc_error *error) {
    for (;;) {
        MLPC_TRY(mlpc_rows_next(&table->rows, error));
        if (table->rows.width == 0) {
            return MLPC_OK;
        }
        if (!repeats_header(table) && !is_rule(table)) {
            MLPC_TRY(check_width(table, error));
            MLPC_SCOPED_POOL pool = {0};
            MLPC_TRY(visit_row(&pool, table, error));
        }
    }
}

static mlpc_status read_table(table_reader *table, mlpc_error *error) {
    const mlpc_progress *progress = table->reading->progress;
    const char *file = table->reading->text.name;
    MLPC_TRY(mlpc_rows_next(&table->header, error));
    if (table->header.width == 0) {
        return MLPC_OK;
    }
    MLPC_TRY(choose_columns(table, error));
    MLPC_TRY(find_column(&table->header, "image", &table->image_column, error));
    if (table->image_column == NO_COLUMN) {
        MLPC_TRY(find_column(&table->header, "images", &table->image_column, error));
        if (table->image_column != NO_COLUMN) {
            mlpc_progress_note(progress,
                               "%s: its column `images` is taken to name each row's images; rename "
                               "it if it does not",
                               file);
        }
    }
    if (table->layout.title_count > 0) {
        mlpc_progress_note(progress, "%s: taking line %zu as the header and skipping what is above",
                           file, table->header.start.line);
    }
    mlpc_dialect dialect = table->layout.dialect;
    MLPC_TRY(table->header.width == 1
                 ? mlpc_layout_settle_one_column(table->header.cursor, &dialect, error)
                 : MLPC_OK);
    mlpc_rows_open(&table->rows, table->header.cursor, dialect);
    table->rows.cursor.progress = progress;
    const mlpc_status status = visit_rows(table, error);
    mlpc_rows_close(&table->rows);
    if (status == MLPC_OK && table->short_row_count > 0) {
        mlpc_progress_note(progress,
                           "%s: line %zu has fewer cells than the header (rows like it: %zu); if "
                           "a text goes on over several lines, put quotes around it",
                           file, table->first_short_line, table->short_row_count);
    }
    return status;
}

mlpc_status mlpc_rows_read_documents(const mlpc_reading *reading, mlpc_layout layout,
                                     mlpc_error *error) {
    MLPC_TRY(mlpc_layout_settle_quotes(&layout, error));
    table_reader table = {.reading = reading, .layout = layout, .image_column = NO_COLUMN};
    mlpc_rows_open(&table.header, layout.header, layout.dialect);
    const mlpc_status status = read_table(&table, error);
    mlpc_rows_close(&table.header);
    return status;
}
