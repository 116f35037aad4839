#include "formats/json.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <string.h>

#include "base/buffer.h"
#include "base/files.h"
#include "base/size.h"

/* Several times the largest tokenizer.json in use. */
#define MAX_FILE_BYTES ((size_t)256 << 20)

/* A value takes cJSON about 100 bytes, however few it has in the text. */
enum { MAX_VALUES = 1 << 23 };

static void delete_tree(void *root) {
    cJSON_Delete(root);
}

/* The shape of JSON text so far, which need not be valid. */
typedef struct json_outline {
    size_t values;
    ptrdiff_t depth;
    size_t members; /* of the outermost object */
    size_t offset;
} json_outline;

/* Goes to the end, or past the colon of the outermost object's member number `last`, from 1. */
static json_outline trace(const char *text, size_t size, size_t last) {
    json_outline outline = {.values = 1};
    bool is_quoted = false;
    while (outline.offset < size && outline.members < last) {
        const char byte = text[outline.offset];
        if (!is_quoted) {
            outline.values += byte == ',' || byte == '[' || byte == '{';
            outline.depth += (byte == '[' || byte == '{') - (byte == ']' || byte == '}');
            outline.members += byte == ':' && outline.depth == 1;
        }
        is_quoted ^= byte == '"';
        outline.offset += byte == '\\' ? 2 : 1;
    }
    return outline;
}

size_t mlpc_json_count_values(const char *text, size_t size) {
    return trace(text, size, SIZE_MAX).values;
}

size_t mlpc_json_member_offset(const char *text, size_t size, const cJSON *root,
                               const cJSON *member) {
    size_t number = 1;
    for (const cJSON *each = root->child; each != member; each = each->next) {
        number++;
    }
    return mlpc_min(trace(text, size, number).offset, size);
}

/* cJSON copes with a decimal comma, but not with the two bytes of some locales. Returns the one to
 * go back to, or NULL. */
static locale_t leave_odd_locale(void) {
    const locale_t plain =
        strlen(nl_langinfo(RADIXCHAR)) > 1 ? newlocale(LC_ALL_MASK, "C", NULL) : NULL;
    return plain != NULL ? uselocale(plain) : NULL;
}

static void restore_locale(locale_t callers) {
    if (callers != NULL) {
        freelocale(uselocale(callers));
    }
}

mlpc_status mlpc_json_parse_value(mlpc_pool *pool, const char *text, size_t size, bool must_end,
                                  const char **end, cJSON **value, mlpc_error *error) {
    *value = NULL;
    MLPC_FAIL_IF(
        size > MAX_VALUES && mlpc_json_count_values(text, size) > MAX_VALUES, error,
        MLPC_ERROR_INPUT,
        "has more than %d values in one JSON object, which is the limit; give a smaller one",
        MAX_VALUES);
    const locale_t callers = leave_odd_locale();
    /* Only errno tells a failed allocation from bad text. */
    errno = 0;
    *value = cJSON_ParseWithLengthOpts(text, size, end, must_end);
    restore_locale(callers);
    if (*value != NULL) {
        *value = mlpc_pool_adopt(pool, *value, delete_tree);
        return mlpc_pool_check(pool, error);
    }
    MLPC_TRY(errno == ENOMEM ? mlpc_out_of_memory(error) : MLPC_OK);
    /* cJSON stops at the bracket that goes too deep. */
    const size_t reached = mlpc_min((size_t)(*end - text) + 1, size);
    MLPC_FAIL_IF(trace(text, reached, SIZE_MAX).depth > CJSON_NESTING_LIMIT, error,
                 MLPC_ERROR_INPUT,
                 "has JSON that is nested more than %d deep, which is the limit; flatten it",
                 CJSON_NESTING_LIMIT);
    return MLPC_OK;
}

