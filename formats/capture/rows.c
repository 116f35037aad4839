/* Rows into and out of a layer's file. Both ways, each is checked. */
#include <float.h>

#include "base/size.h"
#include "formats/capture/layer_file.h"

struct mlpc_capture_writer {
    mlpc_layer_file *file;
    size_t written;
    size_t pending;
};

static mlpc_status check_row(const mlpc_layer_file *file, size_t row, const float *input,
                             const float *output, float state_energy, mlpc_error *error) {
    MLPC_FAIL_IF(
        mlpc_floats_find_beyond(input, file->width, MLPC_LARGEST_ACTIVATION) < file->width ||
            mlpc_floats_find_beyond(output, file->width, MLPC_LARGEST_ACTIVATION) < file->width ||
            !(state_energy >= 0 && state_energy <= FLT_MAX),
        error, MLPC_ERROR_INPUT,
        "layer %zu, row %zu: an activation is NaN, infinite or beyond %g; check the model, "
        "or leave the layer out with --layers",
        file->layer, row, MLPC_LARGEST_ACTIVATION);
    return MLPC_OK;
}

mlpc_status mlpc_capture_writer_create(mlpc_pool *pool, const char *folder, size_t layer,
                                       size_t width, mlpc_capture_writer **writer,
                                       mlpc_error *error) {
    *writer = MLPC_NEW(pool, mlpc_capture_writer, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    return mlpc_layer_file_create(pool, folder, layer, width, &(*writer)->file, error);
}

static mlpc_status flush(mlpc_capture_writer *writer, mlpc_error *error) {
    MLPC_TRY(mlpc_layer_file_append(writer->file, writer->written, writer->pending, error));
    writer->written += writer->pending;
    writer->pending = 0;
    return MLPC_OK;
}

mlpc_status mlpc_capture_writer_add(mlpc_capture_writer *writer, const float *input,
                                    const float *output, float state_energy, mlpc_error *error) {
    mlpc_layer_file *file = writer->file;
    MLPC_TRY(
        check_row(file, writer->written + writer->pending, input, output, state_energy, error));
    mlpc_floats_round(file->inputs + writer->pending * file->width, input, MLPC_F32, 0,
                      file->width);
    mlpc_floats_round(file->outputs + writer->pending * file->width, output, MLPC_F32, 0,
                      file->width);
    file->state_energies[writer->pending++] = state_energy;
    return writer->pending == file->block_rows ? flush(writer, error) : MLPC_OK;
}

mlpc_status mlpc_capture_writer_finish(mlpc_capture_writer *writer, mlpc_error *error) {
    MLPC_TRY(flush(writer, error));
    return mlpc_layer_file_close(writer->file, error);
}

typedef struct destination {
    mlpc_bf16 *inputs;
    mlpc_bf16 *outputs;
    float *state_energies;
    float *wide; /* [2, width] */
} destination;

static mlpc_status read_block(mlpc_layer_file *file, size_t first, size_t count,
                              const size_t *slots, const destination *to, mlpc_error *error) {
    const size_t width = file->width;
    bool loaded = false;
    for (size_t row = 0; row < count; row++) {
        const size_t slot = slots[first + row];
        if (slot == SIZE_MAX) {
            continue;
        }
        if (!loaded) {
            MLPC_TRY(mlpc_layer_file_read(file, first, count, error));
            loaded = true;
        }
        mlpc_floats_widen(to->wide, file->inputs, MLPC_BF16, row * width, width);
        mlpc_floats_widen(to->wide + width, file->outputs, MLPC_BF16, row * width, width);
        if (check_row(file, first + row, to->wide, to->wide + width, file->state_energies[row],
                      error) != MLPC_OK) {
            mlpc_error_prepend(error, "%s: ", file->path.text);
            return MLPC_ERROR_INPUT;
        }
        memcpy(to->inputs + slot * width, file->inputs + row * width, width * sizeof(mlpc_bf16));
        memcpy(to->outputs + slot * width, file->outputs + row * width, width * sizeof(mlpc_bf16));
        to->state_energies[slot] = file->state_energies[row];
    }
    return MLPC_OK;
}

mlpc_status mlpc_capture_read(mlpc_pool *pool, const mlpc_capture *capture, size_t layer,
                              const mlpc_selection *selection, mlpc_samples *samples,
                              mlpc_error *error) {
    mlpc_layer_file *file;
    MLPC_TRY(mlpc_layer_file_open(pool, capture, layer, &file, error));
    const size_t width = file->width;
    const destination to = {MLPC_NEW(pool, mlpc_bf16, selection->count * width),
                            MLPC_NEW(pool, mlpc_bf16, selection->count * width),
                            MLPC_NEW(pool, float, selection->count),
                            MLPC_NEW(pool, float, 2 * width)};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t first = 0; first < capture->rows.count; first += file->block_rows) {
        MLPC_TRY(read_block(file, first, mlpc_min(file->block_rows, capture->rows.count - first),
                            selection->slots, &to, error));
    }
    *samples = (mlpc_samples){selection->count,    width, to.inputs, to.outputs, to.state_energies,
                              selection->documents};
    return MLPC_OK;
}
