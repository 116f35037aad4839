/* Bounded attention beside a small Gated DeltaNet. A state is the DeltaNet's and then the pairs',
 * and so is what undoes a call. */
#include "model/forward.h"
#include "model/mixer.h"

typedef struct hybrid {
    mlpc_mixer mixer; /* first, so that a mixer is also its hybrid */
    mlpc_hybrid parts;
} hybrid;

static const mlpc_hybrid *parts_of(const mlpc_mixer *self) {
    return &((const hybrid *)self)->parts;
}

static size_t matrix_bytes(const mlpc_hybrid *layer) {
    return mlpc_round_up(mlpc_delta_state_floats(&layer->net) * sizeof(float), MLPC_LINE_BYTES);
}

static mlpc_row_span pairs_of(const mlpc_hybrid *layer, const mlpc_row_span *span) {
    mlpc_row_span pairs = *span;
    pairs.state = (char *)span->state + matrix_bytes(layer);
    pairs.undo = span->undo != NULL
                     ? (char *)span->undo + mlpc_delta_undo_bytes(&layer->net, span->undo_rows)
                     : NULL;
    return pairs;
}

static size_t state_bytes(const mlpc_mixer *self, size_t capacity) {
    const mlpc_bounded_shape *shape = &parts_of(self)->shape;
    return mlpc_size_add(matrix_bytes(parts_of(self)),
                         mlpc_bounded_state_bytes(shape, shape->attention.kv_heads, capacity));
}

static void copy_state(const mlpc_mixer *self, const mlpc_row_span *to, const mlpc_row_span *from) {
    const mlpc_hybrid *layer = parts_of(self);
    const mlpc_bounded_shape *shape = &layer->shape;
    const mlpc_row_span pairs[] = {pairs_of(layer, to), pairs_of(layer, from)};
    const size_t key_bytes = mlpc_attention_key_bytes(&shape->attention);
    mlpc_backend *backend = self->backend;
    backend->copy(backend, to->state, from->state, matrix_bytes(layer));
    for (size_t kv_head = 0; from->position > 0 && kv_head < shape->attention.kv_heads; kv_head++) {
        const mlpc_bounded_head target = mlpc_bounded_head_of(shape, &pairs[0], kv_head);
        const mlpc_bounded_head source = mlpc_bounded_head_of(shape, &pairs[1], kv_head);
        const size_t slots = mlpc_bounded_room(shape, kv_head, from->position);
        backend->copy(backend, target.priorities, source.priorities, slots * sizeof(float));
        backend->copy(backend, target.positions, source.positions, slots * sizeof(uint32_t));
        backend->copy(backend, target.keys, source.keys, slots * key_bytes);
        backend->copy(backend, target.values, source.values, slots * key_bytes);
    }
}

static size_t undo_bytes(const mlpc_mixer *self, size_t rows) {
    const mlpc_hybrid *layer = parts_of(self);
    return mlpc_delta_undo_bytes(&layer->net, rows) + mlpc_bounded_log_bytes(&layer->shape, rows);
}

static void rewind_state(const mlpc_mixer *self, const mlpc_row_span *kept, float *scratch) {
    const mlpc_hybrid *layer = parts_of(self);
    const mlpc_row_span pairs = pairs_of(layer, kept);
    mlpc_delta_rewind(self->backend, &layer->net, kept, scratch);
    self->backend->restore_pairs(self->backend, &layer->shape, &pairs);
}

static void apply(const mlpc_mixer *self, const mlpc_mixer_call *call) {
    const mlpc_hybrid *layer = parts_of(self);
    const mlpc_attention_shape *shape = &layer->attention.shape;
    const mlpc_delta_net *net = &layer->net;
    mlpc_backend *backend = self->backend;
    mlpc_mixer_call inner = *call;
    inner.scratch += call->rows * mlpc_attention_scratch_floats(shape);
    float *controls = inner.scratch + call->rows * mlpc_delta_scratch_floats(net);
    const mlpc_delta_results results = mlpc_delta_run(backend, net, layer->input, &inner);
    backend->matmul(backend, controls, call->in, layer->controls, call->rows);
    mlpc_row_span spans[MLPC_BATCH_ROWS];
    for (size_t index = 0; index < call->span_count; index++) {
        spans[index] = pairs_of(layer, &call->spans[index]);
    }
    float *mixed = mlpc_attention_begin(backend, &layer->attention, call);
    backend->attend_bounded(backend, &layer->shape,
                            &(mlpc_bounded_call){.out = mixed,
                                                 .qkv = call->scratch,
                                                 .controls = controls,
                                                 .recalled = results.mixed,
                                                 .errors = results.errors,
                                                 .error_stride = mlpc_delta_channels(net),
                                                 .spans = spans,
                                                 .span_count = call->span_count});
    mlpc_attention_end(backend, &layer->attention, call, mixed);
}

const mlpc_mixer *mlpc_hybrid_create(mlpc_pool *pool, mlpc_backend *backend,
                                     const mlpc_hybrid *parts) {
    hybrid *layer = MLPC_NEW(pool, hybrid, 1);
    if (layer == NULL) {
        return NULL;
    }
    const mlpc_attention_shape *shape = &parts->attention.shape;
    const size_t scratch_floats = mlpc_attention_scratch_floats(shape) +
                                  mlpc_delta_scratch_floats(&parts->net) + shape->heads +
                                  shape->kv_heads;
    *layer = (hybrid){
        {backend, scratch_floats, state_bytes, copy_state, apply, undo_bytes, rewind_state},
        *parts};
    return &layer->mixer;
}
