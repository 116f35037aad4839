/* Whole layers, fitted on made-up calls and judged on fresh ones. */
#include <float.h>
#include <math.h>

#include "base/hash.h"
#include "tests/support/mixture.h"

enum { WIDTH = 16, CLUSTERS = 4, RANK = 3, ROWS = 2000, FRESH_ROWS = 400 };
static const mixture MIXTURE = {WIDTH, CLUSTERS, RANK, 0};
/* What BF16 inputs and INT8 weights leave. A map that is missed altogether errs by about 0.3. */
static const double ROUNDING_ERROR = 1e-3;

static void assert_finite(const float *values, size_t count) {
    assert_int_equal(mlpc_floats_find_beyond(values, count, FLT_MAX), count);
}

/* Also checks that all that would be stored is finite. */
static double mean_error(const mlpc_fit_part *layer, calls rows) {
    const mlpc_router *router = &layer->router;
    assert_finite(router->projection_scales, router->dimensions);
    assert_finite(router->centroid_scales, router->region_count);
    assert_finite(router->centroid_energies, router->region_count);
    for (size_t region = 0; region < router->region_count; region++) {
        assert_finite(&layer->predictors[region].mean_energy, 1);
        for (size_t trait = 0; trait < MLPC_TRAIT_COUNT; trait++) {
            assert_finite(layer->predictors[region].traits[trait], layer->predictors[region].rank);
        }
    }
    const mlpc_samples samples = as_samples(rows);
    double sum = 0;
    for (size_t row = 0; row < rows.count; row++) {
        const prediction result = predict(router, layer->predictors, &samples, row);
        assert_finite(result.features, MLPC_GATE_FEATURES);
        sum += result.error;
    }
    return sum / (double)rows.count;
}

/* The second mixture is wider than the router's projection. */
static void a_mixture_of_affine_maps_is_recovered(void **state) {
    (void)state;
    const mixture sources[] = {MIXTURE, {83, CLUSTERS, RANK, 0}};
    for (const mixture *source = sources; source < sources + MLPC_COUNT(sources); source++) {
        const mlpc_fitter fitter = make_fitter(CLUSTERS, 8);
        mlpc_fit_summary summary;
        const mlpc_fit_part layer = fit_calls(&fitter, draw_calls(source, 8000, 1), &summary);
        assert_int_equal(summary.fitted, CLUSTERS);
        assert_int_equal(summary.stiffened, 0);
        for (size_t region = 0; region < CLUSTERS; region++) {
            assert_int_equal(layer.predictors[region].rows, 8000 / CLUSTERS);
            layer.predictors[region].rank = RANK;
        }
        const calls fresh = draw_calls(source, FRESH_ROWS, 2);
        assert_close(mean_error(&layer, fresh), 0, ROUNDING_ERROR);
        for (size_t region = 0; region < CLUSTERS; region++) {
            layer.predictors[region].rank = RANK - 1;
        }
        assert_true(mean_error(&layer, fresh) >= 20 * ROUNDING_ERROR);
    }
}

static void the_support_holds_the_fit_rows_and_no_foreign_one(void **state) {
    (void)state;
    const mlpc_fitter fitter = make_fitter(CLUSTERS, RANK);
    const calls rows = draw_calls(&MIXTURE, ROWS, 1);
    const mlpc_fit_part layer = fit_calls(&fitter, rows, NULL);
    const mlpc_samples own = as_samples(rows);
    for (size_t index = 0; index < rows.count * WIDTH; index++) {
        rows.inputs[index] *= 30;
    }
    const mlpc_samples foreign = as_samples(rows);
    double squares = 0;
    for (size_t row = 0; row < ROWS; row++) {
        const prediction result = predict(&layer.router, layer.predictors, &own, row);
        assert_true(result.supported);
        assert_false(predict(&layer.router, layer.predictors, &foreign, row).supported);
        squares += expf(result.features[3]);
    }
    /* That feature is the coordinates' mean square, in units of their spread. */
    assert_close(squares / ROWS, 1, 0.5);
}

/* With a rank of nearly half the rows, new rows spread three times as far as the region's own along
 * its last directions. The rows' own range would hold about a third of them. */
