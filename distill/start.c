#include "distill/start.h"

#include <math.h>

/* Heads start by forgetting at rates between these, so that some see a phrase and some a page. */
#define SLOWEST_FORGETTING 0.02F
#define FASTEST_FORGETTING 0.5F

/* Host memory, in the order of a unit's parameters. */
typedef const float *start_values[MLPC_DELTA_PARAMETERS];

static const mlpc_mixer *nearest_delta_net(const mlpc_model *teacher, size_t layer) {
    const mlpc_mixer *found = NULL;
    for (size_t other = 0; other < teacher->layer_count && (found == NULL || other < layer);
         other++) {
        found = mlpc_attention_of(teacher->blocks[other].mixer) == NULL
                    ? teacher->blocks[other].mixer
                    : found;
    }
    return found;
}

static void copy_delta_net(mlpc_pool *pool, mlpc_trainer *trainer, const mlpc_mixer *mixer,
                           start_values values) {
    const size_t width = trainer->teacher->width;
    const mlpc_matrix *input;
    const mlpc_matrix *output;
    const mlpc_delta_net *net = mlpc_delta_net_of(mixer, &input, &output);
    const mlpc_linear linears[] = {mlpc_frozen(input, mlpc_delta_row_size(net), width),
                                   mlpc_frozen(output, width, mlpc_delta_output_size(net))};
    values[MLPC_DELTA_INPUT] = mlpc_linear_weights(trainer, pool, &linears[0]);
    values[MLPC_DELTA_OUTPUT] = mlpc_linear_weights(trainer, pool, &linears[1]);
    values[MLPC_DELTA_FILTERS] =
        mlpc_trainer_fetch(trainer, pool, net->filters, net->taps * mlpc_delta_channels(net));
    values[MLPC_DELTA_LOG_DECAYS] =
        mlpc_trainer_fetch(trainer, pool, net->log_decays, net->value_heads);
    values[MLPC_DELTA_STEP_BIASES] =
        mlpc_trainer_fetch(trainer, pool, net->step_biases, net->value_heads);
    values[MLPC_DELTA_NORM] = mlpc_trainer_fetch(trainer, pool, net->norm.weights, net->value_size);
}

void mlpc_start_bias(float *matrix, size_t rows, float value, const mlpc_start *start) {
    const size_t width = start->samples->width;
    float energy = 1;
    for (size_t index = 0; index < width; index++) {
        energy += start->mean_input[index] * start->mean_input[index];
    }
    for (size_t index = 0; index < rows * width; index++) {
        matrix[index] = value * start->mean_input[index % width] / energy;
    }
}

/* Each head gets a copy of its group's keys and values. */
static void fill_input(float *input, const float *qkv, const mlpc_attention_shape *shape,
                       const mlpc_start *start) {
    const size_t width = start->samples->width;
    const size_t head_floats = shape->head_size * width;
    float *next = mempcpy(input, qkv, shape->heads * head_floats * sizeof(float));
    for (size_t index = 0; index < 2 * shape->heads; index++) {
        const size_t source = shape->heads + index / (shape->heads / shape->kv_heads);
        next = mempcpy(next, qkv + source * head_floats, head_floats * sizeof(float));
    }
    mlpc_start_bias(next, shape->heads * shape->head_size, MLPC_OPEN_GATE, start);
}

