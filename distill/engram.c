/* An Engram module in training. */
#include <math.h>
#include <stdlib.h>

#include "distill/units.h"

/* Of a table's values at first. A row that was never read keeps them, so they are small beside
 * those that a frequent row reaches. */
#define FIRST_SPREAD 0.05F
#define ROW_MEMORY 0.9F

static mlpc_match_step match_of(const mlpc_engram_unit *self, const float *hidden) {
    return (mlpc_match_step){.out = self->gated.rows,
                             .hidden = hidden,
                             .keys = self->keys,
                             .values = self->values,
                             .epsilon = self->unit.trainer->teacher->final_norm.epsilon};
}

static mlpc_convolve_step convolution_of(const mlpc_engram_unit *self, size_t rows) {
    return (mlpc_convolve_step){.out = self->convolved,
                                .in = self->gated.rows,
                                .filters = self->unit.parameters[MLPC_ENGRAM_FILTERS].values,
                                .stride = self->unit.trainer->teacher->width,
                                .taps = self->tables.shape.taps,
                                .rows = rows,
                                .past = self->unit.trainer->past};
}

static void forward(mlpc_unit *unit, float *out, const float *in, size_t rows) {
    mlpc_engram_unit *self = (mlpc_engram_unit *)unit;
    mlpc_trainer *trainer = unit->trainer;
    const size_t width = trainer->teacher->width;
    const size_t row_size = mlpc_engram_row_size(&self->tables.shape);
    const size_t tables = mlpc_engram_table_count(&self->tables.shape);
    mlpc_carried_rows_begin(trainer, &self->gated, rows);
    for (size_t row = 0, position = trainer->past; row < rows; row++, position++) {
        int32_t recent[MLPC_MAX_ORDER];
        for (size_t back = 0; back < MLPC_MAX_ORDER; back++) {
            recent[back] = back <= position ? self->tokens[position - back] : -1;
        }
        mlpc_engram_read(&self->tables, recent, self->host_read + row * row_size,
                         self->numbers + self->reads + row * tables);
    }
    trainer->backend->upload(trainer->backend, self->read, self->host_read,
                             rows * row_size * sizeof(float));
    mlpc_linear_forward(trainer, &self->linears[MLPC_ENGRAM_KEY], self->keys, self->read, rows);
    mlpc_linear_forward(trainer, &self->linears[MLPC_ENGRAM_VALUE], self->values, self->read, rows);
    MLPC_RUN(trainer, MATCH, rows, width, match, match_of(self, in));
    MLPC_RUN(trainer, CONVOLVE, rows, width, convolve, convolution_of(self, rows));
    mlpc_linear_forward(trainer, &self->linears[MLPC_ENGRAM_OUTPUT], out, self->convolved, rows);
}

static void backward(mlpc_unit *unit, float *d_in, const float *d_out, const float *in,
                     size_t rows) {
    mlpc_engram_unit *self = (mlpc_engram_unit *)unit;
    mlpc_trainer *trainer = unit->trainer;
    mlpc_backend *backend = trainer->backend;
    const mlpc_engram_shape *shape = &self->tables.shape;
    const size_t width = trainer->teacher->width;
    const size_t read_floats = rows * mlpc_engram_row_size(shape);
    mlpc_convolve_step convolve = convolution_of(self, rows);
    convolve.out = trainer->scratch;
    convolve.d_in = convolve.out + rows * width;
    convolve.d_filters = unit->parameters[MLPC_ENGRAM_FILTERS].gradient;
    mlpc_match_step match = match_of(self, in);
    match.out = convolve.d_in;
    match.d_hidden = d_in;

    mlpc_linear *linears = self->linears;
    mlpc_linear_backward(trainer, &linears[MLPC_ENGRAM_OUTPUT], convolve.out, d_out,
                         self->convolved, rows);
    MLPC_RUN(trainer, CONVOLVE_BACK, mlpc_divide_up(width, MLPC_STEP_CHANNELS), width, convolve,
             convolve);
    MLPC_RUN(trainer, MATCH_BACK, rows, width, match, match);
    float *d_read = trainer->scratch;
    mlpc_linear_backward(trainer, &linears[MLPC_ENGRAM_KEY], d_read, self->keys, self->read, rows);
    mlpc_linear_backward(trainer, &linears[MLPC_ENGRAM_VALUE], d_read + read_floats, self->values,
                         self->read, rows);
    backend->add(backend, d_read, d_read + read_floats, read_floats);
    backend->download(backend, self->gradients + self->reads * shape->values, d_read,
                      read_floats * sizeof(float));
    self->reads += rows * mlpc_engram_table_count(shape);
}