static void the_support_holds_new_rows_at_a_high_rank(void **state) {
    (void)state;
    enum { HIGH_RANK = 80, FEW_ROWS = 180 };
    const mixture source = {200, 1, HIGH_RANK, 0};
    calls rows = draw_calls(&source, FEW_ROWS + FRESH_ROWS, 1);
    rows.inputs = rows.outputs;
    const mlpc_samples all = as_samples(rows);
    rows.count = FEW_ROWS;
    const mlpc_fitter fitter = make_fitter(1, HIGH_RANK);
    const mlpc_fit_part layer = fit_calls(&fitter, rows, NULL);
    size_t supported = 0;
    for (size_t row = FEW_ROWS; row < all.count; row++) {
        supported += predict(&layer.router, layer.predictors, &all, row).supported;
    }
    assert_in_range(supported, FRESH_ROWS * 70 / 100, FRESH_ROWS - 1);
}

typedef void (*change)(float *input, float *output, size_t row);

static void zero_channels(float *input, float *output, size_t row) {
    (void)row;
    output[2] = output[5] = input[WIDTH - 1] = 0;
}

static void constant_target(float *input, float *output, size_t row) {
    (void)row;
    input[WIDTH - 1] = 1;
    for (size_t index = 0; index < WIDTH; index++) {
        output[index] = (float)index - 3;
    }
}

static void constant_everything(float *input, float *output, size_t row) {
    constant_target(input, output, row);
    memcpy(input, output, WIDTH * sizeof *input);
}

static void scale_row(float *input, float *output, float factor) {
    for (size_t index = 0; index < WIDTH; index++) {
        input[index] *= factor;
        output[index] *= factor;
    }
}

static void largest_allowed(float *input, float *output, size_t row) {
    (void)row;
    scale_row(input, output, MLPC_LARGEST_ACTIVATION / 32);
}

static void tiny(float *input, float *output, size_t row) {
    (void)row;
    scale_row(input, output, 1e-5F);
}

static void channel_at_70000(float *input, float *output, size_t row) {
    (void)row;
    input[WIDTH - 1] = output[0] = 70000;
}

/* The last input takes no part in the maps, so a change may overwrite it. */
static calls changed_calls(change apply, size_t count, uint64_t seed) {
    const calls narrow = draw_calls(&(mixture){WIDTH - 1, CLUSTERS, RANK, 0}, count, seed);
    const calls rows = draw_calls(&(mixture){WIDTH, 0, 0, 0}, count, seed + 100);
    for (size_t row = 0; row < count; row++) {
        float *input = rows.inputs + row * WIDTH;
        float *output = rows.outputs + row * WIDTH;
        memcpy(input, narrow.inputs + row * narrow.width, narrow.width * sizeof *input);
        memcpy(output, narrow.outputs + row * narrow.width, narrow.width * sizeof *output);
        output[WIDTH - 1] = 1;
        if (apply != NULL) {
            apply(input, output, row);
        }
    }
    return rows;
}

static void degenerate_and_extreme_channels_are_fitted(void **state) {
    (void)state;
    static const change changes[] = {
        zero_channels, constant_target, constant_everything, largest_allowed,
        tiny,          channel_at_70000};
    const mlpc_fitter fitter = make_fitter(CLUSTERS, 8);
    for (size_t index = 0; index < MLPC_COUNT(changes); index++) {
        const mlpc_fit_part layer =
            fit_calls(&fitter, changed_calls(changes[index], ROWS, 1), NULL);
        assert_close(mean_error(&layer, changed_calls(changes[index], FRESH_ROWS, 2)), 0,
                     ROUNDING_ERROR);
    }
}

static void one_row_at_70000(float *input, float *output, size_t row) {
    if (row == 77) {
        channel_at_70000(input, output, row);
    }
}

static void spike_on_first_tokens(float *input, float *output, size_t row) {
    if (row % 25 == 0) {
        input[WIDTH - 1] = output[0] = 1e4F;
    }
}

static void spike_in_outputs(float *input, float *output, size_t row) {
    output[0] = row % 25 == 0 ? 1e4F * (1 + fabsf(input[0])) : output[0];
}

