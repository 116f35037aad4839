/* An open table's copy on a GPU, for our engine and for callers with streams of their own. */
#include "kernels/device.h"
#include "runtime/parity.h"
#include "runtime/table.h"

_Static_assert((int)MLPC_MODALITY_VISION == (int)MLPC_VISION &&
                   (int)MLPC_MODALITY_NONE >= (int)MLPC_PART_COUNT,
               "a device reads modalities as parts");

struct mlpc_cuda_table {
    mlpc_pool pool;
    const mlpc_table *table;
    mlpc_backend *device;
    const mlpc_device_layer *layers[MLPC_MAX_LAYERS];
};

static mlpc_status check_lookups(mlpc_backend *device, mlpc_error *error) {
    const mlpc_parity parity = {.device = device, .sizes = &mlpc_parity_small};
    return mlpc_parity_check(&parity, mlpc_lookup_cases, error);
}

static mlpc_status load_layer(mlpc_pool *pool, mlpc_pool *scratch, const mlpc_open_layer *open,
                              mlpc_backend *device, size_t spare, const mlpc_device_layer **layer,
                              mlpc_error *error) {
    mlpc_table_part wholes[MLPC_PART_COUNT];
    const mlpc_table_part *parts[MLPC_PART_COUNT] = {0};
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        if (open->parts[part].content.record.predictors > 0) {
            MLPC_TRY(mlpc_open_part_whole(scratch, &open->parts[part], &wholes[part], error));
            parts[part] = &wholes[part];
        }
    }
    return device->lookups->load(device, pool, parts, spare, layer, error);
}

mlpc_status mlpc_table_load_on(mlpc_pool *pool, const mlpc_table *table, mlpc_backend *device,
                               size_t spare, const mlpc_device_layer **layers, mlpc_error *error) {
    MLPC_TRY(check_lookups(device, error));
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        layers[layer] = NULL;
        if (mlpc_table_can_hit(table, layer)) {
            mlpc_pool scratch = {0};
            const mlpc_status status = load_layer(pool, &scratch, table->layers[layer], device,
                                                  spare, &layers[layer], error);
            mlpc_pool_clear(&scratch);
            MLPC_TRY(status);
        }
    }
    return MLPC_OK;
}

static mlpc_status load(mlpc_cuda_table *self, size_t device_bytes, mlpc_error *error) {
    MLPC_TRY(mlpc_cuda_backend_create(&self->pool, self->table->kernels, 1, &self->device, error));
    const size_t available = self->device->free_bytes(self->device);
    const size_t spare = mlpc_max(available - mlpc_min(available, device_bytes), available / 16);
    return mlpc_table_load_on(&self->pool, self->table, self->device, spare, self->layers, error);
}

mlpc_status mlpc_cuda_table_create(const mlpc_table *table, size_t device_bytes,
                                   mlpc_cuda_table **cuda_table, mlpc_error *error) {
    mlpc_pool pool = {0};
    mlpc_cuda_table *self = MLPC_NEW(&pool, mlpc_cuda_table, 1);
    *cuda_table = NULL;
    if (self == NULL) {
        return mlpc_out_of_memory(error);
    }
    self->pool = pool;
    self->table = table;
    const mlpc_status status = load(self, device_bytes, error);
    if (status == MLPC_OK) {
        *cuda_table = self;
    } else {
        mlpc_cuda_table_free(self);
    }
    return status;
}

void mlpc_cuda_table_free(mlpc_cuda_table *cuda_table) {
    if (cuda_table != NULL) {
        mlpc_pool_clear(&cuda_table->pool);
    }
}

size_t mlpc_cuda_table_host_bytes(const mlpc_cuda_table *cuda_table) {
    size_t bytes = 0;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        bytes += cuda_table->device->lookups->host_bytes(cuda_table->layers[layer]);
    }
    return bytes;
}

size_t mlpc_cuda_workspace_bytes(const mlpc_cuda_table *cuda_table, size_t row_count) {
    size_t bytes = 0;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        bytes = mlpc_max(bytes, cuda_table->device->lookups->workspace_bytes(
                                    cuda_table->layers[layer], row_count));
    }
    return bytes;
}

// NOLINTNEXTLINE(readability-function-size): mlpc_lookup's parameters, and the device's
mlpc_status mlpc_cuda_lookup(const mlpc_cuda_table *cuda_table, void *workspace,
                             size_t workspace_bytes, int layer, const float *inputs,
                             const mlpc_modality *modalities, size_t row_count, float *outputs,
                             bool *hit, void *stream, mlpc_error *error) {
    MLPC_TRY(mlpc_table_check_layer(cuda_table->table, layer, error));
    MLPC_FAIL_IF(row_count > INT32_MAX, error, MLPC_ERROR_USAGE,
                 "%zu rows are more than one launch takes; give them in several calls", row_count);
    const size_t needed =
        cuda_table->device->lookups->workspace_bytes(cuda_table->layers[layer], row_count);
    MLPC_FAIL_IF(workspace_bytes < needed, error, MLPC_ERROR_USAGE,
                 "a workspace of %zu bytes is too small for %zu rows; give as many as "
                 "mlpc_cuda_workspace_bytes says",
                 workspace_bytes, row_count);
    mlpc_device_lookup lookup = {.layer = cuda_table->layers[layer],
                                 .rows = row_count,
                                 .inputs = inputs,
                                 .parts = modalities,
                                 .workspace = workspace,
                                 .has_stream = true,
                                 .stream = stream};
    lookup.outputs = outputs;
    lookup.hit = hit;
    return cuda_table->device->lookups->look_up(cuda_table->device, &lookup, error);
}
