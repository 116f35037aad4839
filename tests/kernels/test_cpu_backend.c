/* The CPU backend against naive double arithmetic, on every table, and with the same bits on any
 * number of threads. */
#include <math.h>
#include <string.h>

#include "kernels/backend.h"
#include "tests/support/kernels.h"

static const size_t THREADS[] = {1, 2, 3, 5};

/* Runs a scenario, which checks its own result and returns it, on each table and thread count. */
typedef struct result {
    const float *values;
    size_t count;
} result;
typedef result (*scenario)(mlpc_backend *backend, const void *sizes);

static mlpc_backend *create_backend(const mlpc_kernels *kernels, size_t threads) {
    mlpc_backend *backend;
    assert_ok(mlpc_cpu_backend_create(&test_pool, kernels, threads, &backend, &test_error));
    return backend;
}

static void on_every_backend(scenario run, const void *sizes) {
    for (size_t table = 0; kernels_under_test(table) != NULL; table++) {
        result first = {0};
        for (size_t index = 0; index < MLPC_COUNT(THREADS); index++) {
            mlpc_backend *backend = create_backend(kernels_under_test(table), THREADS[index]);
            const result next = run(backend, sizes);
            assert_ok(backend->finish(backend, &test_error));
            first = index == 0 ? next : first;
            assert_memory_equal(next.values, first.values, first.count * sizeof(float));
        }
        mlpc_pool_clear(&test_pool);
    }
}

typedef struct product_sizes {
    size_t rows;
    size_t columns;
    size_t depth;
    mlpc_weight_type type;
} product_sizes;

/* Stacked from an F32 part and a BF16 part. `rounded` receives the weights that it should hold. */
static const mlpc_matrix *load_matrix(mlpc_backend *backend, mlpc_random *random,
                                      const product_sizes *sizes, const mlpc_bf16 **rounded) {
    const size_t count = sizes->columns * sizes->depth;
    const size_t cut = sizes->columns / 3;
    const float *wide = random_floats(random, count);
    mlpc_bf16 *narrow = guarded_bytes(count * sizeof *narrow);
    mlpc_floats_round(narrow, wide, MLPC_F32, 0, count);
    *rounded = narrow;
    const mlpc_weights parts[] = {
        {wide, MLPC_F32, cut, NULL},
        {narrow + cut * sizes->depth, MLPC_BF16, sizes->columns - cut, NULL}};
    const mlpc_matrix *matrix = backend->load_matrix(backend, parts, 2, sizes->depth, sizes->type);
    assert_non_null(matrix);
    return matrix;
}

/* A product, and how far from it the rounding of its operands may take a backend. */
typedef struct bounded {
    double value;
    double limit;
} bounded;

static double largest_in_group(const mlpc_bf16 *weights, size_t k, size_t depth) {
    double largest = 0;
    for (size_t at = k - k % MLPC_GROUP; at < depth && at / MLPC_GROUP == k / MLPC_GROUP; at++) {
        largest = fmax(largest, fabsf(mlpc_bf16_widen(weights[at])));
    }
    return largest;
}

/* An INT8 weight is off by at most half its group's step, and these errors add as a random walk. */
static bounded product_at(const mlpc_backend *backend, const float *in, const mlpc_bf16 *weights,
                          const product_sizes *sizes, size_t index) {
    in += index / sizes->columns * sizes->depth;
    weights += index % sizes->columns * sizes->depth;
    const bool is_int8 = sizes->type == MLPC_WEIGHTS_INT8;
    double sum = 0;
    double squares = 0;
    double half_step = 0;
    for (size_t k = 0; k < sizes->depth; k++) {
        const bool rounds = !is_int8 && rounds_to_bf16(backend->kernels);
        const double input = rounds ? mlpc_bf16_widen(mlpc_bf16_round(in[k])) : in[k];
        if (is_int8 && k % MLPC_GROUP == 0) {
            half_step = largest_in_group(weights, k, sizes->depth) / 254;
        }
        sum += input * mlpc_bf16_widen(weights[k]);
        squares += input * half_step * input * half_step;
    }
    return (bounded){sum, 5e-7 * (double)(sizes->depth + 4) + 3.5 * sqrt(squares)};
}

