#include "documents/documents.h"

#include <string.h>
#include <strings.h>

#include "documents/compression.h"
#include "documents/json_records.h"
#include "documents/json_scanner.h"
#include "documents/record.h"
#include "documents/source.h"
#include "documents/table.h"
#include "hub/dataset.h"

typedef enum file_format { FORMAT_UNKNOWN, FORMAT_LINES, FORMAT_TABLE, FORMAT_JSON } file_format;

typedef struct file_extension {
    const char *suffix;
    file_format format;
    char delimiter;
} file_extension;

static file_extension find_extension(const char *path) {
    static const file_extension known[] = {
        {".csv", FORMAT_TABLE, ','},  {".tsv", FORMAT_TABLE, '\t'}, {".tab", FORMAT_TABLE, '\t'},
        {".json", FORMAT_JSON, ','},  {".jsonl", FORMAT_JSON, ','}, {".ndjson", FORMAT_JSON, ','},
        {".txt", FORMAT_LINES, '\t'}, {".raw", FORMAT_LINES, '\t'}, {".text", FORMAT_LINES, '\t'},
        {".md", FORMAT_LINES, '\t'},
    };
    const mlpc_path inner =
        mlpc_path_format("%.*s", (int)mlpc_uncompressed_name_length(path), path);
    const char *suffix = strrchr(inner.text, '.');
    for (size_t index = 0; suffix != NULL && index < MLPC_COUNT(known); index++) {
        if (strcasecmp(suffix, known[index].suffix) == 0) {
            return known[index];
        }
    }
    return (file_extension){"", FORMAT_UNKNOWN, ','};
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
    MLPC_SCOPED_BUFFER copy = {0};
    mlpc_cursor cursor = reading->text;
    cursor.progress = reading->progress;
    mlpc_text line;
    for (size_t number = cursor.line; mlpc_cursor_take_line(&cursor, &line); number++) {
        if (mlpc_text_is_blank(line)) {
            continue;
        }
        mlpc_buffer_truncate(&copy, 0);
        mlpc_buffer_append(&copy, line.bytes, line.size);
        MLPC_TRY(mlpc_buffer_check(&copy, error));
        mlpc_document document = mlpc_reading_document(reading, number);
        document.form = MLPC_DOCUMENT_TEXT;
        document.text = (mlpc_text){copy.data, copy.size};
        MLPC_TRY(reading->visit(reading->context, &document, error));
    }
    return MLPC_OK;
}

/* Under title rows, a header may be known only by a log's field, or by a nested one's column. */
static mlpc_status find_log_header(const mlpc_reading *reading, char delimiter, mlpc_layout *layout,
                                   mlpc_error *error) {
    const char *column = reading->fields.column;
    const char *name = column != NULL ? column : mlpc_log_field(0);
    for (size_t next = 1; name != NULL && !layout->has_field && layout->width > 1; next++) {
        const mlpc_path head = mlpc_path_format("%.*s", (int)strcspn(name, "."), name);
        mlpc_layout other;
        MLPC_TRY(mlpc_layout_guess(reading->text, head.text, delimiter, &other, error));
        if (other.has_field && other.looks_like_names) {
            *layout = other;
        }
        name = column != NULL ? NULL : mlpc_log_field(next);
    }
    return MLPC_OK;
}

static mlpc_status read_documents(const mlpc_reading *reading, mlpc_error *error) {
    const file_extension extension = find_extension(reading->path);
    const bool is_unnamed = extension.format == FORMAT_UNKNOWN;
    const bool begins_as_json = mlpc_json_begins(reading->text);
    if (reading->is_parquet || extension.format == FORMAT_JSON || (is_unnamed && begins_as_json)) {
        return mlpc_json_records_read(reading, error);
    }
    const char *file = reading->text.name;
    MLPC_FAIL_IF(extension.format == FORMAT_TABLE && begins_as_json, error, MLPC_ERROR_INPUT,
                 "%s: holds JSON, but is named as a table; end its name with .jsonl", file);
    const char *column = reading->fields.column;
    mlpc_layout layout;
    MLPC_TRY(mlpc_layout_guess(reading->text, column, extension.delimiter, &layout, error));
    const bool has_header = layout.has_field && layout.title_count == 0 && layout.looks_like_names;
    /* A single line of prose may be the very word that --column gives. */
    const bool is_stray_word = layout.width == 1 && layout.title_count > 0;
    /* Spreadsheets save tables as .txt, and a pipe has no name at all. */
    const bool is_table =
        column != NULL ? is_unnamed || (layout.has_field && !is_stray_word && !begins_as_json)
                       : is_unnamed && has_header;
    if (extension.format == FORMAT_TABLE || is_table) {
        MLPC_TRY(find_log_header(reading, extension.delimiter, &layout, error));
        return mlpc_rows_read_documents(reading, layout, error);
    }
    if (begins_as_json || (layout.has_field && layout.width > 1)) {
        mlpc_progress_note(
            reading->progress, "%s: reading each line as a document; if it is %s", file,
            begins_as_json ? "JSON, end its name with .jsonl" : "a table, give --column");
    }
    return read_lines(reading, error);
}

/* `reading` has the file's name, and `place` is where it lies. */
static mlpc_status read_file(mlpc_reading reading, const char *place, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_source source;
    MLPC_TRY(mlpc_source_open(&pool, place, reading.path, reading.fields.encoding, &source, error));
    reading.text = source.text;
    reading.is_parquet = source.is_parquet;
    return read_documents(&reading, error);
}

mlpc_status mlpc_documents_read(const char *path, const mlpc_document_fields *fields,
                                const mlpc_progress *progress, mlpc_document_visitor visit,
                                void *context, mlpc_error *error) {
    mlpc_reading reading = {.path = path, .progress = progress, .visit = visit, .context = context};
    if (fields != NULL) {
        reading.fields = *fields;
    }
    if (!mlpc_is_hub_address(path)) {
        return read_file(reading, path, error);
    }
    MLPC_SCOPED_POOL pool = {0};
    mlpc_dataset_files files;
    MLPC_TRY(mlpc_dataset_locate(&pool, path, progress, &files, error));
    for (size_t index = 0; index < files.count; index++) {
        reading.path = files.items[index].address;
        MLPC_TRY(read_file(reading, files.items[index].path, error));
    }
    return MLPC_OK;
}
