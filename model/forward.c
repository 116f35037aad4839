#include "model/forward.h"

#include <float.h>
#include <math.h>

#include "base/size.h"

/* Under a shortlist, a logit this far below the largest keeps its estimate. Where only the largest
 * matters, the margin need only cover the estimates' errors, which are a few tenths. */
static const float MARGIN = 8;
static const float GREEDY_MARGIN = 3;

struct mlpc_session {
    const mlpc_model *model;
    const mlpc_state_source *source;
    mlpc_row rows[MLPC_BATCH_ROWS];
    mlpc_row_span spans[MLPC_BATCH_ROWS];
    bool wants_logits[MLPC_BATCH_ROWS];
    bool is_greedy[MLPC_BATCH_LOGITS]; /* for each row that does */
    float *host_embeddings;            /* with a spare row */
    float *host_rotations;
    float *host_local_rotations;
    float *host_logits;
    float *host_engram_rows;

    /* The backend's buffers, [MLPC_BATCH_ROWS, width] unless noted. */
    float *hidden;
    float *normed;
    float *update;
    float *packed;    /* the rows that missed, or that get logits */
    float *scratch;   /* a mixer's, or the MLP's two [rows, mlp_width] */
    float *rotations; /* [rows, 2 × rotary_pairs], as are the next */
    float *local_rotations;
    float *logits; /* [MLPC_BATCH_LOGITS, vocabulary] */
    bool *logit_mask;
};

