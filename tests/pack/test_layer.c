/* A fitted mixture, packed and written. */
#include <math.h>
#include <sys/stat.h>

#include "pack/core.h"
#include "tests/support/mixture.h"

enum { WIDTH = 37, CLUSTERS = 6, TUNE_ROWS = 1500, AMPLE = 1 << 20 };
static const mixture MIXTURE = {WIDTH, CLUSTERS, 7, 0.05F};
/* The noise alone gives errors of about 0.0008. */
static const double TAU = 0.003;

static mlpc_fit_part fit_mixture(size_t tune_rows) {
    const mlpc_fitter fitter = make_fitter((size_t)2 * CLUSTERS, 18);
    mlpc_fit_part fit = fit_calls(&fitter, draw_calls(&MIXTURE, 9000, 1), NULL);
    fit.tune = as_samples(draw_calls(&MIXTURE, tune_rows, 2));
    return fit;
}

static mlpc_packer make_packer(double tau, size_t budget) {
    const mlpc_fitter fitter = make_fitter(0, 0);
    return (mlpc_packer){.kernels = fitter.kernels,
                         .algebra = fitter.algebra,
                         .threads = 1,
                         .tau = tau,
                         .violation_target = 0.05,
                         .budget = budget};
}

static mlpc_table_layer pack_layer(const mlpc_fit_layer *fit, mlpc_packer packer) {
    mlpc_table_layer table;
    assert_ok(mlpc_pack_layer(&test_pool, &packer, fit, &table, &test_error));
    mlpc_table_config config = {.name = "table"};
    assert_ok(mlpc_table_layer_write(".", &config, &table, &test_error));
    return table;
}

static mlpc_table_layer pack(const mlpc_fit_part *fit, mlpc_packer packer) {
    return pack_layer(&(mlpc_fit_layer){1, {*fit}}, packer);
}

static size_t size_on_disk(const char *name) {
    struct stat facts;
    assert_int_equal(stat(mlpc_table_layer_path("table", 0, name).text, &facts), 0);
    return (size_t)facts.st_size;
}

static void trials_measure_each_truncated_predictor(void **state) {
    (void)state;
    const mlpc_fit_part fit = fit_mixture(600);
    const mlpc_packer packer = make_packer(TAU, AMPLE);
    mlpc_tune_row *trials;
    assert_ok(mlpc_try_predictors(&test_pool, &packer, &fit, &trials, &test_error));
    for (size_t row = 0; row < fit.tune.count; row++) {
        mlpc_predictor *predictor = &fit.predictors[trials[row].route.region];
        const mlpc_predictor whole = *predictor;
        for (size_t step = 0; step < mlpc_ladder_length(&whole); step++) {
            predictor->rank = mlpc_ladder_rank(&whole, step);
            const double expected = predict(&fit.router, fit.predictors, &fit.tune, row).error;
            assert_close(trials[row].errors[step], expected, 1e-4 * expected);
        }
    }
}

/* The budgets include each one that the predictors just bought would fill to the byte. */
static void the_files_never_pass_the_budget(void **state) {
    (void)state;
    const mlpc_fit_part fit = fit_mixture(TUNE_ROWS);
    const size_t overhead = mlpc_part_overhead(fit.router.region_count);
    const size_t ample = pack(&fit, make_packer(TAU, AMPLE)).manifest.parts->tune_hits;
    size_t hits = 0;
    for (size_t room = mlpc_predictor_cost(WIDTH, WIDTH, 1); room < 30000; room += room / 4) {
        size_t budget = overhead + room;
        for (size_t round = 0; round < 2 && budget > overhead; round++) {
            const mlpc_table_layer table = pack(&fit, make_packer(TAU, budget));
            const size_t bytes = size_on_disk(MLPC_PAYLOAD_NAME) + size_on_disk(MLPC_CONTROL_NAME);
            assert_in_range(bytes, 1, budget);
            assert_int_equal(mlpc_manifest_bytes(&table.manifest), bytes);
            hits = table.manifest.parts->tune_hits;
            budget = overhead;
            for (size_t region = 0; region < fit.router.region_count; region++) {
                budget += mlpc_predictor_cost(WIDTH, WIDTH, table.parts->predictors[region].rank);
            }
        }
    }
    assert_int_equal(hits, ample);
}

