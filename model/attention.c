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

float *mlpc_attention_begin(mlpc_backend *backend, const mlpc_attention *layer,
                            const mlpc_mixer_call *call) {
    const mlpc_attention_shape *shape = &layer->shape;
    const mlpc_norm *norms = layer->head_norms[0].weights != NULL ? layer->head_norms : NULL;
    backend->matmul(backend, call->scratch, call->in, layer->qkv, call->rows);
    if (norms != NULL || shape->rotary_pairs > 0) {
        backend->rotate(backend, call->scratch, norms, call->rotations, shape, call->rows);
    }
    return call->scratch + call->rows * mlpc_attention_row_size(shape);
}

void mlpc_attention_end(mlpc_backend *backend, const mlpc_attention *layer,
                        const mlpc_mixer_call *call, float *mixed) {
    if (layer->gate != NULL) {
        float *gates = call->scratch;
        backend->matmul_activated(backend, gates, call->in, layer->gate, MLPC_SIGMOID, call->rows);
        backend->scale(backend, mixed, gates,
                       call->rows * layer->shape.heads * layer->shape.head_size);
    }
    backend->matmul(backend, call->out, mixed, layer->output, call->rows);
}

static void apply(const mlpc_mixer *self, const mlpc_mixer_call *call) {
    const mlpc_attention *layer = parts_of(self);
    mlpc_backend *backend = self->backend;
    const float *qkv = call->scratch;
    float *mixed = mlpc_attention_begin(backend, layer, call);
    if (call->spans != NULL) {
        backend->attend(backend, mixed, qkv, &layer->shape, call->spans, call->span_count);
    } else {
        backend->attend_all(backend, mixed, qkv, &layer->shape, call->rows);
    }
    mlpc_attention_end(backend, layer, call, mixed);
}

const mlpc_mixer *mlpc_attention_create(mlpc_pool *pool, mlpc_backend *backend,
                                        const mlpc_attention *parts) {
    attention *layer = MLPC_NEW(pool, attention, 1);
    if (layer == NULL) {
        return NULL;
    }
    layer->parts = *parts;
    layer->mixer = (mlpc_mixer){.backend = backend,
                                .scratch_floats = mlpc_attention_scratch_floats(&parts->shape),
                                .state_bytes = state_bytes,
                                .copy_state = copy_state,
                                .apply = apply};
    return &layer->mixer;
}

const mlpc_attention *mlpc_attention_of(const mlpc_mixer *mixer) {
    return mixer->apply == apply ? parts_of(mixer) : NULL;
}
