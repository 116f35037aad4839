/* The certificate's promise, on simulated documents whose calls are correlated. */
#include <math.h>

#include "base/random.h"
#include "base/statistics.h"
#include "pack/certificate.h"
#include "tests/support/support.h"

enum { CALLS = 200, TRIALS = 2000 };
static const double ALPHA = 0.05;
static const double DELTA = 0.05;
static const double CORRELATION = 0.1;

typedef struct traffic {
    uint64_t seed;
    size_t documents;
    double rates[MLPC_SHIFT_STEPS]; /* the true ones */
    bool pools_calls;               /* the mistake that drawing avoids */
} traffic;

/* A call takes its document's lot with a chance of √correlation, and else has one of its own. It
 * violates at every step whose rate is above its lot. */
static double lot_of(uint64_t key, size_t call) {
    mlpc_random own = {mlpc_key_extend(key, call + 1)};
    mlpc_random shared = {mlpc_key_extend(key, 0) + 1};
    return mlpc_random_uniform(mlpc_random_uniform(&own) < sqrt(CORRELATION) ? &shared : &own);
}

static mlpc_status draw(void *context, size_t step, mlpc_draws *draws, mlpc_error *error) {
    (void)error;
    const traffic *world = context;
    *draws = (mlpc_draws){0};
    for (size_t document = 0; document < world->documents; document++) {
        const uint64_t key = mlpc_key_extend(mlpc_key_extend(0, world->seed), document);
        const size_t first = world->pools_calls ? 0 : mlpc_draw_call(key, CALLS);
        for (size_t call = first; call < (world->pools_calls ? CALLS : first + 1); call++) {
            draws->hits++;
            draws->violations += lot_of(key, call) < world->rates[step];
        }
    }
    return MLPC_OK;
}

typedef struct outcome {
    double certified;
    double falsely;
} outcome;

static outcome simulate(traffic world, size_t first_step, size_t trials) {
    outcome shares = {0};
    for (world.seed = 0; world.seed < trials; world.seed++) {
        mlpc_walk_end end;
        assert_ok(mlpc_walk_steps(&(mlpc_walk){ALPHA, DELTA, first_step, draw, &world}, &end,
                                  &test_error));
        shares.certified += end.certified / (double)trials;
        shares.falsely += (end.certified && world.rates[end.step] > ALPHA) / (double)trials;
    }
    return shares;
}

static void it_is_seldom_false_where_pooling_often_is(void **state) {
    (void)state;
    traffic world = {.documents = 200, .rates = {[MLPC_SHIFT_STEPS - 1] = 0.051}};
    const outcome drawn = simulate(world, MLPC_SHIFT_STEPS - 1, TRIALS);
    assert_true(drawn.falsely > 0 && drawn.falsely <= DELTA);
    world.pools_calls = true;
    assert_true(simulate(world, MLPC_SHIFT_STEPS - 1, TRIALS / 10).falsely > 3 * DELTA);
}

static void a_walk_over_many_steps_is_no_more_often_false(void **state) {
    (void)state;
    const traffic world = {.documents = 500,
                           .rates = {0.01, 0.02, 0.03, 0.04, 0.051, 0.052, 0.053, 0.054, 0.055}};
    const outcome shares = simulate(world, 0, TRIALS);
    assert_true(shares.certified > 0.95 && shares.falsely > 0 && shares.falsely <= DELTA);
}

static void the_default_bound_is_seldom_below_the_truth(void **state) {
    (void)state;
    traffic world = {.documents = 200, .rates = {0.051}};
    size_t wrong = 0;
    for (world.seed = 0; world.seed < TRIALS; world.seed++) {
        mlpc_draws draws;
        assert_ok(draw(&world, 0, &draws, &test_error));
        wrong += mlpc_rate_upper_bound(draws.violations, draws.hits, DELTA) < world.rates[0];
    }
    assert_true(wrong > 0 && (double)wrong <= DELTA * TRIALS);
}

static void half_the_rate_is_certified_from_a_thousand_hits(void **state) {
    (void)state;
    const traffic world = {.documents = 1000, .rates = {[MLPC_SHIFT_STEPS - 1] = ALPHA / 2}};
    assert_true(simulate(world, MLPC_SHIFT_STEPS - 1, TRIALS).certified >= 0.9);
}

static mlpc_status draw_listed(void *context, size_t step, mlpc_draws *draws, mlpc_error *error) {
    (void)error;
    *draws = (mlpc_draws){1000, ((const size_t *)context)[step]};
    return MLPC_OK;
}

static void the_walk_stops_at_its_first_failure(void **state) {
    (void)state;
    size_t violations[MLPC_SHIFT_STEPS] = {10, 20, 30, 45, 60, 0, 0, 0, 0};
    mlpc_walk walk = {ALPHA, DELTA, 0, draw_listed, violations};
    mlpc_walk_end end;
    assert_ok(mlpc_walk_steps(&walk, &end, &test_error));
    assert_true(end.certified && end.step == 2 && end.draws.violations == 30);
    walk.first_step = 3;
    assert_ok(mlpc_walk_steps(&walk, &end, &test_error));
    assert_true(!end.certified && end.step == 3 && end.draws.violations == 45);
    assert_true(mlpc_shift_at(0) < 0 && mlpc_shift_at(MLPC_SHIFT_STEPS - 1) == 0);
}

static void the_hits_that_it_takes(void **state) {
    (void)state;
    assert_int_equal(mlpc_hits_to_certify(0, 0.05, DELTA), 59);
    assert_int_equal(mlpc_hits_to_certify(0, 0.01, DELTA), 299);
    assert_int_equal(mlpc_hits_to_certify(0, 0.001, DELTA), 2995);
    assert_int_equal(mlpc_hits_to_certify(0.05, 0.05, DELTA), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_seldom_false_where_pooling_often_is),
        cmocka_unit_test(a_walk_over_many_steps_is_no_more_often_false),
        cmocka_unit_test(the_default_bound_is_seldom_below_the_truth),
        cmocka_unit_test(half_the_rate_is_certified_from_a_thousand_hits),
        cmocka_unit_test(the_walk_stops_at_its_first_failure),
        cmocka_unit_test(the_hits_that_it_takes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