static void fresh_rows_hit_within_tau_at_no_more_rank_than_they_need(void **state) {
    (void)state;
    const mlpc_fit_part fit = fit_mixture(TUNE_ROWS);
    const mlpc_table_part table = pack(&fit, make_packer(TAU, AMPLE)).parts[MLPC_OTHER];
    assert_in_range(table.record.directions, MIXTURE.rank * table.record.predictors,
                    12 * table.record.predictors);
    const mlpc_samples fresh = as_samples(draw_calls(&MIXTURE, 2000, 3));
    double hits = 0;
    double violations = 0;
    for (size_t row = 0; row < fresh.count; row++) {
        const prediction result = predict(&table.router, table.predictors, &fresh, row);
        if (result.supported && mlpc_gate_estimate(&table.gate, result.route.region,
                                                   result.features) <= *table.gate.threshold) {
            hits++;
            violations += !(result.error <= TAU);
        }
    }
    assert_close(hits / (double)fresh.count, 1, 0.1);
    assert_close(violations / hits, 0, 0.06);
}

/* Whichever router has rows that can hit gets the bytes. */
static void the_routers_share_the_budget_by_their_hits(void **state) {
    (void)state;
    const mlpc_fit_part busy = fit_mixture(TUNE_ROWS);
    const size_t budget = 2 * mlpc_part_overhead(busy.router.region_count) + 6000;
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        mlpc_fit_layer fit = {MLPC_PART_COUNT, {busy, busy}};
        fit.parts[1 - part].tune.count = TUNE_ROWS / 20;
        const mlpc_manifest manifest = pack_layer(&fit, make_packer(TAU, budget)).manifest;
        assert_in_range(size_on_disk(MLPC_PAYLOAD_NAME) + size_on_disk(MLPC_CONTROL_NAME), 1,
                        budget);
        assert_true(manifest.parts[part].directions > 4 * manifest.parts[1 - part].directions);
    }
}

static void a_layer_that_cannot_hit_stores_no_predictor(void **state) {
    (void)state;
    mlpc_fit_part fit = fit_mixture(TUNE_ROWS);
    assert_int_equal(pack(&fit, make_packer(1e-6, AMPLE)).manifest.parts->predictors, 0);
    for (fit.tune.count = 0; fit.tune.count < 3; fit.tune.count++) {
        assert_int_equal(pack(&fit, make_packer(TAU, AMPLE)).manifest.parts->predictors, 0);
    }
}

static void a_tune_row_that_is_not_finite_is_named(void **state) {
    (void)state;
    mlpc_fit_part fit = fit_mixture(0);
    const calls rows = draw_calls(&MIXTURE, 100, 2);
    rows.inputs[(size_t)42 * WIDTH] = NAN;
    fit.tune = as_samples(rows);
    const mlpc_packer packer = make_packer(TAU, AMPLE);
    mlpc_table_layer table;
    assert_fails(
        mlpc_pack_layer(&test_pool, &packer, &(mlpc_fit_layer){1, {fit}}, &table, &test_error),
        MLPC_ERROR_INPUT, "row 42 ");
}

static void the_bytes_do_not_depend_on_the_threads(void **state) {
    (void)state;
    const mlpc_fit_part fit = fit_mixture(TUNE_ROWS);
    mlpc_packer packer = make_packer(TAU, AMPLE);
    const mlpc_manifest alone = pack(&fit, packer).manifest;
    packer.threads = 3;
    const mlpc_manifest shared = pack(&fit, packer).manifest;
    assert_string_equal(shared.payload_hash.hex, alone.payload_hash.hex);
    assert_string_equal(shared.control_hash.hex, alone.control_hash.hex);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(trials_measure_each_truncated_predictor),
        scratch_test(the_files_never_pass_the_budget),
        scratch_test(fresh_rows_hit_within_tau_at_no_more_rank_than_they_need),
        scratch_test(the_routers_share_the_budget_by_their_hits),
        scratch_test(a_layer_that_cannot_hit_stores_no_predictor),
        scratch_test(a_tune_row_that_is_not_finite_is_named),
        scratch_test(the_bytes_do_not_depend_on_the_threads),
    };
    return cmocka_run_group_tests_name("pack layer", tests, NULL, NULL);
}
