#include "model/forward.h"

#include <float.h>
#include <math.h>

#include "base/size.h"

struct mlpc_session {
    const mlpc_model *model;
    const mlpc_state_source *source;
    mlpc_row rows[MLPC_BATCH_ROWS];
    mlpc_span spans[MLPC_BATCH_ROWS];
    bool wants_logits[MLPC_BATCH_ROWS];
    float *host_embeddings;
    float *host_rotations;
    float *host_logits;

    /* The backend's buffers, [MLPC_BATCH_ROWS, width] unless noted. */
    float *hidden;
    float *normed;
    float *update;
    float *packed;    /* the rows that missed, or that get logits */
    float *scratch;   /* a mixer's, or the MLP's two [rows, mlp_width] */
    float *rotations; /* [rows, 2 × rotary_pairs] */
    float *logits;    /* [MLPC_BATCH_LOGITS, vocabulary] */
    bool *logit_mask;
};

mlpc_status mlpc_session_create(mlpc_pool *pool, const mlpc_model *model, mlpc_session **result,
                                mlpc_error *error) {
    mlpc_session *session = MLPC_NEW(pool, mlpc_session, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t scratch_floats = 2 * model->mlp_width;
    for (size_t layer = 0; layer < model->layer_count; layer++) {
        scratch_floats = mlpc_max(scratch_floats, model->blocks[layer].mixer->scratch_floats);
    }
    mlpc_backend *backend = model->backend;
    const size_t column_bytes = MLPC_BATCH_ROWS * sizeof(float);
    const size_t logit_bytes = MLPC_BATCH_LOGITS * model->vocabulary * sizeof(float);
    session->model = model;
    session->host_embeddings = mlpc_pool_alloc(pool, model->width, column_bytes);
    session->host_rotations = mlpc_pool_alloc(pool, 2 * model->rotary_pairs, column_bytes);
    session->host_logits = mlpc_pool_alloc(pool, 1, logit_bytes);
    session->hidden = backend->allocate(backend, pool, model->width * column_bytes);
    session->normed = backend->allocate(backend, pool, model->width * column_bytes);
    session->update = backend->allocate(backend, pool, model->width * column_bytes);
    session->packed = backend->allocate(backend, pool, model->width * column_bytes);
    session->scratch = backend->allocate(backend, pool, scratch_floats * column_bytes);
    session->rotations = backend->allocate(backend, pool, 2 * model->rotary_pairs * column_bytes);
    session->logits = backend->allocate(backend, pool, logit_bytes);
    session->logit_mask = backend->allocate(backend, pool, sizeof session->wants_logits);
    *result = session;
    return mlpc_pool_check(pool, error);
}

void mlpc_session_narrow(mlpc_session *session, const mlpc_model *slice,
                         const mlpc_state_source *source) {
    session->model = slice;
    session->source = source;
}

size_t mlpc_sequence_bytes(const mlpc_model *model, size_t capacity) {
    size_t bytes = 0;
    for (size_t layer = 0; layer < model->layer_count; layer++) {
        const mlpc_mixer *mixer = model->blocks[layer].mixer;
        bytes = mlpc_size_add(bytes, mixer->state_bytes(mixer, capacity));
    }
    return bytes;
}

static mlpc_span span_of(const mlpc_sequence *sequence, size_t layer) {
    return (mlpc_span){.state = sequence->states[layer],
                       .capacity = sequence->capacity,
                       .position = sequence->length};
}

mlpc_status mlpc_sequence_create(mlpc_pool *pool, const mlpc_model *model, size_t capacity,
                                 const mlpc_sequence *start, mlpc_sequence *sequence,
                                 mlpc_error *error) {
    *sequence = (mlpc_sequence){start != NULL ? start->length : 0, capacity,
                                MLPC_NEW(pool, void *, model->layer_count)};
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_FAIL_IF(sequence->length > capacity, error, MLPC_ERROR_USAGE,
                 "a sequence of %zu tokens cannot start from %zu", capacity, sequence->length);
    for (size_t layer = 0; layer < model->layer_count; layer++) {
        const mlpc_mixer *mixer = model->blocks[layer].mixer;
        sequence->states[layer] =
            model->backend->allocate(model->backend, pool, mixer->state_bytes(mixer, capacity));
        MLPC_TRY(mlpc_pool_check(pool, error));
        if (start != NULL) {
            const mlpc_span to = span_of(sequence, layer);
            const mlpc_span from = span_of(start, layer);
            mixer->copy_state(mixer, &to, &from);
        }
    }
    return MLPC_OK;
}

void mlpc_mlp_compute(const mlpc_mlp_call *call, float *outputs, const bool *hit) {
    const mlpc_session *session = call->session;
    const mlpc_block *block = &session->model->blocks[call->layer];
    mlpc_backend *backend = call->backend;
    size_t rows = call->row_count;
    if (hit != NULL) {
        rows =
            backend->gather(backend, session->packed, call->inputs, hit, false, rows, call->width);
    }
    if (rows == 0) {
        return;
    }
    float *activations = session->scratch;
    backend->multiply_gated(backend, activations, activations + rows * session->model->mlp_width,
                            hit != NULL ? session->packed : call->inputs, block->gate, block->up,
                            rows);
    backend->multiply(backend, hit != NULL ? session->packed : outputs, activations, block->down,
                      rows);
    if (hit != NULL) {
        backend->scatter(backend, outputs, session->packed, hit, false, call->row_count,
                         call->width);
    }
}

static void prepare_row(mlpc_session *session, size_t row, int32_t token, size_t position) {
    const mlpc_model *model = session->model;
    mlpc_floats_widen(session->host_embeddings + row * model->width, model->embedding.values,
                      model->embedding.dtype, (size_t)token * model->width, model->width);
    float *rotation = session->host_rotations + row * 2 * model->rotary_pairs;
    for (size_t pair = 0; pair < model->rotary_pairs; pair++) {
        const float angle = (float)position * model->rotary_frequencies[pair];
        rotation[pair] = cosf(angle);
        rotation[model->rotary_pairs + pair] = sinf(angle);
    }
}

static mlpc_status prepare_batch(mlpc_session *session, const mlpc_segment *segments, size_t count,
                                 size_t *row_count, mlpc_error *error) {
    const mlpc_model *model = session->model;
    size_t row = 0;
    size_t logit_count = 0;
    for (const mlpc_segment *segment = segments; segment < segments + count; segment++) {
        const mlpc_sequence *sequence = segment->sequence;
        logit_count += segment->logit_count;
        MLPC_FAIL_IF(segment->count == 0 || segment->count > MLPC_BATCH_ROWS - row ||
                         segment->count > sequence->capacity - sequence->length ||
                         segment->logit_count > segment->count || logit_count > MLPC_BATCH_LOGITS,
                     error, MLPC_ERROR_USAGE,
                     "a segment is empty, or does not fit its batch or its sequence");
        for (size_t index = 0; index < segment->count; index++, row++) {
            const int32_t token = segment->tokens[index];
            MLPC_FAIL_IF((size_t)token >= model->vocabulary, error, MLPC_ERROR_INPUT,
                         "the token id %d is outside the model's vocabulary of %zu", token,
                         model->vocabulary);
            session->rows[row] =
                (mlpc_row){segment->tag, sequence->length + index, segment->kinds[index]};
            session->wants_logits[row] = index >= segment->count - segment->logit_count;
            prepare_row(session, row, token, sequence->length + index);
        }
    }
    const mlpc_state_source *source = session->source;
    if (source != NULL) {
        MLPC_TRY(source->read(source->context, session->host_embeddings, row, error));
    }
    mlpc_backend *backend = model->backend;
    backend->upload(backend, session->hidden, session->host_embeddings,
                    row * model->width * sizeof(float));
    backend->upload(backend, session->rotations, session->host_rotations,
                    row * 2 * model->rotary_pairs * sizeof(float));
    backend->upload(backend, session->logit_mask, session->wants_logits, row * sizeof(bool));
    *row_count = row;
    return MLPC_OK;
}

static void run_mixer(mlpc_session *session, size_t layer, const mlpc_segment *segments,
                      size_t count) {
    const mlpc_model *model = session->model;
    const mlpc_block *block = &model->blocks[layer];
    mlpc_backend *backend = model->backend;
    size_t rows = 0;
    for (size_t index = 0; index < count; index++) {
        session->spans[index] = span_of(segments[index].sequence, layer);
        session->spans[index].first_row = rows;
        session->spans[index].rows = segments[index].count;
        rows += segments[index].count;
    }
    backend->rms_norm(backend, session->normed, session->hidden, block->mixer_norm,
                      model->norm_epsilon, rows, model->width);
    const mlpc_mixer_call call = {.out = session->update,
                                  .in = session->normed,
                                  .scratch = session->scratch,
                                  .rotations = session->rotations,
                                  .spans = session->spans,
                                  .span_count = count,
                                  .rows = rows};
    block->mixer->apply(block->mixer, &call);
    backend->add(backend, session->hidden, session->update, rows * model->width);
}

static mlpc_status run_mlp(mlpc_session *session, size_t layer, size_t rows,
                           const mlpc_mlp_hook *hook, mlpc_error *error) {
    const mlpc_model *model = session->model;
    mlpc_backend *backend = model->backend;
    backend->rms_norm(backend, session->normed, session->hidden, model->blocks[layer].mlp_norm,
                      model->norm_epsilon, rows, model->width);
    const mlpc_mlp_call call = {.session = session,
                                .backend = backend,
                                .layer = layer,
                                .width = model->width,
                                .row_count = rows,
                                .rows = session->rows,
                                .inputs = session->normed,
                                .residual = session->hidden,
                                .outputs = session->update};
    if (hook != NULL) {
        MLPC_TRY(hook->run(hook->context, &call, error));
    } else {
        mlpc_mlp_compute(&call, call.outputs, NULL);
    }
    backend->add(backend, session->hidden, session->update, rows * model->width);
    return MLPC_OK;
}

static mlpc_status run_head(mlpc_session *session, size_t all_rows, mlpc_error *error) {
    const mlpc_model *model = session->model;
    mlpc_backend *backend = model->backend;
    const size_t rows = backend->gather(backend, session->packed, session->hidden,
                                        session->logit_mask, true, all_rows, model->width);
    if (rows == 0) {
        return backend->finish(backend, error);
    }
    const size_t count = rows * model->vocabulary;
    backend->rms_norm(backend, session->packed, session->packed, model->final_norm,
                      model->norm_epsilon, rows, model->width);
    backend->multiply(backend, session->logits, session->packed, model->head, rows);
    backend->download(backend, session->host_logits, session->logits, count * sizeof(float));
    MLPC_TRY(backend->finish(backend, error));
    MLPC_FAIL_IF(mlpc_floats_find_beyond(session->host_logits, count, FLT_MAX) < count, error,
                 MLPC_ERROR_INPUT,
                 "%s: the model's activations overflow; `collect` names the layer where they do",
                 model->location.name.text);
    return MLPC_OK;
}

mlpc_status mlpc_forward(mlpc_session *session, const mlpc_segment *segments, size_t segment_count,
                         const mlpc_mlp_hook *hook, float **logits, mlpc_error *error) {
    size_t rows;
    MLPC_TRY(prepare_batch(session, segments, segment_count, &rows, error));
    for (size_t layer = 0; layer < session->model->layer_count; layer++) {
        run_mixer(session, layer, segments, segment_count);
        MLPC_TRY(run_mlp(session, layer, rows, hook, error));
    }
    for (size_t index = 0; index < segment_count; index++) {
        segments[index].sequence->length += segments[index].count;
    }
    *logits = session->host_logits;
    return run_head(session, rows, error);
}
