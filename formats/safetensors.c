/* safetensors: a 64-bit length, a JSON header of that length, and the arrays' bytes. */
#include "base/files.h"
#include "base/size.h"
#include "formats/arrays.h"
#include "formats/json.h"

enum { MAX_HEADER_BYTES = 100000000, DATA_ALIGNMENT = 64 };

#define MAX_READ_BYTES ((size_t)4 << 30)

static mlpc_dtype dtype_named(const char *name) {
    for (mlpc_dtype dtype = MLPC_BF16; name != NULL && dtype < MLPC_DTYPE_COUNT; dtype++) {
        if (strcmp(name, mlpc_dtype_describe(dtype).name) == 0) {
            return dtype;
        }
    }
    return MLPC_DTYPE_OTHER;
}

static bool read_sizes(const cJSON *list, size_t *sizes, size_t capacity, size_t *count) {
    *count = 0;
    const cJSON *item;
    cJSON_ArrayForEach(item, list) {
        if (*count == capacity || !mlpc_json_as_size(item, &sizes[(*count)++])) {
            return false;
        }
    }
    return cJSON_IsArray(list);
}

static mlpc_status read_entry(const char *path, const cJSON *entry, mlpc_mapping data,
                              mlpc_array *array, mlpc_error *error) {
    size_t offsets[2];
    size_t offset_count;
    array->name = entry->string;
    array->dtype = dtype_named(cJSON_GetStringValue(mlpc_json_get(entry, "dtype")));
    const bool valid =
        read_sizes(mlpc_json_get(entry, "shape"), array->shape, MLPC_MAX_AXES, &array->axes) &&
        read_sizes(mlpc_json_get(entry, "data_offsets"), offsets, 2, &offset_count) &&
        offset_count == 2 && offsets[0] <= offsets[1] &&
        (array->dtype == MLPC_DTYPE_OTHER || offsets[1] - offsets[0] == mlpc_array_bytes(array));
    MLPC_FAIL_IF(!valid, error, MLPC_ERROR_CORRUPT,
                 "%s: the shape and offsets of \"%s\" do not agree; restore or download it again",
                 path, array->name);
    MLPC_FAIL_IF(offsets[1] > data.size, error, MLPC_ERROR_CORRUPT,
                 "%s: is cut short inside \"%s\"; restore or download it again", path, array->name);
    array->values = data.bytes + offsets[0];
    return MLPC_OK;
}

static mlpc_status parse(mlpc_pool *pool, const char *path, mlpc_mapping file, mlpc_arrays *arrays,
                         mlpc_error *error) {
    uint64_t length = UINT64_MAX;
    if (file.size >= sizeof length) {
        memcpy(&length, file.bytes, sizeof length);
    }
    MLPC_FAIL_IF(length > MAX_HEADER_BYTES || length > file.size - sizeof length, error,
                 MLPC_ERROR_CORRUPT,
                 "%s: is cut short or is not safetensors (a Git LFS pointer, perhaps); restore or "
                 "download it again",
                 path);
    cJSON *header;
    MLPC_TRY(mlpc_json_parse(pool, path, (const char *)file.bytes + sizeof length, length, &header,
                             error));
    *arrays =
        (mlpc_arrays){.path = mlpc_pool_format(pool, "%s", path),
                      .items = MLPC_NEW(pool, mlpc_array, (size_t)cJSON_GetArraySize(header))};
    MLPC_TRY(mlpc_pool_check(pool, error));
    const mlpc_mapping data = {file.bytes + sizeof length + length,
                               file.size - sizeof length - length};
    const cJSON *entry;
    cJSON_ArrayForEach(entry, header) {
        if (strcmp(entry->string, "__metadata__") != 0) {
            MLPC_TRY(read_entry(path, entry, data, &arrays->items[arrays->count++], error));
        }
    }
    return mlpc_arrays_index(arrays, error);
}

mlpc_status mlpc_safetensors_open(mlpc_pool *pool, const char *path, mlpc_arrays *arrays,
                                  mlpc_error *error) {
    mlpc_mapping file;
    MLPC_TRY(mlpc_file_map(pool, path, &file, error));
    return parse(pool, path, file, arrays, error);
}

mlpc_status mlpc_safetensors_read(mlpc_pool *pool, const char *path, const mlpc_digest *expected,
                                  mlpc_arrays *arrays, mlpc_error *error) {
    char *bytes;
    size_t size;
    mlpc_digest digest;
    MLPC_TRY(mlpc_file_read(pool, path, MAX_READ_BYTES, &bytes, &size, error));
    MLPC_TRY(mlpc_hash_bytes(bytes, size, &digest, error));
    MLPC_FAIL_IF(!mlpc_digest_equal(&digest, expected), error, MLPC_ERROR_CHECKSUM,
                 "%s: is not the file that this table was packed with; restore it or pack again",
                 path);
    return parse(pool, path, (mlpc_mapping){(unsigned char *)bytes, size}, arrays, error);
}

/* The format allows no gaps, so only putting the widest elements first keeps every array aligned.
 */
static void order_by_element_size(mlpc_array *arrays, const mlpc_field *fields, size_t count) {
    for (size_t size = sizeof(uint64_t); size > 0; size /= 2) {
        for (size_t index = 0; index < count; index++) {
            if (mlpc_dtype_describe(fields[index].array.dtype).size == size) {
                mlpc_fields_collect(arrays++, &fields[index], 1);
            }
        }
    }
}

static const char *print_header(mlpc_pool *pool, const mlpc_array *arrays, size_t count) {
    cJSON *header = mlpc_json_new(pool);
    size_t offset = 0;
    for (const mlpc_array *array = arrays; array < arrays + count; array++) {
        cJSON *entry = mlpc_json_put_object(header, array->name);
        mlpc_json_put_string(entry, "dtype", mlpc_dtype_describe(array->dtype).name);
        cJSON *shape = mlpc_json_put_array(entry, "shape");
        for (size_t axis = 0; axis < array->axes; axis++) {
            mlpc_json_put_size(shape, NULL, array->shape[axis]);
        }
        cJSON *offsets = mlpc_json_put_array(entry, "data_offsets");
        mlpc_json_put_size(offsets, NULL, offset);
        offset += mlpc_array_bytes(array);
        mlpc_json_put_size(offsets, NULL, offset);
    }
    return mlpc_json_print(pool, header, false);
}

mlpc_status mlpc_safetensors_write(const char *path, const mlpc_field *fields, size_t count,
                                   mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_array *arrays = MLPC_NEW(&pool, mlpc_array, count);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    order_by_element_size(arrays, fields, count);
    const char *header = print_header(&pool, arrays, count);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    const uint64_t length =
        mlpc_round_up(sizeof length + strlen(header), DATA_ALIGNMENT) - sizeof length;
    const char *padded = mlpc_pool_format(&pool, "%-*s", (int)length, header);
    MLPC_TRY(mlpc_pool_check(&pool, error));

    mlpc_writer writer;
    MLPC_TRY(mlpc_writer_open(&writer, path, error));
    mlpc_writer_put(&writer, &length, sizeof length);
    mlpc_writer_put(&writer, padded, length);
    for (size_t index = 0; index < count; index++) {
        mlpc_writer_put(&writer, arrays[index].values, mlpc_array_bytes(&arrays[index]));
    }
    return mlpc_writer_close(&writer, error);
}
