#include "distill/attention.h"

#include <math.h>

/* One query head of each key head's group, as a batch over the key heads. */
typedef struct head_batch {
    mlpc_operand queries; /* these three are the piece's */
    mlpc_operand keys;
    mlpc_operand values;
    mlpc_operand weights;
    mlpc_operand mixed;
} head_batch;

static head_batch batch_of(const mlpc_attention_unit *self, size_t member, size_t rows,
                           const float *qkv, const float *weights) {
    const mlpc_attention_shape *shape = &self->parts->shape;
    const size_t size = shape->head_size;
    const size_t group = shape->heads / shape->kv_heads;
    const size_t pitch = mlpc_attention_row_size(shape);
    const size_t keys = self->unit.trainer->past + rows;
    return (head_batch){
        {qkv + member * size, MLPC_AS_IS, pitch, group * size},
        {qkv + shape->heads * size, MLPC_AS_IS, pitch, size},
        {qkv + (shape->heads + shape->kv_heads) * size, MLPC_AS_IS, pitch, size},
        {weights + member * rows * keys, MLPC_AS_IS, keys, group * rows * keys},
        {self->mixed + member * size, MLPC_AS_IS, shape->heads * size, group * size}};
}

static mlpc_operand flipped(mlpc_operand operand) {
    operand.as = MLPC_TRANSPOSED;
    return operand;
}

/* Keys or values from the window's start. */
static mlpc_operand with_past(const mlpc_attention_unit *self, mlpc_operand operand) {
    operand.values -= self->unit.trainer->past * operand.pitch;
    return operand;
}

/* The weights on the piece's own keys, transposed. The gradient stops at earlier ones. */
static mlpc_operand on_own_keys(const mlpc_attention_unit *self, mlpc_operand weights) {
    weights.values += self->unit.trainer->past;
    return flipped(weights);
}

static float *piece_of(const mlpc_attention_unit *self) {
    return self->turned + self->unit.trainer->past * self->qkv.outputs;
}

static const float *rotations_of(const mlpc_attention_unit *self) {
    const mlpc_trainer *trainer = self->unit.trainer;
    return trainer->rotations + trainer->past * 2 * self->parts->shape.rotary_pairs;
}

static mlpc_softmax_step softmax_of(const mlpc_attention_unit *self, size_t rows) {
    const mlpc_attention_shape *shape = &self->parts->shape;
    return (mlpc_softmax_step){.values = self->weights,
                               .scale = 1 / sqrtf((float)shape->head_size),
                               .rows = rows,
                               .until = self->until,
                               .until_stride = self->unit.trainer->context,
                               .sharers = shape->heads / shape->kv_heads};
}

void mlpc_attention_mix(mlpc_attention_unit *self, const float *in, size_t rows) {
    mlpc_trainer *trainer = self->unit.trainer;
    mlpc_backend *backend = trainer->backend;
    const mlpc_attention_shape *shape = &self->parts->shape;
    const size_t group = shape->heads / shape->kv_heads;
    const size_t keys = trainer->past + rows;
    float *piece = piece_of(self);
    mlpc_linear_forward(trainer, &self->qkv, piece, in, rows);
    if (self->raw != NULL) {
        backend->copy(backend, self->raw, piece, rows * self->qkv.outputs * sizeof(float));
    }
    backend->rotate(backend, piece, self->raw != NULL ? self->parts->head_norms : NULL,
                    rotations_of(self), shape, rows);
    for (size_t member = 0; member < group; member++) {
        const head_batch at = batch_of(self, member, rows, piece, self->weights);
        trainer->operations->matmul(backend, at.weights, (mlpc_batch){shape->kv_heads, rows, keys},
                                    0, at.queries, flipped(with_past(self, at.keys)),
                                    shape->head_size);
    }
    MLPC_RUN(trainer, SOFTMAX, shape->heads * rows, keys, softmax, softmax_of(self, rows));
    for (size_t member = 0; member < group; member++) {
        const head_batch at = batch_of(self, member, rows, piece, self->weights);
        trainer->operations->matmul(backend, at.mixed,
                                    (mlpc_batch){shape->kv_heads, rows, shape->head_size}, 0,
                                    at.weights, with_past(self, at.values), keys);
    }
}

static mlpc_gate_step gate_of(const mlpc_attention_unit *self) {
    return (mlpc_gate_step){self->unit.trainer->scratch, self->gates, self->mixed, false};
}

void mlpc_attention_output(mlpc_attention_unit *self, float *out, const float *in, size_t rows) {
    mlpc_trainer *trainer = self->unit.trainer;
    if (self->gates != NULL) {
        mlpc_linear_forward(trainer, &self->gate, self->gates, in, rows);
        MLPC_RUN(trainer, GATE, rows, self->gate.outputs, gate, gate_of(self));
    }
    mlpc_linear_forward(trainer, &self->output, out,
                        self->gates != NULL ? trainer->scratch : self->mixed, rows);
}

void mlpc_attention_output_back(mlpc_attention_unit *self, const float *d_out, size_t rows) {
    mlpc_trainer *trainer = self->unit.trainer;
    mlpc_linear_backward(trainer, &self->output,
                         self->gates != NULL ? trainer->scratch : self->mixed, d_out, NULL, rows);
    if (self->gates != NULL) {
        MLPC_RUN(trainer, GATE_BACK, rows, self->gate.outputs, gate, gate_of(self));
    }
}

