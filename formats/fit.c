#include "formats/fit.h"

#include "formats/stamp.h"

static const mlpc_format FORMAT = {"fit", 1};

const char *const mlpc_fit_files[] = {"routers", "layer_[0-9]*.safetensors", NULL};

/* A layer's file. The large parts cover only the regions that have a predictor. */
typedef struct stored_layer {
    mlpc_regions regions;
    size_t fitted;
    const float *centres;
    const float *means;
    const int8_t *v;
    const int8_t *u;
    mlpc_samples tune;
} stored_layer;

typedef struct layer_fields {
    mlpc_field items[9 + MLPC_REGION_FIELDS];
} layer_fields;

static layer_fields describe(const stored_layer *stored) {
    const mlpc_samples *tune = &stored->tune;
    const size_t width = tune->width;
    const size_t directions = stored->regions.direction_count;
    layer_fields fields = {{
        MLPC_FIELD_2D("other_centre", MLPC_F32, stored->centres, stored->fitted, width),
        MLPC_FIELD_2D("other_mean", MLPC_F32, stored->means, stored->fitted, width),
        MLPC_FIELD_2D("other_v", MLPC_I8, stored->v, directions, width),
        MLPC_FIELD_2D("other_u", MLPC_I8, stored->u, directions, width),
        /* BF16 bits, stored as U16 because NumPy has no BF16. */
        MLPC_FIELD_2D("other_tune_x", MLPC_U16, tune->inputs, tune->count, width),
        MLPC_FIELD_2D("other_tune_y", MLPC_U16, tune->outputs, tune->count, width),
        MLPC_FIELD_1D("other_tune_state_energy", MLPC_F32, tune->state_energies, tune->count),
        MLPC_FIELD_1D("other_tune_document", MLPC_U32, tune->documents, tune->count),
        MLPC_FIELD_1D("other_tune_kind", MLPC_U8, tune->kinds, tune->count),
    }};
    mlpc_regions_describe(&stored->regions,
                          fields.items + MLPC_COUNT(fields.items) - MLPC_REGION_FIELDS);
    return fields;
}

static mlpc_path layer_name(size_t layer) {
    return mlpc_path_format("layer_%02zu.safetensors", layer);
}

static size_t count_fitted(const mlpc_regions *regions) {
    size_t fitted = 0;
    for (size_t region = 0; region < regions->count; region++) {
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): mlpc_fields_bind has set it
        fitted += regions->ranks[region] > 0;
    }
    return fitted;
}

static mlpc_status write_predictors(mlpc_pool *pool, const char *path,
                                    const mlpc_fit_layer *content, mlpc_error *error) {
    const size_t width = content->router.width;
    stored_layer stored = {.tune = content->tune};
    MLPC_TRY(mlpc_regions_gather(pool, content->predictors, content->router.region_count,
                                 &stored.regions, error));
    stored.fitted = count_fitted(&stored.regions);
    float *centres = MLPC_NEW(pool, float, stored.fitted *width);
    float *means = MLPC_NEW(pool, float, stored.fitted *width);
    int8_t *v = MLPC_NEW(pool, int8_t, stored.regions.direction_count * width);
    int8_t *u = MLPC_NEW(pool, int8_t, stored.regions.direction_count * width);
    MLPC_TRY(mlpc_pool_check(pool, error));
    stored.centres = centres;
    stored.means = means;
    stored.v = v;
    stored.u = u;
    for (size_t region = 0; region < stored.regions.count; region++) {
        const mlpc_predictor *predictor = &content->predictors[region];
        if (predictor->rank > 0) {
            centres = mempcpy(centres, predictor->centre, width * sizeof *centres);
            means = mempcpy(means, predictor->mean, width * sizeof *means);
            v = mempcpy(v, predictor->v, predictor->rank * width);
            u = mempcpy(u, predictor->u, predictor->rank * width);
        }
    }
    const layer_fields fields = describe(&stored);
    return mlpc_safetensors_write(path, fields.items, MLPC_COUNT(fields.items), error);
}

mlpc_status mlpc_fit_write_layer(const char *folder, size_t layer, const mlpc_fit_layer *content,
                                 mlpc_error *error) {
    MLPC_TRY(mlpc_router_write(mlpc_path_join(folder, mlpc_router_path(layer).text).text,
                               &content->router, error));
    mlpc_pool pool = {0};
    const mlpc_status status = write_predictors(
        &pool, mlpc_path_join(folder, layer_name(layer).text).text, content, error);
    mlpc_pool_clear(&pool);
    return status;
}

mlpc_status mlpc_fit_open_layer(mlpc_pool *pool, const mlpc_fit *fit, size_t layer,
                                mlpc_fit_layer *content, mlpc_error *error) {
    const size_t width = fit->origin.width;
    MLPC_TRY(
        mlpc_checksums_check(&fit->checksums, fit->folder, mlpc_router_path(layer).text, error));
    MLPC_TRY(mlpc_checksums_check(&fit->checksums, fit->folder, layer_name(layer).text, error));
    MLPC_TRY(mlpc_router_open(pool, mlpc_path_join(fit->folder, mlpc_router_path(layer).text).text,
                              width, &content->router, error));
    mlpc_arrays arrays;
    MLPC_TRY(mlpc_safetensors_open(pool, mlpc_path_join(fit->folder, layer_name(layer).text).text,
                                   &arrays, error));
    stored_layer stored = {.regions = {.count = content->router.region_count,
                                       .direction_count = mlpc_arrays_length(&arrays, "other_v")},
                           .fitted = mlpc_arrays_length(&arrays, "other_centre"),
                           .tune = {.count = fit->outline.tune_rows, .width = width}};
    const layer_fields fields = describe(&stored);
    MLPC_TRY(mlpc_fields_bind(&arrays, fields.items, MLPC_COUNT(fields.items), error));
    MLPC_FAIL_IF(stored.fitted != count_fitted(&stored.regions), error, MLPC_ERROR_CORRUPT,
                 "%s: its ranks and centres do not agree; fit again", arrays.path);
    MLPC_TRY(mlpc_regions_spread(pool, &stored.regions, width, arrays.path, &content->predictors,
                                 error));
    for (size_t region = 0; region < stored.regions.count; region++) {
        mlpc_predictor *predictor = &content->predictors[region];
        predictor->centre = stored.centres;
        predictor->mean = stored.means;
        predictor->v = stored.v;
        predictor->u = stored.u;
        stored.centres += predictor->rank > 0 ? width : 0;
        stored.means += predictor->rank > 0 ? width : 0;
        stored.v += predictor->rank * width;
        stored.u += predictor->rank * width;
    }
    content->tune = stored.tune;
    return MLPC_OK;
}

