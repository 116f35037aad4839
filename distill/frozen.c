/* The teacher's MLP and attention, through which the gradient only passes. */
#include <math.h>

#include "distill/units.h"

typedef struct mlp_unit {
    mlpc_unit unit;
    mlpc_linear gate;
    mlpc_linear up;
    mlpc_linear down;
    float *gates;
    float *ups;
} mlp_unit;

static mlpc_gate_step gate_of(const mlp_unit *self) {
    return (mlpc_gate_step){self->unit.trainer->scratch, self->gates, self->ups, true};
}

static void mlp_forward(mlpc_unit *unit, float *out, const float *in, size_t rows) {
    mlp_unit *self = (mlp_unit *)unit;
    mlpc_trainer *trainer = unit->trainer;
    mlpc_linear_forward(trainer, &self->gate, self->gates, in, rows);
    mlpc_linear_forward(trainer, &self->up, self->ups, in, rows);
    MLPC_RUN(trainer, GATE, rows, self->up.outputs, gate, gate_of(self));
    mlpc_linear_forward(trainer, &self->down, out, trainer->scratch, rows);
}

static void mlp_backward(mlpc_unit *unit, float *d_in, const float *d_out, const float *in,
                         size_t rows) {
    mlp_unit *self = (mlp_unit *)unit;
    mlpc_trainer *trainer = unit->trainer;
    mlpc_linear_backward(trainer, &self->down, trainer->scratch, d_out, NULL, rows);
    MLPC_RUN(trainer, GATE_BACK, rows, self->up.outputs, gate, gate_of(self));
    mlpc_linear_backward(trainer, &self->gate, d_in, self->gates, in, rows);
    mlpc_linear_backward(trainer, &self->up, trainer->scratch, self->ups, in, rows);
    trainer->backend->add(trainer->backend, d_in, trainer->scratch, rows * self->up.inputs);
}

mlpc_unit *mlpc_mlp_unit(mlpc_trainer *trainer, const mlpc_mlp *mlp) {
    const size_t width = trainer->teacher->width;
    mlp_unit *self = MLPC_NEW(trainer->pool, mlp_unit, 1);
    if (self == NULL) {
        return NULL;
    }
    *self = (mlp_unit){{.trainer = trainer, .forward = mlp_forward, .backward = mlp_backward},
                       mlpc_frozen(mlp->gate, mlp->width, width),
                       mlpc_frozen(mlp->up, mlp->width, width),
                       mlpc_frozen(mlp->down, width, mlp->width),
                       mlpc_trainer_rows(trainer, mlp->width),
                       mlpc_trainer_rows(trainer, mlp->width)};
    trainer->scratch_floats =
        mlpc_max(trainer->scratch_floats, trainer->capacity * mlpc_max(mlp->width, width));
    return &self->unit;
}

typedef struct attention_unit {
    mlpc_unit unit;
    const mlpc_attention *parts;
    mlpc_linear qkv;
    mlpc_linear gate;
    mlpc_linear output;
    float *raw; /* before the heads' norms; the same as `turned` if there are none */
    float *turned;
    float *weights; /* [heads, rows, rows] */
    float *mixed;
    float *gates;
} attention_unit;

/* One query head of each key head's group, as a batch over the key heads. */
typedef struct head_batch {
    mlpc_operand queries;
    mlpc_operand keys;
    mlpc_operand values;
    mlpc_operand weights;
    mlpc_operand mixed;
} head_batch;

static head_batch batch_of(const mlpc_attention_shape *shape, size_t member, size_t rows,
                           const float *qkv, const float *weights, const float *mixed) {
    const size_t size = shape->head_size;
    const size_t group = shape->heads / shape->kv_heads;
    const size_t pitch = mlpc_attention_row_size(shape);
    return (head_batch){{qkv + member * size, MLPC_AS_IS, pitch, group * size},
                        {qkv + shape->heads * size, MLPC_AS_IS, pitch, size},
                        {qkv + (shape->heads + shape->kv_heads) * size, MLPC_AS_IS, pitch, size},
                        {weights + member * rows * rows, MLPC_AS_IS, rows, group * rows * rows},
                        {mixed + member * size, MLPC_AS_IS, shape->heads * size, group * size}};
}

