/* Every table against the reference, and the reference against double arithmetic. An operation
 * draws its operands from a seed, so running it on two tables gives results to compare. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"
#include "formats/directions.h"
#include "kernels/low_bit.h"
#include "tests/support/kernels.h"

enum { MAX_ROWS = 20, ROW_GAP = 3 };

typedef struct run {
    const mlpc_kernels *kernels;
    mlpc_random random;
    size_t rows;
    size_t width;
    size_t depth;
    float poison; /* if not 0, it stands once in the main operand */
} run;

/* A value may differ by the operation's limit × (unit + its own size). */
typedef struct outcome {
    const float *values;
    size_t count;
    float unit;
} outcome;

static float *operand(run *test, size_t count, float scale) {
    float *values = guarded_floats(&test->random, count);
    for (size_t index = 0; index < count; index++) {
        values[index] *= scale;
    }
    return values;
}

static float *main_operand(run *test, size_t count, float scale) {
    float *values = operand(test, count, scale);
    if (test->poison != 0) {
        values[mlpc_random_below(&test->random, count)] = test->poison;
    }
    return values;
}

static const int8_t *integer_operand(run *test, size_t row_bytes) {
    uint8_t *values = guarded_bytes(test->rows * row_bytes);
    for (size_t index = 0; index < test->rows * row_bytes; index++) {
        values[index] = (uint8_t)mlpc_random_next(&test->random);
    }
    return (const int8_t *)values;
}

static outcome scalar(double value, float unit) {
    float *stored = guarded_bytes(sizeof *stored);
    *stored = (float)value;
    return (outcome){stored, 1, unit};
}

static const void *draw_low_bit_panels(run *test, size_t bytes, size_t panel_bytes) {
    uint8_t *panels = guarded_bytes(bytes);
    for (size_t at = 0; at < bytes; at++) {
        panels[at] = (uint8_t)mlpc_random_next(&test->random);
    }
    for (size_t at = 0; at < bytes; at += panel_bytes) {
        memcpy(panels + at, operand(test, MLPC_PANEL, 5e-4F), MLPC_LINE_BYTES);
    }
    return panels;
}

static const void *draw_panels(run *test, mlpc_panel_format format, size_t bytes) {
    if (format == MLPC_PANELS_F16) {
        uint16_t *halves = guarded_bytes(bytes);
        mlpc_floats_round_f16(halves, operand(test, bytes / 2, 1), bytes / 2);
        return halves;
    }
    if (format == MLPC_PANELS_F32) {
        return operand(test, bytes / sizeof(float), 1);
    }
    mlpc_bf16 *values = guarded_bytes(bytes);
    const size_t count = bytes / sizeof *values;
    mlpc_floats_round(values, operand(test, count, format == MLPC_PANELS_INT8 ? 0.01F : 1),
                      MLPC_F32, 0, count);
    for (size_t at = 0; format == MLPC_PANELS_INT8 && at < bytes; at++) {
        if (at % sizeof(mlpc_int8_group) < offsetof(mlpc_int8_group, scales)) {
            ((uint8_t *)values)[at] = (uint8_t)mlpc_random_next(&test->random);
        }
    }
    return values;
}

/* The inputs of BF16 products are BF16 values, so that rounding them changes nothing. */
static void draw_inputs(run *test, mlpc_panel_format format, mlpc_product *product) {
    const size_t count = test->rows * (test->depth + ROW_GAP) - ROW_GAP;
    float *in = main_operand(test, count, 1);
    for (size_t index = 0; format == MLPC_PANELS_BF16 && index < count; index++) {
        in[index] = mlpc_bf16_widen(mlpc_bf16_round(in[index]));
    }
    product->in = in;
    product->in_stride = test->depth + ROW_GAP;
    const mlpc_multiplier *multiplier = &test->kernels->multipliers[format];
    if (multiplier->encode != NULL) {
        const size_t stride = mlpc_encoded_floats(test->depth);
        float *encoded = memset(guarded_bytes(test->rows * stride * sizeof *in), 0xff,
                                test->rows * stride * sizeof *in);
        for (size_t row = 0; row < test->rows; row++) {
            multiplier->encode(encoded + row * stride, in + row * product->in_stride, test->depth);
        }
        product->in = encoded;
        product->in_stride = stride;
    }
}