/* The result is the plain product, followed by the gated one. */
static result matmul(mlpc_backend *backend, const void *context) {
    const product_sizes *sizes = context;
    const size_t count = sizes->rows * sizes->columns;
    mlpc_random random = {1};
    const mlpc_bf16 *gate_weights;
    const mlpc_bf16 *up_weights;
    const mlpc_matrix *gate = load_matrix(backend, &random, sizes, &gate_weights);
    const mlpc_matrix *up = load_matrix(backend, &random, sizes, &up_weights);
    const float *in = guarded_floats(&random, sizes->rows * sizes->depth);
    float *out = guarded_floats(&random, 2 * count);
    backend->matmul_gated(backend, out + count, guarded_floats(&random, count), in, gate, up,
                          MLPC_SILU, sizes->rows);
    backend->matmul(backend, out, in, gate, sizes->rows);
    for (size_t index = 0; index < count; index++) {
        const bounded gated = product_at(backend, in, gate_weights, sizes, index);
        const bounded lifted = product_at(backend, in, up_weights, sizes, index);
        assert_close(out[index], gated.value, gated.limit);
        assert_close(out[count + index], gated.value / (1 + exp(-gated.value)) * lifted.value,
                     fmax(gated.limit, lifted.limit) *
                         (1 + fabs(gated.value) + fabs(lifted.value)));
    }
    return (result){out, 2 * count};
}

/* The last has enough rows, of enough depth, to be cut into blocks. */
static void products_match_double_arithmetic(void **state) {
    (void)state;
    static const size_t cases[][3] = {{1, 1, 1}, {1, 203, 33}, {13, 90, 18}, {47, 19, 1025}};
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        for (mlpc_weight_type type = 0; type <= MLPC_WEIGHTS_INT8; type++) {
            on_every_backend(
                matmul, &(product_sizes){cases[index][0], cases[index][1], cases[index][2], type});
        }
    }
}

/* Each group has its own scale, so neither zeros nor an outlier spoil their neighbours. */
static void int8_groups_are_scaled_apart(void **state) {
    (void)state;
    enum { DEPTH = 3 * MLPC_GROUP };
    const float weights[DEPTH] = {
        [MLPC_GROUP] = 1e30F, [2 * MLPC_GROUP] = 1e-3F, [DEPTH - 1] = -4e-3F};
    float identity[DEPTH][DEPTH] = {{0}};
    for (size_t k = 0; k < DEPTH; k++) {
        identity[k][k] = k == 1 ? 0 : 1;
    }
    for (size_t table = 0; kernels_under_test(table) != NULL; table++) {
        mlpc_backend *backend = create_backend(kernels_under_test(table), 1);
        const mlpc_matrix *matrix = backend->load_matrix(
            backend, &(mlpc_weights){weights, MLPC_F32, 1, NULL}, 1, DEPTH, MLPC_WEIGHTS_INT8);
        float out[DEPTH];
        backend->matmul(backend, out, &identity[0][0], matrix, DEPTH);
        for (size_t k = 0; k < DEPTH; k++) {
            assert_close(out[k], weights[k], 0.02 * fabsf(weights[k]));
        }
    }
}

static result refine(mlpc_backend *backend, const void *context) {
    const product_sizes *sizes = context;
    const size_t count = sizes->rows * sizes->columns;
    mlpc_random random = {9};
    const mlpc_bf16 *weights;
    const mlpc_matrix *matrix = load_matrix(backend, &random, sizes, &weights);
    const float *in = guarded_floats(&random, sizes->rows * sizes->depth);
    float *exact = guarded_floats(&random, count);
    float *out = memset(guarded_floats(&random, count), 0, count * sizeof *out);
    /* The second row's margin reaches its second estimate, and the first row's does not. */
    for (float *row = out; row < out + count; row += sizes->columns) {
        row[sizes->columns - 1] = 10;
        row[MLPC_PANEL] = 8;
    }
    backend->matmul(backend, exact, in, matrix, sizes->rows);
    backend->refine(backend, out, in, matrix, (float[]){1.9F, 2}, false, sizes->rows);
    for (size_t index = 0; index < count; index++) {
        const size_t column = index % sizes->columns;
        const size_t panel = column / MLPC_PANEL;
        const bool is_near = panel == sizes->columns / MLPC_PANEL || (panel == 1 && index > column);
        assert_close(out[index], is_near ? exact[index] : column == MLPC_PANEL ? 8 : 0, 0);
    }
    return (result){out, count};
}

