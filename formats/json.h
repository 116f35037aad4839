/* cJSON with errors that name the file and the key. */
#ifndef MLPC_FORMATS_JSON_H
#define MLPC_FORMATS_JSON_H

#include <cJSON.h>

#include "base/buffer.h"
#include "base/hash.h"

/* A bound on the nodes that parsing would allocate. */
size_t mlpc_json_count_values(const char *text, size_t size);

/* Where the value of a member of `root` is written in the text that it was parsed from, for a
 * number with more digits than a double keeps. */
size_t mlpc_json_member_offset(const char *text, size_t size, const cJSON *root,
                               const cJSON *member);

/* `pool` owns the value. Where `text` is not JSON, it is NULL, and `end` is the place. JSON
 * past a limit is a failure, whose message lacks its subject. */
mlpc_status mlpc_json_parse_value(mlpc_pool *pool, const char *text, size_t size, bool must_end,
                                  const char **end, cJSON **value, mlpc_error *error);

/* Parses an object; a byte-order mark may precede it. `pool` owns the tree. */
mlpc_status mlpc_json_parse(mlpc_pool *pool, const char *path, const char *text, size_t size,
                            cJSON **root, mlpc_error *error);
mlpc_status mlpc_json_read(mlpc_pool *pool, const char *path, cJSON **root, mlpc_error *error);

/* An object's member. NULL if it is absent or null, or if `object` is NULL. */
const cJSON *mlpc_json_get(const cJSON *object, const char *key);

/* False for an absent member, null, false, "" and an empty array or object. */
bool mlpc_json_has_content(const cJSON *value);

/* False unless `item` is a whole number from 0 to 2^53. */
bool mlpc_json_as_size(const cJSON *item, size_t *value);

/* Reads required members one after another and keeps the first failure in `status`. A member that
 * fails yields its minimum, an empty string or NULL. */
typedef struct mlpc_json_reader {
    const char *path;
    mlpc_error *error;
    mlpc_status status;
} mlpc_json_reader;

size_t mlpc_json_size(mlpc_json_reader *reader, const cJSON *object, const char *key,
                      size_t minimum, size_t maximum);
double mlpc_json_number(mlpc_json_reader *reader, const cJSON *object, const char *key,
                        double minimum, double maximum);
bool mlpc_json_bool(mlpc_json_reader *reader, const cJSON *object, const char *key);
const char *mlpc_json_string(mlpc_json_reader *reader, const cJSON *object, const char *key);
const cJSON *mlpc_json_array(mlpc_json_reader *reader, const cJSON *object, const char *key);
mlpc_digest mlpc_json_digest(mlpc_json_reader *reader, const cJSON *object, const char *key);

/* Records that `key` is not what is `expected`, such as "a string". */
void mlpc_json_reject(mlpc_json_reader *reader, const char *key, const char *expected);

/* Building. `key` is NULL for an array's item. A put that fails spoils its parent, so that the one
 * check is when the tree is printed. NaN and a NULL string become null. */
cJSON *mlpc_json_new(mlpc_pool *pool);
cJSON *mlpc_json_put_object(cJSON *parent, const char *key);
cJSON *mlpc_json_put_array(cJSON *parent, const char *key);
void mlpc_json_put_number(cJSON *parent, const char *key, double value);
void mlpc_json_put_size(cJSON *parent, const char *key, size_t value);
void mlpc_json_put_bool(cJSON *parent, const char *key, bool value);
void mlpc_json_put_string(cJSON *parent, const char *key, const char *value);
/* As put_string, for text that may contain NUL, where cJSON would end it. */
void mlpc_json_put_text(cJSON *parent, const char *key, const char *text, size_t size);
void mlpc_json_put_copy(cJSON *parent, const char *key, const cJSON *value);
/* The parent takes an item that has none. */
void mlpc_json_put_item(cJSON *parent, const char *key, cJSON *item);

/* Appends text as it stands between a string's quotes. */
void mlpc_json_append_escaped(mlpc_buffer *text, const char *bytes, size_t size);
/* Appends compact JSON with a space after each comma and colon, as Python writes it. */
void mlpc_json_append_spaced(mlpc_buffer *text, const char *compact);

/* The tree as text in `pool`, or NULL with the pool marked failed. */
char *mlpc_json_print(mlpc_pool *pool, const cJSON *root, bool indented);
mlpc_status mlpc_json_write(const char *path, const cJSON *root, mlpc_error *error);

#endif