static int by_number(const void *left, const void *right, void *numbers) {
    const size_t a = *(const size_t *)left;
    const size_t b = *(const size_t *)right;
    const uint32_t *of = numbers;
    return of[a] != of[b] ? (of[a] < of[b] ? -1 : 1) : (a > b) - (a < b);
}

/* Each row's sum ends up in its first read, and `order` lists those. */
double mlpc_engram_gather(mlpc_engram_unit *self) {
    const mlpc_kernels *kernels = self->unit.trainer->backend->kernels;
    const size_t size = self->tables.shape.values;
    for (size_t read = 0; read < self->reads; read++) {
        self->order[read] = read;
    }
    qsort_r(self->order, self->reads, sizeof *self->order, by_number, self->numbers);
    size_t kept = 0;
    for (size_t index = 0; index < self->reads; index++) {
        const size_t read = self->order[index];
        if (kept > 0 && self->numbers[self->order[kept - 1]] == self->numbers[read]) {
            float *sum = self->gradients + self->order[kept - 1] * size;
            kernels->add_scaled(sum, sum, 1, self->gradients + read * size, size);
        } else {
            self->order[kept++] = read;
        }
    }
    self->reads = kept;
    double squares = 0;
    for (size_t index = 0; index < kept; index++) {
        const float *sum = self->gradients + self->order[index] * size;
        squares += kernels->dot(sum, sum, size);
    }
    return squares;
}

/* Most rows are read a few times in all, so momentum would never be spent, and AdamW's two moments
 * would be four times the tables. A row has one mean square, and steps in its gradient's direction.
 */
void mlpc_engram_update(mlpc_engram_unit *self, float rate, float clipping) {
    const mlpc_kernels *kernels = self->unit.trainer->backend->kernels;
    const size_t size = self->tables.shape.values;
    for (size_t index = 0; index < self->reads; index++) {
        const size_t row = self->numbers[self->order[index]];
        const float *gradient = self->gradients + self->order[index] * size;
        const float square =
            clipping * clipping * kernels->dot(gradient, gradient, size) / (float)size;
        float *mean = &self->row_squares[row];
        *mean = *mean > 0 ? ROW_MEMORY * *mean + (1 - ROW_MEMORY) * square : square;
        if (*mean > 0) {
            float values[MLPC_MAX_ENGRAM_VALUES];
            mlpc_floats_widen(values, self->rows, MLPC_BF16, row * size, size);
            kernels->add_scaled(values, values, -rate * clipping / sqrtf(*mean), gradient, size);
            mlpc_floats_round(self->rows + row * size, values, MLPC_F32, 0, size);
        }
    }
    self->reads = 0;
}

static bool is_prime(size_t number) {
    size_t divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) {
        divisor++;
    }
    return divisor * divisor > number;
}

bool mlpc_engram_choose_moduli(mlpc_engram_tables *tables) {
    const size_t wanted = mlpc_engram_table_count(&tables->shape);
    size_t count = 0;
    for (size_t number = tables->shape.slots; number >= 2 && count < wanted; number--) {
        tables->moduli[count] = number;
        count += is_prime(number);
    }
    return count == wanted;
}

static float draw(mlpc_random *random, float spread) {
    return (float)(2 * mlpc_random_uniform(random) - 1) * sqrtf(3) * spread;
}

