/* The cases for what the forward pass asks of a device. */
#include <math.h>

#include "kernels/parity.h"

enum { INT8 = 1, MANY = 2, WINDOW = 4 };

static mlpc_norm make_norm(mlpc_parity_run *run, size_t width, bool has_biases) {
    mlpc_norm norm = {mlpc_parity_run_floats(run, width, 1, 0.3F), NULL, 0.01F};
    norm.biases = has_biases ? mlpc_parity_run_floats(run, width, 0, 0.3F) : NULL;
    return norm;
}

/* A pass long enough for a device to replay, three times with new inputs. */
static void norms_and_sums(mlpc_parity_run *run) {
    enum { ROWS = 2, PASSES = 3, STEPS = 3 };
    mlpc_backend *backend = run->backend;
    const size_t width = run->sizes->width;
    const size_t count = ROWS * width;
    const mlpc_norm norms[] = {make_norm(run, width, false), make_norm(run, width, true)};
    const float *inputs = mlpc_random_floats(&run->pool, &run->random, PASSES * count, 0.5F, 1);
    float *state = mlpc_parity_run_floats(run, 3 * count, 0, 1);
    for (size_t pass = 0; !run->pool.failed && pass < PASSES; pass++) {
        float *normed = state + count;
        float *copy = normed + count;
        backend->upload(backend, state, inputs + pass * count, count * sizeof *state);
        for (size_t step = 0; step < STEPS; step++) {
            backend->normalise(backend, normed, state, &norms[0], ROWS, width);
            backend->copy(backend, copy, normed, count * sizeof *copy);
            backend->normalise(backend, normed, normed, &norms[1], ROWS, width);
            backend->scale(backend, normed, copy, count);
            backend->add(backend, state, normed, count);
        }
        mlpc_parity_run_record(run, state, count);
    }
}

static const bool *make_mask(mlpc_parity_run *run, size_t rows, size_t period) {
    bool *mask = MLPC_NEW(&run->pool, bool, rows);
    for (size_t row = 0; mask != NULL && row < rows; row++) {
        mask[row] = row % period == 0;
    }
    return mlpc_parity_run_buffer(run, mask, rows * sizeof *mask);
}

static void moves(mlpc_parity_run *run) {
    mlpc_backend *backend = run->backend;
    const size_t rows = run->sizes->rows;
    const size_t width = run->sizes->width;
    const bool *mask = make_mask(run, rows, 3);
    float *all = mlpc_parity_run_floats(run, rows * width, 0, 1);
    float *packed = mlpc_parity_run_floats(run, rows * width, 0, 1);
    for (int wanted = 0; !run->pool.failed && wanted < 2; wanted++) {
        const float count = (float)backend->gather(backend, packed, all, mask, wanted, rows, width);
        backend->scatter(backend, all, packed, mask, !wanted, rows, width);
        mlpc_parity_run_record_host(run, &count, 1);
        mlpc_parity_run_record(run, all, rows * width);
    }
}

/* Two stacked parts, of which the second has biases. */
static const mlpc_matrix *make_matrix(mlpc_parity_run *run, size_t columns, size_t depth) {
    mlpc_pool *pool = &run->pool;
    const size_t first = columns / 3;
    const float *values =
        mlpc_random_floats(pool, &run->random, columns * depth, 0, 1 / sqrtf((float)depth));
    const float *biases = mlpc_random_floats(pool, &run->random, columns, 0, 0.3F);
    if (pool->failed) {
        return NULL;
    }
    const mlpc_weights parts[] = {{values, MLPC_F32, first, NULL},
                                  {values + first * depth, MLPC_F32, columns - first, biases}};
    const mlpc_matrix *matrix = run->backend->load_matrix(
        run->backend, parts, 2, depth, run->variant & INT8 ? MLPC_WEIGHTS_INT8 : MLPC_WEIGHTS_BF16);
    pool->failed |= matrix == NULL;
    return matrix;
}