mlpc_status mlpc_json_parse(mlpc_pool *pool, const char *path, const char *text, size_t size,
                            cJSON **root, mlpc_error *error) {
    const char *end = text;
    const mlpc_status status = mlpc_json_parse_value(pool, text, size, false, &end, root, error);
    if (status != MLPC_OK) {
        mlpc_error_prepend(error, "%s: ", path);
        return status;
    }
    while (end < text + size && *end != '\0' && strchr(" \t\r\n", *end) != NULL) {
        end++;
    }
    MLPC_FAIL_IF(*root == NULL || end != text + size, error, MLPC_ERROR_CORRUPT,
                 "%s: not valid JSON at byte %td; restore the file", path, end - text);
    MLPC_FAIL_IF(!cJSON_IsObject(*root), error, MLPC_ERROR_CORRUPT,
                 "%s: should hold a JSON object; restore the file", path);
    return MLPC_OK;
}

mlpc_status mlpc_json_read(mlpc_pool *pool, const char *path, cJSON **root, mlpc_error *error) {
    MLPC_SCOPED_POOL scratch = {0};
    char *text;
    size_t size;
    MLPC_TRY(mlpc_file_read(&scratch, path, MAX_FILE_BYTES, &text, &size, error));
    return mlpc_json_parse(pool, path, text, size, root, error);
}

const cJSON *mlpc_json_get(const cJSON *object, const char *key) {
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsNull(item) ? NULL : item;
}

bool mlpc_json_has_content(const cJSON *value) {
    if (cJSON_IsString(value)) {
        return value->valuestring[0] != '\0';
    }
    return value != NULL && (value->child != NULL || cJSON_IsNumber(value) || cJSON_IsTrue(value));
}

bool mlpc_json_as_size(const cJSON *item, size_t *value) {
    const double number = cJSON_GetNumberValue(item);
    if (!(number >= 0 && number <= 0x1p53 && number == floor(number))) {
        return false;
    }
    *value = (size_t)number;
    return true;
}

void mlpc_json_reject(mlpc_json_reader *reader, const char *key, const char *expected) {
    if (reader->status == MLPC_OK) {
        reader->status =
            mlpc_fail(reader->error, MLPC_ERROR_CORRUPT,
                      "%s: \"%s\" is missing or is not %s; correct or restore the file",
                      reader->path, key, expected);
    }
}

size_t mlpc_json_size(mlpc_json_reader *reader, const cJSON *object, const char *key,
                      size_t minimum, size_t maximum) {
    size_t value;
    if (mlpc_json_as_size(mlpc_json_get(object, key), &value) && value >= minimum &&
        value <= maximum) {
        return value;
    }
    char expected[80];
    snprintf(expected, sizeof expected, "a whole number from %zu to %zu", minimum, maximum);
    mlpc_json_reject(reader, key, expected);
    return minimum;
}

double mlpc_json_number(mlpc_json_reader *reader, const cJSON *object, const char *key,
                        double minimum, double maximum) {
    const double value = cJSON_GetNumberValue(mlpc_json_get(object, key));
    if (value >= minimum && value <= maximum) {
        return value;
    }
    char expected[80];
    snprintf(expected, sizeof expected, "a number from %g to %g", minimum, maximum);
    mlpc_json_reject(reader, key, expected);
    return minimum;
}

bool mlpc_json_bool(mlpc_json_reader *reader, const cJSON *object, const char *key) {
    const cJSON *item = mlpc_json_get(object, key);
    if (!cJSON_IsBool(item)) {
        mlpc_json_reject(reader, key, "true or false");
    }
    return cJSON_IsTrue(item);
}

const char *mlpc_json_string(mlpc_json_reader *reader, const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(mlpc_json_get(object, key));
    if (text == NULL) {
        mlpc_json_reject(reader, key, "a string");
        return "";
    }
    return text;
}

const cJSON *mlpc_json_array(mlpc_json_reader *reader, const cJSON *object, const char *key) {
    const cJSON *item = mlpc_json_get(object, key);
    if (!cJSON_IsArray(item)) {
        mlpc_json_reject(reader, key, "an array");
        return NULL;
    }
    return item;
}

mlpc_digest mlpc_json_digest(mlpc_json_reader *reader, const cJSON *object, const char *key) {
    mlpc_digest digest = {""};
    const char *text = mlpc_json_string(reader, object, key);
    if (strlen(text) != MLPC_DIGEST_LENGTH || !mlpc_digest_parse(text, &digest)) {
        mlpc_json_reject(reader, key, "a SHA-256 hash");
    }
    return digest;
}

