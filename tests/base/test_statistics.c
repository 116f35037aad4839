#include <math.h>

#include "base/random.h"
#include "base/statistics.h"
#include "tests/support/support.h"

static void known_p_values(void **state) {
    (void)state;
    assert_close(mlpc_binomial_cdf(0, 299, 0.01), 0.0495362566, 1e-10);
    assert_close(mlpc_binomial_cdf(0, 298, 0.01), 0.0500366229, 1e-10);
    assert_close(mlpc_binomial_cdf(30, 1000, 0.05), 0.0012770679, 1e-10);
    assert_close(mlpc_binomial_cdf(7, 100, 0.15), 0.01217, 1e-5);
    assert_close(mlpc_binomial_cdf(0, 0, 0.3), 1, 0);
    assert_close(mlpc_binomial_cdf(3, 9, 0), 1, 0);
    assert_close(mlpc_binomial_cdf(3, 9, 1), 0, 0);
    assert_close(mlpc_binomial_cdf(5000000, 10000001, 0.5), 0.5, 1e-6);
}

/* Pascal's triangle, which shares nothing with the logarithms. */
static void it_agrees_with_a_convolution(void **state) {
    (void)state;
    enum { TRIALS = 200 };
    mlpc_random random = {1};
    for (size_t round = 0; round < 20; round++) {
        const double rate = pow(mlpc_random_uniform(&random), 2);
        double chances[TRIALS + 1] = {1};
        for (size_t n = 1; n <= TRIALS; n++) {
            for (size_t k = n + 1; k-- > 0;) {
                chances[k] = chances[k] * (1 - rate) + (k > 0 ? chances[k - 1] * rate : 0);
            }
        }
        double sum = 0;
        for (size_t k = 0; k <= TRIALS; k++) {
            sum += chances[k];
            assert_close(mlpc_binomial_cdf(k, TRIALS, rate), sum, 1e-10 * sum + 1e-300);
        }
    }
}

static void bounds_invert_the_test(void **state) {
    (void)state;
    assert_close(mlpc_rate_upper_bound(0, 59, 0.05), 1 - pow(0.05, 1.0 / 59), 1e-12);
    assert_close(mlpc_rate_lower_bound(59, 59, 0.05), pow(0.05, 1.0 / 59), 1e-12);
    assert_close(mlpc_binomial_cdf(30, 1000, mlpc_rate_upper_bound(30, 1000, 0.01)), 0.01, 1e-10);
    assert_close(mlpc_rate_upper_bound(4, 4, 0.05), 1, 0);
    assert_close(mlpc_rate_lower_bound(0, 0, 0.05), 0, 0);
}

static void the_sign_test_is_two_sided(void **state) {
    (void)state;
    assert_close(mlpc_sign_test(0, 0), 1, 0);
    assert_close(mlpc_sign_test(5, 5), 1, 0);
    assert_close(mlpc_sign_test(1, 9), 22.0 / 1024, 1e-12);
    assert_close(mlpc_sign_test(9, 1), 22.0 / 1024, 1e-12);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_p_values),
        cmocka_unit_test(it_agrees_with_a_convolution),
        cmocka_unit_test(bounds_invert_the_test),
        cmocka_unit_test(the_sign_test_is_two_sided),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
