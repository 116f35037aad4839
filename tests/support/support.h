/* What every C test needs: cmocka, a scratch folder, and assertions on statuses and numbers. */
#ifndef MLPC_TESTS_SUPPORT_H
#define MLPC_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/files.h"
#include "base/random.h"

/* Each scratch test runs inside an empty folder of its own, with an empty pool and error. */
extern mlpc_pool test_pool;
extern mlpc_error test_error;
int scratch_enter(void **state);
int scratch_leave(void **state);
#define scratch_test(function)                                                                     \
    cmocka_unit_test_setup_teardown(function, scratch_enter, scratch_leave)

void write_text(const char *path, const char *text);
const char *read_text(const char *path);

/* Standard normal values, in the test's pool. */
float *random_floats(mlpc_random *random, size_t count);

/* These expect the call to have been given &test_error. */
#define assert_ok(call) check_status(call, MLPC_OK, "", __FILE__, __LINE__)
#define assert_fails(call, status, phrase) check_status(call, status, phrase, __FILE__, __LINE__)
void check_status(mlpc_status actual, mlpc_status expected, const char *phrase, const char *file,
                  int line);

/* Fails on NaN too. */
#define assert_close(actual, expected, limit)                                                      \
    check_close(actual, expected, limit, __FILE__, __LINE__)
void check_close(double actual, double expected, double limit, const char *file, int line);

#endif
