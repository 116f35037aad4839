#include "formats/fit.h"

#include "base/size.h"
#include "formats/stamp.h"

static const mlpc_format FORMAT = {"fit", 1};

const char *const mlpc_fit_files[] = {"routers/layer_+([0-9])/@(other|vision).safetensors",
                                      MLPC_IMAGES_NAME, "layer_+([0-9])?(_vision).safetensors",
                                      NULL};

/* A part's file. The large arrays cover only the regions that have a predictor. */
typedef struct stored_part {
    mlpc_regions regions;
    size_t fitted;
    const float *centres;
    const float *means;
    const int8_t *v;
    const int8_t *u;
    mlpc_samples tune;
} stored_part;

typedef struct part_fields {
    mlpc_field items[9 + MLPC_REGION_FIELDS];
} part_fields;

static part_fields describe(const stored_part *stored, mlpc_part part) {
    const mlpc_samples *tune = &stored->tune;
    const size_t width = tune->width;
    const size_t directions = stored->regions.direction_count;
    part_fields fields = {{
        MLPC_FIELD_2D(MLPC_PART_ARRAY(part, "centre"), MLPC_F32, stored->centres, stored->fitted,
                      width),
        MLPC_FIELD_2D(MLPC_PART_ARRAY(part, "mean"), MLPC_F32, stored->means, stored->fitted,
                      width),
        MLPC_FIELD_2D(MLPC_PART_ARRAY(part, "v"), MLPC_I8, stored->v, directions, width),
        MLPC_FIELD_2D(MLPC_PART_ARRAY(part, "u"), MLPC_I8, stored->u, directions, width),
        /* BF16 bits, stored as U16 because NumPy has no BF16. */
        MLPC_FIELD_2D(MLPC_PART_ARRAY(part, "tune_x"), MLPC_U16, tune->inputs, tune->count, width),
        MLPC_FIELD_2D(MLPC_PART_ARRAY(part, "tune_y"), MLPC_U16, tune->outputs, tune->count, width),
        MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "tune_state_energy"), MLPC_F32, tune->state_energies,
                      tune->count),
        MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "tune_document"), MLPC_U32, tune->documents,
                      tune->count),
        MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "tune_kind"), MLPC_U8, tune->kinds, tune->count),
    }};
    mlpc_regions_describe(&stored->regions, part,
                          fields.items + MLPC_COUNT(fields.items) - MLPC_REGION_FIELDS);
    return fields;
}

static mlpc_path part_name(size_t layer, mlpc_part part) {
    return mlpc_path_format("layer_%02zu%s.safetensors", layer,
                            part == MLPC_VISION ? "_vision" : "");
}

static size_t count_fitted(const mlpc_regions *regions) {
    size_t fitted = 0;
    for (size_t region = 0; region < regions->count; region++) {
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): mlpc_fields_bind has set it
        fitted += regions->ranks[region] > 0;
    }
    return fitted;
}

mlpc_status mlpc_fit_write_part(const char *folder, size_t layer, mlpc_part part,
                                const mlpc_fit_part *content, mlpc_error *error) {
    MLPC_TRY(mlpc_router_write(mlpc_path_join(folder, mlpc_router_path(layer, part).text).text,
                               &content->router, error));
    MLPC_SCOPED_POOL pool = {0};
    const size_t width = content->router.width;
    stored_part stored = {.tune = content->tune};
    MLPC_TRY(mlpc_regions_gather(&pool, content->predictors, content->router.region_count,
                                 &stored.regions, error));
    stored.fitted = count_fitted(&stored.regions);
    float *centres = MLPC_NEW(&pool, float, stored.fitted *width);
    float *means = MLPC_NEW(&pool, float, stored.fitted *width);
    int8_t *v = MLPC_NEW(&pool, int8_t, stored.regions.direction_count * width);
    int8_t *u = MLPC_NEW(&pool, int8_t, stored.regions.direction_count * width);
    MLPC_TRY(mlpc_pool_check(&pool, error));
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
    const part_fields fields = describe(&stored, part);
    return mlpc_safetensors_write(mlpc_path_join(folder, part_name(layer, part).text).text,
                                  fields.items, MLPC_COUNT(fields.items), error);
}

/* The one of its folders that has a layer's files. */
static const mlpc_fit *holder_of(const mlpc_fit *fit, size_t layer) {
    const mlpc_fit *other = fit->next;
    while (other != NULL && !other->outline.layers.has[layer]) {
        other = other->next;
    }
    return other != NULL ? other : fit;
}

const mlpc_digest *mlpc_fit_router_hash(const mlpc_fit *fit, size_t layer, mlpc_part part) {
    const mlpc_checksum *found =
        mlpc_checksums_find(&holder_of(fit, layer)->checksums, mlpc_router_path(layer, part).text);
    return found != NULL ? &found->digest : NULL;
}

