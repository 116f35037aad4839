/* The gate on rows whose logarithmic error is a known function of their features, plus noise. */
#include <float.h>
#include <math.h>

#include "pack/core.h"
#include "tests/support/support.h"

enum { REGIONS = 6, ROWS = 20000, ROWS_PER_DOCUMENT = 10 };
static const double TAU = 0.001;

/* `shift` is the mean of log(error / τ). Odd regions are harder, and the last feature is constant.
 */
static mlpc_gate_row *draw_rows(size_t count, double shift, double noise, uint64_t seed) {
    mlpc_random random = {seed};
    mlpc_gate_row *rows = MLPC_NEW(&test_pool, mlpc_gate_row, count);
    const float *values = random_floats(&random, count * MLPC_GATE_FEATURES);
    for (size_t index = 0; index < count; index++, values += MLPC_GATE_FEATURES) {
        mlpc_gate_row *row = &rows[index];
        row->region = index % REGIONS;
        row->document = (uint32_t)(index / ROWS_PER_DOCUMENT);
        memcpy(row->features, values, sizeof row->features);
        row->features[MLPC_GATE_FEATURES - 1] = 4;
        const double signal = 0.8 * values[0] - 0.4 * values[3] + (row->region % 2 ? 0.5 : -0.5);
        row->error = (float)(TAU * exp(shift + signal + noise * values[MLPC_GATE_FEATURES - 1]));
    }
    return rows;
}

typedef struct listing {
    const mlpc_gate_row *rows;
    size_t count;
    float held_out_factor; /* on the errors of the fold that the ranks were chosen without */
} listing;

static mlpc_status list_rows(void *context, size_t left_out, mlpc_gate_row *rows, size_t *count,
                             mlpc_error *error) {
    (void)error;
    const listing *given = context;
    for (*count = 0; *count < given->count; ++*count) {
        mlpc_gate_row *row = &rows[*count];
        *row = given->rows[*count];
        row->error *= mlpc_fold_of(row->document) == left_out ? given->held_out_factor : 1;
    }
    return MLPC_OK;
}

static mlpc_table_part fit_listed(listing given, double target) {
    const mlpc_packer packer = {
        .algebra = mlpc_algebra_blas(), .threads = 1, .tau = TAU, .violation_target = target};
    mlpc_table_part table = {.router = {.region_count = REGIONS}};
    const mlpc_gate_source source = {list_rows, &given, given.count};
    assert_ok(mlpc_fit_gate(&test_pool, &packer, &source, &table, &test_error));
    const mlpc_gate *gate = &table.gate;
    assert_int_equal(mlpc_floats_find_beyond(gate->weights, MLPC_GATE_FEATURES, FLT_MAX),
                     MLPC_GATE_FEATURES);
    assert_int_equal(mlpc_floats_find_beyond(gate->biases, REGIONS, FLT_MAX), REGIONS);
    assert_true(isfinite(*gate->threshold));
    assert_true((double)table.record.tune_violations <= target * (double)table.record.tune_hits);
    return table;
}

static mlpc_table_part fit_gate(const mlpc_gate_row *rows, size_t count, double target) {
    return fit_listed((listing){rows, count, 1}, target);
}

static bool passes(const mlpc_table_part *table, const mlpc_gate_row *row) {
    return mlpc_gate_passes(&table->screen, row->region, row->features) &&
           mlpc_gate_passes(&table->gate, row->region, row->features);
}

static void violations_on_fresh_rows_are_near_their_target(void **state) {
    (void)state;
    static const double targets[] = {0.02, 0.05, 0.1};
    const mlpc_gate_row *tune = draw_rows(ROWS, 0, 0.6, 1);
    const mlpc_gate_row *fresh = draw_rows(ROWS, 0, 0.6, 2);
    for (size_t index = 0; index < MLPC_COUNT(targets); index++) {
        const mlpc_table_part table = fit_gate(tune, ROWS, targets[index]);
        double hits = 0;
        double violations = 0;
        for (const mlpc_gate_row *row = fresh; row < fresh + ROWS; row++) {
            hits += passes(&table, row);
            violations += passes(&table, row) && row->error > TAU;
        }
        assert_close(violations / hits, targets[index], 0.012);
        assert_close(hits / ROWS, (double)table.record.tune_hits / ROWS, 0.015);
        assert_true(hits / ROWS >= 0.15);
    }
}