static void attend_back(mlpc_attention_unit *self, float *d_qkv, float *d_weights, size_t rows) {
    mlpc_trainer *trainer = self->unit.trainer;
    mlpc_backend *backend = trainer->backend;
    const mlpc_training_operations *operations = trainer->operations;
    const mlpc_attention_shape *shape = &self->parts->shape;
    const size_t group = shape->heads / shape->kv_heads;
    const size_t keys = trainer->past + rows;
    const mlpc_batch heads = {shape->kv_heads, rows, shape->head_size};
    for (size_t member = 0; member < group; member++) {
        const head_batch at = batch_of(self, member, rows, piece_of(self), self->weights);
        const head_batch d = batch_of(self, member, rows, d_qkv, d_weights);
        operations->matmul(backend, d.weights, (mlpc_batch){shape->kv_heads, rows, keys}, 0,
                           d.mixed, flipped(with_past(self, at.values)), shape->head_size);
        operations->matmul(backend, d.values, heads, member > 0 ? 1 : 0,
                           on_own_keys(self, at.weights), d.mixed, rows);
    }
    mlpc_softmax_step softmax = softmax_of(self, rows);
    softmax.d_values = d_weights;
    MLPC_RUN(trainer, SOFTMAX_BACK, shape->heads * rows, keys, softmax, softmax);
    for (size_t member = 0; member < group; member++) {
        const head_batch at = batch_of(self, member, rows, piece_of(self), self->weights);
        const head_batch d = batch_of(self, member, rows, d_qkv, d_weights);
        operations->matmul(backend, d.queries, heads, 0, d.weights, with_past(self, at.keys), keys);
        operations->matmul(backend, d.keys, heads, member > 0 ? 1 : 0, on_own_keys(self, d.weights),
                           at.queries, rows);
    }
}

void mlpc_attention_mix_back(mlpc_attention_unit *self, float *d_in, size_t rows) {
    mlpc_trainer *trainer = self->unit.trainer;
    const mlpc_attention_shape *shape = &self->parts->shape;
    const mlpc_norm *norms = self->parts->head_norms;
    float *d_qkv = trainer->scratch;
    attend_back(self, d_qkv, d_qkv + rows * self->qkv.outputs, rows);
    const mlpc_rotate_step rotate = {
        d_qkv,          self->raw,    rotations_of(self), {norms[0].weights, norms[1].weights},
        norms->epsilon, shape->heads, shape->kv_heads,    shape->rotary_pairs};
    MLPC_RUN(trainer, ROTATE_BACK, rows * (shape->heads + shape->kv_heads), shape->head_size,
             rotate, rotate);
    mlpc_linear_backward(trainer, &self->qkv, d_in, d_qkv, NULL, rows);
    if (self->gates != NULL) {
        mlpc_linear_backward(trainer, &self->gate, trainer->scratch, self->gates, NULL, rows);
        trainer->backend->add(trainer->backend, d_in, trainer->scratch, rows * self->gate.inputs);
    }
}

static void forward(mlpc_unit *unit, float *out, const float *in, size_t rows) {
    mlpc_attention_mix((mlpc_attention_unit *)unit, in, rows);
    mlpc_attention_output((mlpc_attention_unit *)unit, out, in, rows);
}

static void backward(mlpc_unit *unit, float *d_in, const float *d_out, const float *in,
                     size_t rows) {
    (void)in;
    mlpc_attention_output_back((mlpc_attention_unit *)unit, d_out, rows);
    mlpc_attention_mix_back((mlpc_attention_unit *)unit, d_in, rows);
}

mlpc_attention_unit *mlpc_attention_unit_create(mlpc_trainer *trainer,
                                                const mlpc_attention *attention) {
    const size_t width = trainer->teacher->width;
    const size_t row_size = mlpc_attention_row_size(&attention->shape);
    const size_t mixed = attention->shape.heads * attention->shape.head_size;
    const size_t weights = attention->shape.heads * trainer->context;
    mlpc_attention_unit *self = MLPC_NEW(trainer->pool, mlpc_attention_unit, 1);
    if (self == NULL) {
        return NULL;
    }
    *self = (mlpc_attention_unit){
        .unit = {.trainer = trainer, .forward = forward, .backward = backward},
        .parts = attention,
        .qkv = mlpc_frozen(attention->qkv, row_size, width),
        .gate = mlpc_frozen(attention->gate, mixed, width),
        .output = mlpc_frozen(attention->output, width, mixed),
        .raw =
            attention->head_norms[0].weights != NULL ? mlpc_trainer_rows(trainer, row_size) : NULL,
        .turned = mlpc_trainer_floats(trainer, trainer->context * row_size),
        .weights = mlpc_trainer_rows(trainer, weights),
        .mixed = mlpc_trainer_rows(trainer, mixed),
        .gates = attention->gate != NULL ? mlpc_trainer_rows(trainer, mixed) : NULL};
    trainer->scratch_floats =
        mlpc_max(trainer->scratch_floats, trainer->capacity * (row_size + weights + width));
    return self;
}