/* Rows have gaps between them, which must stay as they are. Panels lie one after another, as
 * weights and keys do, or side by side, as values do. */
static mlpc_product draw_product(run *test, mlpc_panel_format format) {
    const size_t panels = mlpc_divide_up(test->width, MLPC_PANEL);
    const bool is_low_bit = format == MLPC_PANELS_LOW_BIT;
    const int bits = 4 + (int)mlpc_random_below(&test->random, 3);
    const size_t panel_bytes = is_low_bit ? mlpc_low_bit_panel_bytes(test->depth, bits)
                                          : mlpc_panel_bytes(format, test->depth);
    const size_t line = format == MLPC_PANELS_F16 ? MLPC_LINE_BYTES / 2 : MLPC_LINE_BYTES;
    const bool side_by_side = (format == MLPC_PANELS_F32 || format == MLPC_PANELS_F16) &&
                              mlpc_random_below(&test->random, 2);
    mlpc_product product = {
        .out_stride = test->width + ROW_GAP,
        .panels = is_low_bit ? draw_low_bit_panels(test, panels * panel_bytes, panel_bytes)
                             : draw_panels(test, format, panels * panel_bytes),
        .panel_stride = side_by_side ? line : panel_bytes,
        .line_stride = line * (side_by_side ? panels : 1),
        .bits = bits,
        .rows = test->rows,
        .columns = test->width,
        .depth = test->depth};
    product.out = operand(test, test->rows * product.out_stride - ROW_GAP, 1);
    draw_inputs(test, format, &product);
    return product;
}

static outcome matmul(run *test, mlpc_panel_format format) {
    const mlpc_product product = draw_product(test, format);
    test->kernels->multipliers[format].matmul(&product);
    return (outcome){product.out, product.rows * product.out_stride - ROW_GAP,
                     sqrtf((float)product.depth)};
}

static outcome multiply_bf16(run *test) {
    return matmul(test, MLPC_PANELS_BF16);
}

static outcome multiply_int8(run *test) {
    return matmul(test, MLPC_PANELS_INT8);
}

static outcome multiply_f32(run *test) {
    return matmul(test, MLPC_PANELS_F32);
}

static outcome multiply_f16(run *test) {
    return matmul(test, MLPC_PANELS_F16);
}

/* Deep enough for several blocks, and narrow enough to stay quick. */
static outcome multiply_low_bit(run *test) {
    test->depth *= 1 + test->width % 5;
    test->width = 1 + test->width % 50;
    return matmul(test, MLPC_PANELS_LOW_BIT);
}

static outcome hadamard(run *test) {
    float *in = main_operand(test, test->width, 1);
    float *out = test->rows % 2 ? in : operand(test, test->width, 1);
    test->kernels->hadamard(out, in, operand(test, 2 * test->width, 1), test->width);
    return (outcome){out, test->width, (float)test->width};
}

/* Some trials pass F16's range, and some reach its subnormal values. */
static outcome round_f16(run *test) {
    float *values = main_operand(test, test->width, test->rows % 2 ? 5e4F : 1e-4F);
    uint16_t *halves = guarded_bytes(test->width * sizeof *halves);
    test->kernels->round_f16(halves, values, test->width);
    mlpc_floats_widen(values, halves, MLPC_F16, 0, test->width);
    return (outcome){values, test->width, 0};
}

static outcome find(run *test) {
    const float *values = main_operand(test, test->width, 1);
    return scalar((double)test->kernels->find(values, 0.15F * (float)test->rows, test->width), 0);
}

static outcome project_i8(run *test) {
    float *out = operand(test, test->rows, 1);
    const int8_t *matrix = integer_operand(test, test->width);
    const float *scales = operand(test, test->rows, 0.01F);
    test->kernels->project_i8(out, matrix, scales, main_operand(test, test->width, 1), test->rows,
                              test->width);
    return (outcome){out, test->rows, sqrtf((float)test->width)};
}

