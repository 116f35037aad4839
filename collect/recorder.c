#include "collect/recorder.h"

#include "base/buffer.h"

struct mlpc_recorder {
    const mlpc_plan *plan;
    mlpc_capture_writer *writers[MLPC_MAX_LAYERS]; /* NULL for a layer that is not recorded */
    mlpc_buffer documents;
    mlpc_buffer positions;
    mlpc_buffer kinds;
    float *inputs; /* host copies, [MLPC_BATCH_ROWS, width] */
    float *outputs;
    float *states;
};

static bool is_new(const mlpc_recorder *recorder, const mlpc_row *row) {
    return row->position >= recorder->plan->shared[row->tag];
}

static void index_rows(mlpc_recorder *recorder, const mlpc_mlp_call *call) {
    for (const mlpc_row *row = call->rows; row < call->rows + call->row_count; row++) {
        if (is_new(recorder, row)) {
            mlpc_buffer_append(&recorder->documents, &(uint32_t){(uint32_t)row->tag},
                               sizeof(uint32_t));
            mlpc_buffer_append(&recorder->positions, &(uint32_t){(uint32_t)row->position},
                               sizeof(uint32_t));
            mlpc_buffer_append(&recorder->kinds, &(uint8_t){(uint8_t)row->kind}, 1);
        }
    }
}

static mlpc_status record(void *context, const mlpc_mlp_call *call, mlpc_error *error) {
    mlpc_recorder *recorder = context;
    mlpc_mlp_compute(call, call->outputs, NULL);
    if (call->layer == 0) {
        index_rows(recorder, call);
    }
    mlpc_capture_writer *writer = recorder->writers[call->layer];
    if (writer == NULL) {
        return MLPC_OK;
    }
    mlpc_backend *backend = call->backend;
    const size_t width = call->width;
    const size_t bytes = call->row_count * width * sizeof(float);
    backend->download(backend, recorder->inputs, call->inputs, bytes);
    backend->download(backend, recorder->outputs, call->outputs, bytes);
    backend->download(backend, recorder->states, call->residual, bytes);
    for (size_t row = 0; row < call->row_count; row++) {
        if (!is_new(recorder, &call->rows[row])) {
            continue;
        }
        const float *output = recorder->outputs + row * width;
        float *state = recorder->states + row * width;
        backend->kernels->add_scaled(state, state, 1, output, width);
        const mlpc_status status =
            mlpc_capture_writer_add(writer, recorder->inputs + row * width, output,
                                    backend->kernels->dot(state, state, width), error);
        if (status == MLPC_ERROR_INPUT) {
            const mlpc_prompt *prompt = &recorder->plan->prompts[call->rows[row].tag];
            mlpc_error_prepend(error, "%s, line %zu, token %zu: ", prompt->path, prompt->line,
                               call->rows[row].position);
        }
        MLPC_TRY(status);
    }
    return MLPC_OK;
}

static void release(void *resource) {
    mlpc_recorder *recorder = resource;
    mlpc_buffer_free(&recorder->documents);
    mlpc_buffer_free(&recorder->positions);
    mlpc_buffer_free(&recorder->kinds);
}

mlpc_status mlpc_recorder_create(mlpc_pool *pool, const mlpc_capture *capture,
                                 const mlpc_plan *plan, mlpc_recorder **result, mlpc_mlp_hook *hook,
                                 mlpc_error *error) {
    mlpc_recorder *recorder = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_recorder, 1), release);
    MLPC_TRY(mlpc_pool_check(pool, error));
    const size_t width = capture->origin.width;
    recorder->plan = plan;
    recorder->inputs = MLPC_NEW(pool, float, MLPC_BATCH_ROWS *width);
    recorder->outputs = MLPC_NEW(pool, float, MLPC_BATCH_ROWS *width);
    recorder->states = MLPC_NEW(pool, float, MLPC_BATCH_ROWS *width);
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (capture->layers.has[layer]) {
            MLPC_TRY(mlpc_capture_writer_create(pool, capture->folder, layer, width,
                                                &recorder->writers[layer], error));
        }
    }
    *result = recorder;
    *hook = (mlpc_mlp_hook){record, recorder};
    return mlpc_pool_check(pool, error);
}

mlpc_status mlpc_recorder_finish(mlpc_recorder *recorder, mlpc_pool *pool, mlpc_capture_rows *rows,
                                 mlpc_error *error) {
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (recorder->writers[layer] != NULL) {
            MLPC_TRY(mlpc_capture_writer_finish(recorder->writers[layer], error));
        }
    }
    rows->count = recorder->kinds.size;
    rows->documents = mlpc_buffer_finish(&recorder->documents, pool);
    rows->positions = mlpc_buffer_finish(&recorder->positions, pool);
    rows->kinds = mlpc_buffer_finish(&recorder->kinds, pool);
    return mlpc_pool_check(pool, error);
}