mlpc_status mlpc_session_create(mlpc_pool *pool, const mlpc_model *model, mlpc_session **result,
                                mlpc_error *error) {
    mlpc_session *session = MLPC_NEW(pool, mlpc_session, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t scratch_floats = 2 * model->mlp_width;
    size_t engram_floats = 0;
    for (size_t layer = 0; layer < model->layer_count; layer++) {
        const mlpc_engram *engram = model->blocks[layer].engram;
        scratch_floats = mlpc_max(scratch_floats, model->blocks[layer].mixer->scratch_floats);
        if (engram != NULL) {
            engram_floats = mlpc_engram_row_size(&engram->tables.shape);
            scratch_floats =
                mlpc_max(scratch_floats,
                         mlpc_divide_up(mlpc_engram_scratch_floats(engram), MLPC_BATCH_ROWS));
        }
    }
    mlpc_backend *backend = model->backend;
    const size_t column_bytes = MLPC_BATCH_ROWS * sizeof(float);
    const size_t logit_bytes = MLPC_BATCH_LOGITS * model->vocabulary * sizeof(float);
    session->model = model;
    session->host_embeddings = mlpc_pool_alloc(pool, model->width, column_bytes + sizeof(float));
    session->host_rotations = mlpc_pool_alloc(pool, 2 * model->rotary.pairs, column_bytes);
    session->host_local_rotations =
        mlpc_pool_alloc(pool, 2 * model->local_rotary.pairs, column_bytes);
    session->host_logits = backend->is_host ? mlpc_pool_alloc(pool, 1, logit_bytes)
                                            : backend->allocate_pinned(backend, pool, logit_bytes);
    session->host_engram_rows = mlpc_pool_alloc(pool, engram_floats, column_bytes);
    session->hidden = backend->allocate(backend, pool, model->width * column_bytes);
    session->normed = backend->allocate(backend, pool, model->width * column_bytes);
    session->update = backend->allocate(backend, pool, model->width * column_bytes);
    session->packed = backend->allocate(backend, pool, model->width * column_bytes);
    session->scratch = backend->allocate(backend, pool, scratch_floats * column_bytes);
    session->rotations = backend->allocate(backend, pool, 2 * model->rotary.pairs * column_bytes);
    session->local_rotations =
        backend->allocate(backend, pool, 2 * model->local_rotary.pairs * column_bytes);
    session->logits =
        backend->is_host ? session->host_logits : backend->allocate(backend, pool, logit_bytes);
    session->logit_mask = backend->allocate(backend, pool, sizeof session->wants_logits);
    *result = session;
    return mlpc_pool_check(pool, error);
}

void mlpc_session_narrow(mlpc_session *session, const mlpc_model *slice,
                         const mlpc_state_source *source) {
    session->model = slice;
    session->source = source;
}

void mlpc_sequence_forget(mlpc_session *session, mlpc_sequence *sequence, size_t count) {
    mlpc_sequence_rewind(session->model, sequence, count, session->scratch);
}

static void normalise_output(const mlpc_model *model, float *out, const mlpc_norm *norm,
                             size_t rows) {
    if (norm->weights != NULL) {
        model->backend->normalise(model->backend, out, out, norm, rows, model->width);
    }
}

static void apply_mlp(const mlpc_mlp_call *call, float *out, const float *in, size_t rows) {
    const mlpc_session *session = call->session;
    const mlpc_mlp *mlp = &session->model->blocks[call->layer].mlp;
    mlpc_mlp_apply(call->backend, mlp, out, in, session->scratch, rows);
    normalise_output(session->model, out, &mlp->output_norm, rows);
}

void mlpc_mlp_compute(const mlpc_mlp_call *call, float *outputs, const bool *hit) {
    const mlpc_session *session = call->session;
    mlpc_backend *backend = call->backend;
    size_t rows = call->row_count;
    if (hit != NULL && rows <= backend->skippable_rows) {
        backend->skip_rows(backend, hit);
        apply_mlp(call, outputs, call->inputs, rows);
        backend->skip_rows(backend, NULL);
        return;
    }
    if (hit != NULL) {
        rows =
            backend->gather(backend, session->packed, call->inputs, hit, false, rows, call->width);
    }
    if (rows == 0) {
        return;
    }
    apply_mlp(call, hit != NULL ? session->packed : outputs,
              hit != NULL ? session->packed : call->inputs, rows);
    if (hit != NULL) {
        backend->scatter(backend, outputs, session->packed, hit, false, call->row_count,
                         call->width);
    }
}

void mlpc_rotary_angles(float *out, const mlpc_rotary *rotary, const size_t *positions) {
    const float factor = rotary->attention_factor != 0 ? rotary->attention_factor : 1;
    for (size_t pair = 0; pair < rotary->pairs; pair++) {
        const size_t axis = rotary->axes != NULL ? rotary->axes[pair] : MLPC_AXIS_TIME;
        const float angle = (float)positions[axis] * rotary->frequencies[pair];
        out[pair] = factor * cosf(angle);
        out[rotary->pairs + pair] = factor * sinf(angle);
    }
}

/* The image of a sequence's next image token, and that token's index in it; or NULL. */
static const mlpc_image *next_image(const mlpc_segment *segment, size_t *index) {
    *index = segment->sequence->image_tokens;
    for (size_t number = 0; number < segment->images.count; number++) {
        if (*index < segment->images.items[number].tokens) {
            return &segment->images.items[number];
        }
        *index -= segment->images.items[number].tokens;
    }
    return NULL;
}

/* An image's tokens share one time, and spread from it over their rows and columns. */
static void place_in_image(const mlpc_image *image, size_t index, mlpc_sequence *sequence,
                           size_t *positions) {
    const size_t start = positions[MLPC_AXIS_TIME] - index;
    positions[MLPC_AXIS_TIME] = start;
    positions[MLPC_AXIS_ROW] = start + index / image->columns;
    positions[MLPC_AXIS_COLUMN] = start + index % image->columns;
    if (index + 1 == image->tokens) {
        sequence->lag += image->tokens - mlpc_max(image->columns, image->tokens / image->columns);
    }
}

static mlpc_status embed(const mlpc_session *session, float *out, int32_t token, size_t position,
                         mlpc_error *error) {
    const mlpc_model *model = session->model;
    const size_t width = model->width;
    MLPC_FAIL_IF((size_t)token >= model->vocabulary, error, MLPC_ERROR_INPUT,
                 "the token id %d is outside the model's vocabulary of %zu", token,
                 model->vocabulary);
    mlpc_floats_widen(out, model->embedding.values, model->embedding.dtype, (size_t)token * width,
                      width);
    for (size_t index = 0; model->embedding_scale != 0 && index < width; index++) {
        out[index] *= model->embedding_scale;
    }
    if (model->positions.values != NULL) {
        MLPC_FAIL_IF(position >= model->positions.rows, error, MLPC_ERROR_INPUT,
                     "a document is longer than the model's context of %zu", model->positions.rows);
        float *spare = session->host_embeddings + MLPC_BATCH_ROWS * width;
        mlpc_floats_widen(spare, model->positions.values, model->positions.dtype, position * width,
                          width);
        model->backend->kernels->add_scaled(out, out, 1, spare, width);
    }
    return MLPC_OK;
}

static mlpc_status prepare_row(mlpc_session *session, size_t row, const mlpc_segment *segment,
                               size_t index, mlpc_error *error) {
    const mlpc_model *model = session->model;
    mlpc_sequence *sequence = segment->sequence;
    const size_t position = sequence->length + index - sequence->lag;
    size_t positions[MLPC_AXES] = {position, position, position};
    size_t in_image;
    const mlpc_image *image =
        segment->kinds[index] == MLPC_KIND_IMAGE ? next_image(segment, &in_image) : NULL;
    sequence->image_tokens += image != NULL;
    if (image != NULL && model->rotary.axes != NULL) {
        place_in_image(image, in_image, sequence, positions);
    }
    mlpc_rotary_angles(session->host_rotations + row * 2 * model->rotary.pairs, &model->rotary,
                       positions);
    mlpc_rotary_angles(session->host_local_rotations + row * 2 * model->local_rotary.pairs,
                       &model->local_rotary, positions);
    float *out = session->host_embeddings + row * model->width;
    if (session->source != NULL) {
        return MLPC_OK;
    }
    if (image == NULL || image->embeddings == NULL) {
        return embed(session, out, segment->tokens[index], position, error);
    }
    memcpy(out, image->embeddings + in_image * model->width, model->width * sizeof *out);
    return MLPC_OK;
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
        memset(session->is_greedy + logit_count - segment->logit_count, segment->is_greedy,
               segment->logit_count);
        for (size_t index = 0; index < segment->count; index++, row++) {
            session->rows[row] =
                (mlpc_row){segment->tag, sequence->length + index, segment->kinds[index], sequence};
            session->wants_logits[row] = index >= segment->count - segment->logit_count;
            MLPC_TRY(prepare_row(session, row, segment, index, error));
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
                    row * 2 * model->rotary.pairs * sizeof(float));
    if (model->local_rotary.pairs > 0) {
        backend->upload(backend, session->local_rotations, session->host_local_rotations,
                        row * 2 * model->local_rotary.pairs * sizeof(float));
    }
    backend->upload(backend, session->logit_mask, session->wants_logits, row * sizeof(bool));
    *row_count = row;
    return MLPC_OK;
}

/* The token `back` places before a segment's token at `index`. An image's count as no token. */
static int32_t earlier_token(const mlpc_segment *segment, size_t index, size_t back) {
    const mlpc_sequence *sequence = segment->sequence;
    if (back > sequence->length + index) {
        return -1;
    }
    const int32_t token =
        back <= index ? segment->tokens[index - back]
                      : sequence->recent[(sequence->length + index - back) % MLPC_ENGRAM_RING];
    return token < 0 ? -1 : token;
}

static void run_engram(mlpc_session *session, size_t layer, const mlpc_segment *segments,
                       size_t count) {
    const mlpc_engram *engram = session->model->blocks[layer].engram;
    const mlpc_engram_shape *shape = &engram->tables.shape;
    size_t row = 0;
    for (const mlpc_segment *segment = segments; segment < segments + count; segment++) {
        session->spans[segment - segments] =
            (mlpc_row_span){.state = segment->sequence->rings[layer],
                            .position = segment->sequence->length,
                            .first_row = row,
                            .rows = segment->count};
        for (size_t index = 0; index < segment->count; index++, row++) {
            int32_t recent[MLPC_MAX_ORDER];
            for (size_t back = 0; back < MLPC_MAX_ORDER; back++) {
                recent[back] = earlier_token(segment, index, back);
            }
            mlpc_engram_read(&engram->tables, recent,
                             session->host_engram_rows + row * mlpc_engram_row_size(shape), NULL);
        }
    }
    mlpc_engram_apply(session->model->backend, engram, session->hidden, session->host_engram_rows,
                      session->scratch, session->spans, count);
}

static void run_mixer(mlpc_session *session, size_t layer, const mlpc_segment *segments,
                      size_t count) {
    const mlpc_model *model = session->model;
    const mlpc_block *block = &model->blocks[layer];
    mlpc_backend *backend = model->backend;
    size_t rows = 0;
    for (size_t index = 0; index < count; index++) {
        const mlpc_sequence *sequence = segments[index].sequence;
        mlpc_row_span *span = &session->spans[index];
        *span = mlpc_sequence_span(sequence, layer);
        span->first_row = rows;
        span->rows = segments[index].count;
        span->undo =
            span->rows > 1 && span->rows <= sequence->undo_rows ? sequence->undo[layer] : NULL;
        rows += span->rows;
    }
    backend->normalise(backend, session->normed, session->hidden, &block->mixer_norm, rows,
                       model->width);
    const mlpc_mixer_call call = {.out = session->update,
                                  .in = session->normed,
                                  .scratch = session->scratch,
                                  .rotations = block->has_local_rotary ? session->local_rotations
                                                                       : session->rotations,
                                  .spans = session->spans,
                                  .span_count = count,
                                  .rows = rows};
    block->mixer->apply(block->mixer, &call);
    normalise_output(model, session->update, &block->mixer_output_norm, rows);
    backend->add(backend, session->hidden, session->update, rows * model->width);
}

static mlpc_status run_mlp(mlpc_session *session, size_t layer, size_t rows,
                           const mlpc_mlp_hook *hook, mlpc_error *error) {
    const mlpc_model *model = session->model;
    mlpc_backend *backend = model->backend;
    backend->normalise(backend, session->normed, session->hidden, &model->blocks[layer].mlp_norm,
                       rows, model->width);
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

static mlpc_status add_head_mean(mlpc_session *session, size_t rows, mlpc_error *error) {
    const mlpc_model *model = session->model;
    mlpc_backend *backend = model->backend;
    float shifts[MLPC_BATCH_LOGITS];
    backend->matmul(backend, session->update, session->packed, model->head_mean, rows);
    backend->download(backend, shifts, session->update, rows * sizeof *shifts);
    MLPC_TRY(backend->finish(backend, error));
    for (size_t row = 0; row < rows; row++) {
        float *logits = session->host_logits + row * model->vocabulary;
        for (size_t token = 0; token < model->vocabulary; token++) {
            logits[token] += shifts[row];
        }
    }
    return MLPC_OK;
}

static void compute_logits(const mlpc_session *session, size_t rows) {
    const mlpc_model *model = session->model;
    const mlpc_shortlist *shortlist = &model->shortlist;
    mlpc_backend *backend = model->backend;
    const bool is_greedy = memchr(session->is_greedy, false, rows) == NULL;
    /* For many rows, a device would first have to widen the estimate. */
    const bool is_many = !backend->is_host && rows > backend->skippable_rows;
    if (shortlist->estimate == NULL || (shortlist->error > 0 && !is_greedy) || is_many) {
        backend->matmul(backend, session->logits, session->packed, model->head, rows);
        return;
    }
    float margins[MLPC_BATCH_LOGITS];
    for (size_t row = 0; row < rows; row++) {
        margins[row] = shortlist->error > 0      ? 2 * shortlist->error
                       : session->is_greedy[row] ? GREEDY_MARGIN
                                                 : MARGIN;
    }
    backend->matmul(backend, session->logits, session->packed, shortlist->estimate, rows);
    backend->refine(backend, session->logits, session->packed, model->head, margins,
                    shortlist->error > 0, rows);
}

static mlpc_status run_head(mlpc_session *session, size_t all_rows, mlpc_error *error) {
    const mlpc_model *model = session->model;
    mlpc_backend *backend = model->backend;
    /* Decoding wants every row, and so need not wait for a device to count them. */
    const bool wants_all = memchr(session->wants_logits, false, all_rows) == NULL;
    const size_t rows = wants_all
                            ? all_rows
                            : backend->gather(backend, session->packed, session->hidden,
                                              session->logit_mask, true, all_rows, model->width);
    if (rows == 0) {
        return backend->finish(backend, error);
    }
    const size_t count = rows * model->vocabulary;
    backend->normalise(backend, session->packed, wants_all ? session->hidden : session->packed,
                       &model->final_norm, rows, model->width);
    compute_logits(session, rows);
    if (!backend->is_host) {
        backend->download(backend, session->host_logits, session->logits, count * sizeof(float));
    }
    MLPC_TRY(backend->finish(backend, error));
    MLPC_TRY(model->head_mean != NULL ? add_head_mean(session, rows, error) : MLPC_OK);
    /* A finite sum of squares is the quick way to see that all are finite. */
    const float *logits = session->host_logits;
    MLPC_FAIL_IF(!isfinite(backend->kernels->dot(logits, logits, count)) &&
                     mlpc_floats_find_beyond(logits, count, FLT_MAX) < count,
                 error, MLPC_ERROR_INPUT,
                 "%s: the model's activations overflow; `collect` names the layer where they do",
                 model->location.name.text);
    return MLPC_OK;
}

mlpc_status mlpc_forward(mlpc_session *session, const mlpc_segment *segments, size_t segment_count,
                         const mlpc_mlp_hook *hook, float **logits, mlpc_error *error) {
    size_t rows;
    MLPC_TRY(prepare_batch(session, segments, segment_count, &rows, error));
    for (size_t layer = 0; layer < session->model->layer_count; layer++) {
        if (session->model->blocks[layer].engram != NULL) {
            run_engram(session, layer, segments, segment_count);
        }
        run_mixer(session, layer, segments, segment_count);
        MLPC_TRY(run_mlp(session, layer, rows, hook, error));
    }
    for (size_t index = 0; index < segment_count; index++) {
        mlpc_sequence_advance(segments[index].sequence, segments[index].tokens,
                              segments[index].count);
    }
    *logits = session->host_logits;
    MLPC_TRY(run_head(session, rows, error));
    if (hook != NULL && hook->end_pass != NULL) {
        hook->end_pass(hook->context);
    }
    return MLPC_OK;
}
