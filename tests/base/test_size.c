#include "base/size.h"
#include "tests/support/support.h"

static void arithmetic_is_exact_past_32_bits_and_saturates(void **state) {
    (void)state;
    assert_int_equal(mlpc_size_multiply(524289, 16384), 8589950976);
    assert_int_equal(mlpc_size_multiply((size_t)1 << 32, (size_t)1 << 32), SIZE_MAX);
    assert_int_equal(mlpc_size_add(SIZE_MAX - 2, 1), SIZE_MAX - 1);
    assert_int_equal(mlpc_size_add(SIZE_MAX - 2, 3), SIZE_MAX);
    assert_int_equal(mlpc_divide_up(SIZE_MAX, 2), (size_t)1 << 63);
    assert_int_equal(mlpc_round_up(0, 64), 0);
    assert_int_equal(mlpc_round_up(64, 64), 64);
    assert_int_equal(mlpc_round_up(65, 64), 128);
    assert_int_equal(mlpc_round_up(SIZE_MAX - 1, 64), SIZE_MAX);
}

static void sizes_are_read_as_people_write_them(void **state) {
    (void)state;
    static const struct {
        const char *text;
        size_t bytes;
    } cases[] = {
        {"1", 1073741824},      {".5", 536870912}, {"32MiB", 33554432}, {"32mib", 33554432},
        {"1.5 GB", 1500000000}, {"4096B", 4096},   {"64k", 65536},      {"2TB", 2000000000000},
    };
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        size_t bytes = 0;
        assert_true(mlpc_size_parse(cases[index].text, &bytes));
        assert_int_equal(bytes, cases[index].bytes);
    }
}

static void other_text_is_refused(void **state) {
    (void)state;
    static const char *const cases[] = {"",    "0",   "-1",    "0.5B",  "MiB",    ".",
                                        "nan", "inf", "1e999", "1,5GB", "1 mile", "99999TiB"};
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        size_t bytes;
        assert_false(mlpc_size_parse(cases[index], &bytes));
    }
}

static void sizes_are_shown_in_binary_units(void **state) {
    (void)state;
    assert_string_equal(mlpc_size_format(0).text, "0 B");
    assert_string_equal(mlpc_size_format(1023).text, "1023 B");
    assert_string_equal(mlpc_size_format(1024).text, "1.0 KiB");
    assert_string_equal(mlpc_size_format(269060552).text, "256.6 MiB");
    assert_string_equal(mlpc_size_format(SIZE_MAX).text, "16777216.0 TiB");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(arithmetic_is_exact_past_32_bits_and_saturates),
        scratch_test(sizes_are_read_as_people_write_them),
        scratch_test(other_text_is_refused),
        scratch_test(sizes_are_shown_in_binary_units),
    };
    return cmocka_run_group_tests_name("size", tests, NULL, NULL);
}
