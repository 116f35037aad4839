#include "formats/drafts.h"

#include "base/random.h"
#include "formats/arrays.h"
#include "formats/stamp.h"

static const mlpc_format FORMAT = {"drafts", 1};

const size_t mlpc_draft_orders[MLPC_DRAFT_ORDERS] = {1, 2, 3, 4, 6, 10, 16};

uint64_t mlpc_context_key(const int32_t *end, size_t order) {
    return mlpc_key_of_tokens(end - order, order);
}

typedef struct drafts_fields {
    mlpc_field items[4];
} drafts_fields;

static drafts_fields describe(const mlpc_drafts *drafts) {
    return (drafts_fields){{
        MLPC_FIELD_1D("context", MLPC_U64, drafts->contexts, drafts->count),
        MLPC_FIELD_1D("token", MLPC_I32, drafts->tokens, drafts->count),
        MLPC_FIELD_1D("count", MLPC_U32, drafts->counts, drafts->count),
        MLPC_FIELD_1D("total", MLPC_U32, drafts->totals, drafts->count),
    }};
}

mlpc_path mlpc_drafts_path(const char *table, const char *file) {
    return mlpc_path_format(MLPC_DRAFTS_NAME "/%s/%s", table, file);
}

static mlpc_path locate(const char *cache, const mlpc_table_config *config, const char *file) {
    return mlpc_path_join(cache, mlpc_drafts_path(config->name, file).text);
}

void mlpc_drafts_manifest_put(cJSON *root, const mlpc_drafts_manifest *manifest) {
    mlpc_json_put_size(root, "positions", manifest->positions);
    mlpc_json_put_size(root, "least_documents", manifest->least_documents);
    mlpc_json_put_size(root, "entries", manifest->entries);
    mlpc_json_put_size(root, "bytes", manifest->bytes);
    mlpc_json_put_string(root, "sha256", manifest->hash.hex);
}

static mlpc_status measure(mlpc_pool *pool, const char *path, mlpc_drafts_manifest *manifest,
                           mlpc_error *error) {
    mlpc_mapping file;
    MLPC_TRY(mlpc_file_map(pool, path, &file, error));
    manifest->bytes = file.size;
    return mlpc_hash_bytes(file.bytes, file.size, &manifest->hash, error);
}

static mlpc_status write_manifest(mlpc_pool *pool, const char *cache, mlpc_table_config *config,
                                  mlpc_drafts_manifest *manifest, mlpc_error *error) {
    MLPC_TRY(measure(pool, locate(cache, config, MLPC_NGRAMS_NAME).text, manifest, error));
    const mlpc_path path = locate(cache, config, MLPC_MANIFEST_NAME);
    cJSON *root = mlpc_format_new(pool, FORMAT);
    mlpc_drafts_manifest_put(root, manifest);
    MLPC_TRY(mlpc_json_write(path.text, root, error));
    config->has_drafts = true;
    return mlpc_hash_file(path.text, &config->drafts, error);
}

mlpc_status mlpc_drafts_write(const char *cache, mlpc_table_config *config,
                              const mlpc_drafts *drafts, mlpc_drafts_manifest *manifest,
                              mlpc_error *error) {
    const mlpc_path path = locate(cache, config, MLPC_NGRAMS_NAME);
    const drafts_fields fields = describe(drafts);
    MLPC_TRY(mlpc_folder_create(mlpc_path_parent(path.text).text, error));
    MLPC_TRY(mlpc_safetensors_write(path.text, fields.items, MLPC_COUNT(fields.items), error));
    manifest->entries = drafts->count;
    mlpc_pool pool = {0};
    const mlpc_status status = write_manifest(&pool, cache, config, manifest, error);
    mlpc_pool_clear(&pool);
    return status;
}