static outcome expand_i8(run *test) {
    float *out = operand(test, test->width, 1);
    const int8_t *matrix = integer_operand(test, test->width);
    const float *scales = operand(test, test->rows, 0.01F);
    test->kernels->expand_i8(out, matrix, scales, main_operand(test, test->rows, 1), test->rows,
                             test->width);
    return (outcome){out, test->width, sqrtf((float)test->rows)};
}

static outcome project_i4(run *test) {
    float *out = operand(test, test->rows, 1);
    const int8_t *matrix = integer_operand(test, mlpc_int4_row_bytes(test->width));
    const float *scales = operand(test, test->rows, 0.1F);
    test->kernels->project_i4(out, matrix, scales, main_operand(test, test->width, 1), test->rows,
                              test->width);
    return (outcome){out, test->rows, sqrtf((float)test->width)};
}

static outcome expand_i4(run *test) {
    float *out = operand(test, test->width, 1);
    const int8_t *matrix = integer_operand(test, mlpc_int4_row_bytes(test->width));
    const float *scales = operand(test, test->rows, 0.1F);
    test->kernels->expand_i4(out, matrix, scales, main_operand(test, test->rows, 1), test->rows,
                             test->width);
    return (outcome){out, test->width, sqrtf((float)test->rows)};
}

static outcome dot(run *test) {
    const float *left = main_operand(test, test->width, 1);
    return scalar(test->kernels->dot(left, operand(test, test->width, 1), test->width),
                  sqrtf((float)test->width));
}

static outcome squared_distance(run *test) {
    const float *left = main_operand(test, test->width, 1);
    return scalar(test->kernels->squared_distance(left, operand(test, test->width, 1), test->width),
                  0);
}

static outcome add_scaled(run *test) {
    float *left = operand(test, test->width, 1);
    float *out = test->rows % 2 ? left : operand(test, test->width, 1);
    test->kernels->add_scaled(out, left, -0.7F, main_operand(test, test->width, 1), test->width);
    return (outcome){out, test->width, 1};
}

/* On whole numbers, so that the largest often stands twice, and all negative in some trials. */
static outcome argmax(run *test) {
    float *values = main_operand(test, test->width, 1);
    for (size_t index = 0; index < test->width; index++) {
        values[index] = roundf(values[index]) - (float)test->rows + 1;
    }
    return scalar((double)test->kernels->argmax(values, test->width), 0);
}

/* In some trials the inputs are small enough for epsilon to matter. */
static outcome rms_norm(run *test) {
    float *in = main_operand(test, test->width, test->rows % 3 ? 300 : 0.003F);
    float *out = test->rows % 2 ? in : operand(test, test->width, 1);
    test->kernels->rms_norm(out, in, operand(test, test->width, 1), 1e-5F, test->width);
    return (outcome){out, test->width, 0};
}

/* Gates reach past ±88, where exp leaves F32's range. */
static outcome swiglu(run *test) {
    float *gate = main_operand(test, test->width, 3 * (float)test->rows);
    test->kernels->swiglu(gate, operand(test, test->width, 1), test->width);
    return (outcome){gate, test->width, 1e-27F};
}

static outcome activate(run *test) {
    float *values = main_operand(test, test->width, (float)test->rows);
    test->kernels->activate(values, (mlpc_activation)(test->depth % (MLPC_GELU_TANH + 1)),
                            test->width);
    return (outcome){values, test->width, 1};
}

/* The outputs, and then the new state. */
static outcome delta_step(run *test) {
    const size_t count = (1 + test->depth) * test->width;
    mlpc_delta_step step = {
        .decay = 0.9F, .rate = 0.6F, .key_size = test->depth, .value_size = test->width};
    step.out = operand(test, count, 1);
    step.state = step.out + test->width;
    step.query = operand(test, test->depth, 0.2F);
    step.key = operand(test, test->depth, 0.2F);
    step.value = main_operand(test, test->width, 1);
    test->kernels->delta_step(&step);
    return (outcome){step.out, count, 1};
}

