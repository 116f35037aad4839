/* Every earlier pair of the window is there, and those that the engine would have dropped are
 * masked. */
#include "distill/hybrid.h"

#include <math.h>

enum { MOST_KEY_SIZE = 128 };

/* As kernels/bounded.h says. */
static void admit(mlpc_hybrid_unit *self, size_t kv_head, size_t position, float priority) {
    const size_t first = kv_head * self->delta.unit.trainer->context;
    const size_t count = mlpc_bounded_slots(&self->shape, kv_head);
    uint32_t *slots = self->slots + first;
    float *priorities = self->priorities + first;
    size_t found = position;
    if (position >= count) {
        float lowest = NAN;
        found = self->shape.first;
        for (size_t slot = found; slot < count; slot++) {
            if (!(priorities[slot] >= lowest) && slots[slot] + self->shape.window <= position) {
                lowest = priorities[slot];
                found = slot;
            }
        }
        self->host_until[first + slots[found]] = (int32_t)position;
    }
    slots[found] = (uint32_t)position;
    priorities[found] = priority;
    self->host_until[first + position] = INT32_MAX;
}

static void choose_pairs(mlpc_hybrid_unit *self, const float *in, size_t rows) {
    mlpc_trainer *trainer = self->delta.unit.trainer;
    mlpc_backend *backend = trainer->backend;
    const size_t kv_heads = self->shape.attention.kv_heads;
    const size_t count = rows * kv_heads;
    float *scores = self->host_rows;
    float *errors = scores + count;
    float *shares = errors + count;
    mlpc_linear_forward(trainer, &self->score, self->scores, in, rows);
    backend->download(backend, scores, self->scores, count * sizeof(float));
    backend->download(backend, errors, self->delta.errors, count * sizeof(float));
    for (size_t index = 0; index < count; index++) {
        const size_t length = trainer->past + index / kv_heads + 1;
        const size_t kept = mlpc_min(length, mlpc_bounded_slots(&self->shape, index % kv_heads));
        admit(self, index % kv_heads, length - 1,
              scores[index] + logf(errors[index] + MLPC_LEAST_RECALL_ERROR));
        shares[index] = (float)(length - kept) / (float)length;
    }
    backend->upload(backend, self->shares, shares, count * sizeof(float));
    backend->upload(backend, self->until, self->host_until,
                    kv_heads * trainer->context * sizeof(int32_t));
}

static void blend(const mlpc_hybrid_unit *self, mlpc_step_kind kind, size_t rows) {
    const mlpc_trainer *trainer = self->delta.unit.trainer;
    const mlpc_attention_shape *shape = &self->shape.attention;
    const mlpc_blend_step job = {self->attention->mixed, self->exact,
                                 self->delta.mixed,      self->gates,
                                 self->shares,           shape->heads / shape->kv_heads};
    trainer->operations->run(trainer->backend, &(mlpc_step){kind, rows * shape->kv_heads,
                                                            shape->head_size, .blend = job});
}

static void forward(mlpc_unit *unit, float *out, const float *in, size_t rows) {
    mlpc_hybrid_unit *self = (mlpc_hybrid_unit *)unit;
    mlpc_attention_unit *attention = self->attention;
    mlpc_backend *backend = unit->trainer->backend;
    mlpc_delta_mix(&self->delta, in, rows);
    choose_pairs(self, in, rows);
    attention->until = self->until;
    mlpc_attention_mix(attention, in, rows);
    attention->until = NULL;
    backend->copy(backend, self->exact, attention->mixed,
                  rows * attention->output.inputs * sizeof(float));
    mlpc_linear_forward(unit->trainer, &self->gate, self->gates, in, rows);
    blend(self, MLPC_STEP_BLEND, rows);
    mlpc_attention_output(attention, out, in, rows);
}

static void backward(mlpc_unit *unit, float *d_in, const float *d_out, const float *in,
                     size_t rows) {
    mlpc_hybrid_unit *self = (mlpc_hybrid_unit *)unit;
    mlpc_backend *backend = unit->trainer->backend;
    const size_t count = rows * self->gate.inputs;
    float *spare = d_in != NULL ? self->spare : NULL;
    mlpc_attention_output_back(self->attention, d_out, rows);
    blend(self, MLPC_STEP_BLEND_BACK, rows);
    mlpc_delta_mix_back(&self->delta, spare, self->delta.mixed, in, rows);
    if (d_in != NULL) {
        mlpc_attention_mix_back(self->attention, d_in, rows);
        backend->add(backend, d_in, spare, count);
    }
    mlpc_linear_backward(unit->trainer, &self->gate, spare, self->gates, in, rows);
    if (d_in != NULL) {
        backend->add(backend, d_in, spare, count);
    }
}

static mlpc_linear add_matrix(mlpc_unit *unit, size_t index, size_t outputs) {
    const size_t width = unit->trainer->teacher->width;
    unit->parameters[index] = mlpc_parameter_create(unit->trainer, NULL, outputs * width, 0);
    return (mlpc_linear){.outputs = outputs, .inputs = width, .trained = &unit->parameters[index]};
}

mlpc_hybrid_unit *mlpc_hybrid_unit_create(mlpc_attention_unit *attention, size_t first,
                                          size_t window) {
    mlpc_trainer *trainer = attention->unit.trainer;
    mlpc_pool *pool = trainer->pool;
    const mlpc_attention_shape *shape = &attention->parts->shape;
    const size_t pairs = shape->kv_heads * trainer->context;
    mlpc_hybrid_unit *self = MLPC_NEW(pool, mlpc_hybrid_unit, 1);
    if (self == NULL) {
        return NULL;
    }
    *self = (mlpc_hybrid_unit){.attention = attention,
                               .stores = MLPC_NEW(pool, size_t, shape->kv_heads),
                               .exact = mlpc_trainer_rows(trainer, attention->output.inputs),
                               .gates = mlpc_trainer_rows(trainer, shape->heads),
                               .scores = mlpc_trainer_rows(trainer, shape->kv_heads),
                               .shares = mlpc_trainer_rows(trainer, shape->kv_heads),
                               .spare = mlpc_trainer_rows(trainer, trainer->teacher->width),
                               .until = (int32_t *)mlpc_trainer_floats(trainer, pairs),
                               .host_until = MLPC_NEW(pool, int32_t, pairs),
                               .priorities = MLPC_NEW(pool, float, pairs),
                               .slots = MLPC_NEW(pool, uint32_t, pairs),
                               .host_rows =
                                   MLPC_NEW(pool, float, 3 * shape->kv_heads * trainer->capacity)};
    self->shape = (mlpc_bounded_shape){*shape, first, window, self->stores};
    mlpc_delta_unit_init(
        &self->delta, trainer,
        &(mlpc_delta_net){.key_heads = shape->kv_heads,
                          .value_heads = shape->kv_heads,
                          .key_size = mlpc_min(shape->head_size / 2, MOST_KEY_SIZE),
                          .value_size = shape->head_size,
                          .taps = MLPC_USUAL_TAPS,
                          .norm.epsilon = trainer->teacher->final_norm.epsilon});
    mlpc_unit *unit = &self->delta.unit;
    self->delta.errors = mlpc_trainer_rows(trainer, shape->kv_heads);
    self->gate = add_matrix(unit, MLPC_HYBRID_GATES, shape->heads);
    self->score = add_matrix(unit, MLPC_HYBRID_SCORES, shape->kv_heads);
    unit->parameter_count = MLPC_HYBRID_SCORES + 1;
    unit->forward = forward;
    unit->backward = backward;
    return self;
}
