/* Moments against double arithmetic, and calibrated weights by the error of their products. */
#include <math.h>

#include "quantise/gptq.h"
#include "quantise/moments.h"
#include "tests/support/kernels.h"

static const mlpc_kernels *fastest(void) {
    const mlpc_kernels *kernels;
    assert_ok(mlpc_kernels_select(&kernels, &test_error));
    return kernels;
}

static float *moments_of(const float *rows, size_t count, size_t depth, int threads) {
    mlpc_input_moments *moments =
        mlpc_input_moments_create(&test_pool, fastest(), mlpc_algebra_blas(), threads, depth);
    float *sums = MLPC_NEW(&test_pool, float, depth *depth);
    for (size_t row = 0; row < count; row++) {
        mlpc_input_moments_add(moments, rows + row * depth, (float)(1 + row % 3));
    }
    mlpc_input_moments_finish(moments, sums);
    return sums;
}

/* It has more rows than a buffer, and more columns than two tiles. */
static void moments_match_double_arithmetic_on_any_threads(void **state) {
    (void)state;
    enum { ROWS = 800, DEPTH = 401 };
    const float *rows = random_floats(&(mlpc_random){1}, (size_t)ROWS * DEPTH);
    const float *sums = moments_of(rows, ROWS, DEPTH, 1);
    for (size_t index = 0; index < (size_t)DEPTH * DEPTH; index += 67) {
        double sum = 0;
        for (size_t row = 0; row < ROWS; row++) {
            sum += (double)(1 + row % 3) * rows[row * DEPTH + index / DEPTH] *
                   rows[row * DEPTH + index % DEPTH];
        }
        assert_close(sums[index], sum, 5e-3);
    }
    assert_memory_equal(moments_of(rows, ROWS, DEPTH, 3), sums, sizeof *sums * DEPTH * DEPTH);
}

static void a_massive_row_does_not_drown_the_others(void **state) {
    (void)state;
    enum { ROWS = 200, DEPTH = 8 };
    float *rows = random_floats(&(mlpc_random){2}, (size_t)ROWS * DEPTH);
    rows[0] = 1e4F;
    const float *sums = moments_of(rows, ROWS, DEPTH, 1);
    assert_true(sums[0] > sums[DEPTH + 1] && sums[0] < 2 * sums[DEPTH + 1]);
}

enum { ROWS = 600, COLUMNS = 83 };

/* They lie near a few directions, and one of their columns is an outlier. */
static float *draw_inputs(uint64_t seed, size_t depth) {
    enum { RANK = 5 };
    const float *basis = random_floats(&(mlpc_random){3}, RANK * depth);
    mlpc_random random = {seed};
    const float *shares = random_floats(&random, (size_t)ROWS * RANK);
    float *rows = random_floats(&random, ROWS * depth);
    for (size_t index = 0; index < ROWS * depth; index++) {
        rows[index] *= 0.2F;
        for (size_t direction = 0; direction < RANK; direction++) {
            rows[index] +=
                shares[index / depth * RANK + direction] * basis[direction * depth + index % depth];
        }
        rows[index] *= index % depth == 1 ? 10 : 1;
    }
    return rows;
}

/* Relative to the products' energy, on new rows. `moments` may be NULL, for those of such rows. */
static double error_of(size_t depth, mlpc_weight_type type, float *moments, size_t threads) {
    mlpc_backend *backend;
    assert_ok(mlpc_cpu_backend_create(&test_pool, fastest(), threads, &backend, &test_error));
    const mlpc_weights part = {random_floats(&(mlpc_random){4}, COLUMNS * depth), MLPC_F32, COLUMNS,
                               random_floats(&(mlpc_random){5}, COLUMNS)};
    const mlpc_matrix *original = backend->load_matrix(backend, &part, 1, depth, MLPC_WEIGHTS_BF16);
    moments = moments != NULL ? moments : moments_of(draw_inputs(6, depth), ROWS, depth, 1);
    mlpc_gptq gptq;
    mlpc_calibrated weights;
    assert_ok(mlpc_gptq_prepare(&test_pool, backend, mlpc_algebra_blas(), moments, &original, 1,
                                &gptq, &test_error));
    assert_ok(mlpc_gptq_round(&test_pool, &gptq, original, type, &weights, &test_error));
    const float *in = draw_inputs(7, depth);
    const size_t count = (size_t)ROWS * COLUMNS;
    float *out = MLPC_NEW(&test_pool, float, 2 * count);
    backend->matmul(backend, out, in, original, ROWS);
    backend->matmul(backend, out + count, in,
                    backend->load_calibrated(backend, &part, 1, depth, &weights), ROWS);
    return exact_kernels.squared_distance(out, out + count, count) /
           exact_kernels.dot(out, out, count);
}

/* Moments of zeros leave plain rounding, whose error on normal weights is known. */
static void calibration_beats_rounding_at_every_width(void **state) {
    (void)state;
    static const size_t depths[] = {64, 150};
    for (size_t index = 0; index < MLPC_COUNT(depths); index++) {
        const size_t depth = depths[index];
        for (mlpc_weight_type type = MLPC_FIRST_CALIBRATED; type < MLPC_WEIGHT_TYPES; type++) {
            const double rounded =
                error_of(depth, type, MLPC_NEW(&test_pool, float, depth *depth), 1);
            const double calibrated = error_of(depth, type, NULL, 1);
            assert_close(rounded * pow(4, mlpc_weight_types[type].bits), 2.2, 0.8);
            assert_true(calibrated < rounded / 4);
            assert_close(error_of(depth, type, NULL, 3), calibrated, 0);
        }
    }
}

static void inputs_that_are_not_finite_are_refused(void **state) {
    (void)state;
    mlpc_backend *backend;
    assert_ok(mlpc_cpu_backend_create(&test_pool, fastest(), 1, &backend, &test_error));
    const mlpc_matrix *matrix = backend->load_matrix(
        backend, &(mlpc_weights){(float[]){1, 2}, MLPC_F32, 1, NULL}, 1, 2, MLPC_WEIGHTS_BF16);
    mlpc_gptq gptq;
    assert_fails(mlpc_gptq_prepare(&test_pool, backend, mlpc_algebra_blas(),
                                   (float[]){INFINITY, 0, 0, 1}, &matrix, 1, &gptq, &test_error),
                 MLPC_ERROR_INPUT, "not finite");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(moments_match_double_arithmetic_on_any_threads),
        scratch_test(a_massive_row_does_not_drown_the_others),
        scratch_test(calibration_beats_rounding_at_every_width),
        scratch_test(inputs_that_are_not_finite_are_refused),
    };
    return cmocka_run_group_tests_name("gptq", tests, NULL, NULL);
}