static outcome softmax(run *test) {
    float *values = main_operand(test, test->width, 8 * (float)test->rows);
    test->kernels->softmax(values, 0.125F, test->width);
    return (outcome){values, test->width, 1e-30F};
}

static outcome log_sum_exp(run *test) {
    float *values = main_operand(test, test->width, (float)(test->rows * test->rows));
    return scalar(test->kernels->softmax(values, 0.3F, test->width), 1);
}

typedef struct operation {
    const char *name;
    outcome (*run)(run *test);
    double limit;
} operation;

static const operation OPERATIONS[] = {
    {"multiply_bf16", multiply_bf16, 2e-6},
    {"multiply_int8", multiply_int8, 2e-6},
    {"multiply_f32", multiply_f32, 2e-6},
    {"multiply_f16", multiply_f16, 2e-6},
    {"multiply_low_bit", multiply_low_bit, 2e-6},
    {"hadamard", hadamard, 1e-6},
    {"round_f16", round_f16, 0},
    {"find", find, 0},
    {"project_i8", project_i8, 3e-6},
    {"expand_i8", expand_i8, 1e-6},
    {"project_i4", project_i4, 3e-6},
    {"expand_i4", expand_i4, 1e-6},
    {"dot", dot, 1e-6},
    {"squared_distance", squared_distance, 1e-6},
    {"add_scaled", add_scaled, 3e-7},
    {"argmax", argmax, 0},
    {"rms_norm", rms_norm, 1e-6},
    {"swiglu", swiglu, 1e-6},
    {"activate", activate, 1e-6},
    {"delta_step", delta_step, 2e-6},
    {"softmax", softmax, 5e-6},
    {"log_sum_exp", log_sum_exp, 1e-6},
};

/* Widths run through every tail of up to nine panels, each with its own rows and depth. */
static run numbered_trial(size_t number) {
    run test = {.random = {number}, .rows = 1 + number % MAX_ROWS, .width = 1 + number % 139};
    test.depth = 1 + mlpc_random_below(&test.random, 40);
    return test;
}

static outcome run_on(const mlpc_kernels *kernels, const operation *op, run test) {
    test.kernels = kernels;
    return op->run(&test);
}

static void compare(const operation *op, const run *test, const outcome *actual,
                    const outcome *expected) {
    for (size_t index = 0; index < expected->count; index++) {
        const double got = actual->values[index];
        const double wanted = expected->values[index];
        const bool agrees = isfinite(wanted)
                                ? fabs(got - wanted) <= op->limit * (expected->unit + fabs(wanted))
                                : !isfinite(got);
        if (!agrees) {
            fail_msg("%s on %s, %zu rows, width %zu, depth %zu, poison %g: [%zu] is %.9g, not %.9g",
                     op->name, test->kernels->name, test->rows, test->width, test->depth,
                     test->poison, index, got, wanted);
        }
    }
}

static void check(const operation *op, run test) {
    const outcome reference = run_on(&mlpc_kernels_reference, op, test);
    const outcome exact = run_on(&exact_kernels, op, test);
    for (size_t table = 0; (test.kernels = kernels_under_test(table)) != NULL; table++) {
        const outcome actual = table == 0 ? reference : run_on(test.kernels, op, test);
        compare(op, &test, &actual, table == 0 ? &exact : &reference);
    }
    mlpc_pool_clear(&test_pool);
}

static void tables_agree_at_every_size(void **state) {
    (void)state;
    for (const operation *op = OPERATIONS; op < OPERATIONS + MLPC_COUNT(OPERATIONS); op++) {
        for (size_t number = 0; number < 280; number++) {
            check(op, numbered_trial(number));
        }
        check(op, (run){.rows = 7, .width = 1153, .depth = 65});
    }
}