static void products(mlpc_parity_run *run) {
    mlpc_backend *backend = run->backend;
    const size_t rows = run->variant & MANY ? run->sizes->rows : 3;
    const size_t width = run->sizes->width;
    const size_t count = rows * run->sizes->mlp_width;
    const mlpc_matrix *gate = make_matrix(run, run->sizes->mlp_width, width);
    const mlpc_matrix *up = make_matrix(run, run->sizes->mlp_width, width);
    const mlpc_matrix *down = make_matrix(run, width, run->sizes->mlp_width);
    float *in = mlpc_parity_run_floats(run, rows * width, 0, 1);
    float *middle = mlpc_parity_run_floats(run, 2 * count, 0, 1);
    if (run->pool.failed) {
        return;
    }
    for (mlpc_activation activation = MLPC_SILU; activation <= MLPC_GELU_TANH; activation++) {
        backend->matmul_activated(backend, middle, in, up, activation, rows);
        mlpc_parity_run_record(run, middle, count);
    }
    backend->matmul_gated(backend, middle, middle + count, in, gate, up, MLPC_GELU_TANH, rows);
    mlpc_parity_run_record(run, middle, count);
    backend->matmul_gated(backend, middle, middle + count, in, gate, up, MLPC_SILU, rows);
    mlpc_parity_run_record(run, middle, count);
    backend->matmul(backend, in, middle, down, rows);
    mlpc_parity_run_record(run, in, rows * width);
}

/* Some rows, and then all. The host works out every row, and keeps those that are not skipped. */
static void skipped_rows(mlpc_parity_run *run) {
    enum { ROWS = 4 };
    mlpc_backend *backend = run->backend;
    const size_t width = run->sizes->mlp_width;
    const mlpc_matrix *matrix = make_matrix(run, width, run->sizes->width);
    const float *in = mlpc_parity_run_floats(run, ROWS * run->sizes->width, 0, 1);
    float *all = mlpc_parity_run_floats(run, ROWS * width, 0, 1);
    float *packed = mlpc_parity_run_floats(run, ROWS * width, 0, 1);
    const mlpc_norm norm = make_norm(run, width, false);
    for (size_t period = 2; period > 0; period--) {
        const bool *mask = make_mask(run, ROWS, period);
        float *out = mlpc_parity_run_floats(run, ROWS * width, 0, 1);
        if (run->pool.failed) {
            return;
        }
        if (run->on_device) {
            backend->skip_rows(backend, mask);
            backend->matmul(backend, out, in, matrix, ROWS);
            backend->normalise(backend, out, out, &norm, ROWS, width);
            backend->skip_rows(backend, NULL);
        } else {
            backend->matmul(backend, all, in, matrix, ROWS);
            backend->normalise(backend, all, all, &norm, ROWS, width);
            backend->gather(backend, packed, all, mask, false, ROWS, width);
            backend->scatter(backend, out, packed, mask, false, ROWS, width);
        }
        mlpc_parity_run_record(run, out, ROWS * width);
    }
}

static void rotation(mlpc_parity_run *run) {
    enum { ROWS = 2 };
    const mlpc_attention_shape *shape = &run->sizes->attention;
    const size_t count = ROWS * mlpc_attention_row_size(shape);
    const mlpc_norm norms[] = {make_norm(run, shape->head_size, false),
                               make_norm(run, shape->head_size, false)};
    const float *rotations = mlpc_parity_run_floats(run, shape->rotary_pairs * 2 * ROWS, 0, 0.7F);
    float *qkv = mlpc_parity_run_floats(run, count, 0, 1);
    if (!run->pool.failed) {
        run->backend->rotate(run->backend, qkv, NULL, rotations, shape, ROWS);
        run->backend->rotate(run->backend, qkv, norms, rotations, shape, ROWS);
        mlpc_parity_run_record(run, qkv, count);
    }
}

