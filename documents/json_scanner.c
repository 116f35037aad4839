#include "documents/json_scanner.h"

#include <stdlib.h>
#include <string.h>

#define SPACE " \t\r\n"

enum {
    ESCAPE_SIZE = 6, /* a backslash, a "u" and four digits */
    HIGH_SURROGATE = 0xD800,
    LOW_SURROGATE = 0xDC00,
    SURROGATE_MASK = 0xFC00
};

/* A value that cJSON has been given. */
typedef struct parsed_value {
    cJSON *value;       /* NULL if it is not JSON */
    size_t size;        /* the bytes that it takes */
    ptrdiff_t depth;    /* of the brackets that stay open */
    size_t last_token;  /* where that begins in the copy */
    bool has_marks;     /* MLPC_JSON_NUL or MLPC_JSON_LONE_SURROGATE */
    size_t sound_lines; /* those before its fault */
    bool is_cut;        /* its only fault is that the text ends too soon */
} parsed_value;

/* The code unit of the \u escape that lies `offset` bytes into `text`, or -1. */
static long escaped_unit(mlpc_text text, size_t offset) {
    if (text.size < offset + ESCAPE_SIZE || memcmp(text.bytes + offset, "\\u", 2) != 0) {
        return -1;
    }
    char digits[5] = "";
    memcpy(digits, text.bytes + offset + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

/* Returns the escape's size, or 0 if it is cut or has bad digits, which cJSON takes for a NUL. */
static size_t copy_escape(mlpc_text text, mlpc_buffer *copy, bool *has_marks) {
    const long unit = escaped_unit(text, 0);
    const long kind = unit & SURROGATE_MASK;
    const bool is_pair = kind == HIGH_SURROGATE &&
                         (escaped_unit(text, ESCAPE_SIZE) & SURROGATE_MASK) == LOW_SURROGATE;
    if (unit == 0 || (!is_pair && (kind == HIGH_SURROGATE || kind == LOW_SURROGATE))) {
        const char mark = unit == 0 ? MLPC_JSON_NUL : MLPC_JSON_LONE_SURROGATE;
        mlpc_buffer_append(copy, &mark, 1);
        *has_marks = true;
        return ESCAPE_SIZE;
    }
    const bool is_sound = unit > 0 || (text.size >= 2 && text.bytes[1] != 'u');
    const size_t size = is_pair ? 2 * ESCAPE_SIZE : is_sound ? 2 : 0;
    mlpc_buffer_append(copy, text.bytes, size);
    return size;
}

/* Copies a word, a mark or a string's plain bytes, and returns their size. Python writes words for
 * a missing or infinite number, though JSON has none. */
static size_t copy_run(mlpc_text text, bool is_quoted, mlpc_buffer *copy) {
    static const char *const not_numbers[] = {"NaN", "Infinity", "-Infinity"};
    const char *stops = is_quoted ? "\"\\\n" : "\"{}[],:" SPACE;
    size_t size = 0;
    while (size < text.size && strchr(stops, text.bytes[size]) == NULL) {
        size++;
    }
    size += size == 0;
    bool is_null = false;
    for (size_t index = 0; !is_quoted && index < MLPC_COUNT(not_numbers); index++) {
        is_null |=
            size == strlen(not_numbers[index]) && memcmp(text.bytes, not_numbers[index], size) == 0;
    }
    mlpc_buffer_append(copy, is_null ? "null" : text.bytes, is_null ? strlen("null") : size);
    return size;
}

/* Copies up to where the value's quotes and brackets balance, or as far as it can. */
static void copy_value(mlpc_text text, mlpc_buffer *copy, parsed_value *parsed) {
    bool is_quoted = false;
    char before = '[';
    size_t size;
    do {
        const mlpc_text rest = {text.bytes + parsed->size, text.size - parsed->size};
        const char byte = rest.bytes[0];
        if (!is_quoted && byte == '{' && strchr("[,:", before) == NULL) {
            mlpc_buffer_append(copy, "{", 1); /* the next record, after one that lacks a bracket */
            parsed->depth = 0;
            return;
        }
        if (!is_quoted && strchr(SPACE, byte) == NULL) {
            before = byte;
            parsed->last_token = copy->size;
            parsed->depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
        }
        size = byte == '\0' || (is_quoted && byte == '\n') ? 0
               : byte == '\\' ? copy_escape(rest, copy, &parsed->has_marks)
                              : copy_run(rest, is_quoted, copy);
        is_quoted ^= byte == '"';
        parsed->size += size;
    } while (size > 0 && parsed->size < text.size && (is_quoted || parsed->depth > 0) &&
             parsed->depth <= CJSON_NESTING_LIMIT);
}

/* Parses the value that begins `text`, which is not empty. */
static mlpc_status parse_value(mlpc_pool *pool, mlpc_text text, parsed_value *parsed,
                               mlpc_error *error) {
    MLPC_SCOPED_BUFFER copy = {0};
    mlpc_buffer_append(&copy, "", 0);
    *parsed = (parsed_value){0};
    copy_value(text, &copy, parsed);
    MLPC_TRY(mlpc_buffer_check(&copy, error));
    const char *fault = copy.data;
    MLPC_TRY(
        mlpc_json_parse_value(pool, copy.data, copy.size + 1, true, &fault, &parsed->value, error));
    for (const char *byte = copy.data; parsed->value == NULL && byte < fault; byte++) {
        parsed->sound_lines += *byte == '\n';
    }
    /* The copy lacks an escape that was cut. */
    const size_t left = text.size - parsed->size;
    parsed->is_cut = parsed->value == NULL && parsed->depth > 0 && left < ESCAPE_SIZE &&
                     memchr(text.bytes + parsed->size, '"', left) == NULL &&
                     fault >= copy.data + parsed->last_token;
    return MLPC_OK;
}

static void skip_space(mlpc_cursor *cursor) {
    while (mlpc_cursor_accept(cursor, "\n") || mlpc_cursor_accept(cursor, " ") ||
           mlpc_cursor_accept(cursor, "\t") || mlpc_cursor_accept(cursor, MLPC_BYTE_ORDER_MARK)) {
    }
}

bool mlpc_json_begins(mlpc_cursor text) {
    skip_space(&text);
    const size_t start = text.offset;
    while (mlpc_cursor_left(&text) > 0 && strchr("{}[]", *mlpc_cursor_here(&text)) != NULL) {
        mlpc_cursor_advance(&text, 1);
        skip_space(&text);
    }
    return text.offset > start && (mlpc_cursor_left(&text) == 0 || *mlpc_cursor_here(&text) == '"');
}

mlpc_json_scanner mlpc_json_scanner_start(mlpc_cursor text) {
    skip_space(&text);
    const bool in_array = mlpc_cursor_accept(&text, "[");
    return (mlpc_json_scanner){.cursor = text, .in_array = in_array};
}

/* Moves to the next record or to the end of the text. Commas between records decide nothing, so
 * they are optional. */
static mlpc_status skip_to_record(mlpc_json_scanner *scanner, mlpc_error *error) {
    mlpc_cursor *cursor = &scanner->cursor;
    do {
        skip_space(cursor);
    } while (mlpc_cursor_accept(cursor, ","));
    if (scanner->in_array && mlpc_cursor_left(cursor) == 0) {
        return mlpc_fail_at(error, cursor->name, cursor->line,
                            "the JSON array is not closed; check that the file was not cut short");
    }
    if (scanner->in_array && mlpc_cursor_accept(cursor, "]")) {
        scanner->in_array = false;
        skip_space(cursor);
        if (mlpc_cursor_left(cursor) > 0) {
            return mlpc_fail_at(error, cursor->name, cursor->line,
                                "more follows the JSON array; give one array, or one object a "
                                "line, such as {\"text\": \"...\"}");
        }
    }
    return MLPC_OK;
}

/* Where the records of the cursor's line must end. In JSON Lines, that is with the line. */
static size_t find_limit(mlpc_cursor text) {
    const size_t start = text.offset;
    mlpc_text line;
    text.progress = NULL;
    mlpc_cursor_take_line(&text, &line);
    while (mlpc_cursor_accept(&text, "\n") || mlpc_cursor_accept(&text, MLPC_BYTE_ORDER_MARK)) {
    }
    const bool is_alone = mlpc_cursor_left(&text) == 0 || *mlpc_cursor_here(&text) == '{';
    return is_alone ? start + line.size : text.size;
}

/* The part of a line before a second record that opens with the same key, or else all of it. */
static mlpc_text before_next_record(mlpc_text line) {
    const char *colon = memchr(line.bytes, ':', line.size);
    const size_t opening = colon != NULL ? (size_t)(colon + 1 - line.bytes) : line.size;
    const char *next = memmem(line.bytes + opening, line.size - opening, line.bytes, opening);
    return next != NULL ? (mlpc_text){line.bytes, (size_t)(next - line.bytes)} : line;
}

mlpc_status mlpc_json_scanner_next(mlpc_json_scanner *scanner, mlpc_pool *pool, mlpc_error *error) {
    scanner->record = NULL;
    MLPC_TRY(skip_to_record(scanner, error));
    mlpc_cursor *cursor = &scanner->cursor;
    if (mlpc_cursor_left(cursor) == 0) {
        return MLPC_OK;
    }
    const bool begins_line = scanner->line != cursor->line;
    const bool may_be_torn = scanner->is_log && !scanner->in_array;
    scanner->line = cursor->line;
    if (begins_line) {
        scanner->limit = may_be_torn ? find_limit(*cursor) : cursor->size;
    }
    mlpc_text text = {mlpc_cursor_here(cursor), scanner->limit - cursor->offset};
    parsed_value parsed;
    mlpc_status status = parse_value(pool, text, &parsed, error);
    const size_t fault_line = scanner->line + parsed.sound_lines;
    /* A writer that is killed leaves the beginning of a record, and the next one follows on a new
     * line or at once. One joint a line, so that a long one is not searched again and again. */
    if (status == MLPC_OK && parsed.value == NULL && !parsed.is_cut && may_be_torn && begins_line) {
        text = before_next_record(text);
        status = parse_value(pool, text, &parsed, error);
    }
    if (status != MLPC_OK) {
        mlpc_error_prepend(error, "%s: line %zu: ", cursor->name, scanner->line);
        return status;
    }
    static cJSON nothing = {.type = cJSON_NULL};
    scanner->is_torn = may_be_torn && parsed.is_cut && text.bytes[0] == '{' &&
                       memchr(text.bytes, '\n', text.size) == NULL;
    scanner->record = scanner->is_torn ? &nothing : parsed.value;
    if (scanner->record == NULL) {
        return mlpc_fail_at(error, cursor->name, scanner->line,
                            "the record is not valid JSON (reading stopped at line %zu); check its "
                            "quotes, commas and brackets, or remove it",
                            fault_line);
    }
    if (parsed.has_marks && !scanner->is_log) {
        return mlpc_fail_at(error, cursor->name, scanner->line,
                            "has a NUL or half of a surrogate pair; remove it");
    }
    mlpc_cursor_advance(cursor, scanner->is_torn ? text.size : parsed.size);
    return MLPC_OK;
}

mlpc_status mlpc_json_parse_cell(mlpc_pool *pool, mlpc_text text, cJSON **value,
                                 mlpc_error *error) {
    text = mlpc_text_trim(text);
    parsed_value parsed = {0};
    MLPC_TRY(text.size > 0 ? parse_value(pool, text, &parsed, error) : MLPC_OK);
    *value = parsed.size == text.size ? parsed.value : NULL;
    return MLPC_OK;
}

mlpc_status mlpc_json_parse_cell_at(mlpc_pool *pool, const char *file, size_t line, mlpc_text text,
                                    cJSON **value, mlpc_error *error) {
    const mlpc_status status = mlpc_json_parse_cell(pool, text, value, error);
    if (status == MLPC_ERROR_INPUT) {
        mlpc_error_prepend(error, "%s: line %zu: ", file, line);
    }
    return status;
}

bool mlpc_json_finish_text(mlpc_pool *pool, mlpc_buffer *joined, mlpc_text *text) {
    const size_t size = joined->size;
    char *bytes = mlpc_buffer_finish(joined, pool);
    *text = bytes == NULL ? (mlpc_text){"", 0} : (mlpc_text){bytes, size};
    bool is_whole = true;
    for (size_t index = 0; bytes != NULL && index < size; index++) {
        if (bytes[index] == MLPC_JSON_NUL) {
            bytes[index] = '\0';
        } else if (bytes[index] == MLPC_JSON_LONE_SURROGATE) {
            bytes[index] = '?';
            is_whole = false;
        }
    }
    return is_whole;
}

bool mlpc_json_restore_text(mlpc_pool *pool, const char *string, mlpc_text *text) {
    mlpc_buffer copy = {0};
    mlpc_buffer_append(&copy, string, strlen(string));
    return mlpc_json_finish_text(pool, &copy, text);
}
