#include "model/mixer.h"

typedef struct attention {
    mlpc_mixer mixer; /* first, so that a mixer is also its attention */
    mlpc_attention parts;
} attention;

static const mlpc_attention *parts_of(const mlpc_mixer *self) {
    return &((const attention *)self)->parts;
}

static size_t state_bytes(const mlpc_mixer *self, size_t capacity) {
    return self->backend->attention_state_bytes(&parts_of(self)->shape, capacity);
}

static void copy_state(const mlpc_mixer *self, const mlpc_row_span *to, const mlpc_row_span *from) {
    self->backend->copy_attention_state(self->backend, &parts_of(self)->shape, to, from);
}

static void apply(const mlpc_mixer *self, const mlpc_mixer_call *call) {
    const mlpc_attention *layer = parts_of(self);
    const mlpc_attention_shape *shape = &layer->shape;
    const mlpc_norm *norms = layer->head_norms[0].weights != NULL ? layer->head_norms : NULL;
    mlpc_backend *backend = self->backend;
    float *qkv = call->scratch;
    float *mixed = qkv + call->rows * mlpc_attention_row_size(shape);
    backend->matmul(backend, qkv, call->in, layer->qkv, call->rows);
    if (norms != NULL || shape->rotary_pairs > 0) {
        backend->rotate(backend, qkv, norms, call->rotations, shape, call->rows);
    }
    if (call->spans != NULL) {
        backend->attend(backend, mixed, qkv, shape, call->spans, call->span_count);
    } else {
        backend->attend_all(backend, mixed, qkv, shape, call->rows);
    }
    if (layer->gate != NULL) {
        float *gates = qkv;
        backend->matmul_activated(backend, gates, call->in, layer->gate, MLPC_SIGMOID, call->rows);
        backend->scale(backend, mixed, gates, call->rows * shape->heads * shape->head_size);
    }
    backend->matmul(backend, call->out, mixed, layer->output, call->rows);
}

const mlpc_mixer *mlpc_attention_create(mlpc_pool *pool, mlpc_backend *backend,
                                        const mlpc_attention *parts) {
    attention *layer = MLPC_NEW(pool, attention, 1);
    if (layer == NULL) {
        return NULL;
    }
    const mlpc_attention_shape *shape = &parts->shape;
    layer->parts = *parts;
    layer->mixer = (mlpc_mixer){.backend = backend,
                                .scratch_floats = mlpc_attention_row_size(shape) +
                                                  shape->heads * shape->head_size,
                                .state_bytes = state_bytes,
                                .copy_state = copy_state,
                                .apply = apply};
    return &layer->mixer;
}

const mlpc_attention *mlpc_attention_of(const mlpc_mixer *mixer) {
    return mixer->apply == apply ? parts_of(mixer) : NULL;
}
