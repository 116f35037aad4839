#include "collect/recorder.h"

#include "base/buffer.h"

struct mlpc_recorder {
    mlpc_recording job;
    mlpc_capture_writer *writer;
    mlpc_buffer documents;
    mlpc_buffer positions;
    mlpc_buffer kinds;
    const mlpc_kernels *kernels;
    float *inputs; /* host copies, [MLPC_BATCH_ROWS, width] */
    float *outputs;
    float *states;
};

size_t mlpc_recorder_memory(size_t width, size_t layer_count, size_t rows, int threads) {
    return mlpc_capture_writer_memory(width, layer_count, MLPC_BATCH_ROWS, threads) +
           3 * sizeof(float) * MLPC_BATCH_ROWS * width + 3 * mlpc_capture_index_bytes(0, 0, rows) +
           mlpc_capture_saved_bytes(rows, width, layer_count);
}

/* How well rows compress, and how long answers are, shows only as they come. */
static mlpc_status make_room(mlpc_recorder *recorder, mlpc_error *error) {
    mlpc_layers *layers = &recorder->job.capture->layers;
    for (size_t layer = 0; mlpc_capture_writer_size(recorder->writer) > recorder->job.room &&
                           mlpc_layers_count(layers) > 1;
         layer++) {
        if (layers->has[layer]) {
            layers->has[layer] = false;
            MLPC_TRY(mlpc_capture_writer_drop(recorder->writer, layer, error));
        }
    }
    return MLPC_OK;
}

static size_t document_of(const mlpc_recorder *recorder, const mlpc_row *row) {
    return recorder->job.documents != NULL ? recorder->job.documents[row->tag] : row->tag;
}

static bool is_stored(const mlpc_recorder *recorder, const mlpc_row *row) {
    return mlpc_take_has(&recorder->job.draw->takes[document_of(recorder, row)], row->position);
}

/* Checked at once, since a checkpoint must never hold lists that lack a row. */
static mlpc_status list_rows(mlpc_recorder *recorder, const mlpc_row *rows, size_t count,
                             mlpc_error *error) {
    for (const mlpc_row *row = rows; row < rows + count; row++) {
        if (is_stored(recorder, row)) {
            mlpc_buffer_append(&recorder->documents,
                               &(uint32_t){(uint32_t)document_of(recorder, row)}, sizeof(uint32_t));
            mlpc_buffer_append(&recorder->positions, &(uint32_t){(uint32_t)row->position},
                               sizeof(uint32_t));
            mlpc_buffer_append(&recorder->kinds, &(uint8_t){(uint8_t)row->kind}, 1);
        }
    }
    MLPC_TRY(mlpc_buffer_check(&recorder->documents, error));
    MLPC_TRY(mlpc_buffer_check(&recorder->positions, error));
    return mlpc_buffer_check(&recorder->kinds, error);
}

