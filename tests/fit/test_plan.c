#include "tests/support/mixture.h"

enum { NARROW = 576, WIDE = 4096 };
static const size_t GIB = (size_t)1 << 30;
static const mlpc_fitter DEFAULTS = {.threads = 2};

static void the_default_rank_follows_the_width_and_the_rows(void **state) {
    (void)state;
    for (size_t rows = 1; rows < 100000000; rows *= 3) {
        assert_in_range(mlpc_plan_fit(&DEFAULTS, rows, NARROW).rank, rows > 120000 ? 256 : 128,
                        rows < 29000 ? 128 : 256);
        assert_int_equal(mlpc_plan_fit(&DEFAULTS, rows, 20).rank, 20);
        const mlpc_fit_plan plan = mlpc_plan_fit(&DEFAULTS, rows, WIDE);
        assert_true(plan.region_rows < WIDE);
    }
    const mlpc_fit_plan some = mlpc_plan_fit(&DEFAULTS, 300000, WIDE);
    const mlpc_fit_plan many = mlpc_plan_fit(&DEFAULTS, 1100000, WIDE);
    assert_true(some.regions * some.rank * 2 * WIDE >= GIB);
    assert_true(many.regions * many.rank * 2 * WIDE >= 4 * GIB);
}

static void a_small_budget_gets_fewer_regions_and_a_lower_rank(void **state) {
    (void)state;
    enum { ROWS = 400 * 400, MIB = 1 << 20 };
    const size_t expected[][3] = {{0, 400, 256},
                                  {(size_t)64 * MIB, 400, 256},
                                  {(size_t)16 * MIB, 400, 144},
                                  {(size_t)4 * MIB, 100, 144},
                                  {1, 1, 128}};
    for (size_t index = 0; index < MLPC_COUNT(expected); index++) {
        const mlpc_fit_plan plan =
            mlpc_plan_fit(&(mlpc_fitter){.budget = expected[index][0]}, ROWS, NARROW);
        assert_int_equal(plan.regions, expected[index][1]);
        assert_int_equal(plan.rank, expected[index][2]);
        const mlpc_fitter later = {.budget = MIB,
                                   .near_regions = {plan.regions - plan.regions / 10}};
        assert_int_equal(mlpc_plan_fit(&later, ROWS, NARROW).regions, plan.regions);
    }
}

static void the_result_is_within_its_bound(void **state) {
    (void)state;
    enum { WIDTH = 70, ROWS = 1200 };
    const calls rows = draw_calls(&(mixture){WIDTH, 4, 3, 1}, ROWS, 1);
    const mlpc_fitter fitters[] = {make_fitter(4, 0), make_fitter(0, 9), make_fitter(60, 0)};
    for (const mlpc_fitter *fitter = fitters; fitter < fitters + MLPC_COUNT(fitters); fitter++) {
        mlpc_fit_summary summary;
        const mlpc_router router = fit_calls(fitter, rows, &summary).router;
        const size_t bytes =
            router.dimensions * (WIDTH + summary.regions) +
            summary.fitted * 2 * WIDTH * sizeof(float) +
            summary.directions * ((size_t)2 * WIDTH + MLPC_TRAIT_COUNT * sizeof(float));
        assert_in_range(mlpc_fit_result_bytes(fitter, ROWS, WIDTH), bytes, 2 * bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_default_rank_follows_the_width_and_the_rows),
        scratch_test(a_small_budget_gets_fewer_regions_and_a_lower_rank),
        scratch_test(the_result_is_within_its_bound),
    };
    return cmocka_run_group_tests_name("fit plan", tests, NULL, NULL);
}
