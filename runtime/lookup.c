#include <stdlib.h>

#include "runtime/table.h"

struct mlpc_workspace {
    size_t float_count;
    float floats[];
};

mlpc_status mlpc_workspace_create(const mlpc_table *table, mlpc_workspace **workspace,
                                  mlpc_error *error) {
    *workspace = malloc(sizeof **workspace + table->scratch_floats * sizeof(float));
    if (*workspace == NULL) {
        return mlpc_out_of_memory(error);
    }
    (*workspace)->float_count = table->scratch_floats;
    return MLPC_OK;
}

void mlpc_workspace_free(mlpc_workspace *workspace) {
    free(workspace);
}

mlpc_status mlpc_workspace_create_in(mlpc_pool *pool, const mlpc_table *table,
                                     mlpc_workspace **workspace, mlpc_error *error) {
    MLPC_TRY(mlpc_workspace_create(table, workspace, error));
    *workspace = mlpc_pool_adopt(pool, *workspace, free);
    return mlpc_pool_check(pool, error);
}

/* Two threads may both check a predictor; the flag orders nothing else, since the bytes never
 * change. */
static mlpc_status check_once(const mlpc_open_layer *layer, size_t region, mlpc_error *error) {
    if (!atomic_load_explicit(&layer->checked[region], memory_order_relaxed)) {
        MLPC_TRY(mlpc_table_layer_check(&layer->content, region, error));
        atomic_store_explicit(&layer->checked[region], true, memory_order_relaxed);
    }
    return MLPC_OK;
}

static mlpc_status look_up_row(const mlpc_kernels *kernels, const mlpc_open_layer *layer,
                               float *scratch, const float *input, float *output, bool *hit,
                               mlpc_error *error) {
    const mlpc_table_layer *content = &layer->content;
    mlpc_route route;
    if (!mlpc_route_row(kernels, &content->router, input, scratch, &route) ||
        content->predictors[route.region].rank == 0) {
        return MLPC_OK;
    }
    MLPC_TRY(check_once(layer, route.region, error));
    const mlpc_predictor *predictor = &content->predictors[route.region];
    float *coordinates = scratch + predictor->width;
    const float offset_energy =
        mlpc_predictor_project(kernels, predictor, input, coordinates, scratch);
    if (!mlpc_predictor_supports(predictor, coordinates)) {
        return MLPC_OK;
    }
    float features[MLPC_GATE_FEATURES];
    mlpc_gate_features(predictor, &route, offset_energy, coordinates, features);
    *hit = mlpc_gate_estimate(&content->gate, route.region, features) <= *content->gate.threshold;
    if (*hit) {
        mlpc_predictor_expand(kernels, predictor, coordinates, output);
    }
    return MLPC_OK;
}

mlpc_status mlpc_lookup(const mlpc_table *table, mlpc_workspace *workspace, int layer,
                        const float *inputs, const mlpc_modality *modalities, size_t row_count,
                        float *outputs, bool *hit, mlpc_error *error) {
    for (size_t row = 0; row < row_count; row++) {
        hit[row] = false;
    }
    MLPC_FAIL_IF(layer < 0 || layer >= mlpc_table_layer_count(table), error, MLPC_ERROR_USAGE,
                 "the model has no layer %d; its layers are 0 to %d", layer,
                 mlpc_table_layer_count(table) - 1);
    MLPC_FAIL_IF(workspace->float_count < table->scratch_floats, error, MLPC_ERROR_USAGE,
                 "this workspace was created for a smaller table; create one for this table");
    const mlpc_open_layer *open = table->layers[layer];
    if (open == NULL || open->content.manifest.predictors == 0) {
        return MLPC_OK;
    }
    const size_t width = mlpc_table_width(table);
    for (size_t row = 0; row < row_count; row++) {
        /* These tables have no Vision router, so image tokens miss. */
        if (modalities == NULL || modalities[row] == MLPC_MODALITY_OTHER) {
            MLPC_TRY(look_up_row(table->kernels, open, workspace->floats, inputs + row * width,
                                 outputs + row * width, &hit[row], error));
        }
    }
    return MLPC_OK;
}
