#include "distill/optimiser.h"

#include <math.h>

#define MEAN_MEMORY 0.9
#define SQUARE_MEMORY 0.99
#define WEIGHT_DECAY 0.01
#define LONGEST_GRADIENT 1.0
#define WARM_UP_SHARE 0.05
/* A table's row is seldom read, so each of its steps is this much longer. */
#define TABLE_SCALE 10.0

static size_t blocks_of(const mlpc_parameter *parameter) {
    return mlpc_divide_up(parameter->count, MLPC_STEP_BLOCK);
}

mlpc_status mlpc_optimiser_create(mlpc_pool *pool, mlpc_network *network, size_t layer, double rate,
                                  size_t steps, mlpc_optimiser *self, mlpc_error *error) {
    mlpc_trainer *trainer = &network->trainer;
    *self = (mlpc_optimiser){.trainer = trainer, .rate = rate, .steps = steps};
    mlpc_unit *units[2 * MLPC_MAX_LAYERS] = {layer != SIZE_MAX ? network->layers[layer].replacement
                                                               : NULL};
    const size_t unit_count = layer != SIZE_MAX ? 1 : mlpc_network_learners(network, units);
    for (size_t index = 0; layer == SIZE_MAX && index < trainer->teacher->layer_count; index++) {
        self->engrams[self->engram_count] = network->layers[index].engram;
        self->engram_count += network->layers[index].engram != NULL;
    }
    for (size_t unit = 0; unit < unit_count; unit++) {
        for (size_t index = 0; index < units[unit]->parameter_count; index++) {
            self->parameters[self->count++] = &units[unit]->parameters[index];
            self->blocks += blocks_of(&units[unit]->parameters[index]);
        }
    }
    self->sums = trainer->backend->allocate(trainer->backend, pool, self->blocks * sizeof(float));
    self->host_sums = MLPC_NEW(pool, float, self->blocks);
    return mlpc_pool_check(pool, error);
}

static mlpc_status measure_gradient(mlpc_optimiser *self, double *length, mlpc_error *error) {
    mlpc_trainer *trainer = self->trainer;
    mlpc_adamw_step step = {.sums = self->sums};
    for (size_t index = 0; index < self->count; index++) {
        const mlpc_parameter *parameter = self->parameters[index];
        step.gradient = parameter->gradient;
        MLPC_RUN(trainer, SUM_SQUARES, blocks_of(parameter), parameter->count, adamw, step);
        step.sums += blocks_of(parameter);
    }
    trainer->backend->download(trainer->backend, self->host_sums, self->sums,
                               self->blocks * sizeof(float));
    MLPC_TRY(mlpc_trainer_finish(trainer, error));
    double squares = 0;
    for (size_t block = 0; block < self->blocks; block++) {
        squares += self->host_sums[block];
    }
    for (size_t index = 0; index < self->engram_count; index++) {
        squares += mlpc_engram_gather(self->engrams[index]);
    }
    *length = sqrt(squares);
    return MLPC_OK;
}

/* Up in a straight line, and down to nothing in another. */
static double rate_at(const mlpc_optimiser *self, size_t step) {
    const double share = ((double)step + 0.5) / (double)self->steps;
    return self->rate * fmin(share / WARM_UP_SHARE, (1 - share) / (1 - WARM_UP_SHARE));
}

static mlpc_adamw_step step_for(const mlpc_parameter *parameter, size_t step, double rate,
                                float clipping) {
    /* Moments that start from the first gradient itself need no correction for their bias. */
    const double count = (double)step + 1;
    const float betas[] = {(float)(1 - (1 - MEAN_MEMORY) / (1 - pow(MEAN_MEMORY, count))),
                           (float)(1 - (1 - SQUARE_MEMORY) / (1 - pow(SQUARE_MEMORY, count)))};
    return (mlpc_adamw_step){.values = parameter->values,
                             .gradient = parameter->gradient,
                             .means = parameter->moments[0],
                             .squares = parameter->moments[1],
                             .clipping = clipping,
                             .keep = parameter->decays ? (float)(1 - rate * WEIGHT_DECAY) : 1,
                             .rate = (float)rate * parameter->scale,
                             .betas = {betas[0], betas[1]}};
}

mlpc_status mlpc_optimiser_step(mlpc_optimiser *self, size_t step, double loss, mlpc_error *error) {
    double length;
    MLPC_TRY(measure_gradient(self, &length, error));
    MLPC_FAIL_IF(!isfinite(loss) || !isfinite(length), error, MLPC_ERROR_INPUT,
                 "the %s is not finite at step %zu; start again with a lower --rate-factor",
                 isfinite(loss) ? "gradient" : "loss", step + 1);
    const float clipping = (float)(LONGEST_GRADIENT / fmax(length, LONGEST_GRADIENT));
    const double rate = rate_at(self, step);
    for (size_t index = 0; index < self->count; index++) {
        const mlpc_parameter *parameter = self->parameters[index];
        MLPC_RUN(self->trainer, ADAMW, blocks_of(parameter), parameter->count, adamw,
                 step_for(parameter, step, rate, clipping));
    }
    for (size_t index = 0; index < self->engram_count; index++) {
        mlpc_engram_update(self->engrams[index], (float)(rate * TABLE_SCALE), clipping);
    }
    return MLPC_OK;
}