static void only_panels_near_the_largest_estimate_are_refined(void **state) {
    (void)state;
    on_every_backend(refine, &(product_sizes){2, 71, 19, MLPC_WEIGHTS_BF16});
}

static result normalise_and_add(mlpc_backend *backend, const void *context) {
    enum { WIDTH = 301 };
    const size_t rows = *(const size_t *)context;
    mlpc_random random = {2};
    const float *in = guarded_floats(&random, rows * WIDTH);
    const float *weights = guarded_floats(&random, WIDTH);
    float *out = guarded_floats(&random, rows * WIDTH);
    backend->normalise(backend, out, in, &(mlpc_norm){weights, NULL, 0.01F}, rows, WIDTH);
    backend->add(backend, out, in, rows * WIDTH);
    for (size_t start = 0; start < rows * WIDTH; start += WIDTH) {
        float expected[WIDTH];
        exact_kernels.rms_norm(expected, in + start, weights, 0.01F, WIDTH);
        for (size_t index = 0; index < WIDTH; index++) {
            assert_close(out[start + index], expected[index] + in[start + index], 1e-5);
        }
    }
    return (result){out, rows * WIDTH};
}

static result rotate(mlpc_backend *backend, const void *context) {
    enum { HEAD = 22, HALF = HEAD / 2, TURNED_HEADS = 11, ROW = 13 * HEAD };
    const size_t rows = *(const size_t *)context;
    mlpc_random random = {3};
    const float *rotations = guarded_floats(&random, rows * HEAD);
    const float *before = random_floats(&(mlpc_random){4}, rows * ROW);
    float *qkv = guarded_floats(&(mlpc_random){4}, rows * ROW);
    backend->rotate(backend, qkv, NULL, rotations,
                    &(mlpc_attention_shape){9, 2, HEAD, .rotary_pairs = HALF}, rows);
    for (size_t index = 0; index < rows * ROW; index++) {
        const float *cosine = rotations + index / ROW * HEAD + index % HALF;
        const double partner = index % HEAD < HALF ? -before[index + HALF] : before[index - HALF];
        const double turned = (double)before[index] * cosine[0] + partner * cosine[HALF];
        assert_close(qkv[index], index % ROW / HEAD < TURNED_HEADS ? turned : before[index], 2e-6);
    }
    return (result){qkv, rows * ROW};
}

static void row_operations_match_double_arithmetic(void **state) {
    (void)state;
    static const size_t rows[] = {1, 3, 61};
    for (size_t index = 0; index < MLPC_COUNT(rows); index++) {
        on_every_backend(normalise_and_add, &rows[index]);
        on_every_backend(rotate, &rows[index]);
    }
}

static void gather_and_scatter_move_the_chosen_rows(void **state) {
    (void)state;
    mlpc_backend *backend = create_backend(&mlpc_kernels_reference, 1);
    static const bool mask[] = {true, false, false, true, true};
    float all[] = {0, 1, 10, 11, 20, 21, 30, 31, 40, 41};
    float *chosen = guarded_bytes(6 * sizeof(float));
    float *others = guarded_bytes(4 * sizeof(float));
    assert_int_equal(backend->gather(backend, chosen, all, mask, true, 5, 2), 3);
    assert_int_equal(backend->gather(backend, others, all, mask, false, 5, 2), 2);
    assert_memory_equal(chosen, ((float[]){0, 1, 30, 31, 40, 41}), 6 * sizeof(float));
    assert_memory_equal(others, ((float[]){10, 11, 20, 21}), 4 * sizeof(float));
    backend->scatter(backend, all, chosen, mask, false, 5, 2);
    assert_memory_equal(all, ((float[]){0, 1, 0, 1, 30, 31, 30, 31, 40, 41}), sizeof all);
}

enum { TOKENS = 32, OTHER_TOKENS = 11, PATCHES = 109, LONG_TOKENS = 530 };

/* Checks one head of a token that sees the first `seen_count`, or its window of them, in a sequence
 * whose first rows are at `out` and `qkv`. */
