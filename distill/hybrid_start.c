/* Where a hybrid starts. Its scores are fitted once, by ridge regression, to the attention that the
 * teacher still gives each pair after it has left the window. */
#include <math.h>

#include "base/random.h"
#include "distill/start.h"
#include "kernels/algebra.h"

/* The gates' logits. A head that never fills in training learns nothing, so it stays shut. */
#define AJAR (-2.0F)
#define SHUT (-8.0F)
/* The state starts as a slow average over some hundreds of tokens. */
#define RATE_LOGIT (-3.0F)
#define LOG_DECAY (-6.0F)
#define RECALLED_SIZE 0.3F /* as a share of the values' */
/* Below this share of a head's mean, differences in attention count for little. */
#define ATTENTION_FLOOR 0.25F
#define RIDGE 0.01F /* as a share of the inputs' mean variance; few rows get more */

enum { MOST_ROWS = 20000, LEAST_PIECES = 8 };

typedef struct survey {
    mlpc_network *network;
    mlpc_hybrid_unit *unit;
    const mlpc_samples *samples;
    size_t kv_heads;
    float *host_factors; /* [heads, length] */
    float *factors;      /* these two are the backend's */
    float *sums;
    /* Of the pairs that were seen from beyond the window. */
    size_t rows;
    float *inputs;
    float *attention; /* [rows, kv_heads] */
    float *host;      /* [kv_heads, context] */
    float *queries;   /* [context]: how many have seen each pair so */
} survey;

/* Attention thins out as the text grows, which the factors make up for. */
static void add_far_attention(survey *self, mlpc_piece piece) {
    mlpc_trainer *trainer = &self->network->trainer;
    const mlpc_bounded_shape *shape = &self->unit->shape;
    const size_t lines = piece.rows * (shape->attention.heads / self->kv_heads);
    const size_t keys = piece.past + piece.rows;
    const size_t far = piece.past - mlpc_min(piece.past, shape->window);
    float *factors = self->host_factors;
    for (size_t line = 0; line < self->kv_heads * lines; line++) {
        factors[line] = (float)keys;
    }
    for (size_t key = 0; key < far; key++) {
        self->queries[key] += (float)piece.rows;
    }
    if (far > 0) {
        trainer->backend->upload(trainer->backend, self->factors, factors,
                                 self->kv_heads * lines * sizeof(float));
        trainer->operations->matmul(
            trainer->backend,
            (mlpc_operand){self->sums, MLPC_AS_IS, trainer->context, trainer->context},
            (mlpc_batch){self->kv_heads, 1, far}, 1,
            (mlpc_operand){self->factors, MLPC_AS_IS, lines, lines},
            (mlpc_operand){self->unit->attention->weights, MLPC_AS_IS, keys, lines * keys}, lines);
    }
}

static void survey_window(survey *self, const mlpc_window *window) {
    mlpc_network *network = self->network;
    mlpc_backend *backend = network->trainer.backend;
    const size_t width = self->samples->width;
    const size_t context = network->trainer.context;
    const size_t bytes = self->kv_heads * context * sizeof(float);
    memset(self->host, 0, bytes);
    memset(self->queries, 0, context * sizeof(float));
    backend->upload(backend, self->sums, self->host, bytes);
    /* Only later pieces count as far, so there must be several. */
    const size_t length =
        mlpc_min(network->conversion.length, mlpc_divide_up(context, LEAST_PIECES));
    for (mlpc_piece piece = mlpc_piece_at(window, 0, length); piece.rows > 0;
         piece = mlpc_piece_at(window, piece.past + piece.rows, length)) {
        network->trainer.past = piece.past;
        mlpc_network_upload(network, network->normed, self->samples->inputs, piece);
        mlpc_attention_mix(self->unit->attention, network->normed, piece.rows);
        add_far_attention(self, piece);
    }
    backend->download(backend, self->host, self->sums, bytes);
    for (size_t key = self->unit->shape.first; key < window->length && self->queries[key] > 0;
         key++, self->rows++) {
        mlpc_floats_widen(self->inputs + self->rows * width, self->samples->inputs, MLPC_BF16,
                          (window->first_row + key) * width, width);
        for (size_t head = 0; head < self->kv_heads; head++) {
            self->attention[self->rows * self->kv_heads + head] =
                self->host[head * context + key] / self->queries[key];
        }
    }
}

static void take_logarithms(survey *self) {
    for (size_t head = 0; head < self->kv_heads; head++) {
        double mean = 1e-30;
        for (size_t row = 0; row < self->rows; row++) {
            mean += self->attention[row * self->kv_heads + head] / (double)self->rows;
        }
        for (size_t row = 0; row < self->rows; row++) {
            float *own = &self->attention[row * self->kv_heads + head];
            *own = logf((float)(*own / mean) + ATTENTION_FLOOR);
        }
    }
}