cJSON *mlpc_json_new(mlpc_pool *pool) {
    return mlpc_pool_adopt(pool, cJSON_CreateObject(), delete_tree);
}

static cJSON *put(cJSON *parent, const char *key, cJSON *item) {
    if (key == NULL ? cJSON_AddItemToArray(parent, item)
                    : cJSON_AddItemToObject(parent, key, item)) {
        return item;
    }
    cJSON_Delete(item);
    if (parent != NULL) {
        parent->type = cJSON_Invalid;
    }
    return NULL;
}

cJSON *mlpc_json_put_object(cJSON *parent, const char *key) {
    return put(parent, key, cJSON_CreateObject());
}

cJSON *mlpc_json_put_array(cJSON *parent, const char *key) {
    return put(parent, key, cJSON_CreateArray());
}

void mlpc_json_put_number(cJSON *parent, const char *key, double value) {
    put(parent, key, isfinite(value) ? cJSON_CreateNumber(value) : cJSON_CreateNull());
}

void mlpc_json_put_size(cJSON *parent, const char *key, size_t value) {
    /* cJSON would print only 15 digits. */
    if ((double)value >= 1e15) {
        put(parent, key, cJSON_CreateRaw(mlpc_path_format("%zu", value).text));
    } else {
        mlpc_json_put_number(parent, key, (double)value);
    }
}

void mlpc_json_put_bool(cJSON *parent, const char *key, bool value) {
    put(parent, key, cJSON_CreateBool(value));
}

void mlpc_json_put_string(cJSON *parent, const char *key, const char *value) {
    put(parent, key, value == NULL ? cJSON_CreateNull() : cJSON_CreateString(value));
}

void mlpc_json_put_copy(cJSON *parent, const char *key, const cJSON *value) {
    put(parent, key, value == NULL ? cJSON_CreateNull() : cJSON_Duplicate(value, true));
}

void mlpc_json_put_item(cJSON *parent, const char *key, cJSON *item) {
    put(parent, key, item);
}

void mlpc_json_append_escaped(mlpc_buffer *text, const char *bytes, size_t size) {
    for (const unsigned char *byte = (const unsigned char *)bytes; size > 0; byte++, size--) {
        const bool is_plain = *byte >= ' ' && *byte != '"' && *byte != '\\';
        mlpc_buffer_format(text, is_plain ? "%c" : "\\u%04x", *byte);
    }
}

void mlpc_json_append_spaced(mlpc_buffer *text, const char *compact) {
    for (bool is_quoted = false; *compact != '\0'; compact++) {
        is_quoted ^= *compact == '"';
        if (*compact == '\\') {
            mlpc_buffer_append(text, compact++, 1);
        }
        mlpc_buffer_append(text, compact, 1);
        mlpc_buffer_append(text, " ", !is_quoted && (*compact == ',' || *compact == ':'));
    }
}

void mlpc_json_put_text(cJSON *parent, const char *key, const char *text, size_t size) {
    if (text == NULL || memchr(text, '\0', size) == NULL) {
        mlpc_json_put_string(parent, key, text);
        return;
    }
    MLPC_SCOPED_BUFFER quoted = {0};
    mlpc_buffer_format(&quoted, "\"");
    mlpc_json_append_escaped(&quoted, text, size);
    mlpc_buffer_format(&quoted, "\"");
    put(parent, key, quoted.failed ? NULL : cJSON_CreateRaw(quoted.data));
}

char *mlpc_json_print(mlpc_pool *pool, const cJSON *root, bool indented) {
    const locale_t callers = leave_odd_locale();
    char *text = indented ? cJSON_Print(root) : cJSON_PrintUnformatted(root);
    restore_locale(callers);
    return mlpc_pool_adopt(pool, text, cJSON_free);
}

mlpc_status mlpc_json_write(const char *path, const cJSON *root, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    const char *text = mlpc_json_print(&pool, root, true);
    const char *line = text == NULL ? NULL : mlpc_pool_format(&pool, "%s\n", text);
    return line == NULL ? mlpc_out_of_memory(error)
                        : mlpc_file_write(path, line, strlen(line), error);
}