static void ranks_that_suit_only_their_own_rows_tighten_the_gate(void **state) {
    (void)state;
    const mlpc_gate_row *rows = draw_rows(ROWS, 0, 0.6, 1);
    const mlpc_part_record fair = fit_gate(rows, ROWS, 0.05).record;
    const mlpc_part_record flattered = fit_listed((listing){rows, ROWS, 2}, 0.05).record;
    assert_close(fair.tuning.optimism, 1, 0.03);
    assert_close(flattered.tuning.optimism, 2, 0.1);
    assert_close(flattered.tuning.error / flattered.tuning.fitted_error, 2, 0.1);
    assert_true(flattered.tuning.threshold < fair.tuning.threshold - 0.4);
}

/* Most rows are so good that the target would allow every one. */
static void the_threshold_never_passes_tau(void **state) {
    (void)state;
    static const double targets[] = {0.3, 1};
    const mlpc_gate_row *rows = draw_rows(ROWS, -0.7, 0, 1);
    for (size_t index = 0; index < MLPC_COUNT(targets); index++) {
        const mlpc_table_part table = fit_gate(rows, ROWS, targets[index]);
        for (const mlpc_gate_row *row = rows; row < rows + ROWS; row++) {
            assert_true(mlpc_gate_passes(&table.gate, row->region, row->features)
                            ? row->error <= 1.15 * TAU
                            : row->error >= TAU / 1.15);
        }
    }
}

static void the_screen_stops_many_misses_and_few_hits(void **state) {
    (void)state;
    const mlpc_table_part table = fit_gate(draw_rows(ROWS, 0, 0.3, 1), ROWS, 0.05);
    const mlpc_gate_row *fresh = draw_rows(ROWS, 0, 0.3, 2);
    double rows[2] = {0};
    double stopped[2] = {0};
    for (const mlpc_gate_row *row = fresh; row < fresh + ROWS; row++) {
        const bool hits = mlpc_gate_passes(&table.gate, row->region, row->features);
        rows[hits]++;
        stopped[hits] += !mlpc_gate_passes(&table.screen, row->region, row->features);
    }
    assert_close(stopped[true] / rows[true], 0.01, 0.005);
    assert_true(stopped[false] / rows[false] >= 0.5);
}

static void without_evidence_nothing_passes(void **state) {
    (void)state;
    const struct {
        size_t count;
        double shift;
    } cases[] = {{0, 0}, {1, -9}, {ROWS_PER_DOCUMENT, -9}, {1000, 9}};
    const mlpc_gate_row *easy = draw_rows(100, -9, 0, 2);
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        const size_t count = cases[index].count;
        const mlpc_table_part table =
            fit_gate(draw_rows(count, cases[index].shift, 0, 1), count, 0.05);
        assert_int_equal(table.record.tune_hits, 0);
        for (size_t row = 0; row < 100; row++) {
            assert_false(passes(&table, &easy[row]));
        }
    }
}

static void errors_of_zero_and_infinity_leave_a_working_gate(void **state) {
    (void)state;
    mlpc_gate_row *rows = draw_rows(ROWS, -1, 0.3, 1);
    rows[10].error = 0;
    rows[20].error = INFINITY;
    rows[30].error = NAN;
    assert_true(fit_gate(rows, ROWS, 0.05).record.tune_hits >= ROWS / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(violations_on_fresh_rows_are_near_their_target),
        scratch_test(ranks_that_suit_only_their_own_rows_tighten_the_gate),
        scratch_test(the_threshold_never_passes_tau),
        scratch_test(the_screen_stops_many_misses_and_few_hits),
        scratch_test(without_evidence_nothing_passes),
        scratch_test(errors_of_zero_and_infinity_leave_a_working_gate),
    };
    return cmocka_run_group_tests_name("gate", tests, NULL, NULL);
}