static void centre(float *rows, size_t count, size_t width, float *mean) {
    for (size_t index = 0; index < count * width; index++) {
        mean[index % width] += rows[index] / (float)count;
    }
    for (size_t index = 0; index < count * width; index++) {
        rows[index] -= mean[index % width];
    }
}

/* Leaves zeros if there is nothing to fit. */
static void fit_scores(mlpc_pool *pool, survey *self, float *scores) {
    const mlpc_algebra *algebra = mlpc_algebra_blas();
    const size_t width = self->samples->width;
    float *gram = MLPC_NEW(pool, float, width *(width + 1));
    if (gram == NULL || self->rows == 0) {
        return;
    }
    take_logarithms(self);
    centre(self->inputs, self->rows, width, gram + width * width);
    algebra->gram(gram, 0, self->inputs, MLPC_TRANSPOSED, width, self->rows);
    float trace = 0;
    for (size_t index = 0; index < width; index++) {
        trace += gram[index * (width + 1)];
    }
    for (size_t index = 0; index < width; index++) {
        gram[index * (width + 1)] +=
            trace / (float)width * (RIDGE + (float)width / (float)self->rows / 4);
    }
    if (algebra->cholesky(gram, width)) {
        algebra->matmul(scores, 0, 1, self->attention, MLPC_TRANSPOSED, self->inputs, MLPC_AS_IS,
                        self->kv_heads, width, self->rows);
        algebra->divide_right(scores, gram, MLPC_TRANSPOSED, self->kv_heads, width);
        algebra->divide_right(scores, gram, MLPC_AS_IS, self->kv_heads, width);
    }
}

static const float *find_scores(mlpc_pool *pool, mlpc_network *network, mlpc_hybrid_unit *unit,
                                const mlpc_samples *samples, const mlpc_windows *windows) {
    mlpc_trainer *trainer = &network->trainer;
    mlpc_backend *backend = trainer->backend;
    const size_t kv_heads = unit->shape.attention.kv_heads;
    const size_t most = mlpc_min(windows->rows, MOST_ROWS + trainer->context);
    const size_t lines = unit->shape.attention.heads * trainer->capacity;
    survey self = {
        .network = network,
        .unit = unit,
        .samples = samples,
        .kv_heads = kv_heads,
        .host_factors = MLPC_NEW(pool, float, lines),
        .factors = backend->allocate(backend, pool, lines * sizeof(float)),
        .sums = backend->allocate(backend, pool, kv_heads * trainer->context * sizeof(float)),
        .inputs = MLPC_NEW(pool, float, most * samples->width),
        .attention = MLPC_NEW(pool, float, most *kv_heads),
        .host = MLPC_NEW(pool, float, kv_heads * trainer->context),
        .queries = MLPC_NEW(pool, float, trainer->context)};
    float *scores = MLPC_NEW(pool, float, kv_heads * samples->width);
    for (const mlpc_window *each = windows->items;
         !pool->failed && each < windows->items + windows->count && each->first_row < MOST_ROWS;
         each++) {
        survey_window(&self, each);
    }
    if (!pool->failed) {
        fit_scores(pool, &self, scores);
    }
    return scores;
}

size_t mlpc_hybrid_start_bytes(const mlpc_network *network) {
    const size_t width = network->trainer.teacher->width;
    return (MOST_ROWS + network->trainer.context + 8 * width) * width * sizeof(float);
}

/* The root mean square of the inputs' products with these rows. */
static float product_size(const mlpc_kernels *kernels, const float *matrix, size_t rows,
                          const mlpc_start *start, float *input) {
    enum { TRIED_ROWS = 64 };
    const mlpc_samples *samples = start->samples;
    const size_t count = start->windows->rows;
    const size_t width = samples->width;
    double squares = 1e-12;
    for (size_t tried = 0; tried < TRIED_ROWS; tried++) {
        mlpc_floats_widen(input, samples->inputs, MLPC_BF16,
                          (2 * tried + 1) * count / 2 / TRIED_ROWS * width, width);
        for (size_t row = 0; row < rows; row++) {
            squares += pow(kernels->dot(matrix + row * width, input, width), 2);
        }
    }
    return (float)sqrt(squares / (double)(TRIED_ROWS * rows));
}

static float *fill(mlpc_pool *pool, size_t count, size_t first, float value) {
    float *values = MLPC_NEW(pool, float, count);
    for (size_t index = first; values != NULL && index < count; index++) {
        values[index] = value;
    }
    return values;
}

