/* Gated DeltaNet. Its state cannot be cut back, so rows that may have to be forgotten leave their
 * projections and the state before them, from which those that stay are run again. */
#include "model/mixer.h"

typedef struct delta_net {
    mlpc_mixer mixer; /* first, so that a mixer is also its delta_net */
    mlpc_delta_net net;
    const mlpc_matrix *input;
    const mlpc_matrix *output;
} delta_net;

static const mlpc_delta_net *net_of(const mlpc_mixer *self) {
    return &((const delta_net *)self)->net;
}

static size_t net_bytes(const mlpc_delta_net *net) {
    return mlpc_delta_state_floats(net) * sizeof(float);
}

static size_t state_bytes(const mlpc_mixer *self, size_t capacity) {
    (void)capacity;
    return net_bytes(net_of(self));
}

static void copy_state(const mlpc_mixer *self, const mlpc_row_span *to, const mlpc_row_span *from) {
    self->backend->copy(self->backend, to->state, from->state, net_bytes(net_of(self)));
}

size_t mlpc_delta_undo_bytes(const mlpc_delta_net *net, size_t rows) {
    return net_bytes(net) + rows * mlpc_delta_row_size(net) * sizeof(float);
}

static size_t undo_bytes(const mlpc_mixer *self, size_t rows) {
    return mlpc_delta_undo_bytes(net_of(self), rows);
}

static float *undo_rows(const mlpc_delta_net *net, const mlpc_row_span *span) {
    return (float *)span->undo + mlpc_delta_state_floats(net);
}

void mlpc_delta_rewind(mlpc_backend *backend, const mlpc_delta_net *net, const mlpc_row_span *kept,
                       float *scratch) {
    backend->copy(backend, kept->state, kept->undo, net_bytes(net));
    backend->recur(backend, scratch, scratch + kept->rows * mlpc_delta_output_size(net),
                   undo_rows(net, kept), net, kept, 1);
}

static void rewind_state(const mlpc_mixer *self, const mlpc_row_span *kept, float *scratch) {
    mlpc_delta_rewind(self->backend, net_of(self), kept, scratch);
}

mlpc_delta_results mlpc_delta_run(mlpc_backend *backend, const mlpc_delta_net *net,
                                  const mlpc_matrix *input, const mlpc_mixer_call *call) {
    const size_t row_size = mlpc_delta_row_size(net);
    float *projected = call->scratch;
    float *mixed = projected + call->rows * row_size;
    float *channels = mixed + call->rows * mlpc_delta_output_size(net);
    backend->matmul(backend, projected, call->in, input, call->rows);
    for (const mlpc_row_span *span = call->spans; span < call->spans + call->span_count; span++) {
        if (span->undo != NULL) {
            backend->copy(backend, span->undo, span->state, net_bytes(net));
            backend->copy(backend, undo_rows(net, span), projected + span->first_row * row_size,
                          span->rows * row_size * sizeof(float));
        }
    }
    backend->recur(backend, mixed, channels, projected, net, call->spans, call->span_count);
    return (mlpc_delta_results){mixed, channels + 2 * net->key_heads * net->key_size};
}

static void apply(const mlpc_mixer *self, const mlpc_mixer_call *call) {
    const delta_net *layer = (const delta_net *)self;
    mlpc_backend *backend = self->backend;
    const float *mixed = mlpc_delta_run(backend, &layer->net, layer->input, call).mixed;
    backend->matmul(backend, call->out, mixed, layer->output, call->rows);
}

const mlpc_mixer *mlpc_delta_net_create(mlpc_pool *pool, mlpc_backend *backend,
                                        const mlpc_delta_net *net, const mlpc_matrix *input,
                                        const mlpc_matrix *output) {
    delta_net *layer = MLPC_NEW(pool, delta_net, 1);
    if (layer == NULL) {
        return NULL;
    }
    const size_t scratch_floats = mlpc_delta_scratch_floats(net);
    *layer = (delta_net){
        {backend, scratch_floats, state_bytes, copy_state, apply, undo_bytes, rewind_state},
        *net,
        input,
        output};
    return &layer->mixer;
}

const mlpc_delta_net *mlpc_delta_net_of(const mlpc_mixer *mixer, const mlpc_matrix **input,
                                        const mlpc_matrix **output) {
    if (mixer->apply != apply) {
        return NULL;
    }
    const delta_net *layer = (const delta_net *)mixer;
    *input = layer->input;
    *output = layer->output;
    return &layer->net;
}
