/* Calibration's choice, on hits whose error is their estimate times noise. */
#include <float.h>
#include <math.h>

#include "pack/threshold.h"
#include "tests/support/support.h"

enum { FRESH = 20000, DOCUMENTS = 40 };
static const double TARGET = 0.05;

/* With a τ of 1 and a threshold of 0, about a fifth violate. There is room for 100 more. */
static mlpc_hits draw_hits(size_t count, uint64_t seed) {
    mlpc_random random = {seed};
    mlpc_hits hits = {MLPC_NEW(&test_pool, mlpc_hit, count + 100), count, DOCUMENTS, 0};
    const float *noise = random_floats(&random, count);
    for (size_t index = 0; index < count; index++) {
        const float estimate = -2 * (float)mlpc_random_uniform(&random);
        hits.items[index] = (mlpc_hit){estimate, expf(estimate + noise[index]), false};
    }
    return hits;
}

static mlpc_gate_setting calibrate(mlpc_hits hits, double target, double highest_tau) {
    mlpc_gate_setting setting = {.tau = 1, .threshold = 0};
    mlpc_meet_violation_target(hits, target, highest_tau, &setting);
    return setting;
}

static double violation_rate(mlpc_hits hits, mlpc_gate_setting setting) {
    double passed = 0;
    double violations = 0;
    for (const mlpc_hit *hit = hits.items; hit < hits.items + hits.count; hit++) {
        passed += hit->estimate <= setting.threshold;
        violations += hit->estimate <= setting.threshold && hit->error > setting.tau;
    }
    return passed > 0 ? violations / passed : 0;
}

static void new_hits_keep_the_target_from_few_hits_or_many(void **state) {
    (void)state;
    static const size_t sizes[] = {100, 600, 5000};
    const mlpc_hits fresh = draw_hits(FRESH, 0);
    assert_true(violation_rate(fresh, (mlpc_gate_setting){.tau = 1}) > 2 * TARGET);
    for (size_t size = 0; size < MLPC_COUNT(sizes); size++) {
        for (size_t may_rise = 0; may_rise < 2; may_rise++) {
            enum { TRIALS = 30 };
            double mean = 0;
            for (uint64_t seed = 1; seed <= TRIALS; seed++) {
                const mlpc_gate_setting setting =
                    calibrate(draw_hits(sizes[size], seed), TARGET, may_rise ? 100 : 0);
                assert_true(may_rise ? setting.threshold == 0 && setting.hits == sizes[size]
                                     : setting.tau == 1);
                assert_true(violation_rate(fresh, setting) <= 2 * TARGET);
                mean += violation_rate(fresh, setting) / TRIALS;
            }
            assert_true(mean <= 0.9 * TARGET);
            assert_true(mean >= (size > 0 && !may_rise ? 0.5 : 0.1) * TARGET);
        }
    }
}

static void a_free_tau_holds_when_only_the_least_sure_hits_are_left(void **state) {
    (void)state;
    mlpc_hits shifted = draw_hits(FRESH, 0);
    size_t kept = 0;
    for (size_t index = 0; index < FRESH; index++) {
        shifted.items[kept] = shifted.items[index];
        kept += shifted.items[index].estimate > -0.5F;
    }
    shifted.count = kept;
    const double rate = violation_rate(shifted, calibrate(draw_hits(5000, 1), TARGET, 100));
    assert_true(rate <= TARGET && rate >= 0.4 * TARGET);

    mlpc_hits with_prompt = draw_hits(10000, 1);
    with_prompt.generated = 5000;
    for (size_t index = with_prompt.generated; index < with_prompt.count; index++) {
        with_prompt.items[index] = (mlpc_hit){-3, 0, false};
    }
    assert_true(violation_rate(shifted, calibrate(with_prompt, TARGET, 100)) <= TARGET);
}

static void tau_stops_at_its_cap_and_never_falls(void **state) {
    (void)state;
    const mlpc_gate_setting capped = calibrate(draw_hits(2000, 1), TARGET, 1.2);
    assert_true(capped.tau == 1.2 && capped.threshold < 0);
    static const double loose[] = {0.6, 1};
    for (size_t index = 0; index < MLPC_COUNT(loose); index++) {
        const mlpc_gate_setting kept = calibrate(draw_hits(2000, 1), loose[index], 100);
        assert_true(kept.tau == 1 && kept.threshold == 0 && kept.violations > 200);
    }
}

static void a_violation_in_the_prefix_counts_for_every_document(void **state) {
    (void)state;
    mlpc_hits hits = draw_hits(600, 1);
    for (size_t index = 0; index < hits.count; index++) {
        hits.items[index].error = 0.5F;
    }
    hits.items[hits.count++] = (mlpc_hit){-0.5F, 2, true};
    const mlpc_gate_setting setting = calibrate(hits, TARGET, 0);
    assert_true(setting.threshold < -0.5F && setting.threshold > -0.6F);
}

static void good_hits_in_the_prefix_excuse_no_others(void **state) {
    (void)state;
    mlpc_hits hits = draw_hits(2000, 1);
    const size_t alone = calibrate(hits, 2 * TARGET, 0).hits;
    assert_in_range(alone, 200, 1800);
    for (size_t index = 0; index < 100; index++) {
        hits.items[hits.count++] = (mlpc_hit){-3, 0, true};
    }
    assert_int_equal(calibrate(hits, 2 * TARGET, 0).hits, alone + 100);
}

static void a_handful_of_hits_promises_nothing(void **state) {
    (void)state;
    for (size_t count = 0; count < 20; count += 19) {
        const mlpc_gate_setting setting = calibrate(draw_hits(count, 1), TARGET, 100);
        assert_true(setting.threshold == -FLT_MAX && setting.hits == 0 && setting.tau == 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(new_hits_keep_the_target_from_few_hits_or_many),
        scratch_test(a_free_tau_holds_when_only_the_least_sure_hits_are_left),
        scratch_test(tau_stops_at_its_cap_and_never_falls),
        scratch_test(a_violation_in_the_prefix_counts_for_every_document),
        scratch_test(good_hits_in_the_prefix_excuse_no_others),
        scratch_test(a_handful_of_hits_promises_nothing),
    };
    return cmocka_run_group_tests_name("threshold", tests, NULL, NULL);
}
