#include "model/mixer.h"

typedef struct attention {
    mlpc_mixer mixer; /* first, so that a mixer is also its attention */
    mlpc_attention_shape shape;
    const mlpc_matrix *qkv;
    const mlpc_matrix *output;
} attention;

static size_t state_bytes(const mlpc_mixer *self, size_t capacity) {
    return self->backend->attention_state_bytes(&((const attention *)self)->shape, capacity);
}

static void copy_state(const mlpc_mixer *self, const mlpc_span *to, const mlpc_span *from) {
    self->backend->copy_attention_state(self->backend, &((const attention *)self)->shape, to, from);
}

static void apply(const mlpc_mixer *self, const mlpc_mixer_call *call) {
    const attention *layer = (const attention *)self;
    mlpc_backend *backend = self->backend;
    float *qkv = call->scratch;
    float *mixed = qkv + call->rows * mlpc_attention_row_size(&layer->shape);
    backend->multiply(backend, qkv, call->in, layer->qkv, call->rows);
    backend->rotate(backend, qkv, call->rotations, &layer->shape, call->rows);
    backend->attend(backend, mixed, qkv, &layer->shape, call->spans, call->span_count);
    backend->multiply(backend, call->out, mixed, layer->output, call->rows);
}

const mlpc_mixer *mlpc_attention_create(mlpc_pool *pool, mlpc_backend *backend,
                                        mlpc_attention_shape shape, const mlpc_matrix *qkv,
                                        const mlpc_matrix *output) {
    attention *layer = MLPC_NEW(pool, attention, 1);
    if (layer == NULL) {
        return NULL;
    }
    const size_t scratch_floats = mlpc_attention_row_size(&shape) + shape.heads * shape.head_size;
    *layer =
        (attention){{backend, scratch_floats, state_bytes, copy_state, apply}, shape, qkv, output};
    return &layer->mixer;
}
