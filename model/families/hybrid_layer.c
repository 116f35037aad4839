/* A converted layer that keeps an exact memory. */
#include "model/families/decoder.h"

#define KEY "exact_memory"
#define STEM "memory"

static const cJSON *stores_of(const mlpc_loader *loader) {
    const cJSON *all = mlpc_json_get(mlpc_json_get(loader->conversion, KEY), "stores");
    return cJSON_GetArrayItem(all, (int)loader->layer);
}

bool mlpc_has_exact_memory(mlpc_loader *loader) {
    const cJSON *config = mlpc_json_get(loader->conversion, KEY);
    if (config == NULL) {
        return false;
    }
    const cJSON *all = mlpc_json_array(&loader->reader, config, "stores");
    if ((size_t)cJSON_GetArraySize(all) != loader->model->layer_count) {
        mlpc_json_reject(&loader->reader, "stores", "a list with an item for each layer");
    }
    return mlpc_loader_is_working(loader) && !cJSON_IsNull(stores_of(loader));
}

static const size_t *read_stores(mlpc_loader *loader, size_t kv_heads) {
    const cJSON *list = stores_of(loader);
    size_t *stores = MLPC_NEW(loader->pool, size_t, kv_heads);
    bool is_valid = cJSON_IsArray(list) && (size_t)cJSON_GetArraySize(list) == kv_heads;
    for (size_t head = 0; stores != NULL && is_valid && head < kv_heads; head++) {
        is_valid = mlpc_json_as_size(cJSON_GetArrayItem(list, (int)head), &stores[head]) &&
                   stores[head] <= MLPC_MAX_TOKENS;
    }
    if (!is_valid) {
        mlpc_json_reject(&loader->reader, "stores",
                         "for each layer null, or a number of tokens for each key-value head");
    }
    return stores;
}

const mlpc_mixer *mlpc_load_hybrid(mlpc_loader *loader, const mlpc_attention *attention) {
    const mlpc_attention_shape *shape = &attention->shape;
    const cJSON *config = mlpc_json_get(loader->conversion, KEY);
    const size_t width = loader->model->width;
    mlpc_json_reader *reader = &loader->reader;
    mlpc_hybrid layer = {.attention = *attention,
                         .shape.attention = *shape,
                         .net = {.key_heads = shape->kv_heads,
                                 .value_heads = shape->kv_heads,
                                 .value_size = shape->head_size}};
    layer.shape.first = mlpc_json_size(reader, config, "first_tokens", 0, MLPC_MAX_TOKENS);
    layer.shape.window = mlpc_json_size(reader, config, "window", 1, MLPC_MAX_TOKENS);
    layer.shape.stores = read_stores(loader, shape->kv_heads);
    layer.net.key_size = mlpc_json_size(reader, config, "key_size", 1, MLPC_MAX_HEAD_SIZE);
    layer.net.taps = mlpc_json_size(reader, config, "taps", 1, MLPC_MAX_DELTA_TAPS);
    layer.input = mlpc_load_delta_parts(loader, STEM, &layer.net);
    mlpc_weights parts[2];
    parts[0] = mlpc_loader_weights(loader, STEM ".gate_proj", shape->heads, width, false);
    parts[1] = mlpc_loader_weights(loader, STEM ".score_proj", shape->kv_heads, width, false);
    layer.controls = mlpc_loader_stack(loader, STEM ".controls", parts, MLPC_COUNT(parts), width);
    if (mlpc_loader_is_working(loader)) {
        mlpc_loader_record_numbers(loader, KEY, config);
    }
    return mlpc_hybrid_create(loader->pool, loader->model->backend, &layer);
}
