#include "tests/support/support.h"

static char released[4];
static size_t released_count;

static void record_release(void *letter) {
    released[released_count++] = *(char *)letter;
}

static void memory_is_zeroed_and_aligned(void **state) {
    (void)state;
    static const char zeros[200];
    for (size_t size = 0; size < sizeof zeros; size += 33) {
        const char *bytes = MLPC_NEW(&test_pool, char, size);
        assert_non_null(bytes);
        assert_int_equal((uintptr_t)bytes % 64, 0);
        assert_memory_equal(bytes, zeros, size);
    }
    assert_ok(mlpc_pool_check(&test_pool, &test_error));
}

static void an_overflow_marks_the_pool_until_it_is_cleared(void **state) {
    (void)state;
    assert_null(MLPC_NEW(&test_pool, uint64_t, (size_t)1 << 61));
    assert_string_equal(mlpc_pool_format(&test_pool, "layer_%02d", 7), "layer_07");
    assert_fails(mlpc_pool_check(&test_pool, &test_error), MLPC_ERROR_MEMORY, "out of memory");
    mlpc_pool_clear(&test_pool);
    assert_ok(mlpc_pool_check(&test_pool, &test_error));
}

static void resources_are_released_once_and_newest_first(void **state) {
    (void)state;
    char letters[] = "abc";
    for (size_t index = 0; index < 3; index++) {
        assert_ptr_equal(mlpc_pool_adopt(&test_pool, letters + index, record_release),
                         letters + index);
    }
    assert_null(mlpc_pool_adopt(&test_pool, NULL, record_release));
    assert_true(test_pool.failed);
    mlpc_pool_clear(&test_pool);
    mlpc_pool_clear(&test_pool);
    assert_string_equal(released, "cba");
}

/* The sanitizer build is what would catch a fault here. */
static void a_pool_may_live_in_its_own_memory(void **state) {
    (void)state;
    mlpc_pool first = {0};
    mlpc_pool *moved = MLPC_NEW(&first, mlpc_pool, 1);
    assert_non_null(moved);
    *moved = first;
    assert_non_null(MLPC_NEW(moved, char, 10));
    mlpc_pool_clear(moved);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(memory_is_zeroed_and_aligned),
        scratch_test(an_overflow_marks_the_pool_until_it_is_cleared),
        scratch_test(resources_are_released_once_and_newest_first),
        scratch_test(a_pool_may_live_in_its_own_memory),
    };
    return cmocka_run_group_tests_name("pool", tests, NULL, NULL);
}
