#include "documents/format.h"

#include <string.h>
#include <strings.h>

#include "documents/json_records.h"
#include "documents/json_scanner.h"

typedef struct file_extension {
    const char *suffix;
    mlpc_file_format format;
    char delimiter;
} file_extension;

static file_extension find_extension(const char *path) {
    static const file_extension known[] = {
        {".csv", MLPC_FORMAT_TABLE, ','},   {".tsv", MLPC_FORMAT_TABLE, '\t'},
        {".tab", MLPC_FORMAT_TABLE, '\t'},  {".json", MLPC_FORMAT_JSON, ','},
        {".jsonl", MLPC_FORMAT_JSON, ','},  {".ndjson", MLPC_FORMAT_JSON, ','},
        {".txt", MLPC_FORMAT_LINES, '\t'},  {".raw", MLPC_FORMAT_LINES, '\t'},
        {".text", MLPC_FORMAT_LINES, '\t'}, {".md", MLPC_FORMAT_LINES, '\t'},
    };
    const char *suffix = strrchr(path, '.');
    for (size_t index = 0; suffix != NULL && index < MLPC_COUNT(known); index++) {
        if (strcasecmp(suffix, known[index].suffix) == 0) {
            return known[index];
        }
    }
    return (file_extension){"", MLPC_FORMAT_UNKNOWN, ','};
}

static bool begins_with_record(mlpc_cursor text) {
    return mlpc_cursor_accept(&text, "{\"") || mlpc_cursor_accept(&text, "[{\"");
}

/* Whether the file opens with a whole JSON object, or with an array of objects or strings. */
static mlpc_status opens_as_json(mlpc_cursor text, bool *is_json, mlpc_error *error) {
    const char first = mlpc_json_first_byte(text);
    *is_json = false;
    if (first != '{' && first != '[') {
        return MLPC_OK;
    }
    mlpc_json_scanner scanner;
    mlpc_json_scanner_open(&scanner, text);
    scanner.takes_torn_lines = true;
    mlpc_status status;
    bool is_torn = false;
    while ((status = mlpc_json_scanner_next(&scanner, NULL)) == MLPC_OK && scanner.is_torn) {
        is_torn = true;
    }
    const char next = mlpc_json_first_byte(scanner.cursor);
    if (status == MLPC_OK && scanner.record == NULL) {
        *is_json = !is_torn; /* an empty array */
    } else if (cJSON_IsObject(scanner.record) || cJSON_IsString(scanner.record)) {
        /* Prose may quote some JSON and go on, on the same line. */
        *is_json = strchr("{,]", next) != NULL || *mlpc_cursor_here(&scanner.cursor) == '\n';
    }
    mlpc_json_scanner_close(&scanner);
    return status == MLPC_ERROR_MEMORY ? mlpc_out_of_memory(error) : MLPC_OK;
}

static mlpc_status ignore_document(void *context, const mlpc_document *document,
                                   mlpc_error *error) {
    (void)context;
    (void)document;
    (void)error;
    return MLPC_OK;
}

/* A file that is named as text is JSON only if all of it gives documents that way, or if a flag
 * names a field. */
static mlpc_status confirm_json(const mlpc_reading *reading, bool *is_json, mlpc_error *error) {
    if (reading->fields.column != NULL || reading->fields.group_by != NULL) {
        return MLPC_OK;
    }
    mlpc_reading trial = *reading;
    trial.progress = NULL;
    trial.visit = ignore_document;
    mlpc_error objection;
    const mlpc_status status = mlpc_json_records_read(&trial, &objection);
    if (status == MLPC_ERROR_MEMORY) {
        return mlpc_out_of_memory(error);
    }
    *is_json = status == MLPC_OK;
    if (!*is_json) {
        mlpc_progress_note(reading->progress, "%s: reading it as plain text, not as JSON (%s)",
                           reading->text.name, objection.message);
    }
    return MLPC_OK;
}