/* The spikes may take regions of their own, so there are some to spare. */
static void spikes_do_not_harm_the_other_rows(void **state) {
    (void)state;
    static const change changes[] = {one_row_at_70000, spike_on_first_tokens, spike_in_outputs};
    const mlpc_fitter fitter = make_fitter((size_t)3 * CLUSTERS, 8);
    const calls fresh = changed_calls(NULL, FRESH_ROWS, 2);
    const mlpc_fit_part clean = fit_calls(&fitter, changed_calls(NULL, ROWS, 1), NULL);
    const double usual = mean_error(&clean, fresh);
    for (size_t index = 0; index < MLPC_COUNT(changes); index++) {
        const mlpc_fit_part layer =
            fit_calls(&fitter, changed_calls(changes[index], ROWS, 1), NULL);
        assert_close(mean_error(&layer, fresh), 0, 2 * usual);
    }
}

/* Small whole numbers, so that rounding to BF16 adds no dimension. */
static void rows_that_span_three_dimensions_get_rank_three(void **state) {
    (void)state;
    const calls rows = draw_calls(&MIXTURE, 200, 1);
    mlpc_random random = {3};
    for (size_t start = 0; start < rows.count * WIDTH; start += WIDTH) {
        const float *latent = random_floats(&random, 3);
        for (size_t index = 0; index < WIDTH; index++) {
            rows.inputs[start + index] =
                roundf(4 * latent[index % 3]) + (index > 7 ? roundf(4 * latent[0]) : 0);
        }
        for (size_t index = 0; index < WIDTH; index++) {
            rows.outputs[start + index] = rows.inputs[start + (index + 5) % WIDTH];
        }
    }
    const mlpc_fitter fitter = make_fitter(1, 8);
    mlpc_fit_summary summary;
    const mlpc_fit_part layer = fit_calls(&fitter, rows, &summary);
    assert_int_equal(summary.directions, 3);
    assert_close(mean_error(&layer, rows), 0, ROUNDING_ERROR);
}

static void small_regions_are_left_to_the_mlp(void **state) {
    (void)state;
    static const size_t sizes[] = {0, 1, 5, MLPC_MIN_REGION_ROWS};
    const mlpc_fitter fitter = make_fitter(1, 64);
    const mlpc_samples samples = as_samples(draw_calls(&MIXTURE, MLPC_MIN_REGION_ROWS, 1));
    uint32_t members[MLPC_MIN_REGION_ROWS];
    for (uint32_t row = 0; row < MLPC_MIN_REGION_ROWS; row++) {
        members[row] = row;
    }
    for (const size_t *size = sizes; size < sizes + MLPC_COUNT(sizes); size++) {
        mlpc_predictor predictor;
        mlpc_region region = {.samples = &samples,
                              .members = members,
                              .member_count = *size,
                              .predictor = &predictor};
        region.storage = MLPC_NEW(&test_pool, char, mlpc_region_storage_bytes(&fitter, &region));
        mlpc_region_batch all = {.regions = (mlpc_region *[]){&region}, .count = 1, .unit = 1};
        assert_ok(mlpc_hold_rows(&test_pool, &fitter, &samples, &all.rows, &test_error));
        assert_ok(mlpc_fit_regions(&fitter, all, &test_error));
        assert_int_equal(predictor.rows, *size);
        assert_int_equal(predictor.rank > 0, *size >= MLPC_MIN_REGION_ROWS);
        assert_true(predictor.rank < MLPC_MIN_REGION_ROWS);
    }
}

static void a_region_far_below_the_mean_size_is_left_to_the_mlp(void **state) {
    (void)state;
    static const size_t rows_and_least[][2] = {{6400, 8}, {64000, 40}, {6400000, 64}};
    const mlpc_fitter fitter = {.regions = 100};
    for (size_t index = 0; index < MLPC_COUNT(rows_and_least); index++) {
        const mlpc_samples samples = {.count = rows_and_least[index][0], .width = 576};
        mlpc_region region = {.samples = &samples, .member_count = rows_and_least[index][1]};
        assert_int_equal(mlpc_region_rank(&fitter, &region), region.member_count - 1);
        region.member_count--;
        assert_int_equal(mlpc_region_rank(&fitter, &region), 0);
    }
}