static void nan_and_infinity_reach_the_same_results(void **state) {
    (void)state;
    static const float poisons[] = {NAN, INFINITY, -INFINITY};
    for (const operation *op = OPERATIONS; op < OPERATIONS + MLPC_COUNT(OPERATIONS); op++) {
        for (size_t number = 0; number < 72; number++) {
            run test = numbered_trial(number / MLPC_COUNT(poisons) * 3);
            test.poison = poisons[number % MLPC_COUNT(poisons)];
            check(op, test);
        }
    }
}

static void softmax_keeps_the_small_terms_of_a_large_vocabulary(void **state) {
    (void)state;
    check(&(operation){"softmax", softmax, 5e-6}, (run){.rows = 3, .width = 248320});
}

static void check_batches(run test, mlpc_panel_format format) {
    const mlpc_product all = draw_product(&test, format);
    for (size_t row = 0; row < all.rows; row++) {
        mlpc_product alone = all;
        alone.out += row * all.out_stride;
        alone.in += row * all.in_stride;
        alone.rows = 1;
        test.kernels->multipliers[format].matmul(&alone);
    }
    mlpc_product batch = all;
    for (batch.rows = 2; batch.rows <= all.rows; batch.rows++) {
        batch.out = operand(&test, all.rows * all.out_stride, 1);
        test.kernels->multipliers[format].matmul(&batch);
        for (size_t start = 0; start < batch.rows * all.out_stride; start += all.out_stride) {
            assert_memory_equal(batch.out + start, all.out + start, all.columns * sizeof(float));
        }
    }
}

static void a_row_has_the_same_bits_in_any_batch(void **state) {
    (void)state;
    run test = {.rows = MAX_ROWS, .width = 109, .depth = 37};
    for (size_t table = 0; (test.kernels = kernels_under_test(table)) != NULL; table++) {
        for (mlpc_panel_format format = 0; format < MLPC_PANEL_FORMATS; format++) {
            check_batches(test, format);
        }
    }
}

/* pack measures a predictor rank by rank, and the runtime then applies it in one call. */
static void int8_rows_have_the_same_bits_however_they_are_cut(void **state) {
    (void)state;
    enum { ROWS = 11, WIDTH = 45 };
    run test = {.rows = ROWS, .width = WIDTH};
    const int8_t *matrix = integer_operand(&test, WIDTH);
    const float *scales = operand(&test, ROWS, 0.01F);
    const float *in = operand(&test, WIDTH, 1);
    for (size_t table = 0; (test.kernels = kernels_under_test(table)) != NULL; table++) {
        float projected[ROWS][ROWS];
        float expanded[ROWS][WIDTH] = {{0}};
        for (size_t cut = 0; cut < ROWS; cut++) {
            const int8_t *rest = matrix + cut * WIDTH;
            test.kernels->project_i8(projected[cut], matrix, scales, in, cut, WIDTH);
            test.kernels->project_i8(&projected[cut][cut], rest, scales + cut, in, ROWS - cut,
                                     WIDTH);
            test.kernels->expand_i8(expanded[cut], matrix, scales, in, cut, WIDTH);
            test.kernels->expand_i8(expanded[cut], rest, scales + cut, in + cut, ROWS - cut, WIDTH);
            assert_memory_equal(projected[cut], projected[0], sizeof projected[0]);
            assert_memory_equal(expanded[cut], expanded[0], sizeof expanded[0]);
        }
    }
}

static void the_environment_forces_a_table(void **state) {
    (void)state;
    const mlpc_kernels *kernels;
    assert_int_equal(setenv("MLP_CACHE_ISA", "scalar", 1), 0);
    assert_ok(mlpc_kernels_select(&kernels, &test_error));
    assert_ptr_equal(kernels, &mlpc_kernels_reference);
    assert_int_equal(setenv("MLP_CACHE_ISA", "altivec", 1), 0);
    assert_fails(mlpc_kernels_select(&kernels, &test_error), MLPC_ERROR_USAGE, "ISA=altivec");

    assert_int_equal(setenv("MLP_CACHE_ISA", "", 1), 0);
    assert_ok(mlpc_kernels_select(&kernels, &test_error));
    assert_ptr_equal(kernels, mlpc_kernels_named(kernels->name));
    assert_int_equal(kernels == &mlpc_kernels_reference,
                     mlpc_kernels_named("avx2") == NULL && mlpc_kernels_named("neon") == NULL);
    /* Whoever emulates a processor knows which table it should get. */
    const char *expected = getenv("MLP_CACHE_TEST_ISA");
    if (expected != NULL) {
        assert_string_equal(kernels->name, expected);
    }
    assert_int_equal(strstr(kernels->name, "avx512") == NULL, mlpc_kernels_named("avx512") == NULL);
}