static mlpc_operand flipped(mlpc_operand operand) {
    operand.as = MLPC_TRANSPOSED;
    return operand;
}

static bool has_head_norms(const attention_unit *self) {
    return self->parts->head_norms[0].weights != NULL;
}

static void attend(attention_unit *self, size_t rows) {
    mlpc_trainer *trainer = self->unit.trainer;
    const mlpc_attention_shape *shape = &self->parts->shape;
    const size_t group = shape->heads / shape->kv_heads;
    for (size_t member = 0; member < group; member++) {
        const head_batch at =
            batch_of(shape, member, rows, self->turned, self->weights, self->mixed);
        trainer->operations->matmul(trainer->backend, at.weights,
                                    (mlpc_batch){shape->kv_heads, rows, rows}, 0, at.queries,
                                    flipped(at.keys), shape->head_size);
    }
    const mlpc_softmax_step softmax = {self->weights, NULL, 1 / sqrtf((float)shape->head_size)};
    MLPC_RUN(trainer, SOFTMAX, shape->heads * rows, rows, softmax, softmax);
    for (size_t member = 0; member < group; member++) {
        const head_batch at =
            batch_of(shape, member, rows, self->turned, self->weights, self->mixed);
        trainer->operations->matmul(trainer->backend, at.mixed,
                                    (mlpc_batch){shape->kv_heads, rows, shape->head_size}, 0,
                                    at.weights, at.values, rows);
    }
}

static void attention_forward(mlpc_unit *unit, float *out, const float *in, size_t rows) {
    attention_unit *self = (attention_unit *)unit;
    mlpc_trainer *trainer = unit->trainer;
    mlpc_backend *backend = trainer->backend;
    mlpc_linear_forward(trainer, &self->qkv, self->raw, in, rows);
    if (has_head_norms(self)) {
        backend->copy(backend, self->turned, self->raw, rows * self->qkv.outputs * sizeof(float));
    }
    backend->rotate(backend, self->turned, has_head_norms(self) ? self->parts->head_norms : NULL,
                    trainer->rotations, &self->parts->shape, rows);
    attend(self, rows);
    const float *mixed = self->mixed;
    if (self->gate.frozen != NULL) {
        const mlpc_gate_step gate = {trainer->scratch, self->gates, self->mixed, false};
        mlpc_linear_forward(trainer, &self->gate, self->gates, in, rows);
        MLPC_RUN(trainer, GATE, rows, self->gate.outputs, gate, gate);
        mixed = trainer->scratch;
    }
    mlpc_linear_forward(trainer, &self->output, out, mixed, rows);
}

static void attend_back(attention_unit *self, float *d_qkv, float *d_weights, const float *d_mixed,
                        size_t rows) {
    mlpc_trainer *trainer = self->unit.trainer;
    mlpc_backend *backend = trainer->backend;
    const mlpc_training_operations *operations = trainer->operations;
    const mlpc_attention_shape *shape = &self->parts->shape;
    const size_t group = shape->heads / shape->kv_heads;
    const mlpc_batch heads = {shape->kv_heads, rows, shape->head_size};
    for (size_t member = 0; member < group; member++) {
        const head_batch at =
            batch_of(shape, member, rows, self->turned, self->weights, self->mixed);
        const head_batch d = batch_of(shape, member, rows, d_qkv, d_weights, d_mixed);
        operations->matmul(backend, d.weights, (mlpc_batch){shape->kv_heads, rows, rows}, 0,
                           d.mixed, flipped(at.values), shape->head_size);
        operations->matmul(backend, d.values, heads, member > 0 ? 1 : 0, flipped(at.weights),
                           d.mixed, rows);
    }
    const mlpc_softmax_step softmax = {self->weights, d_weights,
                                       1 / sqrtf((float)shape->head_size)};
    MLPC_RUN(trainer, SOFTMAX_BACK, shape->heads * rows, rows, softmax, softmax);
    for (size_t member = 0; member < group; member++) {
        const head_batch at =
            batch_of(shape, member, rows, self->turned, self->weights, self->mixed);
        const head_batch d = batch_of(shape, member, rows, d_qkv, d_weights, d_mixed);
        operations->matmul(backend, d.queries, heads, 0, d.weights, at.keys, rows);
        operations->matmul(backend, d.keys, heads, member > 0 ? 1 : 0, flipped(d.weights),
                           at.queries, rows);
    }
}