/* A prompt; and then a step of that sequence, beside two of one that began as its copy. */
static void attention(mlpc_parity_run *run) {
    mlpc_backend *backend = run->backend;
    const size_t rows = run->sizes->rows;
    mlpc_attention_shape chosen = run->sizes->attention;
    chosen.window = run->variant & WINDOW ? rows / 2 : 0;
    const mlpc_attention_shape *shape = &chosen;
    const size_t width = shape->heads * shape->head_size;
    const size_t row_size = mlpc_attention_row_size(shape);
    const float *qkv = mlpc_parity_run_floats(run, (rows + 3) * row_size, 0, 1);
    float *out = mlpc_parity_run_floats(run, rows * width, 0, 1);
    mlpc_row_span spans[] = {{.capacity = rows + 1, .rows = rows},
                             {.capacity = rows + 7, .position = rows, .first_row = 1, .rows = 2}};
    for (mlpc_row_span *span = spans; span < spans + MLPC_COUNT(spans); span++) {
        span->state = mlpc_parity_run_buffer(run, NULL,
                                             backend->attention_state_bytes(shape, span->capacity));
    }
    if (run->pool.failed) {
        return;
    }
    backend->attend(backend, out, qkv, shape, spans, 1);
    mlpc_parity_run_record(run, out, rows * width);
    spans[0].position = rows;
    spans[0].rows = 1;
    backend->copy_attention_state(backend, shape, &spans[1], &spans[0]);
    backend->attend(backend, out, qkv + rows * row_size, shape, spans, 2);
    mlpc_parity_run_record(run, out, 3 * width);
}

static void full_attention(mlpc_parity_run *run) {
    const size_t rows = run->sizes->rows;
    const mlpc_attention_shape shape = {
        .heads = 3, .kv_heads = 3, .head_size = run->sizes->attention.head_size / 2};
    const size_t count = rows * shape.heads * shape.head_size;
    const float *qkv = mlpc_parity_run_floats(run, 3 * count, 0, 1);
    float *out = mlpc_parity_run_floats(run, count, 0, 1);
    if (!run->pool.failed) {
        run->backend->attend_all(run->backend, out, qkv, &shape, rows);
        mlpc_parity_run_record(run, out, count);
    }
}

static void delta_net(mlpc_parity_run *run) {
    const size_t rows = run->sizes->rows;
    mlpc_delta_net net = run->sizes->delta;
    const size_t state_floats = mlpc_delta_state_floats(&net);
    net.filters = mlpc_parity_run_floats(run, net.taps * mlpc_delta_channels(&net), 0, 0.5F);
    net.log_decays = mlpc_parity_run_floats(run, net.value_heads, -1, 0.5F);
    net.step_biases = mlpc_parity_run_floats(run, net.value_heads, 0, 0.5F);
    net.norm = make_norm(run, net.value_size, false);
    const float *in = mlpc_parity_run_floats(run, rows * mlpc_delta_row_size(&net), 0, 1);
    float *out = mlpc_parity_run_floats(run, rows * mlpc_delta_output_size(&net), 0, 1);
    float *scratch = mlpc_parity_run_floats(run, rows * mlpc_delta_channels(&net), 0, 1);
    float *states = mlpc_parity_run_floats(run, 2 * state_floats, 0, 0.3F);
    if (run->pool.failed) {
        return;
    }
    const mlpc_row_span spans[] = {
        {.state = states, .position = 6, .rows = 1},
        {.state = states + state_floats, .position = 3, .first_row = 1, .rows = rows - 1}};
    run->backend->recur(run->backend, out, scratch, in, &net, spans, MLPC_COUNT(spans));
    mlpc_parity_run_record(run, out, rows * mlpc_delta_output_size(&net));
    mlpc_parity_run_record(run, states, 2 * state_floats);
}

/* The CPU rounds the inputs of INT8 products to 16 bits, and cuBLAS takes inputs in BF16. */
const mlpc_parity_case mlpc_engine_cases[] = {
    {"norms and sums", norms_and_sums, 0, 1e-4},
    {"gather and scatter", moves, 0, 0},
    {"BF16 products of a few rows", products, 0, 1e-4},
    {"INT8 products of a few rows", products, INT8, 5e-4},
    {"BF16 products of many rows", products, MANY, 2e-2},
    {"INT8 products of many rows", products, MANY | INT8, 2e-2},
    {"skipped rows", skipped_rows, 0, 1e-4},
    {"rotation", rotation, 0, 1e-4},
    {"causal attention", attention, 0, 1e-4},
    {"attention in a sliding window", attention, WINDOW, 1e-4},
    {"full attention", full_attention, 0, 1e-4},
    {"Gated DeltaNet", delta_net, 0, 1e-4},
    {0},
};