static void create_parameters(mlpc_engram_unit *self, mlpc_random *random) {
    mlpc_trainer *trainer = self->unit.trainer;
    const size_t width = trainer->teacher->width;
    const size_t row_size = mlpc_engram_row_size(&self->tables.shape);
    const size_t taps = self->tables.shape.taps;
    const float spread = 1 / sqrtf((float)row_size);
    mlpc_parameter *own = self->unit.parameters;
    MLPC_SCOPED_POOL scratch = {0};
    float *weights = MLPC_NEW(&scratch, float, 2 * width * row_size);
    float *filters = MLPC_NEW(&scratch, float, taps *width);
    trainer->pool->failed |= scratch.failed;
    if (!scratch.failed) {
        for (size_t index = 0; index < 2 * width * row_size; index++) {
            weights[index] = draw(random, spread);
        }
        for (size_t index = 0; index < width; index++) {
            filters[(taps - 1) * width + index] = 1;
        }
        own[MLPC_ENGRAM_KEY] = mlpc_parameter_create(trainer, weights, width * row_size, spread);
        own[MLPC_ENGRAM_VALUE] =
            mlpc_parameter_create(trainer, weights + width * row_size, width * row_size, spread);
        own[MLPC_ENGRAM_OUTPUT] = mlpc_parameter_create(trainer, NULL, width * width, 0);
        own[MLPC_ENGRAM_FILTERS] = mlpc_parameter_create(trainer, filters, taps * width, 1);
    }
    self->unit.parameter_count = MLPC_ENGRAM_FILTERS + 1;
    for (size_t index = 0; index < MLPC_COUNT(self->linears); index++) {
        own[index].decays = true;
        self->linears[index] =
            (mlpc_linear){.outputs = width,
                          .inputs = index == MLPC_ENGRAM_OUTPUT ? width : row_size,
                          .trained = &own[index]};
    }
}

mlpc_engram_unit *mlpc_engram_unit_create(mlpc_trainer *trainer, const mlpc_engram_shape *shape,
                                          size_t most_tokens, uint64_t seed) {
    mlpc_pool *pool = trainer->pool;
    const size_t width = trainer->teacher->width;
    const size_t row_size = mlpc_engram_row_size(shape);
    const size_t slots = mlpc_engram_table_count(shape) * shape->slots;
    const size_t most_reads = most_tokens * mlpc_engram_table_count(shape);
    mlpc_engram_unit *self = MLPC_NEW(pool, mlpc_engram_unit, 1);
    const size_t bytes = slots * (shape->values * sizeof(mlpc_bf16) + sizeof(float)) +
                         most_reads * (shape->values + 3) * sizeof(float);
    if (self == NULL || !mlpc_trainer_admit(trainer, bytes)) {
        return NULL;
    }
    *self =
        (mlpc_engram_unit){.unit = {.trainer = trainer, .forward = forward, .backward = backward},
                           .tables.shape = *shape,
                           .rows = MLPC_NEW(pool, mlpc_bf16, slots * shape->values),
                           .row_squares = MLPC_NEW(pool, float, slots),
                           .numbers = MLPC_NEW(pool, uint32_t, most_reads),
                           .gradients = MLPC_NEW(pool, float, most_reads * shape->values),
                           .order = MLPC_NEW(pool, size_t, most_reads),
                           .host_read = MLPC_NEW(pool, float, trainer->capacity *row_size),
                           .read = mlpc_trainer_rows(trainer, row_size),
                           .keys = mlpc_trainer_rows(trainer, width),
                           .values = mlpc_trainer_rows(trainer, width),
                           .gated = mlpc_carried_rows_create(trainer, width, shape->taps - 1),
                           .convolved = mlpc_trainer_rows(trainer, width)};
    trainer->scratch_floats =
        mlpc_max(trainer->scratch_floats, 2 * trainer->capacity * mlpc_max(width, row_size));
    mlpc_random random = {seed};
    self->tables.rows = (mlpc_weights){self->rows, MLPC_BF16, slots, NULL};
    mlpc_engram_choose_moduli(&self->tables);
    for (size_t back = 0; back < shape->max_order; back++) {
        self->tables.multipliers[back] = (mlpc_random_next(&random) & MLPC_MAX_MULTIPLIER) | 1;
    }
    create_parameters(self, &random);
    self->random = random;
    return pool->failed ? NULL : self;
}

void mlpc_engram_fill(mlpc_engram_unit *self) {
    for (size_t index = 0; index < self->tables.rows.rows * self->tables.shape.values; index++) {
        self->rows[index] = mlpc_bf16_round(draw(&self->random, FIRST_SPREAD));
    }
}
