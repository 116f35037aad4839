/* Finds each tensor in the file that the index names for it. */
#include "formats/checkpoint/shards.h"

#include <fnmatch.h>

#include "base/files.h"
#include "base/size.h"
#include "base/unicode.h"
#include "formats/checkpoint/contents.h"

enum { COMPARED_FLOATS = 4096 };

static const mlpc_arrays *find_shard(const mlpc_checkpoint *checkpoint, const char *name) {
    const mlpc_path path = mlpc_path_join(checkpoint->folder, name);
    for (size_t shard = 0; shard < checkpoint->shard_count; shard++) {
        if (strcmp(checkpoint->shards[shard].path, path.text) == 0) {
            return &checkpoint->shards[shard];
        }
    }
    return NULL;
}

/* In place, since a name only gets shorter. */
static void restore_name(char *name) {
    static const char INNER[] = "language_model.";
    if (mlpc_starts_with(name, "model.")) {
        char *rest = name + strlen("model.");
        const char *after = rest + strlen(INNER);
        while (mlpc_starts_with(rest, INNER) &&
               (mlpc_starts_with(after, INNER) || mlpc_starts_with(after, "visual."))) {
            memmove(rest, after, strlen(after) + 1);
        }
    }
}

/* The names lie in JSON trees that are the checkpoint's own. */
static mlpc_status restore_names(const mlpc_checkpoint *checkpoint, mlpc_error *error) {
    const cJSON *entry;
    cJSON_ArrayForEach(entry, checkpoint->weight_map) {
        restore_name(entry->string);
    }
    for (size_t shard = 0; shard < checkpoint->shard_count; shard++) {
        mlpc_arrays *arrays = &checkpoint->shards[shard];
        for (size_t index = 0; index < arrays->count; index++) {
            restore_name((char *)arrays->items[index].name);
        }
        MLPC_TRY(mlpc_arrays_index(arrays, error));
    }
    return MLPC_OK;
}

static mlpc_status open_shards(mlpc_pool *pool, mlpc_checkpoint *checkpoint, mlpc_error *error) {
    mlpc_names names = {&(const char *){MLPC_WEIGHTS_FILE}, 1};
    /* With both present, Transformers reads the single file. */
    if (!mlpc_folder_has(checkpoint->folder, MLPC_WEIGHTS_FILE)) {
        MLPC_TRY(mlpc_contents_check(checkpoint->folder, error));
        MLPC_TRY(
            mlpc_contents_shards(pool, checkpoint->folder, &names, &checkpoint->weight_map, error));
    }
    checkpoint->shards = MLPC_NEW(pool, mlpc_arrays, names.count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t shard = 0; shard < names.count; shard++) {
        const mlpc_path path = mlpc_path_join(checkpoint->folder, names.items[shard]);
        MLPC_TRY(mlpc_safetensors_open(pool, path.text, &checkpoint->shards[shard], error));
        checkpoint->tensor_count += checkpoint->shards[shard].count;
    }
    checkpoint->shard_count = names.count;
    return restore_names(checkpoint, error);
}

mlpc_status mlpc_checkpoint_open(mlpc_pool *pool, const char *folder, mlpc_checkpoint **result,
                                 mlpc_error *error) {
    mlpc_checkpoint *checkpoint = MLPC_NEW(pool, mlpc_checkpoint, 1);
    const char *kept_folder = mlpc_pool_format(pool, "%s", folder);
    MLPC_TRY(mlpc_pool_check(pool, error));
    checkpoint->folder = kept_folder;
    checkpoint->opened_at = time(NULL);
    MLPC_TRY(open_shards(pool, checkpoint, error));
    checkpoint->taken = MLPC_NEW(pool, mlpc_taken_tensor, checkpoint->tensor_count);
    *result = checkpoint;
    return mlpc_pool_check(pool, error);
}

static const mlpc_arrays *shard_of(const mlpc_checkpoint *checkpoint, const char *name) {
    if (checkpoint->weight_map == NULL) {
        return checkpoint->shards;
    }
    const char *file = cJSON_GetStringValue(mlpc_json_get(checkpoint->weight_map, name));
    return file == NULL ? NULL : find_shard(checkpoint, file);
}

static const mlpc_array *find_tensor(const mlpc_checkpoint *checkpoint, const char *name) {
    const mlpc_arrays *shard = shard_of(checkpoint, name);
    return shard == NULL ? NULL : mlpc_arrays_find(shard, name);
}

mlpc_status mlpc_checkpoint_list(mlpc_pool *pool, const mlpc_checkpoint *checkpoint,
                                 mlpc_arrays *arrays, mlpc_error *error) {
    const mlpc_arrays *end = checkpoint->shards + checkpoint->shard_count;
    *arrays =
        (mlpc_arrays){checkpoint->folder, MLPC_NEW(pool, mlpc_array, checkpoint->tensor_count), 0};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (const mlpc_arrays *shard = checkpoint->shards; shard < end; shard++) {
        for (size_t index = 0; index < shard->count; index++) {
            arrays->items[arrays->count] = shard->items[index];
            arrays->count += shard_of(checkpoint, shard->items[index].name) == shard;
        }
    }
    return mlpc_arrays_index(arrays, error);
}

static bool holds_floats(const mlpc_array *array) {
    return array != NULL &&
           (array->dtype == MLPC_BF16 || array->dtype == MLPC_F16 || array->dtype == MLPC_F32);
}

