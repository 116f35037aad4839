#include "base/buffer.h"
#include "tests/support/support.h"

static void text_stays_terminated(void **state) {
    (void)state;
    mlpc_buffer buffer = {0};
    mlpc_buffer_append(&buffer, "layers", 5);
    mlpc_buffer_format(&buffer, " %d", 12);
    mlpc_buffer_append(&buffer, NULL, 0);
    mlpc_buffer_truncate(&buffer, 99);
    assert_string_equal(buffer.data, "layer 12");
    mlpc_buffer_truncate(&buffer, 3);
    assert_string_equal(buffer.data, "lay");
    assert_int_equal(buffer.size, 3);
    mlpc_buffer_free(&buffer);
    assert_null(buffer.data);
}

static void growth_doubles_and_keeps_the_bytes(void **state) {
    (void)state;
    enum { COUNT = 10000 };
    mlpc_buffer buffer = {0};
    size_t growths = 0;
    for (uint32_t value = 0; value < COUNT; value++) {
        const size_t capacity = buffer.capacity;
        mlpc_buffer_append(&buffer, &value, sizeof value);
        growths += buffer.capacity != capacity;
    }
    assert_in_range(growths, 1, 16);
    const uint32_t *values = mlpc_buffer_finish(&buffer, &test_pool);
    assert_int_equal(buffer.size, 0);
    for (uint32_t value = 0; value < COUNT; value++) {
        assert_int_equal(values[value], value);
    }
}

static void an_empty_buffer_finishes_as_an_empty_string(void **state) {
    (void)state;
    mlpc_buffer buffer = {0};
    assert_string_equal(mlpc_buffer_finish(&buffer, &test_pool), "");
}

static void a_failure_sticks_and_passes_to_the_pool(void **state) {
    (void)state;
    mlpc_buffer buffer = {0};
    mlpc_buffer_append(&buffer, "a", 1);
    assert_null(mlpc_buffer_extend(&buffer, SIZE_MAX));
    mlpc_buffer_append(&buffer, "b", 1);
    assert_string_equal(buffer.data, "a");
    assert_fails(mlpc_buffer_check(&buffer, &test_error), MLPC_ERROR_MEMORY, "out of memory");
    assert_null(mlpc_buffer_finish(&buffer, &test_pool));
    assert_true(test_pool.failed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(text_stays_terminated),
        scratch_test(growth_doubles_and_keeps_the_bytes),
        scratch_test(an_empty_buffer_finishes_as_an_empty_string),
        scratch_test(a_failure_sticks_and_passes_to_the_pool),
    };
    return cmocka_run_group_tests_name("buffer", tests, NULL, NULL);
}