/* Queries and keys are random, and values are the attention's. All are brought to a size of one.
 * Returns the size that the values had, and sets the scale of a random weight. */
static float fill_input(mlpc_network *network, const mlpc_hybrid_unit *unit, const float *qkv,
                        const mlpc_start *start, float *input, float *scale) {
    const mlpc_delta_net *net = &unit->delta.net;
    const size_t width = start->samples->width;
    const size_t outputs = mlpc_delta_output_size(net);
    const size_t keys = mlpc_delta_channels(net) - outputs;
    mlpc_random random = {mlpc_key_extend(network->conversion.seed, start->layer)};
    for (size_t index = 0; index < keys * width; index++) {
        input[index] = (float)(2 * mlpc_random_uniform(&random) - 1) * sqrtf(3);
    }
    memcpy(input + keys * width, qkv + (unit->attention->qkv.outputs - outputs) * width,
           outputs * width * sizeof(float));
    const mlpc_kernels *kernels = network->trainer.backend->kernels;
    const float sizes[] = {
        product_size(kernels, input, keys, start, network->host_rows),
        product_size(kernels, input + keys * width, outputs, start, network->host_rows)};
    for (size_t index = 0; index < (keys + outputs) * width; index++) {
        input[index] /= sizes[index >= keys * width];
    }
    float *gates = input + (keys + outputs) * width;
    mlpc_start_bias(gates, outputs, MLPC_OPEN_GATE, start);
    mlpc_start_bias(gates + outputs * width, net->value_heads, RATE_LOGIT, start);
    *scale = 1 / sizes[0];
    return sizes[1];
}

mlpc_status mlpc_start_hybrid(mlpc_network *network, const mlpc_start *start, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_trainer *trainer = &network->trainer;
    mlpc_hybrid_unit *unit = network->layers[start->layer].hybrid;
    mlpc_parameter *own = unit->delta.unit.parameters;
    const mlpc_delta_net *net = &unit->delta.net;
    const mlpc_attention_shape *shape = &unit->shape.attention;
    const size_t width = start->samples->width;
    const size_t group = shape->heads / shape->kv_heads;
    const size_t channels = mlpc_delta_channels(net);
    const float *qkv = mlpc_linear_weights(trainer, &pool, &unit->attention->qkv);
    float *input = fill(&pool, own[MLPC_DELTA_INPUT].count, 0, 0);
    float *gates = fill(&pool, own[MLPC_HYBRID_GATES].count, 0, 0);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    float scale;
    const float value_size = fill_input(network, unit, qkv, start, input, &scale);
    for (size_t kv_head = 0; kv_head < shape->kv_heads; kv_head++) {
        const bool fills =
            mlpc_bounded_slots(&unit->shape, kv_head) < start->windows->items->length;
        mlpc_start_bias(gates + kv_head * group * width, group, fills ? AJAR : SHUT, start);
    }
    /* The norm is as it will be saved, since it does not learn. */
    const float norm = mlpc_bf16_widen(mlpc_bf16_round(RECALLED_SIZE * value_size));
    const float *values[MLPC_UNIT_PARAMETERS] = {
        [MLPC_DELTA_INPUT] = input,
        [MLPC_HYBRID_GATES] = gates,
        [MLPC_DELTA_FILTERS] = fill(&pool, net->taps * channels, (net->taps - 1) * channels, 1),
        [MLPC_DELTA_LOG_DECAYS] = fill(&pool, net->value_heads, 0, LOG_DECAY),
        [MLPC_DELTA_STEP_BIASES] = fill(&pool, net->value_heads, 0, 0),
        [MLPC_DELTA_NORM] = fill(&pool, net->value_size, 0, norm),
        [MLPC_HYBRID_SCORES] = find_scores(&pool, network, unit, start->samples, start->windows)};
    const float scales[MLPC_UNIT_PARAMETERS] = {[MLPC_DELTA_INPUT] = scale,
                                                [MLPC_HYBRID_GATES] = scale,
                                                [MLPC_DELTA_FILTERS] = 0.5F,
                                                [MLPC_DELTA_LOG_DECAYS] = 1,
                                                [MLPC_DELTA_STEP_BIASES] = 1};
    MLPC_TRY(mlpc_pool_check(&pool, error));
    for (size_t index = 0; index < MLPC_UNIT_PARAMETERS; index++) {
        trainer->backend->upload(trainer->backend, own[index].values, values[index],
                                 own[index].count * sizeof(float));
        own[index].scale = scales[index];
    }
    return mlpc_trainer_finish(trainer, error);
}
