#include <errno.h>
#include <string.h>

#include "tests/support/support.h"

static mlpc_status require_even(int number) {
    MLPC_FAIL_IF(number % 2 != 0, &test_error, MLPC_ERROR_USAGE, "%d is odd", number);
    return MLPC_OK;
}

static mlpc_status require_both_even(int first, int second) {
    MLPC_TRY(require_even(first));
    return require_even(second);
}

static void the_first_failure_travels_up(void **state) {
    (void)state;
    assert_ok(require_both_even(2, 4));
    assert_fails(require_both_even(3, 5), MLPC_ERROR_USAGE, "3 is odd");
    assert_int_equal(test_error.status, MLPC_ERROR_USAGE);
}

static void context_goes_around_the_message(void **state) {
    (void)state;
    mlpc_error_set(&test_error, MLPC_ERROR_INPUT, "100%% wrong");
    mlpc_error_prepend(&test_error, "layer %d: ", 3);
    mlpc_error_append(&test_error, "; try %s", "again");
    assert_string_equal(test_error.message, "layer 3: 100% wrong; try again");
    assert_int_equal(test_error.status, MLPC_ERROR_INPUT);
}

static void long_messages_are_cut(void **state) {
    (void)state;
    mlpc_error_set(&test_error, MLPC_ERROR_INPUT, "%5000s", "");
    mlpc_error_prepend(&test_error, "head");
    mlpc_error_append(&test_error, "tail");
    assert_int_equal(strlen(test_error.message), sizeof test_error.message - 1);
    assert_memory_equal(test_error.message, "head ", 5);
}

static void errno_chooses_the_status_and_the_remedy(void **state) {
    (void)state;
    static const struct {
        int code;
        mlpc_status status;
        const char *phrase;
    } cases[] = {
        {ENOENT, MLPC_ERROR_INPUT, "check the path"},
        {EACCES, MLPC_ERROR_INPUT, "check its permissions"},
        {ENOSPC, MLPC_ERROR_IO, "free some space"},
        {ENOMEM, MLPC_ERROR_MEMORY, "table: cannot read: "},
        {EIO, MLPC_ERROR_IO, "table: cannot read: "},
        {0, MLPC_ERROR_IO, "table: cannot read: "},
    };
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        errno = cases[index].code;
        assert_fails(mlpc_fail_errno(&test_error, "table", "read"), cases[index].status,
                     cases[index].phrase);
    }
}

static void the_error_may_be_null(void **state) {
    (void)state;
    assert_int_equal(mlpc_fail(NULL, MLPC_ERROR_IO, "lost"), MLPC_ERROR_IO);
    mlpc_error_prepend(NULL, "lost");
    mlpc_error_append(NULL, "lost");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_first_failure_travels_up),
        scratch_test(context_goes_around_the_message),
        scratch_test(long_messages_are_cut),
        scratch_test(errno_chooses_the_status_and_the_remedy),
        scratch_test(the_error_may_be_null),
    };
    return cmocka_run_group_tests_name("error", tests, NULL, NULL);
}