void mlpc_fit_outline_put(cJSON *root, const mlpc_fit_outline *outline) {
    mlpc_layers_put(root, "layers", &outline->layers);
    mlpc_json_put_size(root, "fit_rows", outline->fit_rows);
    mlpc_json_put_size(root, "tune_rows", outline->tune_rows);
    cJSON *list = mlpc_json_put_array(root, "summaries");
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        const mlpc_fit_summary *summary = &outline->summaries[layer];
        if (outline->layers.has[layer]) {
            cJSON *entry = mlpc_json_put_object(list, NULL);
            mlpc_json_put_size(entry, "layer", layer);
            mlpc_json_put_size(entry, "regions", summary->regions);
            mlpc_json_put_size(entry, "fitted", summary->fitted);
            mlpc_json_put_size(entry, "directions", summary->directions);
            mlpc_json_put_size(entry, "stiffened", summary->stiffened);
        }
    }
}

mlpc_status mlpc_fit_write_index(const mlpc_fit *fit, int threads, mlpc_error *error) {
    MLPC_TRY(mlpc_corpus_write(fit->folder, &fit->corpus, error));
    mlpc_pool pool = {0};
    cJSON *root = mlpc_format_new(&pool, FORMAT);
    mlpc_origin_put(root, &fit->origin);
    mlpc_json_put_size(root, "rank", fit->rank);
    mlpc_json_put_size(root, "seed", fit->seed);
    mlpc_fit_outline_put(root, &fit->outline);
    const mlpc_status status =
        mlpc_json_write(mlpc_path_join(fit->folder, MLPC_FIT_MARKER).text, root, error);
    mlpc_pool_clear(&pool);
    MLPC_TRY(status);
    return mlpc_checksums_write(fit->folder, NULL, threads, error);
}

static void get_outline(mlpc_json_reader *reader, const cJSON *root, size_t layer_count,
                        mlpc_fit_outline *outline) {
    outline->layers = mlpc_layers_get(reader, root, "layers", layer_count);
    outline->fit_rows = mlpc_json_size(reader, root, "fit_rows", 1, UINT32_MAX);
    outline->tune_rows = mlpc_json_size(reader, root, "tune_rows", 1, UINT32_MAX);
    const cJSON *list = mlpc_json_array(reader, root, "summaries");
    const cJSON *entry;
    cJSON_ArrayForEach(entry, list) {
        mlpc_fit_summary *summary =
            &outline->summaries[mlpc_json_size(reader, entry, "layer", 0, MLPC_MAX_LAYERS - 1)];
        summary->regions = mlpc_json_size(reader, entry, "regions", 1, MLPC_MAX_REGIONS);
        summary->fitted = mlpc_json_size(reader, entry, "fitted", 0, MLPC_MAX_REGIONS);
        summary->directions = mlpc_json_size(reader, entry, "directions", 0, UINT32_MAX);
        summary->stiffened = mlpc_json_size(reader, entry, "stiffened", 0, MLPC_MAX_REGIONS);
    }
}

mlpc_status mlpc_fit_open(mlpc_pool *pool, const char *folder, mlpc_fit *fit, mlpc_error *error) {
    const mlpc_path path = mlpc_path_join(folder, MLPC_FIT_MARKER);
    MLPC_FAIL_IF(!mlpc_path_exists(path.text), error, MLPC_ERROR_INPUT,
                 "%s: is not a fit (it has no %s); make one with `mlp-cache fit`", folder,
                 MLPC_FIT_MARKER);
    cJSON *root;
    MLPC_TRY(mlpc_format_read(pool, path.text, FORMAT, &root, error));
    mlpc_json_reader reader = {path.text, error, MLPC_OK};
    *fit = (mlpc_fit){.folder = folder, .origin = mlpc_origin_get(&reader, root)};
    fit->rank = mlpc_json_size(&reader, root, "rank", 1, MLPC_MAX_WIDTH);
    fit->seed = mlpc_json_size(&reader, root, "seed", 0, SIZE_MAX);
    get_outline(&reader, root, fit->origin.layer_count, &fit->outline);
    MLPC_TRY(reader.status);
    MLPC_TRY(mlpc_checksums_read(pool, folder, &fit->checksums, error));
    MLPC_TRY(mlpc_checksums_check(&fit->checksums, folder, MLPC_FIT_MARKER, error));
    MLPC_TRY(mlpc_checksums_check(&fit->checksums, folder, MLPC_CORPUS_NAME, error));
    return mlpc_corpus_open(pool, folder, &fit->corpus, error);
}
