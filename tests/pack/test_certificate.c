/* The certificate's promise, on simulated documents whose calls are correlated. */
#include <math.h>

#include "base/random.h"
#include "base/statistics.h"
#include "pack/certificate.h"
#include "tests/support/support.h"

enum { CALLS = 50, MOST_DOCUMENTS = 400, TRIALS = 600 };
static const double ALPHA = 0.05;
static const double DELTA = 0.05;

typedef struct traffic {
    uint64_t seed;
    size_t documents;
    double correlation;
    double rates[MLPC_SHIFT_STEPS]; /* the true ones */
    mlpc_document_shares shares[MLPC_SHIFT_STEPS][MOST_DOCUMENTS];
} traffic;

/* A call takes its document's lot with a chance of √correlation, and else has one of its own. It
 * violates at every step whose rate is above its lot. Documents differ in how often they hit. */
static mlpc_status measure(void *context, size_t step, mlpc_held_out *documents,
                           mlpc_error *error) {
    (void)error;
    traffic *world = context;
    mlpc_random random = {world->seed};
    for (size_t document = 0; document < world->documents; document++) {
        const double shared = mlpc_random_uniform(&random);
        const size_t hits = 1 + mlpc_random_below(&random, CALLS);
        double violations = 0;
        for (size_t hit = 0; hit < hits; hit++) {
            const double own = mlpc_random_uniform(&random);
            const bool follows = mlpc_random_uniform(&random) < sqrt(world->correlation);
            violations += (follows ? shared : own) < world->rates[step];
        }
        world->shares[step][document] =
            (mlpc_document_shares){(double)hits / CALLS, violations / CALLS};
    }
    *documents = (mlpc_held_out){world->shares[step], world->documents};
    return MLPC_OK;
}

static mlpc_held_out sample(traffic *world) {
    mlpc_held_out documents;
    assert_ok(measure(world, 0, &documents, &test_error));
    return documents;
}

/* As if the calls were independent. */
static double pooled_p_value(mlpc_held_out documents) {
    double hits = 0;
    double violations = 0;
    for (size_t index = 0; index < documents.count; index++) {
        hits += CALLS * documents.items[index].hits;
        violations += CALLS * documents.items[index].violations;
    }
    return mlpc_binomial_cdf((size_t)lround(violations), (size_t)lround(hits), ALPHA);
}

static void it_is_seldom_false_where_pooling_often_is(void **state) {
    (void)state;
    static const double correlations[] = {0.1, 1};
    static traffic world = {.documents = 200, .rates = {0.051}};
    for (size_t index = 0; index < MLPC_COUNT(correlations); index++) {
        world.correlation = correlations[index];
        double ours = 0;
        double pooled = 0;
        for (world.seed = 0; world.seed < TRIALS; world.seed++) {
            const mlpc_held_out documents = sample(&world);
            ours += mlpc_violation_p_value(documents, ALPHA) <= DELTA;
            pooled += pooled_p_value(documents) <= DELTA;
        }
        assert_true(ours <= DELTA * TRIALS && pooled > 3 * DELTA * TRIALS);
    }
}

static void a_walk_over_many_steps_is_no_more_often_false(void **state) {
    (void)state;
    static traffic world = {.documents = MOST_DOCUMENTS,
                            .correlation = 0.5,
                            .rates = {0.002, 0.01, 0.03, 0.04, 0.051, 0.052, 0.053, 0.054, 0.055}};
    double certified = 0;
    double falsely = 0;
    for (world.seed = 0; world.seed < TRIALS; world.seed++) {
        mlpc_walk_end end;
        assert_ok(
            mlpc_walk_steps(&(mlpc_walk){ALPHA, DELTA, 0, measure, &world}, &end, &test_error));
        certified += end.certified;
        falsely += end.certified && world.rates[end.step] > ALPHA;
    }
    assert_true(certified > 0.95 * TRIALS && falsely <= DELTA * TRIALS);
}

/* Those are the held-out documents of 3,000. */
static void four_hundred_documents_bound_a_rate_within_twice_itself(void **state) {
    (void)state;
    static traffic world = {.documents = MOST_DOCUMENTS, .correlation = 0.02, .rates = {0.03}};
    for (world.seed = 0; world.seed < 20; world.seed++) {
        const mlpc_held_out documents = sample(&world);
        const double bound = mlpc_violation_bound(documents, 1, DELTA);
        assert_true(bound > 0.03 && bound < 0.06);
        assert_close(mlpc_violation_p_value(documents, bound), DELTA, 1e-6);
    }
}

static void the_walk_stops_at_its_first_failure(void **state) {
    (void)state;
    static traffic world = {.documents = MOST_DOCUMENTS, .rates = {0, 0.01, 0.02, 0.06}};
    mlpc_walk walk = {ALPHA, DELTA, 0, measure, &world};
    mlpc_walk_end end;
    assert_ok(mlpc_walk_steps(&walk, &end, &test_error));
    assert_true(end.certified && end.step == 2 && end.documents.items == world.shares[2]);
    walk.first_step = 3;
    assert_ok(mlpc_walk_steps(&walk, &end, &test_error));
    assert_true(!end.certified && end.step == 3);
    assert_true(mlpc_shift_at(0) < 0 && mlpc_shift_at(MLPC_SHIFT_STEPS - 1) == 0);
}

/* No test can do with fewer than the exact binomial one, which takes 59 and 299. */
static void the_documents_that_it_takes(void **state) {
    (void)state;
    const mlpc_held_out clean = {&(mlpc_document_shares){1, 0}, 1};
    assert_in_range(ceil(mlpc_scale_to_certify(clean, 0.05, DELTA)), 59, 62);
    assert_in_range(ceil(mlpc_scale_to_certify(clean, 0.01, DELTA)), 299, 314);
    const mlpc_held_out at_the_limit = {&(mlpc_document_shares){0.5, 0.026}, 1};
    assert_true(isinf(mlpc_scale_to_certify(at_the_limit, 0.05, DELTA)));
    assert_close(mlpc_violation_bound((mlpc_held_out){0}, 1, DELTA), 1, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_seldom_false_where_pooling_often_is),
        cmocka_unit_test(a_walk_over_many_steps_is_no_more_often_false),
        cmocka_unit_test(four_hundred_documents_bound_a_rate_within_twice_itself),
        cmocka_unit_test(the_walk_stops_at_its_first_failure),
        cmocka_unit_test(the_documents_that_it_takes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
