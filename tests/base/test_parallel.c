#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/parallel.h"
#include "base/random.h"
#include "base/size.h"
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

enum { INDICES = 300, TEAM = 4 };

typedef struct coverage {
    int runs[INDICES];
    atomic_int inside[TEAM];
    int firsts[TEAM];
    atomic_int faults;
    bool nests;
} coverage;

static bool covers_once(mlpc_loop loop, bool nests);

static void cover(void *context, mlpc_indices range) {
    coverage *seen = context;
    seen->faults += range.first >= range.end || seen->inside[range.thread]++ != 0;
    seen->firsts[range.thread] += range.is_first;
    seen->faults += seen->firsts[range.thread] != 1;
    for (size_t index = range.first; index < range.end; index++) {
        seen->runs[index]++;
    }
    seen->faults += seen->nests && !covers_once((mlpc_loop){.threads = TEAM, .count = 9}, false);
    seen->inside[range.thread]--;
}

static bool covers_once(mlpc_loop loop, bool nests) {
    coverage seen = {.nests = nests};
    mlpc_parallel_loop(loop, cover, &seen);
    for (size_t index = 0; index < INDICES; index++) {
        seen.faults += seen.runs[index] != (index < loop.count);
    }
    for (int thread = loop.threads; thread < TEAM; thread++) {
        seen.faults += seen.firsts[thread];
    }
    return seen.faults == 0;
}

static void *run_random_loops(void *argument) {
    mlpc_random *random = argument;
    bool is_right = true;
    for (size_t round = 0; round < 3000; round++) {
        const mlpc_loop loop = {1 + (int)mlpc_random_below(random, TEAM),
                                mlpc_random_below(random, INDICES + 1),
                                mlpc_random_below(random, 9), round % 2 == 0};
        is_right &= covers_once(loop, round % 7 == 0);
        if (round % 100 == 0) {
            usleep(1000); /* the workers fall asleep */
        }
    }
    return is_right ? argument : NULL;
}

static void loops_cover_each_index_once_also_nested_and_side_by_side(void **state) {
    (void)state;
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, run_random_loops, &(mlpc_random){1}), 0);
    assert_non_null(run_random_loops(&(mlpc_random){2}));
    void *result;
    assert_int_equal(pthread_join(other, &result), 0);
    assert_non_null(result);
}

typedef struct stall {
    atomic_size_t done;
    atomic_size_t held; /* by the worker */
    pthread_t worker;
} stall;

/* The worker sits on its first range until the caller has done all the rest. */
static void stall_in_worker(void *context, mlpc_indices range) {
    stall *job = context;
    const size_t size = range.end - range.first;
    if (range.thread == 1) {
        job->worker = pthread_self();
        job->held += size;
    }
    while (job->held == 0 || (range.thread == 1 && job->done + job->held < INDICES)) {
        usleep(100);
    }
    job->done += range.thread == 0 ? size : 0;
}

static atomic_int frozen;

static void freeze(int signal) {
    (void)signal;
    for (frozen = 1; frozen == 1;) {
        poll(NULL, 0, 1);
    }
}

static void a_stalled_thread_keeps_only_what_it_has_begun(void **state) {
    (void)state;
    const mlpc_loop loop = {.threads = 2, .count = INDICES, .is_long = true};
    alarm(60);
    stall job = {0};
    mlpc_parallel_loop(loop, stall_in_worker, &job);
    assert_int_equal(job.held, INDICES / 4);

    /* One of the two signals that a worker takes stops it outside any loop. */
    void (*before)(int) = signal(SIGBUS, freeze);
    assert_int_equal(pthread_kill(job.worker, SIGBUS), 0);
    while (frozen == 0) {
        usleep(100);
    }
    assert_true(covers_once(loop, false));
    frozen = 0;
    signal(SIGBUS, before);
    alarm(0);
}

static int count_processors(void) {
    cpu_set_t allowed;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    return (int)mlpc_min((size_t)CPU_COUNT(&allowed), mlpc_own_quota().processors);
}

static void the_affinity_is_obeyed(void **state) {
    (void)state;
    cpu_set_t before;
    cpu_set_t one;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(setenv("OMP_NUM_THREADS", "2", 1), 0);
    assert_int_equal(mlpc_thread_count(0), 1);
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
}

static void the_flag_wins_over_the_environment(void **state) {
    (void)state;
    assert_int_equal(setenv("OMP_NUM_THREADS", "1", 1), 0);
    assert_int_equal(mlpc_thread_count(0), 1);
    assert_int_equal(mlpc_thread_count(7), 7);
    assert_int_equal(setenv("OMP_NUM_THREADS", "100000", 1), 0);
    assert_int_equal(mlpc_thread_count(0), count_processors());

    assert_int_equal(unsetenv("OMP_NUM_THREADS"), 0);
    const int usual = mlpc_thread_count(0);
    assert_in_range(usual, 1, count_processors());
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
        scratch_test(loops_cover_each_index_once_also_nested_and_side_by_side),
        scratch_test(a_stalled_thread_keeps_only_what_it_has_begun),
        scratch_test(the_affinity_is_obeyed),
        scratch_test(the_flag_wins_over_the_environment),
    };
    return cmocka_run_group_tests_name("parallel", tests, NULL, NULL);
}
