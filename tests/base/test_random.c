#include "tests/support/support.h"

static void the_sequence_is_splitmix64(void **state) {
    (void)state;
    mlpc_random random = {0};
    assert_int_equal(mlpc_random_next(&random), 0xe220a8397b1dcdafU);
    assert_int_equal(mlpc_random_next(&random), 0x6e789e6aa1b965f4U);
    assert_int_equal(mlpc_random_next(&random), 0x06c45d188009454fU);
}

static void draws_are_even_and_in_range(void **state) {
    (void)state;
    enum { DRAWS = 70000, BOUND = 7 };
    mlpc_random random = {1};
    double sum = 0;
    size_t counts[BOUND] = {0};
    for (size_t draw = 0; draw < DRAWS; draw++) {
        const double uniform = mlpc_random_uniform(&random);
        const size_t below = mlpc_random_below(&random, BOUND);
        assert_true(uniform >= 0 && uniform < 1 && below < BOUND);
        sum += uniform;
        counts[below]++;
    }
    assert_close(sum / DRAWS, 0.5, 0.005);
    for (size_t value = 0; value < BOUND; value++) {
        assert_close((double)counts[value] / DRAWS, 1.0 / BOUND, 0.005);
    }
}

/* Keys are stored in files, so these values may never change. */
static void keys_are_pinned(void **state) {
    (void)state;
    const int32_t tokens[] = {1, 2, 255};
    assert_int_equal(mlpc_key_of_tokens(tokens, 0), 0);
    assert_int_equal(mlpc_key_of_tokens(tokens, 3), 0x83f4e99b77c9b2bbU);
    assert_int_equal(mlpc_key_of_bytes("\x01\x02\xff", 3), 0x83f4e99b77c9b2bbU);
    assert_int_equal(mlpc_key_extend(mlpc_key_of_tokens(tokens, 2), 255), 0x83f4e99b77c9b2bbU);
}

static void keys_depend_on_order_and_length(void **state) {
    (void)state;
    assert_int_not_equal(mlpc_key_of_bytes("ab", 2), mlpc_key_of_bytes("ba", 2));
    assert_int_not_equal(mlpc_key_of_bytes("\0", 1), mlpc_key_of_bytes("\0", 2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_sequence_is_splitmix64),
        scratch_test(draws_are_even_and_in_range),
        scratch_test(keys_are_pinned),
        scratch_test(keys_depend_on_order_and_length),
    };
    return cmocka_run_group_tests_name("random", tests, NULL, NULL);
}
