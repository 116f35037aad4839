/* npz: a zip archive of npy files, each a short Python dictionary and then an array's bytes. */
#include <ctype.h>
#include <stdlib.h>
#include <time.h>
#include <zip.h>

#include "base/buffer.h"
#include "base/files.h"
#include "base/size.h"
#include "formats/arrays.h"

static const char MAGIC[6] = "\x93NUMPY";
enum {
    MAX_MEMBERS = 256,
    PREAMBLE_BYTES = 10, /* version 1: the magic, the version and a 16-bit length */
    HEADER_BYTES = 128,  /* room for any array of up to two axes */
    MAX_HEADER_BYTES = 4096,
};

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " ");
}

/* What follows `'key':` in the dictionary; empty if it is absent. */
static const char *find_value(const char *header, const char *quoted_key) {
    const char *key = strstr(header, quoted_key);
    const char *colon = key == NULL ? "" : skip_spaces(key + strlen(quoted_key));
    return *colon == ':' ? skip_spaces(colon + 1) : "";
}

static bool parse_dictionary(const char *header, mlpc_array *array) {
    const char *descr = find_value(header, "'descr'");
    for (mlpc_dtype dtype = MLPC_F16; *descr == '\'' && dtype < MLPC_DTYPE_COUNT; dtype++) {
        if (strncmp(descr + 1, mlpc_dtype_describe(dtype).numpy, 3) == 0 && descr[4] == '\'') {
            array->dtype = dtype;
        }
    }
    const char *shape = find_value(header, "'shape'");
    if (*shape++ != '(') {
        return false;
    }
    while (isdigit((unsigned char)*shape) && array->axes < MLPC_MAX_AXES) {
        char *end;
        array->shape[array->axes++] = strtoul(shape, &end, 10);
        shape = end + strspn(end, ", ");
    }
    return *shape == ')' && strncmp(find_value(header, "'fortran_order'"), "False", 5) == 0;
}

/* Parses an npy file in place, moving its values to the start, where they are aligned. */
static bool parse_npy(char *bytes, size_t size, mlpc_array *array) {
    if (size < PREAMBLE_BYTES + 2 || memcmp(bytes, MAGIC, sizeof MAGIC) != 0) {
        return false;
    }
    const size_t length_bytes = bytes[sizeof MAGIC] == 1 ? 2 : 4;
    const size_t start = sizeof MAGIC + 2 + length_bytes;
    uint32_t length = 0;
    memcpy(&length, bytes + start - length_bytes, length_bytes);
    char header[MAX_HEADER_BYTES] = "";
    if (length >= sizeof header || length > size - start) {
        return false;
    }
    memcpy(header, bytes + start, length);
    const size_t value_bytes = size - start - length;
    array->values = memmove(bytes, bytes + start + length, value_bytes);
    return parse_dictionary(header, array) &&
           (array->dtype == MLPC_DTYPE_OTHER || value_bytes == mlpc_array_bytes(array));
}

/* zlib's own lack of memory comes wrapped. */
static bool lacks_memory(zip_error_t *cause) {
    enum { ZLIB_MEMORY_ERROR = -4 };
    return zip_error_code_zip(cause) == ZIP_ER_MEMORY ||
           (zip_error_code_zip(cause) == ZIP_ER_ZLIB &&
            zip_error_code_system(cause) == ZLIB_MEMORY_ERROR);
}

static mlpc_status read_member(mlpc_pool *pool, zip_t *archive, size_t index, size_t *room,
                               mlpc_arrays *arrays, mlpc_error *error) {
    zip_stat_t member;
    MLPC_FAIL_IF(zip_stat_index(archive, index, 0, &member) != 0 || member.size > *room, error,
                 MLPC_ERROR_CORRUPT, "%s: is larger than its manifest allows; restore the file",
                 arrays->path);
    *room -= member.size;
    const size_t length = strlen(member.name);
    const bool has_suffix = length > 4 && strcmp(member.name + length - 4, ".npy") == 0;
    mlpc_array *array = &arrays->items[arrays->count++];
    array->name =
        mlpc_pool_format(pool, "%.*s", (int)(has_suffix ? length - 4 : length), member.name);
    char *bytes = MLPC_NEW(pool, char, member.size + 1);
    MLPC_TRY(mlpc_pool_check(pool, error));

    /* libzip checks the CRC only when a read meets the end. */
    zip_file_t *file = zip_fopen_index(archive, index, 0);
    const bool whole = file != NULL &&
                       zip_fread(file, bytes, member.size) == (int64_t)member.size &&
                       zip_fread(file, bytes + member.size, 1) == 0;
    const bool is_short =
        !whole && lacks_memory(file != NULL ? zip_file_get_error(file) : zip_get_error(archive));
    const bool closed = file == NULL || zip_fclose(file) == 0;
    MLPC_TRY(is_short ? mlpc_out_of_memory(error) : MLPC_OK);
    MLPC_FAIL_IF(!whole || !closed || !parse_npy(bytes, member.size, array), error,
                 MLPC_ERROR_CORRUPT, "%s: its member %s is damaged; restore the file", arrays->path,
                 member.name);
    return MLPC_OK;
}

