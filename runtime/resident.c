#include "runtime/resident.h"

mlpc_status mlpc_resident_create(mlpc_pool *pool, const mlpc_model *model,
                                 const mlpc_device_layer *const *layers, mlpc_resident *resident,
                                 mlpc_error *error) {
    mlpc_backend *backend = model->backend;
    size_t bytes = 0;
    for (size_t layer = 0; layer < model->layer_count; layer++) {
        bytes = mlpc_max(bytes, backend->lookups->workspace_bytes(layers[layer], MLPC_BATCH_ROWS));
    }
    *resident = (mlpc_resident){
        .backend = backend,
        .layers = layers,
        .layer_count = model->layer_count,
        .patience = MLPC_PATIENCE,
        .parts = backend->allocate(backend, pool, MLPC_BATCH_ROWS * sizeof *resident->parts),
        .history = backend->allocate(backend, pool, MLPC_BATCH_ROWS * sizeof *resident->history),
        .hits =
            backend->allocate(backend, pool, model->layer_count * MLPC_BATCH_ROWS * sizeof(bool)),
        .workspace = backend->allocate(backend, pool, bytes)};
    return mlpc_pool_check(pool, error);
}

void mlpc_resident_begin(mlpc_resident *self, const mlpc_modality *modalities, size_t rows) {
    static const mlpc_row_history fresh[MLPC_BATCH_ROWS];
    self->rows = rows;
    self->backend->upload(self->backend, self->parts, modalities, rows * sizeof *modalities);
    self->backend->upload(self->backend, self->history, fresh, rows * sizeof *fresh);
}

mlpc_status mlpc_resident_look_up(mlpc_resident *self, const mlpc_mlp_call *call, const bool **hit,
                                  mlpc_error *error) {
    const mlpc_device_lookup lookup = {.layer = self->layers[call->layer],
                                       .rows = self->rows,
                                       .inputs = call->inputs,
                                       .parts = self->parts,
                                       .history = self->history,
                                       .patience = self->patience,
                                       .outputs = call->outputs,
                                       .hit = self->hits + call->layer * self->rows,
                                       .workspace = self->workspace};
    *hit = lookup.hit;
    return self->backend->lookups->look_up(self->backend, &lookup, error);
}

void mlpc_resident_fetch(const mlpc_resident *self, bool *hits, mlpc_row_history *history) {
    mlpc_backend *backend = self->backend;
    backend->download(backend, hits, self->hits, self->layer_count * self->rows * sizeof *hits);
    backend->download(backend, history, self->history, self->rows * sizeof *history);
}