static void check_head(const float *out, const float *qkv, const mlpc_attention_shape *shape,
                       size_t token, size_t head, size_t seen_count, double tolerance) {
    const size_t size = shape->head_size;
    const size_t row = mlpc_attention_row_size(shape);
    const float *query = qkv + token * row + head * size;
    const float *keys = qkv + (shape->heads + head / (shape->heads / shape->kv_heads)) * size;
    const float *values = keys + shape->kv_heads * size;
    double weights[LONG_TOKENS];
    double total = 0;
    for (size_t seen = 0; seen < seen_count; seen++) {
        const bool is_behind = shape->window > 0 && seen + shape->window <= token;
        weights[seen] =
            is_behind ? 0
                      : exp(exact_kernels.dot(query, keys + seen * row, size) / sqrt((double)size));
        total += weights[seen];
    }
    for (size_t index = 0; index < size; index++) {
        double sum = 0;
        for (size_t seen = 0; seen < seen_count; seen++) {
            sum += weights[seen] * values[seen * row + index];
        }
        assert_close(out[(token * shape->heads + head) * size + index], sum / total, tolerance);
    }
}

static mlpc_row_span new_sequence(const mlpc_backend *backend, const mlpc_attention_shape *shape,
                                  size_t capacity) {
    return (mlpc_row_span){.state = guarded_bytes(backend->attention_state_bytes(shape, capacity)),
                           .capacity = capacity};
}

/* Feeds the sequence's next rows, which lie in `qkv` at their positions. */
static void advance(mlpc_backend *backend, float *out, const float *qkv,
                    const mlpc_attention_shape *shape, mlpc_row_span *sequence, size_t rows) {
    sequence->first_row = sequence->position;
    sequence->rows = rows;
    backend->attend(backend, out, qkv, shape, sequence, 1);
    sequence->position += rows;
}

/* Two sequences of uneven length in one batch; then the first again, fed in other ways. */
static result attend(mlpc_backend *backend, const void *context) {
    const mlpc_attention_shape *shape = context;
    const size_t in_row = mlpc_attention_row_size(shape);
    const size_t out_row = shape->heads * shape->head_size;
    mlpc_random random = {5};
    const float *qkv = guarded_floats(&random, (TOKENS + OTHER_TOKENS) * in_row);
    float *out = guarded_floats(&random, (TOKENS + OTHER_TOKENS) * out_row);
    mlpc_row_span batch[] = {new_sequence(backend, shape, TOKENS),
                             new_sequence(backend, shape, OTHER_TOKENS)};
    batch[0].rows = batch[1].first_row = TOKENS;
    batch[1].rows = OTHER_TOKENS;
    backend->attend(backend, out, qkv, shape, batch, MLPC_COUNT(batch));
    for (const mlpc_row_span *span = batch; span < batch + MLPC_COUNT(batch); span++) {
        for (size_t index = 0; index < span->rows * shape->heads; index++) {
            check_head(out + span->first_row * out_row, qkv + span->first_row * in_row, shape,
                       index / shape->heads, index % shape->heads, index / shape->heads + 1,
                       shape->has_f16_state ? 4e-3 : 5e-6);
        }
    }

    /* A few single tokens and a block, then a move to a larger state, then the same again. */
    float *again = guarded_floats(&random, TOKENS * out_row);
    mlpc_row_span small = new_sequence(backend, shape, 19);
    mlpc_row_span large = new_sequence(backend, shape, 70);
    advance(backend, again, qkv, shape, &small, 1);
    advance(backend, again, qkv, shape, &small, 1);
    advance(backend, again, qkv, shape, &small, 17);
    backend->copy_attention_state(backend, shape, &large, &small);
    large.position = small.position;
    advance(backend, again, qkv, shape, &large, 1);
    advance(backend, again, qkv, shape, &large, TOKENS - large.position);
    assert_memory_equal(again, out, TOKENS * out_row * sizeof(float));
    return (result){out, (TOKENS + OTHER_TOKENS) * out_row};
}

/* Past two chunks of keys. A block that spans a chunk's end, and single tokens, have their chunks
 * shared out among the threads. */
