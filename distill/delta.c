/* Gated DeltaNet in training: a new layer, or one of the teacher's. */
#include "distill/recurrence.h"
#include "distill/units.h"

typedef struct delta_unit {
    mlpc_unit unit;
    mlpc_delta_net net;
    mlpc_linear input;
    mlpc_linear output;
    float *projected;
    float *sums; /* of the convolution, and then its activations */
    float *convolved;
    float *mixed;
    float *kept;
} delta_unit;

static mlpc_recurrence recurrence_of(const delta_unit *self, size_t rows) {
    const mlpc_trainer *trainer = self->unit.trainer;
    return (mlpc_recurrence){.backend = trainer->backend,
                             .operations = trainer->operations,
                             .net = &self->net,
                             .rows = rows,
                             .kept = self->kept,
                             .scratch = trainer->scratch,
                             .projected = self->projected,
                             .convolved = self->convolved};
}

static mlpc_convolve_step convolution_of(const delta_unit *self, size_t rows) {
    return (mlpc_convolve_step){.out = self->sums,
                                .in = self->projected,
                                .filters = self->net.filters,
                                .stride = self->input.outputs,
                                .taps = self->net.taps,
                                .rows = rows};
}

static void forward(mlpc_unit *unit, float *out, const float *in, size_t rows) {
    delta_unit *self = (delta_unit *)unit;
    mlpc_trainer *trainer = unit->trainer;
    const size_t channels = mlpc_delta_channels(&self->net);
    const mlpc_gate_step activation = {self->convolved, self->sums, NULL, true};
    mlpc_linear_forward(trainer, &self->input, self->projected, in, rows);
    MLPC_RUN(trainer, CONVOLVE, rows, channels, convolve, convolution_of(self, rows));
    MLPC_RUN(trainer, GATE, rows, channels, gate, activation);
    const mlpc_recurrence recurrence = recurrence_of(self, rows);
    mlpc_recurrence_forward(&recurrence, self->mixed);
    mlpc_linear_forward(trainer, &self->output, out, self->mixed, rows);
}

static void backward(mlpc_unit *unit, float *d_in, const float *d_out, const float *in,
                     size_t rows) {
    delta_unit *self = (delta_unit *)unit;
    mlpc_trainer *trainer = unit->trainer;
    const mlpc_delta_net *net = &self->net;
    const size_t channels = mlpc_delta_channels(net);
    const mlpc_recurrence recurrence = recurrence_of(self, rows);
    mlpc_recurrence_gradients recur;
    recur.d_out = trainer->scratch + mlpc_recurrence_scratch_floats(net, rows);
    recur.d_projected = recur.d_out + rows * self->output.inputs;
    recur.d_convolved = recur.d_projected + rows * self->input.outputs;
    recur.d_log_decays = unit->parameters[MLPC_DELTA_LOG_DECAYS].gradient;
    recur.d_step_biases = unit->parameters[MLPC_DELTA_STEP_BIASES].gradient;
    const mlpc_gate_step activation = {recur.d_convolved, self->sums, NULL, true};
    mlpc_convolve_step convolve = convolution_of(self, rows);
    convolve.d_in = recur.d_projected;
    convolve.d_filters = unit->parameters[MLPC_DELTA_FILTERS].gradient;

    mlpc_linear_backward(trainer, &self->output, recur.d_out, d_out, self->mixed, rows);
    mlpc_recurrence_backward(&recurrence, recur);
    MLPC_RUN(trainer, GATE_BACK, rows, channels, gate, activation);
    MLPC_RUN(trainer, CONVOLVE_BACK, mlpc_divide_up(channels, MLPC_STEP_CHANNELS), channels,
             convolve, convolve);
    mlpc_linear_backward(trainer, &self->input, d_in, recur.d_projected, in, rows);
}

static delta_unit *create(mlpc_trainer *trainer, const mlpc_delta_net *net,
                          const mlpc_matrix *input, const mlpc_matrix *output) {
    const size_t width = trainer->teacher->width;
    const size_t row_size = mlpc_delta_row_size(net);
    const size_t channels = mlpc_delta_channels(net);
    const size_t mixed_size = mlpc_delta_output_size(net);
    delta_unit *self = MLPC_NEW(trainer->pool, delta_unit, 1);
    if (self == NULL) {
        return NULL;
    }
    *self = (delta_unit){
        .unit = {.trainer = trainer, .forward = forward, .backward = backward},
        .net = *net,
        .input = mlpc_frozen(input, row_size, width),
        .output = mlpc_frozen(output, width, mixed_size),
        .projected = mlpc_trainer_rows(trainer, row_size),
        .sums = mlpc_trainer_rows(trainer, channels),
        .convolved = mlpc_trainer_rows(trainer, channels),
        .mixed = mlpc_trainer_rows(trainer, mixed_size),
        .kept = mlpc_trainer_floats(trainer, mlpc_recurrence_kept_floats(net, trainer->capacity))};
    const size_t gradients = trainer->capacity * (mixed_size + row_size + channels);
    trainer->scratch_floats =
        mlpc_max(trainer->scratch_floats,
                 mlpc_recurrence_scratch_floats(net, trainer->capacity) + gradients);
    return self;
}

mlpc_unit *mlpc_frozen_delta_unit(mlpc_trainer *trainer, const mlpc_mixer *mixer) {
    const mlpc_matrix *input;
    const mlpc_matrix *output;
    const mlpc_delta_net *net = mlpc_delta_net_of(mixer, &input, &output);
    return (mlpc_unit *)create(trainer, net, input, output);
}

mlpc_unit *mlpc_delta_unit(mlpc_trainer *trainer, const mlpc_delta_net *shape) {
    delta_unit *self = create(trainer, shape, NULL, NULL);
    if (self == NULL) {
        return NULL;
    }
    const size_t counts[MLPC_UNIT_PARAMETERS] = {self->input.outputs * self->input.inputs,
                                                 self->output.outputs * self->output.inputs,
                                                 shape->taps * mlpc_delta_channels(shape),
                                                 shape->value_heads,
                                                 shape->value_heads,
                                                 shape->value_size};
    mlpc_parameter *own = self->unit.parameters;
    self->unit.parameter_count = MLPC_COUNT(counts);
    for (size_t index = 0; index < MLPC_COUNT(counts); index++) {
        own[index] = mlpc_parameter_create(trainer, NULL, counts[index], 0);
    }
    self->input.trained = &own[MLPC_DELTA_INPUT];
    self->output.trained = &own[MLPC_DELTA_OUTPUT];
    own[MLPC_DELTA_INPUT].decays = own[MLPC_DELTA_OUTPUT].decays = true;
    self->net.filters = own[MLPC_DELTA_FILTERS].values;
    self->net.log_decays = own[MLPC_DELTA_LOG_DECAYS].values;
    self->net.step_biases = own[MLPC_DELTA_STEP_BIASES].values;
    self->net.norm.weights = own[MLPC_DELTA_NORM].values;
    return &self->unit;
}