static bool is_table(const mlpc_layout *layout, mlpc_file_format expected, bool has_column) {
    if (layout->is_declared) {
        return true;
    }
    const bool is_grid = layout->width > 1 && layout->rows_agree && layout->looks_like_names;
    if (has_column) {
        /* A single line of prose may be the very word that --column gives. */
        const bool is_stray_word = layout->width == 1 && layout->title_count > 0;
        return is_grid || (layout->has_field && !is_stray_word) || expected == MLPC_FORMAT_UNKNOWN;
    }
    if (expected == MLPC_FORMAT_LINES) {
        return is_grid && layout->has_field;
    }
    const bool is_on_top = layout->title_count == 0 && layout->looks_like_names;
    return layout->has_field ? is_grid || is_on_top : is_grid && is_on_top;
}

/* Whether each line is one JSON string, as jq prints them. */
static mlpc_status is_quoted_lines(mlpc_cursor text, bool *is_json, mlpc_error *error) {
    mlpc_json_scanner scanner;
    mlpc_json_scanner_open(&scanner, text);
    mlpc_status status = MLPC_OK;
    *is_json = mlpc_json_first_byte(text) == '"';
    while (*is_json && mlpc_json_first_byte(scanner.cursor) != '\0') {
        status = mlpc_json_scanner_next(&scanner, NULL);
        *is_json =
            status == MLPC_OK && cJSON_IsString(scanner.record) &&
            (mlpc_cursor_left(&scanner.cursor) == 0 || *mlpc_cursor_here(&scanner.cursor) == '\n');
    }
    mlpc_json_scanner_close(&scanner);
    return status == MLPC_ERROR_MEMORY ? mlpc_out_of_memory(error) : MLPC_OK;
}

/* For a file that is no table and does not open as JSON. */
static mlpc_status choose_lines(const mlpc_reading *reading, file_extension extension,
                                const mlpc_layout *layout, mlpc_file_format *format,
                                mlpc_error *error) {
    bool is_json = false;
    if (extension.format == MLPC_FORMAT_UNKNOWN) {
        MLPC_TRY(is_quoted_lines(reading->text, &is_json, error));
    }
    *format = is_json ? MLPC_FORMAT_JSON : MLPC_FORMAT_LINES;
    if (!is_json && layout->has_field && layout->width > 1 && layout->rows_agree) {
        mlpc_progress_note(reading->progress,
                           "%s: reading each line as a document; if it is a table, give --column",
                           reading->text.name);
    }
    return MLPC_OK;
}

/* For a name that says little: spreadsheets save tables as .txt, and a pipe has no name at all. */
static mlpc_status judge_by_content(const mlpc_reading *reading, file_extension extension,
                                    mlpc_file_format *format, const mlpc_layout *layout,
                                    mlpc_error *error) {
    bool is_json;
    MLPC_TRY(opens_as_json(reading->text, &is_json, error));
    /* A broken first record must be refused, not taken for a line of text. */
    is_json |= extension.format == MLPC_FORMAT_UNKNOWN && begins_with_record(reading->text);
    if (is_json && extension.format == MLPC_FORMAT_LINES) {
        MLPC_TRY(confirm_json(reading, &is_json, error));
    }
    if (!is_json && !is_table(layout, extension.format, reading->fields.column != NULL)) {
        return choose_lines(reading, extension, layout, format, error);
    }
    *format = is_json ? MLPC_FORMAT_JSON : MLPC_FORMAT_TABLE;
    mlpc_progress_note(reading->progress, "%s: reading it as %s", reading->text.name,
                       is_json ? "JSON" : "a table with a header row");
    return MLPC_OK;
}

mlpc_status mlpc_file_format_detect(const mlpc_reading *reading, mlpc_file_format *format,
                                    mlpc_layout *layout, mlpc_error *error) {
    const file_extension extension = find_extension(reading->path);
    *format = extension.format;
    if (*format == MLPC_FORMAT_JSON) {
        return MLPC_OK;
    }
    MLPC_FAIL_IF(
        *format == MLPC_FORMAT_TABLE && begins_with_record(reading->text), error, MLPC_ERROR_INPUT,
        "%s: holds JSON, but is named as a table; end its name with .jsonl", reading->text.name);
    MLPC_TRY(mlpc_layout_guess(reading->text, reading->fields.column, extension.delimiter, layout,
                               error));
    return *format == MLPC_FORMAT_TABLE
               ? MLPC_OK
               : judge_by_content(reading, extension, format, layout, error);
}
