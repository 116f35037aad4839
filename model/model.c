#include "model/model.h"

#include "kernels/choice.h"
#include "model/architecture.h"
#include "model/footprint.h"

static const struct {
    const char *model_type;
    void (*load)(mlpc_loader *loader);
} ARCHITECTURES[] = {
    {"gpt2", mlpc_gpt2_load},
    {"idefics3", mlpc_smolvlm_load},
    {"llama", mlpc_llama_load},
    {"qwen2", mlpc_qwen2_load},
    {"qwen3", mlpc_qwen3_load},
    {"qwen3_5", mlpc_qwen35_load},
    {"qwen3_5_text", mlpc_qwen35_text_load},
    {"smolvlm", mlpc_smolvlm_load},
};

/* A converted model is its base model's architecture, with other mixers. */
static mlpc_status enter_conversion(mlpc_loader *loader, mlpc_error *error) {
    const cJSON *root = loader->config;
    mlpc_json_reader *reader = &loader->reader;
    if (strcmp(mlpc_json_string(reader, root, "model_type"), MLPC_CONVERTED_TYPE) != 0) {
        return reader->status;
    }
    MLPC_FAIL_IF(mlpc_json_get(root, "base_config") == NULL, error, MLPC_ERROR_VERSION,
                 "%s: has no \"base_config\", so another tool converted this model; convert it "
                 "with `mlp-cache distill`",
                 reader->path);
    MLPC_FAIL_IF(
        mlpc_json_size(reader, root, "format_version", 1, UINT32_MAX) > MLPC_CONVERTED_VERSION,
        error, MLPC_ERROR_VERSION,
        "%s: has a newer format version than mlp-cache " MLPC_VERSION " reads; upgrade mlp-cache",
        reader->path);
    /* Where one is absent, a family's default would be taken without a word. */
    static const char *const required[] = {"layer_types",           "engram",
                                           "linear_num_key_heads",  "linear_num_value_heads",
                                           "linear_key_head_dim",   "linear_value_head_dim",
                                           "linear_conv_kernel_dim"};
    for (size_t index = 0; index < MLPC_COUNT(required); index++) {
        if (mlpc_json_get(root, required[index]) == NULL) {
            mlpc_json_reject(reader, required[index], "as `distill` writes it");
        }
    }
    loader->conversion = root;
    loader->config = mlpc_json_get(root, "base_config");
    return reader->status;
}

static mlpc_status load_weights(mlpc_loader *loader, mlpc_error *error) {
    MLPC_TRY(enter_conversion(loader, error));
    const char *type = mlpc_json_string(&loader->reader, loader->config, "model_type");
    MLPC_TRY(loader->reader.status);
    for (size_t index = 0; index < MLPC_COUNT(ARCHITECTURES); index++) {
        if (strcmp(type, ARCHITECTURES[index].model_type) == 0) {
            MLPC_TRY(mlpc_checkpoint_open(loader->pool, loader->model->location.folder.text,
                                          &loader->checkpoint, error));
            MLPC_TRY(mlpc_footprint_check_load(loader->model, loader->checkpoint, error));
            const cJSON *config = loader->config;
            const char *path = loader->reader.path;
            mlpc_loader_require(loader, config, "quantization_config", "null");
            ARCHITECTURES[index].load(loader);
            loader->config = config;
            loader->reader.path = path;
            mlpc_load_engrams(loader);
            MLPC_TRY(loader->reader.status);
            return mlpc_pool_check(loader->pool, error);
        }
    }
    mlpc_error_set(error, MLPC_ERROR_INPUT,
                   "%s: the architecture \"%s\" is not supported; choose a model of the type",
                   loader->reader.path, type);
    for (size_t index = 0; index < MLPC_COUNT(ARCHITECTURES); index++) {
        mlpc_error_append(error, "%s %s", index > 0 ? "," : "", ARCHITECTURES[index].model_type);
    }
    mlpc_error_append(
        error,
        ". For another, `python -m mlp_cache.capture` collects, and mlp_cache.attach runs a table");
    return MLPC_ERROR_INPUT;
}

static mlpc_status hash_setup(mlpc_model *model, const char *config, mlpc_error *error) {
    MLPC_TRY(mlpc_hash_file(config, &model->setup, error));
    mlpc_hasher hasher = mlpc_hasher_begin_after(&model->setup);
    MLPC_HASH_VALUE(&hasher, model->stop_tokens);
    return mlpc_hasher_end(&hasher, &model->setup, error);
}

mlpc_status mlpc_model_load(mlpc_pool *pool, const mlpc_model_options *options,
                            const mlpc_progress *progress, mlpc_model **result, mlpc_error *error) {
    mlpc_model *model = MLPC_NEW(pool, mlpc_model, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    model->weights = (mlpc_weight_type)options->weights;
    model->memory = mlpc_memory_allowance(options->memory);
    const mlpc_kernels *kernels;
    MLPC_TRY(mlpc_kernels_select(&kernels, error));
    MLPC_TRY(mlpc_device_open(pool, (mlpc_device_choice)options->device, kernels, options->threads,
                              progress, &model->backend, error));
    if (model->backend == NULL) {
        MLPC_TRY(mlpc_cpu_backend_create(pool, kernels, options->threads, &model->backend, error));
    }
    MLPC_TRY(mlpc_hub_locate(options->name != NULL ? options->name : MLPC_DEFAULT_MODEL,
                             options->revision, progress, &model->location, error));

    const char *folder = model->location.folder.text;
    const mlpc_path config_path = mlpc_path_join(folder, "config.json");
    cJSON *config;
    MLPC_TRY(mlpc_json_read(pool, config_path.text, &config, error));
    mlpc_loader loader = {.pool = pool,
                          .model = model,
                          .config = config,
                          .reader = {config_path.text, error, MLPC_OK}};
    MLPC_TRY(load_weights(&loader, error));
    MLPC_TRY(mlpc_checkpoint_fingerprint(loader.checkpoint, model->backend->threads,
                                         &model->fingerprint, error));
    MLPC_TRY(mlpc_load_stop_tokens(&loader, error));
    MLPC_TRY(hash_setup(model, config_path.text, error));
    *result = model;
    return model->backend->finish(model->backend, error);
}

mlpc_origin mlpc_model_origin(const mlpc_model *model) {
    const mlpc_model_location *location = &model->location;
    return (mlpc_origin){.model = location->name.text,
                         .revision = location->commit[0] != '\0' ? location->commit : NULL,
                         .fingerprint = model->fingerprint,
                         .width = model->width,
                         .layer_count = model->layer_count,
                         .job = model->setup};
}
