/* The parts of loading that vision models share. */
#include "model/vision/vision.h"

void mlpc_load_tower_blocks(mlpc_loader *loader, mlpc_tower *tower, const char *prefix,
                            const mlpc_plain_names *names, size_t heads, size_t usual_mlp_width) {
    if (tower->width % heads != 0) {
        mlpc_json_reject(&loader->reader, "hidden_size", "a multiple of the vision tower's heads");
    }
    const mlpc_attention_shape shape = {heads, heads, tower->width / heads,
                                        .rotary_pairs = tower->rotary.pairs};
    mlpc_mlp mlp = {.activation = mlpc_loader_gelu(loader, "hidden_act")};
    mlp.width = mlpc_loader_size(loader, "intermediate_size", usual_mlp_width, MLPC_MAX_MLP_WIDTH);
    tower->blocks = MLPC_NEW(loader->pool, mlpc_block, tower->depth);
    for (size_t layer = 0; tower->blocks != NULL && layer < tower->depth; layer++) {
        mlpc_loader_set_prefix(loader, "%s%zu.", prefix, layer);
        tower->blocks[layer] = mlpc_load_plain_block(loader, names, shape, mlp);
    }
}

void mlpc_load_tower(mlpc_loader *loader, mlpc_vision *vision,
                     void (*load)(mlpc_loader *loader, mlpc_tower *tower)) {
    mlpc_model *model = loader->model;
    const size_t matrix_bytes = model->backend->matrix_bytes;
    loader->is_in_tower = true;
    load(loader, &vision->tower);
    loader->is_in_tower = false;
    model->backend->matrix_bytes = matrix_bytes;
    model->vision = vision;
}

/* Without a config, the levels run from -1 to 1, as in every published model of our families. */
static double channel_value(mlpc_loader *loader, const char *key, size_t channel) {
    const cJSON *item = mlpc_json_get(loader->config, key);
    const cJSON *number = cJSON_IsArray(item) ? cJSON_GetArrayItem(item, (int)channel) : item;
    if (loader->config != NULL && !cJSON_IsNumber(number)) {
        mlpc_json_reject(&loader->reader, key, "three numbers");
    }
    return cJSON_IsNumber(number) ? number->valuedouble : 0.5;
}

static void read_levels(mlpc_loader *loader, mlpc_tower *tower) {
    const double scale =
        mlpc_loader_number(loader, loader->config, "rescale_factor", 1.0 / UINT8_MAX);
    for (size_t channel = 0; channel < 3; channel++) {
        const double centre = channel_value(loader, "image_mean", channel);
        const double unit = channel_value(loader, "image_std", channel);
        if (!(unit > 0)) {
            mlpc_json_reject(&loader->reader, "image_std", "positive");
            return;
        }
        for (size_t byte = 0; byte <= UINT8_MAX; byte++) {
            tower->levels[channel][byte] = (float)(((double)byte * scale - centre) / unit);
        }
    }
}

/* Transformers 5 keeps it inside processor_config.json, and Transformers 4 in a file of its own. */
static void find_processor(mlpc_loader *loader) {
    static const char *const names[] = {"processor_config.json", "preprocessor_config.json"};
    loader->config = NULL;
    for (size_t index = 0; index < MLPC_COUNT(names) && loader->config == NULL; index++) {
        const char *path = mlpc_pool_format(
            loader->pool, "%s",
            mlpc_path_join(loader->model->location.folder.text, names[index]).text);
        cJSON *root = NULL;
        if (mlpc_loader_is_working(loader) && mlpc_path_exists(path)) {
            loader->reader.path = path;
            loader->reader.status = mlpc_json_read(loader->pool, path, &root, loader->reader.error);
        }
        if (loader->reader.status == MLPC_OK) {
            loader->config = index == 0 ? mlpc_json_get(root, "image_processor") : root;
        }
    }
}

void mlpc_loader_enter_processor(mlpc_loader *loader, mlpc_vision *vision) {
    static const char *const steps[] = {"do_resize", "do_rescale", "do_normalize"};
    find_processor(loader);
    for (size_t index = 0; index < MLPC_COUNT(steps); index++) {
        mlpc_loader_require(loader, loader->config, steps[index], "true");
    }
    vision->filter =
        (mlpc_filter)mlpc_loader_size(loader, "resample", vision->filter, MLPC_BICUBIC);
    read_levels(loader, &vision->tower);
}
