/* Rows into and out of the layers' files. Both ways, each is checked. */
#include "base/parallel.h"
#include "base/size.h"
#include "formats/capture/layer_file.h"

/* What HDF5 keeps for an open file, and what a thread holds while it codes a block. */
enum { OPEN_FILE_BYTES = 3 << 19, CODER_BYTES = 8 * MLPC_CHUNK_BYTES };

static mlpc_row_arrays allocate_rows(mlpc_pool *pool, size_t count, size_t width) {
    return (mlpc_row_arrays){MLPC_NEW(pool, mlpc_bf16, count * width),
                             MLPC_NEW(pool, mlpc_bf16, count * width),
                             MLPC_NEW(pool, float, count)};
}

static mlpc_row_arrays rows_from(mlpc_row_arrays rows, size_t first, size_t width) {
    return (mlpc_row_arrays){rows.inputs + first * width, rows.outputs + first * width,
                             rows.state_energies + first};
}

static void move_rows(mlpc_row_arrays to, mlpc_row_arrays from, size_t count, size_t width) {
    memmove(to.inputs, from.inputs, count * width * sizeof *to.inputs);
    memmove(to.outputs, from.outputs, count * width * sizeof *to.outputs);
    memmove(to.state_energies, from.state_energies, count * sizeof *to.state_energies);
}

static mlpc_status check_row(mlpc_row_arrays row, size_t width, size_t layer, size_t number,
                             mlpc_error *error) {
    MLPC_FAIL_IF(
        !mlpc_sample_is_tame(row.inputs, row.outputs, *row.state_energies, width), error,
        MLPC_ERROR_INPUT,
        "layer %zu, row %zu: an activation is NaN, infinite or beyond %g; check the model, "
        "or leave the layer out with --layers",
        layer, number, MLPC_LARGEST_ACTIVATION);
    return MLPC_OK;
}

typedef struct layer_writer {
    mlpc_pool pool;
    mlpc_layer_file *file; /* NULL for a layer that is not written */
    mlpc_row_arrays rows;  /* the pending ones */
    size_t pending;
    size_t written;
} layer_writer;

struct mlpc_capture_writer {
    size_t width;
    size_t layer_count;
    int threads;
    bool finishing;
    layer_writer layers[MLPC_MAX_LAYERS];
};

size_t mlpc_capture_writer_memory(size_t width, size_t layer_count, size_t burst, int threads) {
    return layer_count *
               (mlpc_samples_bytes(mlpc_block_rows(width) + burst, width) + OPEN_FILE_BYTES) +
           (size_t)threads * CODER_BYTES;
}

static void release(void *resource) {
    mlpc_capture_writer *writer = resource;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        mlpc_pool_clear(&writer->layers[layer].pool);
    }
}

void mlpc_capture_writer_save(const mlpc_capture_writer *writer, size_t layer, mlpc_buffer *state) {
    const layer_writer *own = &writer->layers[layer];
    const size_t bytes = own->pending * writer->width * sizeof(mlpc_bf16);
    mlpc_saved_put_run(state, own->file->keys.data, own->file->keys.size);
    mlpc_saved_put_run(state, own->rows.state_energies, own->pending * sizeof(float));
    mlpc_buffer_append(state, own->rows.inputs, bytes);
    mlpc_buffer_append(state, own->rows.outputs, bytes);
}

size_t mlpc_capture_saved_bytes(size_t rows, size_t width, size_t layer_count) {
    const size_t block = mlpc_block_rows(width);
    return layer_count * (mlpc_samples_bytes(mlpc_min(rows, block), width) +
                          rows / block * MLPC_DATASET_COUNT * sizeof(uint64_t));
}

