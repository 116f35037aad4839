#include "documents/documents.h"

#include "documents/format.h"
#include "documents/json_records.h"
#include "documents/source.h"
#include "documents/table.h"

static mlpc_status visit_lines(const mlpc_reading *reading, mlpc_buffer *copy, mlpc_error *error) {
    mlpc_cursor cursor = reading->text;
    cursor.progress = reading->progress;
    mlpc_text line;
    for (size_t number = cursor.line; mlpc_cursor_take_line(&cursor, &line); number++) {
        if (mlpc_text_is_blank(line)) {
            continue;
        }
        mlpc_buffer_truncate(copy, 0);
        mlpc_buffer_append(copy, line.bytes, line.size);
        MLPC_TRY(mlpc_buffer_check(copy, error));
        mlpc_document document = mlpc_reading_document(reading, number);
        document.form = MLPC_DOCUMENT_TEXT;
        document.text = (mlpc_text){copy->data, copy->size};
        MLPC_TRY(reading->visit(reading->context, &document, error));
    }
    return MLPC_OK;
}

static mlpc_status read_lines(const mlpc_reading *reading, mlpc_error *error) {
    const char *file = reading->text.name;
    MLPC_FAIL_IF(reading->fields.group_by != NULL, error, MLPC_ERROR_INPUT,
                 "%s: is plain text, which has no field named %s; leave out --group-by, or give "
                 "CSV or JSON Lines",
                 file, reading->fields.group_by);
    /* Not a failure: the flag may be meant for another of the command's files. */
    if (reading->fields.column != NULL) {
        mlpc_progress_note(reading->progress,
                           "%s: has no column named %s; reading it as plain text, one document a "
                           "line",
                           file, reading->fields.column);
    }
    mlpc_buffer copy = {0};
    const mlpc_status status = visit_lines(reading, &copy, error);
    mlpc_buffer_free(&copy);
    return status;
}

static mlpc_status read_documents(mlpc_pool *pool, mlpc_reading *reading, mlpc_error *error) {
    MLPC_TRY(
        mlpc_source_open(pool, reading->path, reading->fields.encoding, &reading->text, error));
    mlpc_file_format format;
    mlpc_layout layout;
    MLPC_TRY(mlpc_file_format_detect(reading, &format, &layout, error));
    switch (format) {
    case MLPC_FORMAT_JSON:
        return mlpc_json_records_read(reading, error);
    case MLPC_FORMAT_TABLE:
        return mlpc_rows_read_documents(reading, layout, error);
    default:
        return read_lines(reading, error);
    }
}

mlpc_status mlpc_documents_read(const char *path, const mlpc_document_fields *fields,
                                const mlpc_progress *progress, mlpc_document_visitor visit,
                                void *context, mlpc_error *error) {
    mlpc_reading reading = {.path = path, .progress = progress, .visit = visit, .context = context};
    if (fields != NULL) {
        reading.fields = *fields;
    }
    mlpc_pool pool = {0};
    const mlpc_status status = read_documents(&pool, &reading, error);
    mlpc_pool_clear(&pool);
    return status;
}