/* Each sum is at its extreme, where a narrower or a saturating one would fail. */
static void int8_sums_are_exact_at_the_extremes(void **state) {
    (void)state;
    enum { DEPTH = 1024 };
    int8_t matrix[DEPTH];
    float in[DEPTH];
    for (size_t k = 0; k < DEPTH; k++) {
        matrix[k] = INT8_MIN;
        in[k] = -INT16_MAX;
    }
    void *panel = guarded_bytes(mlpc_panel_bytes(MLPC_PANELS_INT8, DEPTH));
    float *encoded = guarded_bytes(mlpc_encoded_floats(DEPTH) * sizeof *encoded);
    mlpc_panels_of_integers(panel, matrix, 1, DEPTH);
    for (size_t table = 0; kernels_under_test(table) != NULL; table++) {
        const mlpc_multiplier *int8 = &kernels_under_test(table)->multipliers[MLPC_PANELS_INT8];
        float out = 0;
        int8->encode(encoded, in, DEPTH);
        int8->matmul(&(mlpc_product){
            .out = &out, .in = encoded, .panels = panel, .rows = 1, .columns = 1, .depth = DEPTH});
        assert_close(out, 128.0 * INT16_MAX * DEPTH, 0);
    }
}

static void low_bit_sums_are_exact_at_the_extremes(void **state) {
    (void)state;
    enum { DEPTH = 128, BITS = 6 };
    uint8_t levels[DEPTH][MLPC_PANEL];
    int8_t steps[2][MLPC_PANEL];
    float in[DEPTH];
    memset(levels, 63, sizeof levels);
    memset(steps, 1, sizeof steps);
    for (size_t k = 0; k < DEPTH; k++) {
        in[k] = -INT8_MAX;
    }
    void *panel = guarded_bytes(mlpc_low_bit_panel_bytes(DEPTH, BITS));
    float *encoded = guarded_bytes(mlpc_encoded_floats(DEPTH) * sizeof *encoded);
    mlpc_low_bit_pack(panel, &levels[0][0], &steps[0][0], (float[MLPC_PANEL]){1}, MLPC_PANEL, DEPTH,
                      BITS);
    for (size_t table = 0; kernels_under_test(table) != NULL; table++) {
        const mlpc_multiplier *low = &kernels_under_test(table)->multipliers[MLPC_PANELS_LOW_BIT];
        float out = 0;
        low->encode(encoded, in, DEPTH);
        low->matmul(&(mlpc_product){.out = &out,
                                    .in = encoded,
                                    .panels = panel,
                                    .rows = 1,
                                    .columns = 1,
                                    .depth = DEPTH,
                                    .bits = BITS});
        assert_close(out, -31.0 * INT8_MAX * DEPTH, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(tables_agree_at_every_size),
        scratch_test(nan_and_infinity_reach_the_same_results),
        scratch_test(softmax_keeps_the_small_terms_of_a_large_vocabulary),
        scratch_test(a_row_has_the_same_bits_in_any_batch),
        scratch_test(int8_rows_have_the_same_bits_however_they_are_cut),
        scratch_test(the_environment_forces_a_table),
        scratch_test(int8_sums_are_exact_at_the_extremes),
        scratch_test(low_bit_sums_are_exact_at_the_extremes),
    };
    return cmocka_run_group_tests_name("parity", tests, NULL, NULL);
}
