#include "formats/checkpoint/contents.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "formats/hub_names.h"

#define GGUF_PATTERN "*.gguf"
#define PICKLE_PATTERN "pytorch_model*.bin"

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void sort_unique(mlpc_names *names) {
    qsort(names->items, names->count, sizeof *names->items, compare_names);
    size_t kept = 0;
    for (size_t index = 0; index < names->count; index++) {
        if (kept == 0 || strcmp(names->items[kept - 1], names->items[index]) != 0) {
            names->items[kept++] = names->items[index];
        }
    }
    names->count = kept;
}

mlpc_status mlpc_contents_shards(mlpc_pool *pool, const char *folder, mlpc_names *shards,
                                 const cJSON **weight_map, mlpc_error *error) {
    *shards = (mlpc_names){0};
    const mlpc_path path = mlpc_path_join(folder, MLPC_INDEX_FILE);
    cJSON *index;
    MLPC_TRY(mlpc_json_read(pool, path.text, &index, error));
    const cJSON *map = mlpc_json_get(index, "weight_map");
    MLPC_FAIL_IF(!cJSON_IsObject(map) || map->child == NULL, error, MLPC_ERROR_CORRUPT,
                 "%s: \"weight_map\" is missing or empty; restore the file", path.text);
    shards->items = MLPC_NEW(pool, const char *, (size_t)cJSON_GetArraySize(map));
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (const cJSON *entry = map->child; entry != NULL; entry = entry->next) {
        const char *name = cJSON_GetStringValue(entry);
        MLPC_FAIL_IF(name == NULL || !mlpc_hub_is_relative(name), error, MLPC_ERROR_CORRUPT,
                     "%s: the shard of \"%.200s\" is not a file inside the model's folder; restore "
                     "the index",
                     path.text, entry->string);
        shards->items[shards->count++] = name;
    }
    sort_unique(shards);
    if (weight_map != NULL) {
        *weight_map = map;
    }
    return MLPC_OK;
}

static bool any_matches(const mlpc_names *names, const char *pattern) {
    for (size_t index = 0; index < names->count; index++) {
        if (fnmatch(pattern, names->items[index], 0) == 0) {
            return true;
        }
    }
    return false;
}

static mlpc_status explain_absence(mlpc_pool *pool, const char *folder, const char *missing,
                                   mlpc_error *error) {
    mlpc_names names;
    MLPC_TRY(mlpc_folder_list(pool, folder, &names, error));
    MLPC_FAIL_IF(mlpc_folder_has(folder, MLPC_ADAPTER_FILE), error, MLPC_ERROR_INPUT,
                 "%s: " MLPC_ADAPTER_ADVICE, folder);
    if (!any_matches(&names, "model*.safetensors")) {
        MLPC_FAIL_IF(any_matches(&names, PICKLE_PATTERN), error, MLPC_ERROR_INPUT,
                     "%s: " MLPC_PICKLE_ADVICE, folder);
        MLPC_FAIL_IF(any_matches(&names, GGUF_PATTERN), error, MLPC_ERROR_INPUT,
                     "%s: " MLPC_GGUF_ADVICE, folder);
    }
    return mlpc_fail(error, MLPC_ERROR_INPUT,
                     "%s: has no %s; give a folder that Transformers' save_pretrained wrote",
                     folder, missing);
}

mlpc_status mlpc_contents_check(const char *folder, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    if (!mlpc_folder_has(folder, MLPC_CONFIG_FILE)) {
        return explain_absence(&pool, folder, MLPC_CONFIG_FILE, error);
    }
    if (mlpc_folder_has(folder, MLPC_WEIGHTS_FILE)) {
        return MLPC_OK;
    }
    if (!mlpc_folder_has(folder, MLPC_INDEX_FILE)) {
        return explain_absence(&pool, folder, MLPC_WEIGHTS_FILE " or " MLPC_INDEX_FILE, error);
    }
    mlpc_names shards;
    MLPC_TRY(mlpc_contents_shards(&pool, folder, &shards, NULL, error));
    for (size_t index = 0; index < shards.count; index++) {
        MLPC_FAIL_IF(!mlpc_folder_has(folder, shards.items[index]), error, MLPC_ERROR_INPUT,
                     "%s: lacks the shard %s, which its index names; copy or download it again",
                     folder, shards.items[index]);
    }
    return MLPC_OK;
}

mlpc_status mlpc_contents_refuse_file(const char *path, mlpc_error *error) {
    MLPC_FAIL_IF(fnmatch(GGUF_PATTERN, path, 0) == 0, error, MLPC_ERROR_INPUT,
                 "%s: " MLPC_GGUF_ADVICE, path);
    return mlpc_fail(error, MLPC_ERROR_INPUT,
                     "%s: is a file; give the folder that holds the model's " MLPC_CONFIG_FILE,
                     path);
}

const char *const mlpc_optional_model_files[] = {MLPC_OPTIONAL_MODEL_FILES, NULL};
