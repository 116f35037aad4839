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

/* The unread part of a value that is being copied for cJSON. */
typedef struct value_copier {
    const char *next;
    const char *end;
    mlpc_buffer *copy;
    size_t last_token; /* where it begins in the copy */
    ptrdiff_t depth;
} value_copier;

static void keep(value_copier *copier, size_t size) {
    mlpc_buffer_append(copier->copy, copier->next, size);
    copier->next += size;
}

static size_t size_left(const value_copier *copier) {
    return (size_t)(copier->end - copier->next);
}

/* How many of the next bytes are none of `stops`. */
static size_t size_before(const value_copier *copier, const char *stops) {
    size_t size = 0;
    while (size < size_left(copier) && strchr(stops, copier->next[size]) == NULL) {
        size++;
    }
    return size;
}

/* The code unit of the \u escape that lies `offset` bytes ahead, or -1. */
static long escaped_unit(const value_copier *copier, size_t offset) {
    if (size_left(copier) < offset + ESCAPE_SIZE || memcmp(copier->next + offset, "\\u", 2) != 0) {
        return -1;
    }
    char digits[5] = "";
    memcpy(digits, copier->next + offset + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

static bool copy_escape(value_copier *copier) {
    if (size_left(copier) >= 2 && copier->next[1] != 'u') {
        keep(copier, 2);
        return true;
    }
    const long unit = escaped_unit(copier, 0);
    if (unit < 0) {
        return false; /* cJSON would take bad digits for a NUL */
    }
    const long kind = unit & SURROGATE_MASK;
    if (kind == HIGH_SURROGATE &&
        (escaped_unit(copier, ESCAPE_SIZE) & SURROGATE_MASK) == LOW_SURROGATE) {
        keep(copier, (size_t)2 * ESCAPE_SIZE);
    } else if (unit == 0 || kind == HIGH_SURROGATE || kind == LOW_SURROGATE) {
        const char mark = unit == 0 ? MLPC_JSON_NUL : MLPC_JSON_LONE_SURROGATE;
        mlpc_buffer_append(copier->copy, &mark, 1);
        copier->next += ESCAPE_SIZE;
    } else {
        keep(copier, ESCAPE_SIZE);
    }
    return true;
}

static bool copy_string(value_copier *copier) {
    keep(copier, 1);
    do {
        keep(copier, size_before(copier, "\"\\\n"));
        if (size_left(copier) > 0 && *copier->next == '"') {
            keep(copier, 1);
            return true;
        }
    } while (size_left(copier) > 0 && *copier->next == '\\' && copy_escape(copier));
    return false;
}

/* Python writes these for a missing or infinite number, though JSON has no such words. */
static void copy_word(value_copier *copier, size_t size) {
    static const char *const not_numbers[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t index = 0; index < MLPC_COUNT(not_numbers); index++) {
        if (size == strlen(not_numbers[index]) &&
            memcmp(copier->next, not_numbers[index], size) == 0) {
            mlpc_buffer_append(copier->copy, "null", strlen("null"));
            copier->next += size;
            return;
        }
    }
    keep(copier, size);
}

/* Drops the comma that hand-edited files leave before a closing bracket. */
static void copy_comma(value_copier *copier) {
    const char *next = copier->next + 1;
    while (next < copier->end && strchr(SPACE, *next) != NULL) {
        next++;
    }
    if (next < copier->end && (*next == '}' || *next == ']')) {
        copier->next++;
    } else {
        keep(copier, 1);
    }
}

/* Copies up to where the value's brackets balance, or as far as it can. cJSON judges the rest. */
static void copy_value(value_copier *copier) {
    char before = '[';
    do {
        const char byte = *copier->next;
        if (byte == '{' && strchr("[,:", before) == NULL) {
            keep(copier, 1); /* the next record, after one that lacks a bracket */
            return;
        }
        if (strchr(SPACE, byte) == NULL) {
            before = byte;
            copier->last_token = copier->copy->size;
        }
        const size_t word_size = size_before(copier, "\"{}[],:" SPACE);
        if (word_size > 0) {
            copy_word(copier, word_size);
        } else if (byte == ',') {
            copy_comma(copier);
        } else if (byte != '"') {
            copier->depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
            keep(copier, 1);
        } else if (!copy_string(copier)) {
            return;
        }
    } while (copier->depth > 0 && copier->depth <= CJSON_NESTING_LIMIT && size_left(copier) > 0);
}

/* Of a value that was parsed. */
typedef struct value_extent {
    size_t size;       /* the bytes that it takes */
    const char *fault; /* if it is not JSON, the place in the copy where that showed */
    bool is_cut;       /* and nothing is wrong but that the text ends too soon */
} value_extent;

/* Parses the value that begins `text`, which is not empty. */
static mlpc_status parse_value(mlpc_text text, mlpc_buffer *copy, value_extent *extent,
                               cJSON **value, mlpc_error *error) {
    mlpc_buffer_truncate(copy, 0);
    value_copier copier = {.next = text.bytes, .end = text.bytes + text.size, .copy = copy};
    copy_value(&copier);
    *extent = (value_extent){.size = (size_t)(copier.next - text.bytes), .fault = copy->data};
    MLPC_TRY(mlpc_buffer_check(copy, error));
    MLPC_TRY(mlpc_json_parse_value(copy->data, copy->size + 1, true, &extent->fault, value, error));
    /* The copy lacks an escape that was cut. */
    const bool has_ended =
        size_left(&copier) < ESCAPE_SIZE && memchr(copier.next, '"', size_left(&copier)) == NULL;
    extent->is_cut = *value == NULL && copier.depth > 0 && has_ended &&
                     extent->fault >= copy->data + copier.last_token;
    return MLPC_OK;
}

static void skip_space(mlpc_cursor *cursor) {
    while (mlpc_cursor_accept(cursor, "\n") || mlpc_cursor_accept(cursor, " ") ||
           mlpc_cursor_accept(cursor, "\t") || mlpc_cursor_accept(cursor, MLPC_BYTE_ORDER_MARK)) {
    }
}

char mlpc_json_first_byte(mlpc_cursor text) {
    skip_space(&text);
    return *(mlpc_cursor_left(&text) == 0 ? "" : mlpc_cursor_here(&text));
}

void mlpc_json_scanner_open(mlpc_json_scanner *scanner, mlpc_cursor text) {
    skip_space(&text);
    const bool in_array = mlpc_cursor_accept(&text, "[");
    *scanner = (mlpc_json_scanner){.cursor = text, .in_array = in_array};
}

void mlpc_json_scanner_close(mlpc_json_scanner *scanner) {
    cJSON_Delete(scanner->record);
    mlpc_buffer_free(&scanner->copy);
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

static mlpc_status refuse_record(const mlpc_json_scanner *scanner, const char *fault,
                                 mlpc_error *error) {
    size_t fault_line = scanner->line;
    for (const char *byte = scanner->copy.data; byte < fault; byte++) {
        fault_line += *byte == '\n';
    }
    const mlpc_status status =
        mlpc_fail_at(error, scanner->cursor.name, scanner->line, "the record is not valid JSON");
    if (fault_line > scanner->line) {
        mlpc_error_append(error, " (reading stopped at line %zu)", fault_line);
    }
    mlpc_error_append(error, "; check its quotes, commas and brackets, or remove it");
    return status;
}

/* The part of a line before a second record that opens with the same key, or else all of it. */
static mlpc_text before_next_record(mlpc_text line) {
    const char *colon = memchr(line.bytes, ':', line.size);
    const size_t opening = colon != NULL ? (size_t)(colon + 1 - line.bytes) : line.size;
    const char *next = memmem(line.bytes + opening, line.size - opening, line.bytes, opening);
    return next != NULL ? (mlpc_text){line.bytes, (size_t)(next - line.bytes)} : line;
}

/* Steps over `stump`, at the cursor, if it is the beginning of a record and no more. */
static mlpc_status take_stump(mlpc_json_scanner *scanner, mlpc_text stump, mlpc_error *error) {
    mlpc_buffer copy = {0};
    value_extent extent;
    cJSON *value = NULL;
    const mlpc_status status = parse_value(stump, &copy, &extent, &value, NULL);
    mlpc_buffer_free(&copy);
    cJSON_Delete(value);
    scanner->is_torn = status == MLPC_OK && extent.is_cut;
    if (scanner->is_torn) {
        scanner->record = cJSON_CreateNull();
        mlpc_cursor_advance(&scanner->cursor, stump.size);
    }
    const bool lacks_memory =
        status == MLPC_ERROR_MEMORY || (scanner->is_torn && scanner->record == NULL);
    return lacks_memory ? mlpc_out_of_memory(error) : MLPC_OK;
}

/* A writer that is killed leaves the beginning of a record, and the next one follows on a new
 * line or, where files were joined, at once. Steps over such a beginning. */
static mlpc_status take_torn_line(mlpc_json_scanner *scanner, bool may_be_joined,
                                  mlpc_error *error) {
    mlpc_cursor after = scanner->cursor;
    after.progress = NULL;
    mlpc_text line;
    mlpc_cursor_take_line(&after, &line);
    while (mlpc_cursor_accept(&after, "\n") || mlpc_cursor_accept(&after, MLPC_BYTE_ORDER_MARK)) {
    }
    if (line.bytes[0] != '{' ||
        (mlpc_cursor_left(&after) > 0 && *mlpc_cursor_here(&after) != '{')) {
        return MLPC_OK;
    }
    MLPC_TRY(take_stump(scanner, line, error));
    return scanner->is_torn || !may_be_joined
               ? MLPC_OK
               : take_stump(scanner, before_next_record(line), error);
}

mlpc_status mlpc_json_scanner_next(mlpc_json_scanner *scanner, mlpc_error *error) {
    cJSON_Delete(scanner->record);
    scanner->record = NULL;
    scanner->is_torn = false;
    MLPC_TRY(skip_to_record(scanner, error));
    mlpc_cursor *cursor = &scanner->cursor;
    const mlpc_text rest = {mlpc_cursor_here(cursor), mlpc_cursor_left(cursor)};
    if (rest.size == 0) {
        return MLPC_OK;
    }
    scanner->line = cursor->line;
    /* Otherwise each of a run of torn lines would search the same text again. */
    MLPC_TRY(cursor->offset < scanner->searched ? take_torn_line(scanner, false, error) : MLPC_OK);
    if (scanner->is_torn) {
        return MLPC_OK;
    }
    value_extent extent;
    const mlpc_status status = parse_value(rest, &scanner->copy, &extent, &scanner->record, error);
    if (scanner->record != NULL) {
        mlpc_cursor_advance(cursor, extent.size);
        return MLPC_OK;
    }
    if (scanner->takes_torn_lines && !scanner->in_array && status != MLPC_ERROR_MEMORY) {
        scanner->searched = cursor->offset + extent.size;
        /* One joint a line, so that a long one is not searched again and again. */
        const bool begins_line = cursor->offset == 0 || rest.bytes[-1] == '\n';
        MLPC_TRY(take_torn_line(scanner, begins_line, error));
    }
    if (scanner->is_torn) {
        return MLPC_OK;
    }
    if (status != MLPC_OK) {
        mlpc_error_prepend(error, "%s: line %zu: ", cursor->name, scanner->line);
        return status;
    }
    return refuse_record(scanner, extent.fault, error);
}

static void delete_value(void *value) {
    cJSON_Delete(value);
}

mlpc_status mlpc_json_scanner_take(mlpc_json_scanner *scanner, mlpc_pool *pool, cJSON **record,
                                   mlpc_error *error) {
    MLPC_TRY(mlpc_json_scanner_next(scanner, error));
    *record = scanner->record != NULL ? mlpc_pool_adopt(pool, scanner->record, delete_value) : NULL;
    scanner->record = NULL;
    MLPC_TRY(mlpc_pool_check(pool, error));
    const char marks[] = {MLPC_JSON_NUL, MLPC_JSON_LONE_SURROGATE, '\0'};
    if (*record != NULL && strpbrk(scanner->copy.data, marks) != NULL) {
        return mlpc_fail_at(error, scanner->cursor.name, scanner->line,
                            "has a NUL or half of a surrogate pair; remove it");
    }
    return MLPC_OK;
}

mlpc_status mlpc_json_parse_cell(mlpc_pool *pool, mlpc_text text, cJSON **value,
                                 mlpc_error *error) {
    text = mlpc_text_trim(text);
    mlpc_buffer copy = {0};
    value_extent extent = {0};
    cJSON *parsed = NULL;
    const mlpc_status status =
        text.size == 0 ? MLPC_OK : parse_value(text, &copy, &extent, &parsed, error);
    mlpc_buffer_free(&copy);
    if (parsed != NULL) {
        parsed = mlpc_pool_adopt(pool, parsed, delete_value);
    }
    *value = extent.size == text.size ? parsed : NULL;
    MLPC_TRY(status);
    return mlpc_pool_check(pool, error);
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
