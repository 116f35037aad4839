/* Gated DeltaNet in training: a new layer, or one of the teacher's. */
#include "distill/recurrence.h"
#include "distill/units.h"

static mlpc_recurrence recurrence_of(const mlpc_delta_unit *self, size_t rows) {
    const mlpc_trainer *trainer = self->unit.trainer;
    return (mlpc_recurrence){.backend = trainer->backend,
                             .operations = trainer->operations,
                             .net = &self->net,
                             .rows = rows,
                             .kept = self->kept,
                             .scratch = trainer->scratch,
                             .projected = self->projected.rows,
                             .convolved = self->convolved,
                             .first_state = trainer->past > 0 ? self->first_state : NULL,
                             .errors = self->errors};
}

static mlpc_convolve_step convolution_of(const mlpc_delta_unit *self, size_t rows) {
    return (mlpc_convolve_step){.out = self->sums,
                                .in = self->projected.rows,
                                .filters = self->net.filters,
                                .stride = self->input.outputs,
                                .taps = self->net.taps,
                                .rows = rows,
                                .past = self->unit.trainer->past};
}

void mlpc_delta_mix(mlpc_delta_unit *self, const float *in, size_t rows) {
    mlpc_trainer *trainer = self->unit.trainer;
    const size_t channels = mlpc_delta_channels(&self->net);
    if (mlpc_carried_rows_begin(trainer, &self->projected, rows)) {
        trainer->backend->copy(trainer->backend, self->first_state, self->last_state,
                               self->net.key_size * mlpc_delta_output_size(&self->net) *
                                   sizeof(float));
    }
    const mlpc_gate_step activation = {self->convolved, self->sums, NULL, true};
    mlpc_linear_forward(trainer, &self->input, self->projected.rows, in, rows);
    MLPC_RUN(trainer, CONVOLVE, rows, channels, convolve, convolution_of(self, rows));
    MLPC_RUN(trainer, GATE, rows, channels, gate, activation);
    const mlpc_recurrence recurrence = recurrence_of(self, rows);
    self->last_state = mlpc_recurrence_forward(&recurrence, self->mixed);
}

void mlpc_delta_mix_back(mlpc_delta_unit *self, float *d_in, float *d_mixed, const float *in,
                         size_t rows) {
    mlpc_unit *unit = &self->unit;
    mlpc_trainer *trainer = unit->trainer;
    const size_t channels = mlpc_delta_channels(&self->net);
    const mlpc_recurrence recurrence = recurrence_of(self, rows);
    mlpc_recurrence_gradients recur;
    recur.d_out = d_mixed;
    recur.d_projected = trainer->scratch + mlpc_recurrence_scratch_floats(&self->net, rows);
    recur.d_convolved = recur.d_projected + rows * self->input.outputs;
    recur.d_log_decays = unit->parameters[MLPC_DELTA_LOG_DECAYS].gradient;
    recur.d_step_biases = unit->parameters[MLPC_DELTA_STEP_BIASES].gradient;
    const mlpc_gate_step activation = {recur.d_convolved, self->sums, NULL, true};
    mlpc_convolve_step convolve = convolution_of(self, rows);
    convolve.d_in = recur.d_projected;
    convolve.d_filters = unit->parameters[MLPC_DELTA_FILTERS].gradient;

    mlpc_recurrence_backward(&recurrence, recur);
    MLPC_RUN(trainer, GATE_BACK, rows, channels, gate, activation);
    MLPC_RUN(trainer, CONVOLVE_BACK, mlpc_divide_up(channels, MLPC_STEP_CHANNELS), channels,
             convolve, convolve);
    mlpc_linear_backward(trainer, &self->input, d_in, recur.d_projected, in, rows);
}

static void forward(mlpc_unit *unit, float *out, const float *in, size_t rows) {
    mlpc_delta_unit *self = (mlpc_delta_unit *)unit;
    mlpc_delta_mix(self, in, rows);
    mlpc_linear_forward(unit->trainer, &self->output, out, self->mixed, rows);
}