static result attend_far(mlpc_backend *backend, const void *context) {
    const mlpc_attention_shape *shape = context;
    const size_t count = LONG_TOKENS * shape->head_size;
    mlpc_random random = {8};
    const float *qkv = guarded_floats(&random, LONG_TOKENS * mlpc_attention_row_size(shape));
    float *out = guarded_floats(&random, 2 * count);
    mlpc_row_span sequence = new_sequence(backend, shape, LONG_TOKENS);
    advance(backend, out, qkv, shape, &sequence, LONG_TOKENS);
    memcpy(out + count, out, count * sizeof *out);
    for (sequence.position = 506; sequence.position < LONG_TOKENS;) {
        const size_t token = sequence.position;
        advance(backend, out + count, qkv, shape, &sequence, token == 509 ? 7 : 1);
        check_head(out + count, qkv, shape, token, 0, token + 1,
                   shape->has_f16_state ? 1e-3 : 5e-6);
    }
    assert_memory_equal(out + count, out, count * sizeof *out);
    return (result){out, count};
}

static result attend_all(mlpc_backend *backend, const void *context) {
    const mlpc_attention_shape *shape = context;
    const size_t count = PATCHES * shape->heads * shape->head_size;
    mlpc_random random = {7};
    const float *qkv = guarded_floats(&random, PATCHES * mlpc_attention_row_size(shape));
    float *out = guarded_floats(&random, count);
    backend->attend_all(backend, out, qkv, shape, PATCHES);
    for (size_t index = 0; index < PATCHES * shape->heads; index++) {
        check_head(out, qkv, shape, index / shape->heads, index % shape->heads, PATCHES,
                   rounds_to_bf16(backend->kernels) ? 2e-2 : 5e-6);
    }
    return (result){out, count};
}

static const mlpc_attention_shape SHAPES[] = {{6, 2, 16, 0, false, 0},
                                              {2, 2, 6, 0, false, 0},
                                              {3, 1, 72, 0, false, 0},
                                              {4, 2, 22, 0, true, 0},
                                              {4, 2, 6, 0, true, 5}};

static void attention_matches_double_arithmetic(void **state) {
    (void)state;
    for (size_t index = 0; index < MLPC_COUNT(SHAPES); index++) {
        on_every_backend(attend, &SHAPES[index]);
    }
    on_every_backend(attend_far, &(mlpc_attention_shape){1, 1, 2, .window = 0});
    /* Each leaves a chunk behind in the middle of a block. */
    on_every_backend(attend_far, &(mlpc_attention_shape){1, 1, 2, .window = 1});
    on_every_backend(attend_far, &(mlpc_attention_shape){1, 1, 2, .window = 258});
    on_every_backend(attend_all, &(mlpc_attention_shape){3, 3, 18, .window = 0});
}

/* The sequence's state is used before, as a finished document's is. */
static void single_tokens_give_the_bits_of_one_block(void **state) {
    (void)state;
    const mlpc_attention_shape *shape = &SHAPES[0];
    const size_t out_count = TOKENS * shape->heads * shape->head_size;
    mlpc_random random = {6};
    const float *qkv = guarded_floats(&random, TOKENS * mlpc_attention_row_size(shape));
    for (size_t table = 0; kernels_under_test(table) != NULL; table++) {
        mlpc_backend *backend = create_backend(kernels_under_test(table), 1);
        float *block = guarded_floats(&random, out_count);
        float *singly = guarded_floats(&random, out_count);
        mlpc_row_span sequence = new_sequence(backend, shape, TOKENS);
        advance(backend, block, qkv, shape, &sequence, TOKENS);
        memset(sequence.state, 0xff, backend->attention_state_bytes(shape, TOKENS));
        for (sequence.position = 0; sequence.position < TOKENS;) {
            advance(backend, singly, qkv, shape, &sequence, 1);
        }
        assert_memory_equal(singly, block, out_count * sizeof(float));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(products_match_double_arithmetic),
        scratch_test(int8_groups_are_scaled_apart),
        scratch_test(only_panels_near_the_largest_estimate_are_refined),
        scratch_test(row_operations_match_double_arithmetic),
        scratch_test(gather_and_scatter_move_the_chosen_rows),
        scratch_test(attention_matches_double_arithmetic),
        scratch_test(single_tokens_give_the_bits_of_one_block),
    };
    return cmocka_run_group_tests_name("cpu backend", tests, NULL, NULL);
}