mlpc_status mlpc_drafts_manifest_open(mlpc_pool *pool, const char *cache,
                                      const mlpc_table_config *config,
                                      mlpc_drafts_manifest *manifest, mlpc_error *error) {
    *manifest = (mlpc_drafts_manifest){0};
    if (!config->has_drafts) {
        return MLPC_OK;
    }
    const mlpc_path path = locate(cache, config, MLPC_MANIFEST_NAME);
    cJSON *root;
    /* Read first: a newer version is a better explanation than a wrong hash. */
    MLPC_TRY(mlpc_format_read(pool, path.text, FORMAT, &root, error));
    mlpc_digest digest;
    MLPC_TRY(mlpc_hash_file(path.text, &digest, error));
    MLPC_FAIL_IF(!mlpc_digest_equal(&digest, &config->drafts), error, MLPC_ERROR_CHECKSUM,
                 "%s: is not the manifest that %s describes; restore them or pack again", path.text,
                 mlpc_config_path(config->name).text);
    mlpc_json_reader reader = {path.text, error, MLPC_OK};
    manifest->positions = mlpc_json_size(&reader, root, "positions", 1, SIZE_MAX);
    manifest->least_documents = mlpc_json_get(root, "least_documents") != NULL
                                    ? mlpc_json_size(&reader, root, "least_documents", 1, SIZE_MAX)
                                    : 1;
    manifest->entries = mlpc_json_size(&reader, root, "entries", 1, SIZE_MAX);
    manifest->bytes = mlpc_json_size(&reader, root, "bytes", 1, SIZE_MAX);
    manifest->hash = mlpc_json_digest(&reader, root, "sha256");
    return reader.status;
}

static mlpc_status check_entries(const mlpc_drafts *drafts, mlpc_error *error) {
    const uint64_t *contexts = drafts->contexts;
    for (size_t entry = 0; entry < drafts->count; entry++) {
        // NOLINTBEGIN(clang-analyzer-core.NullDereference): mlpc_fields_bind has set them
        const bool valid = drafts->tokens[entry] >= 0 && drafts->counts[entry] > 0 &&
                           drafts->counts[entry] <= drafts->totals[entry] &&
                           (entry == 0 || contexts[entry - 1] <= contexts[entry]) &&
                           (entry < MLPC_DRAFT_SUCCESSORS ||
                            contexts[entry - MLPC_DRAFT_SUCCESSORS] != contexts[entry]);
        // NOLINTEND(clang-analyzer-core.NullDereference)
        MLPC_FAIL_IF(
            !valid, error, MLPC_ERROR_CORRUPT,
            "%s: entry %zu is out of order or out of range; restore the file or pack again",
            drafts->path, entry);
    }
    return MLPC_OK;
}

mlpc_status mlpc_drafts_open(mlpc_pool *pool, const char *cache, const mlpc_table_config *config,
                             mlpc_drafts *drafts, mlpc_error *error) {
    mlpc_drafts_manifest manifest;
    MLPC_TRY(mlpc_drafts_manifest_open(pool, cache, config, &manifest, error));
    *drafts = (mlpc_drafts){.count = manifest.entries};
    if (!config->has_drafts) {
        return MLPC_OK;
    }
    const mlpc_path path = locate(cache, config, MLPC_NGRAMS_NAME);
    mlpc_arrays arrays;
    MLPC_TRY(mlpc_safetensors_read(pool, path.text, &manifest.hash, &arrays, error));
    const drafts_fields fields = describe(drafts);
    MLPC_TRY(mlpc_fields_bind(&arrays, fields.items, MLPC_COUNT(fields.items), error));
    drafts->path = arrays.path;
    return check_entries(drafts, error);
}

mlpc_status mlpc_drafts_check_vocabulary(const mlpc_drafts *drafts, size_t vocabulary,
                                         mlpc_error *error) {
    for (size_t entry = 0; entry < drafts->count; entry++) {
        MLPC_FAIL_IF((size_t)drafts->tokens[entry] >= vocabulary, error, MLPC_ERROR_CORRUPT,
                     "%s: the token id %d is outside the model's vocabulary of %zu; restore the "
                     "file or pack again",
                     drafts->path, drafts->tokens[entry], vocabulary);
    }
    return MLPC_OK;
}

size_t mlpc_drafts_find(const mlpc_drafts *drafts, uint64_t context, size_t *first) {
    size_t low = 0;
    for (size_t high = drafts->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (drafts->contexts[middle] < context) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    size_t end = low;
    while (end < drafts->count && drafts->contexts[end] == context) {
        end++;
    }
    *first = low;
    return end - low;
}
