#include "formats/stamp.h"

#include <stdint.h>
#include <string.h>

static const char FORMAT_PREFIX[] = "mlp-cache/";

void mlpc_sampling_put(cJSON *object, const mlpc_sampling *sampling) {
    mlpc_json_put_number(object, "temperature", sampling->temperature);
    mlpc_json_put_number(object, "top_p", sampling->top_p);
    mlpc_json_put_size(object, "top_k", sampling->top_k);
    mlpc_json_put_number(object, "min_p", sampling->min_p);
    mlpc_json_put_number(object, "repetition_penalty", sampling->repetition_penalty);
}

static mlpc_sampling get_sampling(mlpc_json_reader *reader, const cJSON *object) {
    mlpc_sampling sampling = MLPC_SAMPLING_DEFAULTS;
    if (object != NULL) {
        sampling.temperature = mlpc_json_number(reader, object, "temperature", 0, 100);
        sampling.top_p = mlpc_json_number(reader, object, "top_p", 0, 1);
        sampling.top_k = mlpc_json_size(reader, object, "top_k", 0, (size_t)1 << 32);
        sampling.min_p = mlpc_json_number(reader, object, "min_p", 0, 1);
        sampling.repetition_penalty =
            mlpc_json_number(reader, object, "repetition_penalty", 0.01, 100);
    }
    return sampling;
}

void mlpc_origin_put(cJSON *root, const mlpc_origin *origin) {
    cJSON *model = mlpc_json_put_object(root, "model");
    mlpc_json_put_string(model, "name", origin->model);
    mlpc_json_put_string(model, "revision", origin->revision);
    mlpc_json_put_string(model, "fingerprint", origin->fingerprint.hex);
    if (origin->arithmetic != NULL) {
        mlpc_json_put_string(model, "arithmetic", origin->arithmetic);
    }
    mlpc_json_put_size(model, "width", origin->width);
    mlpc_json_put_size(model, "layer_count", origin->layer_count);
    if (origin->mlp_weights > 0) {
        mlpc_json_put_size(model, "mlp_weights", origin->mlp_weights);
    }
    cJSON *prompt = mlpc_json_put_object(root, "prompt");
    mlpc_json_put_string(prompt, "system", origin->settings.system);
    mlpc_json_put_string(prompt, "chat_template", origin->settings.chat_template);
    mlpc_json_put_size(prompt, "max_new_tokens", origin->settings.max_new_tokens);
    mlpc_json_put_bool(prompt, "raw", origin->settings.raw);
    mlpc_json_put_bool(prompt, "thinking", origin->settings.thinking);
    const mlpc_image_settings *images = &origin->settings.images;
    if (images->splitting != MLPC_SPLITTING_MODEL) {
        mlpc_json_put_bool(prompt, "image_splitting", images->splitting == MLPC_SPLITTING_ON);
    }
    if (images->max_pixels > 0) {
        mlpc_json_put_size(prompt, "max_image_pixels", images->max_pixels);
    }
    if (origin->sampling.temperature > 0 || origin->sampling.repetition_penalty != 1) {
        mlpc_sampling_put(mlpc_json_put_object(root, "sampling"), &origin->sampling);
    }
    mlpc_json_put_string(root, "data_sha256", origin->data_hash.hex);
    if (origin->job.hex[0] != '\0') {
        mlpc_json_put_string(root, "job_sha256", origin->job.hex);
    }
    if (origin->capture_job.hex[0] != '\0') {
        mlpc_json_put_string(root, "capture_job_sha256", origin->capture_job.hex);
    }
    if (origin->fit_rank > 0) {
        mlpc_json_put_size(root, "fit_rank", origin->fit_rank);
    }
}

static const char *optional_string(mlpc_json_reader *reader, const cJSON *object, const char *key) {
    return mlpc_json_get(object, key) == NULL ? NULL : mlpc_json_string(reader, object, key);
}