static void attention_backward(mlpc_unit *unit, float *d_in, const float *d_out, const float *in,
                               size_t rows) {
    attention_unit *self = (attention_unit *)unit;
    mlpc_trainer *trainer = unit->trainer;
    const mlpc_attention_shape *shape = &self->parts->shape;
    const mlpc_norm *norms = self->parts->head_norms;
    const bool is_gated = self->gate.frozen != NULL;
    float *d_qkv = trainer->scratch;
    float *d_mixed = d_qkv + rows * self->qkv.outputs;
    float *d_weights = d_mixed + rows * self->output.inputs;
    mlpc_linear_backward(trainer, &self->output, d_mixed, d_out, NULL, rows);
    if (is_gated) {
        const mlpc_gate_step gate = {d_mixed, self->gates, self->mixed, false};
        MLPC_RUN(trainer, GATE_BACK, rows, self->gate.outputs, gate, gate);
    }
    attend_back(self, d_qkv, d_weights, is_gated ? self->mixed : d_mixed, rows);
    const mlpc_rotate_step rotate = {
        d_qkv,          self->raw,    trainer->rotations, {norms[0].weights, norms[1].weights},
        norms->epsilon, shape->heads, shape->kv_heads,    shape->rotary_pairs};
    MLPC_RUN(trainer, ROTATE_BACK, rows * (shape->heads + shape->kv_heads), shape->head_size,
             rotate, rotate);
    mlpc_linear_backward(trainer, &self->qkv, d_in, d_qkv, in, rows);
    if (is_gated) {
        mlpc_linear_backward(trainer, &self->gate, trainer->scratch, self->gates, in, rows);
        trainer->backend->add(trainer->backend, d_in, trainer->scratch, rows * self->gate.inputs);
    }
}

mlpc_unit *mlpc_attention_unit(mlpc_trainer *trainer, const mlpc_attention *attention) {
    const size_t width = trainer->teacher->width;
    const size_t row_size = mlpc_attention_row_size(&attention->shape);
    const size_t mixed = attention->shape.heads * attention->shape.head_size;
    const size_t weights = attention->shape.heads * trainer->capacity;
    attention_unit *self = MLPC_NEW(trainer->pool, attention_unit, 1);
    if (self == NULL) {
        return NULL;
    }
    *self = (attention_unit){
        .unit = {.trainer = trainer, .forward = attention_forward, .backward = attention_backward},
        .parts = attention,
        .qkv = mlpc_frozen(attention->qkv, row_size, width),
        .gate = mlpc_frozen(attention->gate, mixed, width),
        .output = mlpc_frozen(attention->output, width, mixed),
        .turned = mlpc_trainer_rows(trainer, row_size),
        .weights = mlpc_trainer_rows(trainer, weights),
        .mixed = mlpc_trainer_rows(trainer, mixed),
        .gates = attention->gate != NULL ? mlpc_trainer_rows(trainer, mixed) : NULL};
    self->raw = has_head_norms(self) ? mlpc_trainer_rows(trainer, row_size) : self->turned;
    trainer->scratch_floats =
        mlpc_max(trainer->scratch_floats, trainer->capacity * (row_size + mixed + weights + width));
    return &self->unit;
}