static mlpc_status restore_layer(layer_writer *own, const char *path, size_t width,
                                 mlpc_saved saved, mlpc_error *error) {
    const mlpc_saved keys = mlpc_saved_cut_run(&saved);
    mlpc_saved energies = mlpc_saved_cut_run(&saved);
    own->written = keys.size / sizeof(uint64_t) / MLPC_DATASET_COUNT * mlpc_block_rows(width);
    own->pending = energies.size / sizeof(float);
    const size_t bytes = own->pending * width * sizeof(mlpc_bf16);
    MLPC_FAIL_IF(own->pending >= mlpc_block_rows(width) ||
                     !mlpc_saved_take(&energies, own->rows.state_energies, energies.size) ||
                     !mlpc_saved_take(&saved, own->rows.inputs, bytes) ||
                     !mlpc_saved_take(&saved, own->rows.outputs, bytes),
                 error, MLPC_ERROR_CORRUPT, "%s: its checkpoint is damaged", path);
    const mlpc_path temporary = mlpc_path_temporary(path);
    MLPC_TRY(mlpc_layer_file_create(&own->pool, temporary.text, width, &own->file, error));
    mlpc_pool scratch = {0};
    const mlpc_status status = mlpc_layer_file_salvage(&scratch, own->file, path, keys, error);
    mlpc_pool_clear(&scratch);
    if (status != MLPC_OK) {
        mlpc_path_remove(temporary.text, NULL);
        return status;
    }
    MLPC_TRY(mlpc_path_sync(temporary.text, error));
    own->file->path = mlpc_path_format("%s", path);
    return rename(temporary.text, path) == 0 ? MLPC_OK : mlpc_fail_errno(error, path, "write");
}