static mlpc_status store_rows(mlpc_recorder *recorder, const mlpc_recorded_call *call,
                              mlpc_error *error) {
    const size_t width = recorder->job.capture->origin.width;
    for (size_t index = 0; index < call->row_count; index++) {
        const mlpc_row *row = &call->rows[index];
        const float *state = call->states + index * width;
        if (is_stored(recorder, row) &&
            mlpc_capture_writer_add(recorder->writer, call->layer, call->inputs + index * width,
                                    call->outputs + index * width,
                                    recorder->kernels->dot(state, state, width),
                                    error) != MLPC_OK) {
            const mlpc_prompt *prompt = &recorder->job.draw->prompts[document_of(recorder, row)];
            mlpc_error_prepend(error, "%s, line %zu, token %zu: ", prompt->path, prompt->line,
                               row->position);
            return MLPC_ERROR_INPUT;
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_recorder_add(mlpc_recorder *recorder, const mlpc_recorded_call *call,
                              mlpc_error *error) {
    if (call->layer == recorder->job.first_layer) {
        MLPC_TRY(list_rows(recorder, call->rows, call->row_count, error));
    }
    MLPC_TRY(store_rows(recorder, call, error));
    return mlpc_capture_writer_flush(recorder->writer, error);
}

static mlpc_recorded_call fetch(mlpc_recorder *recorder, const mlpc_mlp_call *call, size_t layer) {
    mlpc_backend *backend = call->backend;
    const size_t count = call->row_count * call->width;
    backend->download(backend, recorder->inputs, call->inputs, count * sizeof(float));
    backend->download(backend, recorder->outputs, call->outputs, count * sizeof(float));
    backend->download(backend, recorder->states, call->residual, count * sizeof(float));
    recorder->kernels->add_scaled(recorder->states, recorder->states, 1, recorder->outputs, count);
    return (mlpc_recorded_call){
        layer, call->rows, call->row_count, recorder->inputs, recorder->outputs, recorder->states};
}

static mlpc_status record(void *context, const mlpc_mlp_call *call, mlpc_error *error) {
    mlpc_recorder *recorder = context;
    const mlpc_recording *job = &recorder->job;
    const size_t layer = job->first_layer + call->layer;
    mlpc_mlp_compute(call, call->outputs, NULL);
    if (layer == job->first_layer) {
        MLPC_TRY(list_rows(recorder, call->rows, call->row_count, error));
    }
    if (job->capture->layers.has[layer]) {
        const mlpc_recorded_call fetched = fetch(recorder, call, layer);
        MLPC_TRY(store_rows(recorder, &fetched, error));
    }
    if (layer + 1 < job->end_layer) {
        return MLPC_OK;
    }
    /* A pass that keeps residuals ends with a layer that it records. */
    if (job->residuals != NULL) {
        MLPC_TRY(mlpc_residuals_write(job->residuals, recorder->states, call->row_count, error));
    }
    MLPC_TRY(make_room(recorder, error));
    return mlpc_capture_writer_flush(recorder->writer, error);
}

static void release(void *resource) {
    mlpc_recorder *recorder = resource;
    mlpc_buffer_free(&recorder->documents);
    mlpc_buffer_free(&recorder->positions);
    mlpc_buffer_free(&recorder->kinds);
}

void mlpc_recorder_save(const mlpc_recorder *recorder, mlpc_buffer *state) {
    mlpc_saved_put_run(state, recorder->documents.data, recorder->documents.size);
    mlpc_saved_put_run(state, recorder->positions.data, recorder->positions.size);
    mlpc_saved_put_run(state, recorder->kinds.data, recorder->kinds.size);
    for (size_t layer = 0; layer < recorder->job.capture->origin.layer_count; layer++) {
        const size_t start = mlpc_saved_begin_run(state);
        if (recorder->job.capture->layers.has[layer]) {
            mlpc_capture_writer_save(recorder->writer, layer, state);
        }
        mlpc_saved_end_run(state, start);
    }
}

/* Each file is copied in turn, which takes room too. */
static void keep_saved_layers(const mlpc_recorder *recorder, const mlpc_saved *layers) {
    mlpc_capture *capture = recorder->job.capture;
    const size_t copy = mlpc_capture_layer_bytes(recorder->kinds.size, capture->origin.width);
    size_t taken = copy;
    for (size_t layer = capture->origin.layer_count; layer-- > 0;) {
        const mlpc_path path = mlpc_capture_layer_path(capture->folder, layer);
        if (capture->layers.has[layer]) {
            taken += mlpc_file_size(path.text);
            capture->layers.has[layer] = layers[layer].size > 0 && taken <= recorder->job.room;
            if (!capture->layers.has[layer]) {
                mlpc_path_remove(path.text, NULL);
            }
        }
    }
}

static mlpc_status restore(mlpc_recorder *recorder, mlpc_saved *layers, mlpc_error *error) {
    mlpc_saved saved = recorder->job.saved;
    mlpc_buffer *const lists[] = {&recorder->documents, &recorder->positions, &recorder->kinds};
    for (size_t index = 0; index < MLPC_COUNT(lists); index++) {
        const mlpc_saved list = mlpc_saved_cut_run(&saved);
        mlpc_buffer_append(lists[index], list.bytes, list.size);
        MLPC_TRY(mlpc_buffer_check(lists[index], error));
    }
    for (size_t layer = 0; layer < recorder->job.capture->origin.layer_count; layer++) {
        layers[layer] = mlpc_saved_cut_run(&saved);
    }
    keep_saved_layers(recorder, layers);
    return MLPC_OK;
}

mlpc_status mlpc_recorder_create(mlpc_pool *pool, const mlpc_recording *recording,
                                 mlpc_recorder **result, mlpc_mlp_hook *hook, mlpc_error *error) {
    mlpc_recorder *recorder = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_recorder, 1), release);
    MLPC_TRY(mlpc_pool_check(pool, error));
    const size_t width = recording->capture->origin.width;
    recorder->job = *recording;
    recorder->inputs = MLPC_NEW(pool, float, MLPC_BATCH_ROWS *width);
    recorder->outputs = MLPC_NEW(pool, float, MLPC_BATCH_ROWS *width);
    recorder->states = MLPC_NEW(pool, float, MLPC_BATCH_ROWS *width);
    *result = recorder;
    MLPC_TRY(mlpc_kernels_select(&recorder->kernels, error));
    *hook = (mlpc_mlp_hook){record, recorder, NULL};
    mlpc_saved layers[MLPC_MAX_LAYERS];
    const bool goes_on = recording->saved.bytes != NULL;
    MLPC_TRY(goes_on ? restore(recorder, layers, error) : MLPC_OK);
    MLPC_TRY(mlpc_capture_writer_create(pool, recording->capture, MLPC_BATCH_ROWS,
                                        recording->threads, goes_on ? layers : NULL,
                                        &recorder->writer, error));
    return make_room(recorder, error);
}

mlpc_status mlpc_recorder_finish(mlpc_recorder *recorder, mlpc_pool *pool, const uint32_t *numbers,
                                 mlpc_error *error) {
    MLPC_TRY(mlpc_capture_writer_finish(recorder->writer, error));
    mlpc_capture_rows *rows = &recorder->job.capture->rows;
    rows->count = recorder->kinds.size;
    uint32_t *documents = mlpc_buffer_finish(&recorder->documents, pool);
    rows->documents = documents;
    rows->positions = mlpc_buffer_finish(&recorder->positions, pool);
    rows->kinds = mlpc_buffer_finish(&recorder->kinds, pool);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t row = 0; row < rows->count; row++) {
        documents[row] = numbers[documents[row]];
    }
    return MLPC_OK;
}
