/* A layer's manifest.json. */
#include <float.h>

#include "formats/cache.h"
#include "formats/stamp.h"

static const mlpc_format FORMAT = {"layer", 2};

static void put_part(cJSON *object, const mlpc_part_record *record) {
    mlpc_json_put_string(object, "router_sha256", record->router_hash.hex);
    mlpc_json_put_size(object, "regions", record->regions);
    mlpc_json_put_size(object, "predictors", record->predictors);
    mlpc_json_put_size(object, "directions", record->directions);
    mlpc_json_put_size(object, "wide_rank", record->wide_rank);
    mlpc_json_put_size(object, "tune_rows", record->tune_rows);
    mlpc_json_put_size(object, "tune_hits", record->tune_hits);
    mlpc_json_put_size(object, "tune_violations", record->tune_violations);
}

void mlpc_manifest_put(cJSON *root, const mlpc_manifest *manifest) {
    const mlpc_part_record *other = &manifest->parts[MLPC_OTHER];
    const mlpc_part_record *vision = &manifest->parts[MLPC_VISION];
    mlpc_json_put_size(root, "layer", manifest->layer);
    mlpc_json_put_size(root, "width", manifest->width);
    mlpc_json_put_number(root, "tau", other->tau);
    mlpc_json_put_number(root, "partial_price", other->partial_price);
    mlpc_json_put_number(root, "violation_target", manifest->violation_target);
    mlpc_json_put_size(root, "budget", other->budget + vision->budget);
    mlpc_json_put_size(root, "payload_bytes", manifest->payload_bytes);
    mlpc_json_put_string(root, "payload_sha256", manifest->payload_hash.hex);
    mlpc_json_put_size(root, "control_bytes", manifest->control_bytes);
    mlpc_json_put_string(root, "control_arrays_sha256", manifest->control_hash.hex);
    put_part(mlpc_json_put_object(root, "other"), other);
    if (vision->regions > 0) {
        cJSON *object = mlpc_json_put_object(root, "vision");
        mlpc_json_put_number(object, "tau", vision->tau);
        mlpc_json_put_size(object, "budget", vision->budget);
        put_part(object, vision);
    }
}

static void get_part(mlpc_json_reader *reader, const cJSON *object, const mlpc_manifest *manifest,
                     mlpc_part_record *record) {
    const size_t most_directions = manifest->payload_bytes / manifest->width;
    record->router_hash = mlpc_json_digest(reader, object, "router_sha256");
    record->regions = mlpc_json_size(reader, object, "regions", 1, MLPC_MAX_REGIONS);
    record->predictors = mlpc_json_size(reader, object, "predictors", 0, record->regions);
    record->directions = mlpc_json_size(reader, object, "directions", 0, most_directions);
    /* Version 1 has no INT4. */
    record->wide_rank = mlpc_json_get(object, "wide_rank") != NULL
                            ? mlpc_json_size(reader, object, "wide_rank", 0, manifest->width)
                            : manifest->width;
    record->tune_rows = mlpc_json_size(reader, object, "tune_rows", 0, UINT32_MAX);
    record->tune_hits = mlpc_json_size(reader, object, "tune_hits", 0, record->tune_rows);
    record->tune_violations =
        mlpc_json_size(reader, object, "tune_violations", 0, record->tune_hits);
}

static void get(mlpc_json_reader *reader, const cJSON *root, mlpc_manifest *manifest) {
    *manifest = (mlpc_manifest){0};
    mlpc_part_record *other = &manifest->parts[MLPC_OTHER];
    manifest->layer = mlpc_json_size(reader, root, "layer", 0, MLPC_MAX_LAYERS - 1);
    manifest->width = mlpc_json_size(reader, root, "width", 1, MLPC_MAX_WIDTH);
    other->tau = mlpc_json_number(reader, root, "tau", 0, FLT_MAX);
    manifest->violation_target = mlpc_json_number(reader, root, "violation_target", 0, 1);
    other->budget = mlpc_json_size(reader, root, "budget", 1, SIZE_MAX);
    manifest->payload_bytes = mlpc_json_size(reader, root, "payload_bytes", 1, SIZE_MAX);
    manifest->payload_hash = mlpc_json_digest(reader, root, "payload_sha256");
    manifest->control_bytes = mlpc_json_size(reader, root, "control_bytes", 1, SIZE_MAX);
    manifest->control_hash = mlpc_json_digest(reader, root, "control_arrays_sha256");
    if (mlpc_json_get(root, "partial_price") != NULL) {
        other->partial_price = mlpc_json_number(reader, root, "partial_price", 0, FLT_MAX);
    }
    get_part(reader, mlpc_json_get(root, "other"), manifest, other);
    const cJSON *object = mlpc_json_get(root, "vision");
    if (object != NULL) {
        mlpc_part_record *vision = &manifest->parts[MLPC_VISION];
        vision->tau = mlpc_json_number(reader, object, "tau", 0, FLT_MAX);
        vision->budget = mlpc_json_size(reader, object, "budget", 0, other->budget);
        other->budget -= vision->budget;
        get_part(reader, object, manifest, vision);
    }
}

mlpc_status mlpc_manifest_read(const char *path, mlpc_manifest *manifest, mlpc_error *error) {
    mlpc_pool pool = {0};
    cJSON *root;
    mlpc_json_reader reader = {path, error, mlpc_format_read(&pool, path, FORMAT, &root, error)};
    if (reader.status == MLPC_OK) {
        get(&reader, root, manifest);
    }
    mlpc_pool_clear(&pool);
    return reader.status;
}

mlpc_status mlpc_manifest_open(const char *cache, const mlpc_table_config *config, size_t layer,
                               mlpc_manifest *manifest, mlpc_error *error) {
    const mlpc_path path =
        mlpc_path_join(cache, mlpc_table_layer_path(config->name, layer, MLPC_MANIFEST_NAME).text);
    /* Read first: a newer version is a better explanation than a wrong hash. */
    MLPC_TRY(mlpc_manifest_read(path.text, manifest, error));
    mlpc_digest digest;
    MLPC_TRY(mlpc_hash_file(path.text, &digest, error));
    MLPC_FAIL_IF(!mlpc_digest_equal(&digest, &config->manifests[layer]) ||
                     manifest->layer != layer || manifest->width != config->origin.width,
                 error, MLPC_ERROR_CHECKSUM,
                 "%s: is not the manifest that %s describes; restore them or pack again", path.text,
                 mlpc_config_path(config->name).text);
    return MLPC_OK;
}

mlpc_status mlpc_manifest_write(const char *path, const mlpc_manifest *manifest,
                                mlpc_error *error) {
    mlpc_pool pool = {0};
    cJSON *root = mlpc_format_new(&pool, FORMAT);
    mlpc_manifest_put(root, manifest);
    const mlpc_status status = mlpc_json_write(path, root, error);
    mlpc_pool_clear(&pool);
    return status;
}