static void adapt_attention(mlpc_pool *pool, mlpc_network *network, const mlpc_start *start,
                            start_values values) {
    const size_t layer = start->layer;
    mlpc_trainer *trainer = &network->trainer;
    const mlpc_attention *attention = mlpc_attention_of(trainer->teacher->blocks[layer].mixer);
    const mlpc_delta_net *net = &network->shape;
    const size_t width = trainer->teacher->width;
    const size_t channels = mlpc_delta_channels(net);
    const mlpc_linear linears[] = {
        mlpc_frozen(attention->qkv, mlpc_attention_row_size(&attention->shape), width),
        mlpc_frozen(attention->output, width, mlpc_delta_output_size(net))};
    const float *qkv = mlpc_linear_weights(trainer, pool, &linears[0]);
    float *input = MLPC_NEW(pool, float, mlpc_delta_row_size(net) * width);
    float *filters = MLPC_NEW(pool, float, net->taps *channels);
    float *log_decays = MLPC_NEW(pool, float, net->value_heads);
    float *norm = MLPC_NEW(pool, float, net->value_size);
    values[MLPC_DELTA_INPUT] = input;
    values[MLPC_DELTA_OUTPUT] = mlpc_linear_weights(trainer, pool, &linears[1]);
    values[MLPC_DELTA_FILTERS] = filters;
    values[MLPC_DELTA_LOG_DECAYS] = log_decays;
    values[MLPC_DELTA_STEP_BIASES] = MLPC_NEW(pool, float, net->value_heads);
    values[MLPC_DELTA_NORM] = norm;
    if (pool->failed) {
        return;
    }
    fill_input(input, qkv, &attention->shape, start);
    for (size_t channel = 0; channel < channels; channel++) {
        filters[(net->taps - 1) * channels + channel] = 1;
    }
    for (size_t head = 0; head < net->value_heads; head++) {
        const float place = ((float)head + 0.5F) / (float)net->value_heads;
        log_decays[head] =
            logf(SLOWEST_FORGETTING * powf(FASTEST_FORGETTING / SLOWEST_FORGETTING, place));
    }
    for (size_t index = 0; index < net->value_size; index++) {
        norm[index] = 1;
    }
}

static float usual_size(const float *values, size_t count) {
    double squares = 0;
    for (size_t index = 0; index < count; index++) {
        squares += values[index] * values[index];
    }
    return fmaxf((float)sqrt(squares / (double)count), 1e-4F);
}

mlpc_status mlpc_start_layer(mlpc_network *network, const mlpc_start *start, mlpc_error *error) {
    const size_t layer = start->layer;
    mlpc_trainer *trainer = &network->trainer;
    const mlpc_mixer *model = nearest_delta_net(trainer->teacher, layer);
    MLPC_SCOPED_POOL scratch = {0};
    start_values values;
    if (model != NULL) {
        copy_delta_net(&scratch, trainer, model, values);
    } else {
        adapt_attention(&scratch, network, start, values);
    }
    MLPC_TRY(mlpc_pool_check(&scratch, error));
    mlpc_parameter *own = network->layers[layer].replacement->parameters;
    for (size_t index = 0; index < MLPC_DELTA_PARAMETERS; index++) {
        trainer->backend->upload(trainer->backend, own[index].values, values[index],
                                 own[index].count * sizeof(float));
        /* The decays are logarithms, which matter by their differences. */
        own[index].scale = index <= MLPC_DELTA_FILTERS ? usual_size(values[index], own[index].count)
                           : index < MLPC_DELTA_NORM   ? 1
                                                       : 0;
    }
    return MLPC_OK;
}

mlpc_status mlpc_scale_layer(mlpc_network *network, size_t layer, float factor, mlpc_error *error) {
    mlpc_backend *backend = network->trainer.backend;
    const mlpc_parameter *norm = &network->layers[layer].replacement->parameters[MLPC_DELTA_NORM];
    MLPC_SCOPED_POOL scratch = {0};
    float *weights = mlpc_trainer_fetch(&network->trainer, &scratch, norm->values, norm->count);
    MLPC_TRY(mlpc_pool_check(&scratch, error));
    /* As they will be saved, since they never learn to make up for the rounding. */
    for (size_t index = 0; index < norm->count; index++) {
        weights[index] = mlpc_bf16_widen(mlpc_bf16_round(factor * weights[index]));
    }
    backend->upload(backend, norm->values, weights, norm->count * sizeof *weights);
    return MLPC_OK;
}
