#include "model/model.h"

#include "formats/checkpoint/contents.h"
#include "kernels/choice.h"
#include "model/architecture.h"
#include "model/footprint.h"

static const struct {
    const char *model_type;
    void (*load)(mlpc_loader *loader);
} ARCHITECTURES[] = {
    {"gemma3", mlpc_gemma3_load},
    {"gemma3_text", mlpc_gemma3_text_load},
    {"gpt2", mlpc_gpt2_load},
    {"idefics3", mlpc_smolvlm_load},
    {"llama", mlpc_llama_load},
    {"mistral", mlpc_mistral_load},
    {"phi3", mlpc_phi3_load},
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
    const char *type = mlpc_json_string(reader, root, "model_type");
    /* Version 1 shares its type with a published model that has other tensors. */
    if (strcmp(type, MLPC_CONVERTED_TYPE) != 0 && strcmp(type, "allgdn") != 0) {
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

/* Buffers that Transformers once saved, a tied head's copy, and heads that predict further tokens.
 */
#define IDLE_TENSORS                                                                               \
    "*.inv_freq|*.position_ids|*.attn.?(masked_)bias|?(language_model.)lm_head.weight|mtp.*|*."    \
    "mtp[._]*"
#define OWN_TENSORS "@(model|language_model|transformer|h|wte|wpe|ln_f|lm_head).*"
#define TOWER_TENSORS MLPC_OPTIONAL_TOWER "|model.@(vision_tower|multi_modal_projector).*"

/* A tensor left over inside the model, such as a bias or an unmerged LoRA matrix, would have
 * changed its answers. One beside it, such as a reward head, would not. */
static mlpc_status check_left_over(const mlpc_loader *loader, const mlpc_progress *progress,
                                   mlpc_error *error) {
    const char *folder = loader->model->location.folder.text;
    const char *first;
    size_t count = mlpc_checkpoint_count_left(
        loader->checkpoint, "!(" IDLE_TENSORS "|" TOWER_TENSORS "|!(" OWN_TENSORS "))", &first);
    /* A conversion copies whatever its teacher's files held. */
    MLPC_FAIL_IF(count > 0 && loader->conversion == NULL, error, MLPC_ERROR_INPUT,
                 "%s: has %zu tensors for which its config.json has no place, such as %s; use the "
                 "config that belongs to these weights, or save the model again without them",
                 folder, count, first);
    count = mlpc_checkpoint_count_left(loader->checkpoint, "!(" IDLE_TENSORS ")", &first);
    if (count > 0) {
        mlpc_progress_note(progress,
                           "%s: %zu tensors, such as %s, are no part of the model that its "
                           "config.json describes, and are not used",
                           folder, count, first);
    }
    if (mlpc_path_exists(mlpc_path_join(folder, MLPC_ADAPTER_FILE).text)) {
        mlpc_progress_note(progress, "%s: the LoRA adapter beside its weights is not used", folder);
    }
    return MLPC_OK;
}

static mlpc_status load_parts(mlpc_loader *loader, bool is_outline, mlpc_error *error) {
    MLPC_TRY(enter_conversion(loader, error));
    const char *type = mlpc_json_string(&loader->reader, loader->config, "model_type");
    mlpc_loader_require(loader, loader->config, "quantization_config", "null");
    MLPC_TRY(loader->reader.status);
    for (size_t index = 0; index < MLPC_COUNT(ARCHITECTURES); index++) {
        if (strcmp(type, ARCHITECTURES[index].model_type) == 0) {
            if (!is_outline) {
                MLPC_TRY(mlpc_checkpoint_open(loader->pool, loader->model->location.folder.text,
                                              &loader->checkpoint, error));
                MLPC_TRY(mlpc_footprint_check_load(loader->model, loader->checkpoint, error));
            }
            const cJSON *config = loader->config;
            const char *path = loader->reader.path;
            ARCHITECTURES[index].load(loader);
            loader->config = config;
            loader->reader.path = path;
            mlpc_load_engrams(loader);
            loader->model->arithmetic = mlpc_buffer_finish(&loader->arithmetic, loader->pool);
            loader->model->weight_count = loader->matrix_values;
            loader->model->matrix_count = loader->matrices.size / sizeof(mlpc_named_matrix);
            loader->model->matrices = mlpc_buffer_finish(&loader->matrices, loader->pool);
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

static mlpc_status hash_setup(mlpc_model *model, mlpc_error *error) {
    mlpc_hasher hasher = mlpc_hasher_begin();
    mlpc_hasher_add(&hasher, model->arithmetic, strlen(model->arithmetic));
    MLPC_HASH_VALUE(&hasher, model->stop_tokens);
    return mlpc_hasher_end(&hasher, &model->setup, error);
}

/* For a model that has its location. */
static mlpc_status begin_loading(mlpc_pool *pool, mlpc_model *model, mlpc_loader *loader,
                                 mlpc_error *error) {
    const char *path = mlpc_pool_format(pool, "%s/" MLPC_CONFIG_FILE, model->location.folder.text);
    MLPC_TRY(mlpc_pool_check(pool, error));
    cJSON *config;
    MLPC_TRY(mlpc_json_read(pool, path, &config, error));
    *loader = (mlpc_loader){.pool = pool,
                            .model = model,
                            .config = config,
                            .reader = {path, error, MLPC_OK},
                            .layer = MLPC_NO_LAYER};
    return MLPC_OK;
}

typedef struct vetting {
    const mlpc_model *model; /* with its backend and its options alone */
    mlpc_outline_check further;
} vetting;

/* Goes through the whole of loading but for the weights, so that it refuses all that loading would.
 */
static mlpc_status vet_in(mlpc_pool *pool, const vetting *self, const char *folder,
                          mlpc_error *error) {
    mlpc_model outline = *self->model;
    outline.location = (mlpc_model_location){.folder = mlpc_path_format("%s", folder)};
    mlpc_loader loader;
    MLPC_TRY(begin_loading(pool, &outline, &loader, error));
    MLPC_TRY(load_parts(&loader, true, error));
    MLPC_TRY(mlpc_footprint_check_outline(&outline, loader.matrix_values, error));
    MLPC_TRY(mlpc_load_stop_tokens(&loader, error));
    return self->further.check != NULL ? self->further.check(self->further.context, &outline, error)
                                       : MLPC_OK;
}

static mlpc_status vet(void *context, const char *folder, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = vet_in(&pool, context, folder, error);
    mlpc_pool_clear(&pool);
    return status;
}

static mlpc_status check_choices(const mlpc_run_choices *choices, mlpc_error *error) {
    const bool is_calibrated = !choices->is_mixed && mlpc_is_calibrated(choices->weights);
    MLPC_FAIL_IF(is_calibrated && choices->plan == NULL, error, MLPC_ERROR_USAGE,
                 "--weights %s: these are calibrated, and come from a set; make one with --fastest "
                 "and run it with --cache, or choose bf16 or int8",
                 mlpc_weights_name(choices));
    return MLPC_OK;
}

mlpc_status mlpc_model_load(mlpc_pool *pool, const mlpc_model_options *options,
                            const mlpc_progress *progress, mlpc_model **result, mlpc_error *error) {
    mlpc_model *model = MLPC_NEW(pool, mlpc_model, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    model->choices = options->choices != NULL
                         ? *options->choices
                         : (mlpc_run_choices){.weights = (mlpc_weight_type)options->weights};
    model->memory = mlpc_memory_allowance(options->memory);
    const mlpc_kernels *kernels;
    MLPC_TRY(mlpc_kernels_select(&kernels, error));
    model->backend = options->shared_device;
    if (model->backend == NULL) {
        MLPC_TRY(mlpc_device_open(pool, (mlpc_device_choice)options->device, kernels,
                                  options->threads, progress, &model->backend, error));
    }
    if (model->backend == NULL) {
        MLPC_TRY(mlpc_cpu_backend_create(pool, kernels, options->threads, &model->backend, error));
    }
    MLPC_TRY(check_choices(&model->choices, error));
    const mlpc_hub_vetter vetter = {vet, &(vetting){model, options->outline_check}};
    MLPC_TRY(mlpc_hub_locate(options->name != NULL ? options->name : MLPC_DEFAULT_MODEL,
                             options->revision, &vetter, progress, &model->location, error));
    mlpc_loader loader;
    MLPC_TRY(begin_loading(pool, model, &loader, error));
    MLPC_TRY(load_parts(&loader, false, error));
    MLPC_TRY(check_left_over(&loader, progress, error));
    if (loader.note != NULL) {
        mlpc_progress_note(progress, "%s", loader.note);
    }
    mlpc_loader_keep(&loader, &model->embedding, model->width);
    mlpc_loader_keep(&loader, &model->positions, model->width);
    MLPC_TRY(mlpc_pool_check(pool, error));
    model->checkpoint = loader.checkpoint;
    MLPC_TRY(mlpc_checkpoint_fingerprint(loader.checkpoint, "", model->backend->threads,
                                         &model->fingerprint, error));
    MLPC_TRY(mlpc_load_stop_tokens(&loader, error));
    MLPC_TRY(hash_setup(model, error));
    *result = model;
    return model->backend->finish(model->backend, error);
}

mlpc_origin mlpc_model_origin(const mlpc_model *model) {
    const mlpc_model_location *location = &model->location;
    return (mlpc_origin){.model = location->name.text,
                         .revision = location->commit[0] != '\0' ? location->commit : NULL,
                         .fingerprint = model->fingerprint,
                         .arithmetic = model->arithmetic,
                         .width = model->width,
                         .layer_count = model->layer_count,
                         .mlp_weights = model->mlp_weights,
                         .sampling = MLPC_SAMPLING_DEFAULTS,
                         .job = model->setup};
}

static bool includes_norm(const char *arithmetic) {
    return mlpc_arithmetic_find(arithmetic, MLPC_OUTPUT_NORM_SETTING,
                                strlen(MLPC_OUTPUT_NORM_SETTING)) != NULL;
}

/* What was built without a vision tower fits the same decoder with one. */
mlpc_status mlpc_model_check(const mlpc_model *model, const mlpc_origin *built, const char *name,
                             mlpc_error *error) {
    mlpc_origin actual = mlpc_model_origin(model);
    if (model->vision != NULL && !mlpc_digest_equal(&built->fingerprint, &model->fingerprint)) {
        mlpc_digest decoder;
        MLPC_TRY(mlpc_checkpoint_fingerprint(model->checkpoint, MLPC_OPTIONAL_TOWER,
                                             model->backend->threads, &decoder, error));
        actual.fingerprint =
            mlpc_digest_equal(&built->fingerprint, &decoder) ? decoder : actual.fingerprint;
    }
    MLPC_TRY(mlpc_origin_check_model(built, &actual, name, error));
    MLPC_FAIL_IF(
        includes_norm(actual.arithmetic) && !includes_norm(built->arithmetic), error,
        MLPC_ERROR_WRONG_MODEL,
        "%s: its MLPs end with a norm, which this cache or capture leaves out, so that only "
        "mlp_cache.attach can use it; collect again",
        name);
    return MLPC_OK;
}