static mlpc_status check_tune_rows(const mlpc_samples *tune, size_t documents, const char *path,
                                   mlpc_error *error) {
    for (size_t row = 0; row < tune->count; row++) {
        const size_t first = row * tune->width;
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): mlpc_fields_bind has set it
        const float energy = tune->state_energies[row];
        MLPC_FAIL_IF(!mlpc_sample_is_tame(tune->inputs + first, tune->outputs + first, energy,
                                          tune->width) ||
                         tune->documents[row] >= documents || tune->kinds[row] >= MLPC_KIND_COUNT,
                     error, MLPC_ERROR_CORRUPT,
                     "%s: tune row %zu is NaN, infinite or out of range; fit again", path, row);
    }
    return MLPC_OK;
}

mlpc_status mlpc_fit_open_part(mlpc_pool *pool, const mlpc_fit *fit, size_t layer, mlpc_part part,
                               mlpc_fit_part *content, mlpc_error *error) {
    fit = holder_of(fit, layer);
    const size_t width = fit->origin.width;
    MLPC_TRY(mlpc_checksums_check(&fit->checksums, fit->folder, mlpc_router_path(layer, part).text,
                                  error));
    MLPC_TRY(
        mlpc_checksums_check(&fit->checksums, fit->folder, part_name(layer, part).text, error));
    MLPC_TRY(mlpc_router_open(pool,
                              mlpc_path_join(fit->folder, mlpc_router_path(layer, part).text).text,
                              NULL, width, &content->router, error));
    mlpc_arrays arrays;
    MLPC_TRY(mlpc_safetensors_open(
        pool, mlpc_path_join(fit->folder, part_name(layer, part).text).text, &arrays, error));
    stored_part stored = {
        .regions = {.count = content->router.region_count,
                    .wide_rank = width,
                    .direction_count = mlpc_arrays_length(&arrays, MLPC_PART_ARRAY(part, "v"))},
        .fitted = mlpc_arrays_length(&arrays, MLPC_PART_ARRAY(part, "centre")),
        .tune = {.count = fit->outline.parts[part].tune_rows, .width = width}};
    const part_fields fields = describe(&stored, part);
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
    return check_tune_rows(&content->tune, fit->corpus.count, arrays.path, error);
}

mlpc_layer_outline mlpc_fit_outline_layer(const mlpc_fit_outline *outline, size_t layer) {
    mlpc_layer_outline own;
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        own.fit_rows[part] = outline->parts[part].fit_rows;
        own.tune_rows[part] = outline->parts[part].tune_rows;
        own.summaries[part] = outline->parts[part].summaries[layer];
    }
    return own;
}

void mlpc_fit_outline_add(mlpc_fit_outline *outline, size_t layer, const mlpc_layer_outline *own) {
    outline->layers.has[layer] = true;
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        outline->parts[part].fit_rows = own->fit_rows[part];
        outline->parts[part].tune_rows = own->tune_rows[part];
        outline->parts[part].summaries[layer] = own->summaries[part];
    }
}

static void put_part(cJSON *root, const mlpc_layers *layers, const mlpc_part_outline *outline) {
    mlpc_json_put_size(root, "fit_rows", outline->fit_rows);
    mlpc_json_put_size(root, "tune_rows", outline->tune_rows);
    cJSON *list = mlpc_json_put_array(root, "summaries");
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        const mlpc_fit_summary *summary = &outline->summaries[layer];
        if (layers->has[layer]) {
            cJSON *entry = mlpc_json_put_object(list, NULL);
            mlpc_json_put_size(entry, "layer", layer);
            mlpc_json_put_size(entry, "regions", summary->regions);
            mlpc_json_put_size(entry, "fitted", summary->fitted);
            mlpc_json_put_size(entry, "directions", summary->directions);
            mlpc_json_put_size(entry, "stiffened", summary->stiffened);
        }
    }
}

void mlpc_fit_outline_put(cJSON *root, const mlpc_fit_outline *outline) {
    mlpc_layers_put(root, "layers", &outline->layers);
    for (mlpc_part part = 0; part < mlpc_fit_part_count(outline); part++) {
        put_part(part == MLPC_VISION ? mlpc_json_put_object(root, "vision") : root,
                 &outline->layers, &outline->parts[part]);
    }
}

mlpc_status mlpc_fit_write_index(const mlpc_fit *fit, int threads, mlpc_error *error) {
    MLPC_TRY(mlpc_corpus_write(fit->folder, &fit->corpus, error));
    MLPC_TRY(mlpc_corpus_write_images(fit->folder, &fit->corpus, error));
    MLPC_SCOPED_POOL pool = {0};
    cJSON *root = mlpc_format_new(&pool, FORMAT);
    mlpc_origin_put(root, &fit->origin);
    mlpc_json_put_size(root, "rank", fit->rank);
    mlpc_json_put_size(root, "regions", fit->regions);
    mlpc_json_put_size(root, "seed", fit->seed);
    mlpc_fit_outline_put(root, &fit->outline);
    MLPC_TRY(mlpc_json_write(mlpc_path_join(fit->folder, MLPC_FIT_MARKER).text, root, error));
    return mlpc_checksums_write(fit->folder, NULL, threads, error);
}

