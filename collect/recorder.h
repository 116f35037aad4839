/* The MLP hook that streams a model's calls into a capture. */
#ifndef MLPC_COLLECT_RECORDER_H
#define MLPC_COLLECT_RECORDER_H

#include "collect/draw.h"
#include "formats/capture.h"
#include "formats/residuals.h"
#include "model/forward.h"

typedef struct mlpc_recording {
    mlpc_capture *capture; /* its folder, origin and layers say what to record */
    const mlpc_draw *draw;
    const size_t
        *documents; /* for each tag of a row, its document in the draw; NULL if they are the same */
    size_t first_layer; /* the hook is that of a model sliced to these */
    size_t end_layer;
    mlpc_residuals *residuals; /* gets the last layer's output states; may be NULL */
    /* The most bytes that the files may take. The capture loses its first layers to keep within
     * them, but never its last. */
    size_t room;
    int threads;
    /* From mlpc_recorder_save, to go on from; or none. The capture then keeps only the layers that
     * were saved. MLPC_ERROR_CORRUPT means that the recording must start again. */
    mlpc_saved saved;
} mlpc_recording;

typedef struct mlpc_recorder mlpc_recorder;

/* Creates the layers' files. */
mlpc_status mlpc_recorder_create(mlpc_pool *pool, const mlpc_recording *recording,
                                 mlpc_recorder **result, mlpc_mlp_hook *hook, mlpc_error *error);
size_t mlpc_recorder_memory(size_t width, size_t layer_count, size_t rows, int threads);

/* Between two forward passes. */
void mlpc_recorder_save(const mlpc_recorder *recorder, mlpc_buffer *state);

/* Up to MLPC_BATCH_ROWS rows of one layer, in host memory. */
typedef struct mlpc_recorded_call {
    size_t layer;
    const mlpc_row *rows;
    size_t row_count;
    const float *inputs;
    const float *outputs;
    const float *states; /* that left the layer */
} mlpc_recorded_call;

/* In place of the hook, for a model that runs elsewhere. `first_layer` is then the capture's first.
 */
mlpc_status mlpc_recorder_add(mlpc_recorder *recorder, const mlpc_recorded_call *call,
                              mlpc_error *error);

/* Closes the files, and sets the capture's rows, in `pool`. `numbers` has each document's number in
 * the capture's corpus. */
mlpc_status mlpc_recorder_finish(mlpc_recorder *recorder, mlpc_pool *pool, const uint32_t *numbers,
                                 mlpc_error *error);

#endif
