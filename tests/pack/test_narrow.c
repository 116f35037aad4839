/* Directions in INT4, against the least error that any even steps can give. */
#include <math.h>

#include "kernels/fitting.h"
#include "pack/narrow.h"
#include "tests/support/kernels.h"

/* The share of a row's energy that its INT4 form gets wrong. */
static double error_of(const float *values, size_t width) {
    int8_t *row = guarded_bytes(width);
    int8_t *out = guarded_bytes(mlpc_int4_row_bytes(width));
    float scale;
    mlpc_quantise(row, &scale, values, 1, width);
    scale *= mlpc_narrow_direction(out, row, width);
    double wrong = 0;
    double energy = 1e-30;
    for (size_t column = 0; column < width; column++) {
        wrong += pow(values[column] - (double)scale * mlpc_int4_at(out, column), 2);
        energy += pow(values[column], 2);
    }
    return wrong / energy;
}

/* Max (1960) gives 0.0115 for 16 even levels. */
static void normal_values_lose_little_more_than_they_must(void **state) {
    (void)state;
    mlpc_random random = {0};
    double sum = 0;
    for (size_t width = 540; width < 580; width++) {
        sum += error_of(random_floats(&random, width), width);
    }
    assert_close(sum / 40, 0.012, 0.001);
}

static void an_outlier_is_kept_and_zeros_stay_zeros(void **state) {
    (void)state;
    mlpc_random random = {1};
    float *values = random_floats(&random, 100);
    values[77] = 1000;
    assert_close(error_of(values, 100), 0, 2e-4);
    assert_close(error_of((float[40]){0}, 40), 0, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(normal_values_lose_little_more_than_they_must),
        scratch_test(an_outlier_is_kept_and_zeros_stay_zeros),
    };
    return cmocka_run_group_tests_name("narrow", tests, NULL, NULL);
}