mlpc_status mlpc_capture_writer_create(mlpc_pool *pool, const mlpc_capture *capture, size_t burst,
                                       int threads, const mlpc_saved *saved,
                                       mlpc_capture_writer **result, mlpc_error *error) {
    mlpc_capture_writer *writer =
        mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_capture_writer, 1), release);
    MLPC_TRY(mlpc_pool_check(pool, error));
    const size_t width = capture->origin.width;
    writer->width = width;
    writer->layer_count = capture->origin.layer_count;
    writer->threads = threads;
    *result = writer;
    for (size_t layer = 0; layer < writer->layer_count; layer++) {
        layer_writer *own = &writer->layers[layer];
        if (capture->layers.has[layer]) {
            own->rows = allocate_rows(&own->pool, mlpc_block_rows(width) + burst, width);
            MLPC_TRY(mlpc_pool_check(&own->pool, error));
            const mlpc_path path = mlpc_capture_layer_path(capture->folder, layer);
            MLPC_TRY(saved != NULL
                         ? restore_layer(own, path.text, width, saved[layer], error)
                         : mlpc_layer_file_create(&own->pool, path.text, width, &own->file, error));
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_capture_writer_add(mlpc_capture_writer *writer, size_t layer, const float *input,
                                    const float *output, float state_energy, mlpc_error *error) {
    layer_writer *own = &writer->layers[layer];
    const mlpc_row_arrays row = rows_from(own->rows, own->pending, writer->width);
    mlpc_floats_round(row.inputs, input, MLPC_F32, 0, writer->width);
    mlpc_floats_round(row.outputs, output, MLPC_F32, 0, writer->width);
    *row.state_energies = state_energy;
    return check_row(row, writer->width, layer, own->written + own->pending++, error);
}

static mlpc_status flush_layer(void *context, size_t layer, mlpc_pool *scratch, mlpc_error *error) {
    (void)scratch;
    mlpc_capture_writer *writer = context;
    layer_writer *own = &writer->layers[layer];
    const size_t width = writer->width;
    const size_t block = mlpc_block_rows(width);
    const size_t ready = writer->finishing ? own->pending : own->pending / block * block;
    if (ready == 0) {
        return MLPC_OK;
    }
    for (size_t first = 0; first < ready; first += block) {
        MLPC_TRY(mlpc_layer_file_append(own->file, own->written + first,
                                        mlpc_min(block, ready - first),
                                        rows_from(own->rows, first, width), error));
    }
    own->written += ready;
    own->pending -= ready;
    move_rows(own->rows, rows_from(own->rows, ready, width), own->pending, width);
    return MLPC_OK;
}

mlpc_status mlpc_capture_writer_flush(mlpc_capture_writer *writer, mlpc_error *error) {
    return mlpc_parallel(writer->threads, writer->layer_count, flush_layer, writer, error);
}

size_t mlpc_capture_writer_size(const mlpc_capture_writer *writer) {
    size_t bytes = 0;
    for (const layer_writer *own = writer->layers; own < writer->layers + writer->layer_count;
         own++) {
        if (own->file != NULL) {
            bytes += own->file->written + mlpc_capture_layer_bytes(own->pending, writer->width);
        }
    }
    return bytes;
}

mlpc_status mlpc_capture_writer_drop(mlpc_capture_writer *writer, size_t layer, mlpc_error *error) {
    layer_writer *own = &writer->layers[layer];
    const mlpc_path path = own->file->path;
    mlpc_pool_clear(&own->pool);
    *own = (layer_writer){0};
    return mlpc_path_remove(path.text, error);
}

mlpc_status mlpc_capture_writer_finish(mlpc_capture_writer *writer, mlpc_error *error) {
    writer->finishing = true;
    MLPC_TRY(mlpc_capture_writer_flush(writer, error));
    for (size_t layer = 0; layer < writer->layer_count; layer++) {
        if (writer->layers[layer].file != NULL) {
            MLPC_TRY(mlpc_layer_file_close(writer->layers[layer].file, error));
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_capture_check_layers(const mlpc_capture *capture, mlpc_error *error) {
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        MLPC_SCOPED_POOL pool = {0};
        mlpc_layer_file *file;
        MLPC_TRY(capture->layers.has[layer]
                     ? mlpc_layer_file_open(&pool, capture, layer, &file, error)
                     : MLPC_OK);
    }
    return MLPC_OK;
}

typedef struct reading {
    mlpc_layer_file *file;
    size_t layer;
    size_t row_count;
    const size_t *slots;
    mlpc_row_arrays selected;
} reading;

static mlpc_status read_block(void *context, size_t block, mlpc_pool *scratch, mlpc_error *error) {
    const reading *work = context;
    const size_t width = work->file->width;
    const size_t first = block * mlpc_block_rows(width);
    const size_t count = mlpc_min(mlpc_block_rows(width), work->row_count - first);
    mlpc_row_arrays rows = {0};
    for (size_t index = 0; index < count; index++) {
        const size_t slot = work->slots[first + index];
        if (slot == SIZE_MAX) {
            continue;
        }
        if (rows.inputs == NULL) {
            rows = allocate_rows(scratch, count, width);
            MLPC_TRY(mlpc_pool_check(scratch, error));
            MLPC_TRY(mlpc_layer_file_read(work->file, first, count, rows, error));
        }
        const mlpc_row_arrays row = rows_from(rows, index, width);
        if (check_row(row, width, work->layer, first + index, error) != MLPC_OK) {
            mlpc_error_prepend(error, "%s: ", work->file->path.text);
            return MLPC_ERROR_INPUT;
        }
        move_rows(rows_from(work->selected, slot, width), row, 1, width);
    }
    return MLPC_OK;
}

size_t mlpc_capture_read_memory(size_t rows, size_t width, int threads) {
    return mlpc_samples_bytes(rows, width) + OPEN_FILE_BYTES + (size_t)threads * CODER_BYTES;
}

static mlpc_status read_selection(mlpc_pool *pool, const mlpc_selection *selection, size_t layer,
                                  int threads, mlpc_row_arrays selected, mlpc_error *error) {
    const mlpc_capture *capture = selection->capture;
    reading work = {.layer = layer,
                    .row_count = capture->rows.count,
                    .slots = selection->slots,
                    .selected = selected};
    MLPC_TRY(mlpc_layer_file_open(pool, capture, layer, &work.file, error));
    const size_t blocks = mlpc_divide_up(work.row_count, mlpc_block_rows(capture->origin.width));
    return mlpc_parallel(threads, blocks, read_block, &work, error);
}

mlpc_status mlpc_capture_read(mlpc_pool *pool, const mlpc_selection *selections, size_t count,
                              size_t layer, int threads, mlpc_samples *samples, mlpc_error *error) {
    const size_t width = selections->capture->origin.width;
    size_t total = 0;
    for (size_t index = 0; index < count; index++) {
        total += selections[index].count;
    }
    const mlpc_row_arrays all = allocate_rows(pool, total, width);
    uint32_t *documents = MLPC_NEW(pool, uint32_t, total);
    uint8_t *kinds = MLPC_NEW(pool, uint8_t, total);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *samples =
        (mlpc_samples){total, width, all.inputs, all.outputs, all.state_energies, documents, kinds};
    size_t done = 0;
    for (const mlpc_selection *selection = selections; selection < selections + count;
         selection++) {
        MLPC_SCOPED_POOL file = {0};
        MLPC_TRY(
            read_selection(&file, selection, layer, threads, rows_from(all, done, width), error));
        for (size_t slot = 0; slot < selection->count; slot++, done++) {
            documents[done] = selection->documents[slot];
            kinds[done] = selection->capture->rows.kinds[selection->rows[slot]];
        }
    }
    return MLPC_OK;
}
