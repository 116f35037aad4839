/* A table's layers on the engine's device. The host learns what hit only when it asks. */
#ifndef MLPC_RUNTIME_RESIDENT_H
#define MLPC_RUNTIME_RESIDENT_H

#include "kernels/lookup.h"
#include "model/forward.h"
#include "runtime/mlp_cache.h"

typedef struct mlpc_resident {
    mlpc_backend *backend;
    const mlpc_device_layer *const
        *layers; /* one for each of the model's; NULL where none can hit */
    size_t layer_count;
    size_t patience; /* as in mlpc_device_lookup */
    size_t rows;     /* in this pass */
    /* The device's. */
    uint32_t *parts;
    mlpc_row_history *history;
    bool *hits; /* [layer_count, rows] */
    void *workspace;
} mlpc_resident;

/* It borrows `layers`. */
mlpc_status mlpc_resident_create(mlpc_pool *pool, const mlpc_model *model,
                                 const mlpc_device_layer *const *layers, mlpc_resident *resident,
                                 mlpc_error *error);

/* Begins a pass, whose rows go to the same routers in every layer. */
void mlpc_resident_begin(mlpc_resident *self, const mlpc_modality *modalities, size_t rows);

/* Fills the outputs of the rows that hit, and gives the device's buffer that marks them. */
mlpc_status mlpc_resident_look_up(mlpc_resident *self, const mlpc_mlp_call *call, const bool **hit,
                                  mlpc_error *error);

/* Waits for the pass. Writes hits [layer_count, rows], which hold nothing for a layer that was not
 * looked up, and each row's history. */
void mlpc_resident_fetch(const mlpc_resident *self, bool *hits, mlpc_row_history *history);

#endif
