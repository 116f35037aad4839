#include "model/sequence.h"

#include "base/size.h"

bool mlpc_sequence_can_shorten(const mlpc_model *model) {
    bool can = true;
    for (size_t layer = 0; layer < model->layer_count; layer++) {
        can &= model->blocks[layer].mixer->rewind == NULL && model->blocks[layer].engram == NULL;
    }
    return can;
}

/* A state that cannot be shortened needs only a ring, and so may stay of one size. */
static size_t count_marks(const mlpc_model *model, size_t capacity) {
    return mlpc_sequence_can_shorten(model) ? capacity : MLPC_RECENT_MARKS;
}

size_t mlpc_sequence_bytes(const mlpc_model *model, size_t capacity) {
    size_t bytes = mlpc_size_multiply(model->layer_count, count_marks(model, capacity));
    for (size_t layer = 0; layer < model->layer_count; layer++) {
        const mlpc_mixer *mixer = model->blocks[layer].mixer;
        bytes = mlpc_size_add(bytes, mixer->state_bytes(mixer, capacity));
        bytes = mlpc_size_add(bytes, mlpc_engram_state_bytes(model->blocks[layer].engram));
    }
    return bytes;
}

mlpc_row_span mlpc_sequence_span(const mlpc_sequence *sequence, size_t layer) {
    return (mlpc_row_span){.state = sequence->states[layer],
                           .capacity = sequence->capacity,
                           .position = sequence->length,
                           .undo_rows = sequence->undo_rows};
}

static mlpc_status create_rings(mlpc_pool *pool, const mlpc_model *model,
                                const mlpc_sequence *start, mlpc_sequence *sequence,
                                mlpc_error *error) {
    mlpc_backend *backend = model->backend;
    sequence->rings = MLPC_NEW(pool, void *, model->layer_count);
    for (size_t layer = 0; !pool->failed && layer < model->layer_count; layer++) {
        const size_t bytes = mlpc_engram_state_bytes(model->blocks[layer].engram);
        sequence->rings[layer] = bytes > 0 ? backend->allocate(backend, pool, bytes) : NULL;
        if (start != NULL && sequence->rings[layer] != NULL) {
            backend->copy(backend, sequence->rings[layer], start->rings[layer], bytes);
            memcpy(sequence->recent, start->recent, sizeof sequence->recent);
        }
    }
    return mlpc_pool_check(pool, error);
}

mlpc_status mlpc_sequence_create(mlpc_pool *pool, const mlpc_model *model, size_t capacity,
                                 const mlpc_sequence *start, mlpc_sequence *sequence,
                                 mlpc_error *error) {
    *sequence = start == NULL ? (mlpc_sequence){0}
                              : (mlpc_sequence){.length = start->length,
                                                .image_tokens = start->image_tokens,
                                                .lag = start->lag};
    sequence->capacity = capacity;
    sequence->states = MLPC_NEW(pool, void *, model->layer_count);
    sequence->mark_count = count_marks(model, capacity);
    sequence->marks = mlpc_pool_alloc(pool, model->layer_count, sequence->mark_count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_FAIL_IF(sequence->length > capacity, error, MLPC_ERROR_USAGE,
                 "a sequence of %zu tokens cannot start from %zu", capacity, sequence->length);
    for (size_t layer = 0; layer < model->layer_count; layer++) {
        const mlpc_mixer *mixer = model->blocks[layer].mixer;
        sequence->states[layer] =
            model->backend->allocate(model->backend, pool, mixer->state_bytes(mixer, capacity));
        MLPC_TRY(mlpc_pool_check(pool, error));
        if (start != NULL) {
            const mlpc_row_span to = mlpc_sequence_span(sequence, layer);
            const mlpc_row_span from = mlpc_sequence_span(start, layer);
            mixer->copy_state(mixer, &to, &from);
            memcpy(sequence->marks + layer * sequence->mark_count,
                   start->marks + layer * start->mark_count,
                   mlpc_min(start->length, start->mark_count));
        }
    }
    return create_rings(pool, model, start, sequence, error);
}

/* So that the next forward pass is like the others, whatever came before it. */
static void end_pass(const mlpc_model *model) {
    if (!model->backend->is_host) {
        model->backend->end_pass(model->backend);
    }
}

mlpc_status mlpc_sequence_fork(mlpc_pool *pool, const mlpc_model *model, const mlpc_sequence *start,
                               mlpc_sequence *fork, mlpc_error *error) {
    *fork = *start;
    fork->states = MLPC_NEW(pool, void *, model->layer_count);
    for (size_t layer = 0; !pool->failed && layer < model->layer_count; layer++) {
        const mlpc_mixer *mixer = model->blocks[layer].mixer;
        fork->states[layer] =
            mixer->rewind == NULL
                ? start->states[layer]
                : model->backend->allocate(model->backend, pool,
                                           mixer->state_bytes(mixer, start->capacity));
        if (mixer->rewind != NULL && !pool->failed) {
            const mlpc_row_span to = mlpc_sequence_span(fork, layer);
            const mlpc_row_span from = mlpc_sequence_span(start, layer);
            mixer->copy_state(mixer, &to, &from);
        }
    }
    end_pass(model);
    return mlpc_pool_check(pool, error);
}

mlpc_status mlpc_sequence_allow_undo(mlpc_pool *pool, const mlpc_model *model, size_t rows,
                                     mlpc_sequence *sequence, mlpc_error *error) {
    sequence->undo = MLPC_NEW(pool, void *, model->layer_count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t layer = 0; layer < model->layer_count; layer++) {
        const mlpc_mixer *mixer = model->blocks[layer].mixer;
        if (mixer->undo_bytes != NULL) {
            sequence->undo[layer] =
                model->backend->allocate(model->backend, pool, mixer->undo_bytes(mixer, rows));
        }
    }
    sequence->undo_rows = rows;
    return mlpc_pool_check(pool, error);
}

void mlpc_sequence_rewind(const mlpc_model *model, mlpc_sequence *sequence, size_t count,
                          float *scratch) {
    for (size_t layer = 0; count > 0 && layer < model->layer_count; layer++) {
        const mlpc_mixer *mixer = model->blocks[layer].mixer;
        if (mixer->rewind != NULL) {
            mlpc_row_span kept = mlpc_sequence_span(sequence, layer);
            kept.undo = sequence->undo[layer];
            kept.position -= sequence->last_rows;
            kept.rows = sequence->last_rows - count;
            mixer->rewind(mixer, &kept, scratch);
        }
    }
    end_pass(model);
    sequence->length -= count;
    sequence->last_rows -= count;
}

void mlpc_sequence_advance(mlpc_sequence *sequence, const int32_t *tokens, size_t count) {
    for (size_t index = 0; index < count; index++) {
        sequence->recent[sequence->length++ % MLPC_ENGRAM_RING] = tokens[index];
    }
    sequence->last_rows = count;
}