mlpc_origin mlpc_origin_get(mlpc_json_reader *reader, const cJSON *root) {
    const cJSON *model = mlpc_json_get(root, "model");
    const cJSON *prompt = mlpc_json_get(root, "prompt");
    mlpc_origin origin = {0};
    origin.model = mlpc_json_string(reader, model, "name");
    origin.revision = optional_string(reader, model, "revision");
    origin.fingerprint = mlpc_json_digest(reader, model, "fingerprint");
    origin.arithmetic = optional_string(reader, model, "arithmetic");
    origin.width = mlpc_json_size(reader, model, "width", 1, MLPC_MAX_WIDTH);
    origin.layer_count = mlpc_json_size(reader, model, "layer_count", 1, MLPC_MAX_LAYERS);
    if (mlpc_json_get(model, "mlp_weights") != NULL) {
        origin.mlp_weights = mlpc_json_size(reader, model, "mlp_weights", 1, SIZE_MAX);
    }
    origin.sampling = get_sampling(reader, mlpc_json_get(root, "sampling"));
    origin.settings.system = optional_string(reader, prompt, "system");
    origin.settings.chat_template = optional_string(reader, prompt, "chat_template");
    origin.settings.max_new_tokens =
        mlpc_json_size(reader, prompt, "max_new_tokens", 0, MLPC_MAX_TOKENS);
    origin.settings.raw = mlpc_json_bool(reader, prompt, "raw");
    origin.settings.thinking = mlpc_json_bool(reader, prompt, "thinking");
    if (mlpc_json_get(prompt, "image_splitting") != NULL) {
        origin.settings.images.splitting = mlpc_json_bool(reader, prompt, "image_splitting")
                                               ? MLPC_SPLITTING_ON
                                               : MLPC_SPLITTING_OFF;
    }
    if (mlpc_json_get(prompt, "max_image_pixels") != NULL) {
        origin.settings.images.max_pixels =
            mlpc_json_size(reader, prompt, "max_image_pixels", 1, UINT32_MAX);
    }
    origin.data_hash = mlpc_json_digest(reader, root, "data_sha256");
    if (mlpc_json_get(root, "job_sha256") != NULL) {
        origin.job = mlpc_json_digest(reader, root, "job_sha256");
    }
    if (mlpc_json_get(root, "capture_job_sha256") != NULL) {
        origin.capture_job = mlpc_json_digest(reader, root, "capture_job_sha256");
    }
    /* To a fit itself it is plain "rank". */
    const char *rank = mlpc_json_get(root, "fit_rank") != NULL ? "fit_rank" : "rank";
    if (mlpc_json_get(root, rank) != NULL) {
        origin.fit_rank = mlpc_json_size(reader, root, rank, 1, MLPC_MAX_WIDTH);
    }
    return origin;
}

void mlpc_layers_put(cJSON *root, const char *key, const mlpc_layers *layers) {
    cJSON *list = mlpc_json_put_array(root, key);
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (layers->has[layer]) {
            mlpc_json_put_size(list, NULL, layer);
        }
    }
}

mlpc_layers mlpc_layers_get(mlpc_json_reader *reader, const cJSON *root, const char *key,
                            size_t layer_count) {
    mlpc_layers layers = {0};
    const cJSON *list = mlpc_json_array(reader, root, key);
    const cJSON *item;
    cJSON_ArrayForEach(item, list) {
        size_t layer;
        if (mlpc_json_as_size(item, &layer) && layer < layer_count) {
            layers.has[layer] = true;
        } else {
            mlpc_json_reject(reader, key, "a list of the model's layers");
        }
    }
    return layers;
}

cJSON *mlpc_format_new(mlpc_pool *pool, mlpc_format format) {
    cJSON *root = mlpc_json_new(pool);
    mlpc_json_put_string(root, "format",
                         mlpc_pool_format(pool, "%s%s", FORMAT_PREFIX, format.name));
    mlpc_json_put_size(root, "version", format.version);
    mlpc_json_put_string(root, "written_by", "mlp-cache " MLPC_VERSION);
    return pool->failed ? NULL : root;
}

mlpc_status mlpc_format_read(mlpc_pool *pool, const char *path, mlpc_format format, cJSON **root,
                             mlpc_error *error) {
    MLPC_TRY(mlpc_json_read(pool, path, root, error));
    const char *name = cJSON_GetStringValue(mlpc_json_get(*root, "format"));
    const size_t prefix = strlen(FORMAT_PREFIX);
    MLPC_FAIL_IF(name == NULL || strncmp(name, FORMAT_PREFIX, prefix) != 0 ||
                     strcmp(name + prefix, format.name) != 0,
                 error, MLPC_ERROR_VERSION,
                 "%s: is not an mlp-cache %s, so it is damaged or another tool wrote it; make it "
                 "again with mlp-cache",
                 path, format.name);
    mlpc_json_reader reader = {path, error, MLPC_OK};
    const size_t version = mlpc_json_size(&reader, *root, "version", 1, UINT32_MAX);
    MLPC_FAIL_IF(version > format.version, error, MLPC_ERROR_VERSION,
                 "%s: has the newer format version %zu, and mlp-cache %s reads up to %zu; upgrade "
                 "mlp-cache",
                 path, version, MLPC_VERSION, format.version);
    return reader.status;
}
