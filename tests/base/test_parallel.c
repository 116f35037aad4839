#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/parallel.h"
#include "tests/support/support.h"

enum { JOBS = 200, FIRST_FAILURE = 17 };

typedef struct tally {
    bool fails;
    atomic_int runs[JOBS];
    atomic_int held; /* resources in the jobs' pools */
    atomic_int dirty_starts;
} tally;

static void let_go(void *resource) {
    ((tally *)resource)->held--;
}

static mlpc_status count_run(void *context, size_t index, mlpc_pool *scratch, mlpc_error *error) {
    tally *counts = context;
    counts->runs[index]++;
    counts->dirty_starts += scratch->newest != NULL;
    counts->held++;
    mlpc_pool_adopt(scratch, counts, let_go);
    if (counts->fails && index == FIRST_FAILURE) {
        usleep(20000); /* so that a later job fails sooner */
        return mlpc_fail(error, MLPC_ERROR_IO, "job %zu is 100%% broken", index);
    }
    MLPC_FAIL_IF(counts->fails && index > FIRST_FAILURE, error, MLPC_ERROR_INPUT, "a later job");
    return MLPC_OK;
}

static void each_job_runs_once_in_a_pool_of_its_own(void **state) {
    (void)state;
    for (int threads = 1; threads <= 3; threads++) {
        tally counts = {0};
        assert_ok(mlpc_parallel(threads, 0, count_run, &counts, &test_error));
        assert_ok(mlpc_parallel(threads, JOBS, count_run, &counts, &test_error));
        for (size_t index = 0; index < JOBS; index++) {
            assert_int_equal(counts.runs[index], 1);
        }
        assert_int_equal(counts.held, 0);
        assert_int_equal(counts.dirty_starts, 0);
    }
}

static void the_lowest_failure_is_reported_and_later_jobs_are_skipped(void **state) {
    (void)state;
    for (int threads = 1; threads <= 3; threads++) {
        tally counts = {.fails = true};
        assert_fails(mlpc_parallel(threads, JOBS, count_run, &counts, &test_error), MLPC_ERROR_IO,
                     "job 17 is 100% broken");
        assert_int_equal(counts.runs[JOBS - 1], 0);
        assert_int_equal(mlpc_parallel(threads, JOBS, count_run, &counts, NULL), MLPC_ERROR_IO);
        assert_int_equal(counts.held, 0);
    }
}

static void the_flag_wins_over_the_environment(void **state) {
    (void)state;
    assert_int_equal(setenv("OMP_NUM_THREADS", "1", 1), 0);
    assert_int_equal(mlpc_thread_count(0), 1);
    assert_int_equal(mlpc_thread_count(7), 7);
    assert_int_equal(setenv("OMP_NUM_THREADS", "100000", 1), 0);
    assert_int_equal(mlpc_thread_count(0), omp_get_num_procs());

    assert_int_equal(unsetenv("OMP_NUM_THREADS"), 0);
    const int usual = mlpc_thread_count(0);
    assert_in_range(usual, 1, omp_get_num_procs());
    static const char *const unusable[] = {"", "0", "many"};
    for (size_t index = 0; index < MLPC_COUNT(unusable); index++) {
        assert_int_equal(setenv("OMP_NUM_THREADS", unusable[index], 1), 0);
        assert_int_equal(mlpc_thread_count(0), usual);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(each_job_runs_once_in_a_pool_of_its_own),
        scratch_test(the_lowest_failure_is_reported_and_later_jobs_are_skipped),
        scratch_test(the_flag_wins_over_the_environment),
    };
    return cmocka_run_group_tests_name("parallel", tests, NULL, NULL);
}
