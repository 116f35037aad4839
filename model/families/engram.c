/* The Engram modules of a converted model. */
#include <math.h>

#include "model/families/decoder.h"
#include "model/forward.h"

static void read_list(mlpc_loader *loader, const cJSON *module, const char *key, size_t *values,
                      size_t count, size_t maximum) {
    const cJSON *list = mlpc_json_array(&loader->reader, module, key);
    bool is_valid = (size_t)cJSON_GetArraySize(list) == count;
    for (size_t index = 0; is_valid && index < count; index++) {
        is_valid = mlpc_json_as_size(cJSON_GetArrayItem(list, (int)index), &values[index]) &&
                   values[index] > 0 && values[index] <= maximum;
    }
    if (!is_valid) {
        mlpc_json_reject(&loader->reader, key,
                         mlpc_path_format("%zu whole numbers from 1 to %zu", count, maximum).text);
    }
}

/* `period` values, again and again. */
static float *repeat(mlpc_pool *pool, const float *values, size_t period, size_t count) {
    float *result = values != NULL ? MLPC_NEW(pool, float, count) : NULL;
    for (size_t index = 0; result != NULL && index < count; index++) {
        result[index] = values[index % period];
    }
    return result;
}

static void load_constants(mlpc_loader *loader, mlpc_pool *scratch, mlpc_engram *engram) {
    mlpc_backend *backend = loader->model->backend;
    const size_t width = engram->width;
    const size_t taps = engram->tables.shape.taps;
    const size_t tap_floats = engram->most_rows * width;
    const float *filters = mlpc_loader_floats(loader, "filters", taps, width);
    const float *ones = repeat(scratch, &(float){1}, 1, width);
    const float *scales = repeat(scratch, &(float){1 / sqrtf((float)width)}, 1, width);
    float *repeated = backend->allocate(backend, loader->pool, taps * tap_floats * sizeof(float));
    for (size_t tap = 0; mlpc_loader_is_working(loader) && !scratch->failed && tap < taps; tap++) {
        const float *rows = repeat(scratch, filters + tap * width, width, tap_floats);
        if (rows != NULL) {
            backend->upload(backend, repeated + tap * tap_floats, rows, tap_floats * sizeof(float));
        }
    }
    loader->pool->failed |= scratch->failed;
    if (mlpc_loader_is_working(loader)) {
        engram->filters = repeated;
        engram->norm = (mlpc_norm){mlpc_loader_upload(loader, scales, width), NULL,
                                   loader->model->final_norm.epsilon};
        engram->sum = backend->load_matrix(backend, &(mlpc_weights){ones, MLPC_F32, 1, NULL}, 1,
                                           width, MLPC_WEIGHTS_BF16);
        engram->spread = backend->load_matrix(backend, &(mlpc_weights){ones, MLPC_F32, width, NULL},
                                              1, 1, MLPC_WEIGHTS_BF16);
    }
}

static void load_module(mlpc_loader *loader, const cJSON *module, mlpc_engram_shape shape) {
    mlpc_model *model = loader->model;
    const size_t layer = mlpc_json_size(&loader->reader, module, "after_layer", 0, MLPC_MAX_LAYERS);
    mlpc_engram *engram = MLPC_NEW(loader->pool, mlpc_engram, 1);
    if (layer + 1 >= model->layer_count || model->blocks[layer + 1].engram != NULL) {
        mlpc_json_reject(&loader->reader, "after_layer", "a layer before the last, named once");
    }
    if (!mlpc_loader_is_working(loader)) {
        return;
    }
    const size_t width = model->width;
    const size_t count = mlpc_engram_table_count(&shape);
    *engram = (mlpc_engram){.tables.shape = shape, .width = width, .most_rows = MLPC_BATCH_ROWS};
    mlpc_engram_tables *tables = &engram->tables;
    read_list(loader, module, "multipliers", tables->multipliers, shape.max_order,
              MLPC_MAX_MULTIPLIER);
    read_list(loader, module, "moduli", tables->moduli, count, shape.slots);
    mlpc_loader_set_prefix(loader, "engram.%zu.", layer);
    tables->rows = mlpc_loader_weights(loader, "tables", count * shape.slots, shape.values, false);
    mlpc_loader_keep(loader, &tables->rows, shape.values);
    engram->key = mlpc_loader_matrix(loader, "key_proj", width, mlpc_engram_row_size(&shape));
    engram->value = mlpc_loader_matrix(loader, "value_proj", width, mlpc_engram_row_size(&shape));
    engram->output = mlpc_loader_matrix(loader, "out_proj", width, width);
    if (mlpc_loader_has_weights(loader)) {
        mlpc_pool scratch = {0};
        load_constants(loader, &scratch, engram);
        mlpc_pool_clear(&scratch);
    }
    model->blocks[layer + 1].engram = engram;
}

void mlpc_load_engrams(mlpc_loader *loader) {
    const cJSON *config = mlpc_json_get(loader->conversion, "engram");
    if (config == NULL || !mlpc_loader_is_working(loader)) {
        return;
    }
    loader->storage.has_biases = false; /* a vision tower's matrices had them */
    mlpc_json_reader *reader = &loader->reader;
    mlpc_engram_shape shape;
    shape.max_order = mlpc_json_size(reader, config, "max_order", 2, MLPC_MAX_ORDER);
    shape.heads = mlpc_json_size(reader, config, "heads", 1, MLPC_MAX_ENGRAM_HEADS);
    shape.slots = mlpc_json_size(reader, config, "slots", 1, MLPC_MAX_ENGRAM_SLOTS);
    shape.values = mlpc_json_size(reader, config, "values", 1, MLPC_MAX_ENGRAM_VALUES);
    shape.taps = mlpc_json_size(reader, config, "taps", 1, MLPC_MAX_ENGRAM_TAPS);
    const cJSON *modules = mlpc_json_array(reader, config, "modules");
    const cJSON *module;
    cJSON_ArrayForEach(module, modules) {
        load_module(loader, module, shape);
    }
    if (mlpc_loader_is_working(loader)) {
        mlpc_loader_record_numbers(loader, "engram", config);
        /* The Python model reads these in place of base_config's RoPE. */
        mlpc_loader_record_numbers(loader, "rotary_frequencies",
                                   mlpc_json_get(loader->conversion, "rotary_frequencies"));
    }
}