static void backward(mlpc_unit *unit, float *d_in, const float *d_out, const float *in,
                     size_t rows) {
    mlpc_delta_unit *self = (mlpc_delta_unit *)unit;
    /* The product's own gradient has read the results by the time that theirs replaces them. */
    mlpc_linear_backward(unit->trainer, &self->output, self->mixed, d_out, self->mixed, rows);
    mlpc_delta_mix_back(self, d_in, self->mixed, in, rows);
}

static void make_buffers(mlpc_delta_unit *self, mlpc_trainer *trainer, const mlpc_delta_net *net) {
    const size_t width = trainer->teacher->width;
    const size_t row_size = mlpc_delta_row_size(net);
    const size_t channels = mlpc_delta_channels(net);
    const size_t mixed_size = mlpc_delta_output_size(net);
    *self = (mlpc_delta_unit){
        .unit = {.trainer = trainer, .forward = forward, .backward = backward},
        .net = *net,
        .input = mlpc_frozen(NULL, row_size, width),
        .output = mlpc_frozen(NULL, width, mixed_size),
        .projected = mlpc_carried_rows_create(trainer, row_size, net->taps - 1),
        .sums = mlpc_trainer_rows(trainer, channels),
        .convolved = mlpc_trainer_rows(trainer, channels),
        .mixed = mlpc_trainer_rows(trainer, mixed_size),
        .kept = mlpc_trainer_floats(trainer, mlpc_recurrence_kept_floats(net, trainer->capacity)),
        .first_state = mlpc_trainer_floats(trainer, net->key_size * mixed_size)};
    trainer->scratch_floats =
        mlpc_max(trainer->scratch_floats, mlpc_recurrence_scratch_floats(net, trainer->capacity) +
                                              trainer->capacity * (row_size + channels));
}

mlpc_unit *mlpc_frozen_delta_unit(mlpc_trainer *trainer, const mlpc_mixer *mixer) {
    const mlpc_matrix *input;
    const mlpc_matrix *output;
    const mlpc_delta_net *net = mlpc_delta_net_of(mixer, &input, &output);
    mlpc_delta_unit *self = MLPC_NEW(trainer->pool, mlpc_delta_unit, 1);
    if (self == NULL) {
        return NULL;
    }
    make_buffers(self, trainer, net);
    self->input.frozen = input;
    self->output.frozen = output;
    return &self->unit;
}

static float *add_parameter(mlpc_unit *unit, size_t index, size_t count) {
    unit->parameters[index] = mlpc_parameter_create(unit->trainer, NULL, count, 0);
    return unit->parameters[index].values;
}

void mlpc_delta_unit_init(mlpc_delta_unit *self, mlpc_trainer *trainer,
                          const mlpc_delta_net *shape) {
    make_buffers(self, trainer, shape);
    mlpc_unit *unit = &self->unit;
    mlpc_delta_net *net = &self->net;
    unit->parameter_count = MLPC_DELTA_PARAMETERS;
    add_parameter(unit, MLPC_DELTA_INPUT, self->input.outputs * self->input.inputs);
    self->input.trained = &unit->parameters[MLPC_DELTA_INPUT];
    self->input.trained->decays = true;
    net->filters = add_parameter(unit, MLPC_DELTA_FILTERS, net->taps * mlpc_delta_channels(net));
    net->log_decays = add_parameter(unit, MLPC_DELTA_LOG_DECAYS, net->value_heads);
    net->step_biases = add_parameter(unit, MLPC_DELTA_STEP_BIASES, net->value_heads);
    net->norm.weights = add_parameter(unit, MLPC_DELTA_NORM, net->value_size);
}

mlpc_unit *mlpc_delta_unit_create(mlpc_trainer *trainer, const mlpc_delta_net *shape) {
    mlpc_delta_unit *self = MLPC_NEW(trainer->pool, mlpc_delta_unit, 1);
    if (self == NULL) {
        return NULL;
    }
    mlpc_delta_unit_init(self, trainer, shape);
    add_parameter(&self->unit, MLPC_DELTA_OUTPUT, self->output.outputs * self->output.inputs);
    self->output.trained = &self->unit.parameters[MLPC_DELTA_OUTPUT];
    self->output.trained->decays = true;
    return &self->unit;
}