static void get_part(mlpc_json_reader *reader, const cJSON *root, mlpc_part_outline *outline) {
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
    fit->regions = mlpc_json_size(&reader, root, "regions", 0, UINT32_MAX);
    fit->seed = mlpc_json_size(&reader, root, "seed", 0, SIZE_MAX);
    fit->outline.layers = mlpc_layers_get(&reader, root, "layers", fit->origin.layer_count);
    get_part(&reader, root, &fit->outline.parts[MLPC_OTHER]);
    if (mlpc_json_get(root, "vision") != NULL) {
        get_part(&reader, mlpc_json_get(root, "vision"), &fit->outline.parts[MLPC_VISION]);
    }
    MLPC_TRY(reader.status);
    MLPC_TRY(mlpc_checksums_read(pool, folder, &fit->checksums, error));
    MLPC_TRY(mlpc_checksums_check(&fit->checksums, folder, MLPC_FIT_MARKER, error));
    MLPC_TRY(mlpc_checksums_check(&fit->checksums, folder, MLPC_CORPUS_NAME, error));
    if (mlpc_folder_has(folder, MLPC_IMAGES_NAME)) {
        MLPC_TRY(mlpc_checksums_check(&fit->checksums, folder, MLPC_IMAGES_NAME, error));
    }
    MLPC_TRY(mlpc_corpus_open(pool, folder, &fit->corpus, error));
    return mlpc_corpus_open_images(pool, folder, fit->origin.width, &fit->corpus, error);
}

static bool have_same_rows(const mlpc_fit *left, const mlpc_fit *right) {
    bool same = mlpc_digest_equal(&left->origin.fingerprint, &right->origin.fingerprint) &&
                mlpc_digest_equal(&left->origin.data_hash, &right->origin.data_hash) &&
                left->origin.width == right->origin.width && left->seed == right->seed;
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        same &= left->outline.parts[part].fit_rows == right->outline.parts[part].fit_rows &&
                left->outline.parts[part].tune_rows == right->outline.parts[part].tune_rows;
    }
    return same;
}

static mlpc_status join(mlpc_fit *fit, mlpc_fit *other, mlpc_error *error) {
    mlpc_path difference;
    MLPC_FAIL_IF(
        mlpc_arithmetic_differs(fit->origin.arithmetic, other->origin.arithmetic, &difference),
        error, MLPC_ERROR_INPUT, "%s: its model's %s as in %s; give fits of one model",
        other->folder, difference.text, fit->folder);
    MLPC_FAIL_IF(!have_same_rows(fit, other), error, MLPC_ERROR_INPUT,
                 "%s: was fitted on other rows than %s; fit each from the same captures, with the "
                 "same flags but --layers",
                 other->folder, fit->folder);
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (!other->outline.layers.has[layer]) {
            continue;
        }
        MLPC_FAIL_IF(fit->outline.layers.has[layer], error, MLPC_ERROR_INPUT,
                     "%s: has layer %zu, and so has %s; give fits of different --layers",
                     other->folder, layer, holder_of(fit, layer)->folder);
        const mlpc_layer_outline own = mlpc_fit_outline_layer(&other->outline, layer);
        mlpc_fit_outline_add(&fit->outline, layer, &own);
    }
    fit->rank = mlpc_max(fit->rank, other->rank);
    other->next = fit->next;
    fit->next = other;
    if (mlpc_digest_equal(&fit->origin.job, &other->origin.job)) {
        return MLPC_OK;
    }
    mlpc_hasher hasher = mlpc_hasher_begin_after(&fit->origin.job);
    MLPC_HASH_VALUE(&hasher, other->origin.job);
    return mlpc_hasher_end(&hasher, &fit->origin.job, error);
}

mlpc_status mlpc_fit_open_all(mlpc_pool *pool, mlpc_names folders, mlpc_fit *fit,
                              mlpc_error *error) {
    MLPC_FAIL_IF(folders.count == 0, error, MLPC_ERROR_USAGE,
                 "no fit; give the folder that `mlp-cache fit` wrote");
    MLPC_TRY(mlpc_fit_open(pool, folders.items[0], fit, error));
    for (size_t index = 1; index < folders.count; index++) {
        mlpc_fit *other = MLPC_NEW(pool, mlpc_fit, 1);
        MLPC_TRY(mlpc_pool_check(pool, error));
        MLPC_TRY(mlpc_fit_open(pool, folders.items[index], other, error));
        MLPC_TRY(join(fit, other, error));
    }
    return MLPC_OK;
}
