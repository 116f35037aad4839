/* The governor, on a simulated clock. */
#include "base/size.h"
#include "runtime/governor.h"
#include "tests/support/support.h"

enum { CALLS = 200000 };

/* In microseconds. */
typedef struct machine {
    double reading; /* an MLP's weights */
    double row;
    double lookup;
    double hit_rate;
} machine;

typedef struct outcome {
    double speedup;
    double looked_up; /* the share of the calls */
} outcome;

static double mlp_seconds(machine costs, size_t rows) {
    return rows > 0 ? 1e-6 * (costs.reading + costs.row * (double)rows) : 0;
}

/* Times vary by a fifth, and now and then the machine stalls. */
static outcome simulate(mlpc_governor *governor, machine costs, size_t rows) {
    mlpc_random random = {rows};
    double now = 0;
    size_t looked_up = 0;
    for (size_t index = 0; index < CALLS; index++) {
        if (!mlpc_governor_allows(governor, rows, now)) {
            now += mlp_seconds(costs, rows);
            continue;
        }
        mlpc_timed_call call = {.rows = rows, .other_seconds = 1e-6 * costs.lookup * (double)rows};
        for (size_t row = 0; row < rows; row++) {
            call.mlp_rows += mlpc_random_uniform(&random) >= costs.hit_rate;
        }
        call.mlp_seconds = mlp_seconds(costs, call.mlp_rows);
        now += call.mlp_seconds + call.other_seconds;
        call.mlp_seconds *= 0.8 + 0.4 * mlpc_random_uniform(&random);
        call.other_seconds += index % 5000 == 4999 ? 0.2 : 0;
        mlpc_governor_learn(governor, call, now);
        looked_up++;
    }
    return (outcome){CALLS * mlp_seconds(costs, rows) / now, mlpc_ratio(looked_up, CALLS)};
}

static void lookups_that_win_are_never_paused(void **state) {
    (void)state;
    const machine cases[] = {{100, 20, 6, 0.5}, {3000, 300, 20, 0.3}, {200, 1, 6, 0.97}};
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        const outcome found = simulate(&(mlpc_governor){0}, cases[index], 16);
        assert_true(found.speedup > 1.05);
        assert_close(found.looked_up, 1, 0);
    }
}

static void lookups_that_lose_cost_about_a_hundredth(void **state) {
    (void)state;
    const machine cases[] = {{100, 20, 6, 0}, {200, 4, 6, 0.5}, {200, 20, 60, 0.5}};
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        const outcome found = simulate(&(mlpc_governor){0}, cases[index], 16);
        assert_true(found.speedup >= 0.98 && found.speedup < 1);
        assert_true(found.looked_up > 0 && found.looked_up < 0.1);
    }
}

static void each_size_of_batch_is_judged_by_itself(void **state) {
    (void)state;
    mlpc_governor governor = {0};
    simulate(&governor, (machine){100, 20, 6, 0}, 4);
    assert_false(mlpc_governor_allows(&governor, 3, 1));
    assert_true(mlpc_governor_allows(&governor, 5, 1));
    assert_true(mlpc_governor_allows(&governor, 4, 1e6));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lookups_that_win_are_never_paused),
        cmocka_unit_test(lookups_that_lose_cost_about_a_hundredth),
        cmocka_unit_test(each_size_of_batch_is_judged_by_itself),
    };
    return cmocka_run_group_tests_name("governor", tests, NULL, NULL);
}