/* Of two vectors, the second stands five times at most. */
static void copies_give_the_true_number_of_regions(void **state) {
    (void)state;
    static const size_t counts[] = {249, 6, 1};
    for (const size_t *count = counts; count < counts + MLPC_COUNT(counts); count++) {
        const calls two = draw_calls(&MIXTURE, 2, 1);
        const calls rows = draw_calls(&MIXTURE, *count, 1);
        for (size_t index = 0; index < *count * WIDTH; index++) {
            const size_t source = index % WIDTH + (index / WIDTH % 50 == 1 ? WIDTH : 0);
            rows.inputs[index] = two.inputs[source];
            rows.outputs[index] = two.outputs[source];
        }
        const mlpc_fitter fitter = make_fitter(300, 8);
        mlpc_fit_summary summary;
        const mlpc_fit_part layer = fit_calls(&fitter, rows, &summary);
        assert_int_equal(summary.regions, *count > 1 ? 2 : 1);
        assert_int_equal(summary.fitted, *count == 249);
        const mlpc_samples samples = as_samples(two);
        assert_int_equal(predict(&layer.router, layer.predictors, &samples, 0).error <= 1e-10,
                         *count == 249);
        assert_null(predict(&layer.router, layer.predictors, &samples, 1).predictor);
    }
}

/* Reading a capture refuses such rows first, with a better message. */
static void a_row_that_is_not_finite_is_refused(void **state) {
    (void)state;
    static const float faults[] = {NAN, INFINITY, 1e20F};
    const mlpc_fitter fitter = make_fitter(CLUSTERS, 8);
    for (size_t index = 0; index < MLPC_COUNT(faults); index++) {
        const calls rows = draw_calls(&MIXTURE, 200, 1);
        rows.inputs[123 * WIDTH + 4] = faults[index];
        const mlpc_samples samples = as_samples(rows);
        mlpc_fit_part layer;
        mlpc_fit_summary summary;
        assert_int_not_equal(
            mlpc_fit_samples(&test_pool, &fitter, &samples, &layer, &summary, &test_error),
            MLPC_OK);
    }
}

static mlpc_digest hash_of_fit(int threads, uint64_t seed) {
    mlpc_fitter fitter = make_fitter(11, 6);
    fitter.threads = threads;
    fitter.seed = seed;
    const mixture source = {WIDTH, CLUSTERS, RANK, 0.1F};
    mlpc_fit_part layer = fit_calls(&fitter, draw_calls(&source, 3000, 1), NULL);
    layer.tune = as_samples(draw_calls(&source, 10, 2));
    assert_ok(mlpc_fit_write_part("fit", 0, MLPC_OTHER, &layer, &test_error));
    assert_ok(mlpc_checksums_write("fit", NULL, 1, &test_error));
    mlpc_digest digest;
    assert_ok(mlpc_hash_file("fit/" MLPC_CHECKSUMS_NAME, &digest, &test_error));
    return digest;
}

static void the_bytes_depend_on_the_seed_and_not_on_the_threads(void **state) {
    (void)state;
    const mlpc_digest first = hash_of_fit(1, 0);
    assert_string_equal(hash_of_fit(3, 0).hex, first.hex);
    assert_string_not_equal(hash_of_fit(1, 1).hex, first.hex);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_mixture_of_affine_maps_is_recovered),
        scratch_test(the_support_holds_the_fit_rows_and_no_foreign_one),
        scratch_test(the_support_holds_new_rows_at_a_high_rank),
        scratch_test(degenerate_and_extreme_channels_are_fitted),
        scratch_test(spikes_do_not_harm_the_other_rows),
        scratch_test(rows_that_span_three_dimensions_get_rank_three),
        scratch_test(small_regions_are_left_to_the_mlp),
        scratch_test(a_region_far_below_the_mean_size_is_left_to_the_mlp),
        scratch_test(copies_give_the_true_number_of_regions),
        scratch_test(a_row_that_is_not_finite_is_refused),
        scratch_test(the_bytes_depend_on_the_seed_and_not_on_the_threads),
    };
    return cmocka_run_group_tests_name("fit layer", tests, NULL, NULL);
}