bool mlpc_checkpoint_has(const mlpc_checkpoint *checkpoint, const char *name) {
    return checkpoint->weight_map != NULL ? shard_of(checkpoint, name) != NULL
                                          : find_tensor(checkpoint, name) != NULL;
}

bool mlpc_checkpoint_are_copies(const mlpc_checkpoint *checkpoint, const char *left_name,
                                const char *right_name) {
    const mlpc_array *left = find_tensor(checkpoint, left_name);
    const mlpc_array *right = find_tensor(checkpoint, right_name);
    if (!holds_floats(left) || !holds_floats(right) ||
        mlpc_array_count(left) != mlpc_array_count(right)) {
        return false;
    }
    const size_t total = mlpc_array_count(left);
    bool same = true;
    for (size_t first = 0; same && first < total; first += COMPARED_FLOATS) {
        float values[2][COMPARED_FLOATS];
        const size_t count = mlpc_min(COMPARED_FLOATS, total - first);
        mlpc_floats_widen(values[0], left->values, left->dtype, first, count);
        mlpc_floats_widen(values[1], right->values, right->dtype, first, count);
        same = memcmp(values[0], values[1], count * sizeof(float)) == 0;
    }
    mlpc_mapping_evict(left->values, mlpc_array_bytes(left));
    mlpc_mapping_evict(right->values, mlpc_array_bytes(right));
    return same;
}

const char *mlpc_tensor_bare_name(const char *name) {
    return name + (mlpc_starts_with(name, MLPC_OPTIONAL_PREFIX) ? strlen(MLPC_OPTIONAL_PREFIX) : 0);
}

static void note_taken(mlpc_checkpoint *checkpoint, mlpc_taken_tensor tensor) {
    mlpc_taken_tensor *place = checkpoint->taken;
    const mlpc_taken_tensor *end = place + checkpoint->taken_count;
    const char *name = mlpc_tensor_bare_name(tensor.array->name);
    while (place < end && strcmp(mlpc_tensor_bare_name(place->array->name), name) < 0) {
        place++;
    }
    if (place == end || place->array != tensor.array) {
        memmove(place + 1, place, (size_t)(end - place) * sizeof *place);
        *place = tensor;
        checkpoint->taken_count++;
    }
}

mlpc_status mlpc_checkpoint_take(mlpc_checkpoint *checkpoint, const char *name, size_t rows,
                                 size_t columns, const mlpc_array **tensor, mlpc_error *error) {
    const mlpc_arrays *shard = shard_of(checkpoint, name);
    const mlpc_array *array = find_tensor(checkpoint, name);
    MLPC_FAIL_IF(array == NULL, error, MLPC_ERROR_INPUT,
                 "%s: lacks the tensor %s, which config.json calls for; save the whole model again",
                 shard == NULL ? checkpoint->folder : shard->path, name);
    MLPC_FAIL_IF(!holds_floats(array), error, MLPC_ERROR_INPUT,
                 "%s: %s is not BF16, F16 or F32; use the model's unquantised weights", shard->path,
                 name);
    const size_t actual =
        array->axes < 2 ? 0 : mlpc_array_count(array) / mlpc_max(array->shape[0], 1);
    MLPC_FAIL_IF((array->axes == 1) != (columns == 0) || array->shape[0] != rows ||
                     actual != columns,
                 error, MLPC_ERROR_INPUT,
                 "%s: %s has the shape [%zu, %zu], but config.json calls for [%zu, %zu]; use the "
                 "config that belongs to these weights",
                 shard->path, name, array->shape[0], actual, rows, columns);
    note_taken(checkpoint, (mlpc_taken_tensor){array, shard->path});
    *tensor = array;
    return MLPC_OK;
}

static bool is_taken(const mlpc_checkpoint *checkpoint, const mlpc_array *array) {
    for (size_t index = 0; index < checkpoint->taken_count; index++) {
        if (checkpoint->taken[index].array == array) {
            return true;
        }
    }
    return false;
}

/* A stale copy of a tensor, in another shard than the index names, is none. */
size_t mlpc_checkpoint_count_left(const mlpc_checkpoint *checkpoint, const char *pattern,
                                  const char **first) {
    size_t count = 0;
    for (size_t shard = 0; shard < checkpoint->shard_count; shard++) {
        const mlpc_arrays *arrays = &checkpoint->shards[shard];
        for (const mlpc_array *array = arrays->items; array < arrays->items + arrays->count;
             array++) {
            if (!is_taken(checkpoint, array) && fnmatch(pattern, array->name, FNM_EXTMATCH) == 0 &&
                shard_of(checkpoint, array->name) == arrays && count++ == 0) {
                *first = array->name;
            }
        }
    }
    return count;
}

size_t mlpc_checkpoint_count_values(const mlpc_checkpoint *checkpoint, const char *except,
                                    mlpc_array *largest) {
    *largest = (mlpc_array){0};
    size_t values = 0;
    for (size_t shard = 0; shard < checkpoint->shard_count; shard++) {
        const mlpc_arrays *arrays = &checkpoint->shards[shard];
        for (const mlpc_array *array = arrays->items; array < arrays->items + arrays->count;
             array++) {
            if (array->dtype == MLPC_DTYPE_OTHER ||
                fnmatch(except, array->name, FNM_EXTMATCH) == 0) {
                continue;
            }
            values += mlpc_array_count(array);
            *largest = mlpc_array_bytes(array) > mlpc_array_bytes(largest) ? *array : *largest;
        }
    }
    return values;
}