static mlpc_status read_members(mlpc_pool *pool, zip_t *archive, size_t limit, mlpc_arrays *arrays,
                                mlpc_error *error) {
    const size_t count = (size_t)zip_get_num_entries(archive, 0);
    MLPC_FAIL_IF(count > MAX_MEMBERS, error, MLPC_ERROR_CORRUPT,
                 "%s: has more than %d members; restore the file", arrays->path, MAX_MEMBERS);
    arrays->items = MLPC_NEW(pool, mlpc_array, count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t room = mlpc_size_add(limit, count * MAX_HEADER_BYTES);
    for (size_t index = 0; index < count; index++) {
        MLPC_TRY(read_member(pool, archive, index, &room, arrays, error));
    }
    return mlpc_arrays_index(arrays, error);
}

static mlpc_status read_archive(mlpc_pool *pool, mlpc_mapping file, size_t limit,
                                mlpc_arrays *arrays, mlpc_error *error) {
    zip_error_t cause;
    zip_error_init(&cause);
    /* libzip would take an empty source for an empty archive. */
    zip_source_t *source =
        file.size > 0 ? zip_source_buffer_create(file.bytes, file.size, 0, &cause) : NULL;
    zip_t *archive = source != NULL ? zip_open_from_source(source, ZIP_RDONLY, &cause) : NULL;
    const bool is_short = lacks_memory(&cause);
    zip_error_fini(&cause);
    if (archive == NULL) {
        zip_source_free(source);
    }
    MLPC_TRY(archive == NULL && is_short ? mlpc_out_of_memory(error) : MLPC_OK);
    MLPC_FAIL_IF(archive == NULL, error, MLPC_ERROR_CORRUPT,
                 "%s: is cut short or is not an npz archive; restore the file", arrays->path);
    const mlpc_status status = read_members(pool, archive, limit, arrays, error);
    zip_discard(archive);
    return status;
}

mlpc_status mlpc_npz_read(mlpc_pool *pool, const char *path, size_t limit, mlpc_arrays *arrays,
                          mlpc_error *error) {
    *arrays = (mlpc_arrays){.path = mlpc_pool_format(pool, "%s", path)};
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_SCOPED_POOL scratch = {0};
    char *bytes;
    size_t size;
    const size_t most = mlpc_size_add(limit, (size_t)2 * MAX_MEMBERS * MAX_HEADER_BYTES);
    MLPC_TRY(mlpc_file_read(&scratch, path, most, &bytes, &size, error));
    return read_archive(pool, (mlpc_mapping){(unsigned char *)bytes, size}, limit, arrays, error);
}

static const char *encode_npy(mlpc_pool *pool, const mlpc_array *array) {
    mlpc_buffer npy = {0};
    const uint8_t version_and_length[] = {1, 0, HEADER_BYTES - PREAMBLE_BYTES, 0};
    mlpc_buffer_append(&npy, MAGIC, sizeof MAGIC);
    mlpc_buffer_append(&npy, version_and_length, sizeof version_and_length);
    mlpc_buffer_format(&npy, "{'descr': '%s', 'fortran_order': False, 'shape': (",
                       mlpc_dtype_describe(array->dtype).numpy);
    for (size_t axis = 0; axis < array->axes; axis++) {
        mlpc_buffer_format(&npy, "%zu,", array->shape[axis]);
    }
    mlpc_buffer_format(&npy, "%-*s\n", (int)(HEADER_BYTES - 1 - npy.size), "), }");
    mlpc_buffer_append(&npy, array->values, mlpc_array_bytes(array));
    return mlpc_buffer_finish(&npy, pool);
}

static bool add_member(mlpc_pool *pool, zip_t *archive, const mlpc_field *field) {
    mlpc_array array;
    mlpc_fields_collect(&array, field, 1);
    const char *name = mlpc_pool_format(pool, "%s.npy", array.name);
    const char *npy = encode_npy(pool, &array);
    zip_source_t *source =
        pool->failed ? NULL
                     : zip_source_buffer(archive, npy, HEADER_BYTES + mlpc_array_bytes(&array), 0);
    const int64_t index = source == NULL ? -1 : zip_file_add(archive, name, source, 0);
    if (index < 0) {
        zip_source_free(source);
        return false;
    }
    /* Zip stores local time, so a fixed local date gives the same bytes in every time zone. */
    struct tm date = {.tm_year = 100, .tm_mday = 15, .tm_hour = 12, .tm_isdst = -1};
    return zip_set_file_compression(archive, (size_t)index, ZIP_CM_STORE, 0) == 0 &&
           zip_file_set_mtime(archive, (size_t)index, mktime(&date), 0) == 0;
}

mlpc_status mlpc_npz_write(const char *path, const mlpc_field *fields, size_t count,
                           mlpc_error *error) {
    zip_t *archive = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    MLPC_FAIL_IF(archive == NULL, error, MLPC_ERROR_IO, "%s: cannot create it", path);
    MLPC_SCOPED_POOL pool = {0};
    bool added = true;
    for (size_t index = 0; added && index < count; index++) {
        added = add_member(&pool, archive, &fields[index]);
    }
    mlpc_status status = mlpc_pool_check(&pool, error);
    if (!added || zip_close(archive) != 0) {
        if (status == MLPC_OK) {
            status = mlpc_fail(error, MLPC_ERROR_IO, "%s: cannot write: %s; check the disk's space",
                               path, zip_strerror(archive));
        }
        zip_discard(archive);
    }
    return status != MLPC_OK ? status : mlpc_path_sync(path, error);
}

size_t mlpc_npz_size_bound(const mlpc_field *fields, size_t count) {
    /* A member's local and central headers, and the archive's end, each with its Zip64 fields. */
    enum { MEMBER_BYTES = 30 + 20 + 46 + 28, END_BYTES = 22 + 56 + 20 };
    size_t bytes = END_BYTES;
    for (size_t index = 0; index < count; index++) {
        bytes += MEMBER_BYTES + 2 * (strlen(fields[index].array.name) + sizeof ".npy") +
                 HEADER_BYTES + mlpc_array_bytes(&fields[index].array);
    }
    return bytes;
}
