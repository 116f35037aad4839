#include "tests/support/mixture.h"

#include <math.h>

#include "tests/support/kernels.h"

enum { ROWS_PER_DOCUMENT = 10 };
static const float SEPARATION = 8;

typedef struct affine_map {
    const float *centre;
    const float *mean;
    const float *v; /* [rank, width] */
    const float *u;
} affine_map;

static void draw_row(const mixture *source, const affine_map *map, float *input, float *output) {
    const size_t width = source->width;
    const float scale = 1 / sqrtf((float)(width * source->rank));
    exact_kernels.add_scaled(output, map->mean, source->noise, output, width);
    for (size_t direction = 0; direction < source->rank; direction++) {
        const float coordinate = exact_kernels.dot(map->v + direction * width, input, width);
        exact_kernels.add_scaled(output, output, coordinate * scale, map->u + direction * width,
                                 width);
    }
    exact_kernels.add_scaled(input, input, SEPARATION, map->centre, width);
}

calls draw_calls(const mixture *source, size_t count, uint64_t seed) {
    const size_t width = source->width;
    mlpc_random random = {seed};
    calls rows = {count, width, random_floats(&random, count * width), NULL};
    rows.outputs = random_floats(&random, count * width);
    for (size_t cluster = 0; cluster < source->clusters; cluster++) {
        const float *values = random_floats(&(mlpc_random){mlpc_key_extend(0, cluster)},
                                            2 * (1 + source->rank) * width);
        const affine_map map = {values, values + width, values + 2 * width,
                                values + (2 + source->rank) * width};
        for (size_t row = cluster; row < count; row += source->clusters) {
            draw_row(source, &map, rows.inputs + row * width, rows.outputs + row * width);
        }
    }
    return rows;
}

mlpc_samples as_samples(calls rows) {
    const size_t width = rows.width;
    mlpc_bf16 *inputs = MLPC_NEW(&test_pool, mlpc_bf16, rows.count * width);
    mlpc_bf16 *outputs = MLPC_NEW(&test_pool, mlpc_bf16, rows.count * width);
    float *energies = MLPC_NEW(&test_pool, float, rows.count);
    uint32_t *documents = MLPC_NEW(&test_pool, uint32_t, rows.count);
    const uint8_t *kinds = MLPC_NEW(&test_pool, uint8_t, rows.count);
    assert_ok(mlpc_pool_check(&test_pool, &test_error));
    mlpc_floats_round(inputs, rows.inputs, MLPC_F32, 0, rows.count * width);
    mlpc_floats_round(outputs, rows.outputs, MLPC_F32, 0, rows.count * width);
    for (size_t row = 0; row < rows.count; row++) {
        const float *input = rows.inputs + row * width;
        const float *output = rows.outputs + row * width;
        energies[row] = exact_kernels.dot(input, input, width) / (SEPARATION * SEPARATION) +
                        exact_kernels.dot(output, output, width);
        documents[row] = (uint32_t)(row / ROWS_PER_DOCUMENT);
    }
    return (mlpc_samples){rows.count, width, inputs, outputs, energies, documents, kinds};
}

mlpc_fitter make_fitter(size_t regions, size_t rank) {
    mlpc_fitter fitter = {
        .algebra = mlpc_algebra_blas(), .threads = 1, .regions = regions, .rank = rank};
    assert_ok(mlpc_kernels_select(&fitter.kernels, &test_error));
    return fitter;
}

mlpc_fit_part fit_calls(const mlpc_fitter *fitter, calls rows, mlpc_fit_summary *summary) {
    const mlpc_samples samples = as_samples(rows);
    mlpc_fit_part layer = {0};
    mlpc_fit_summary unused;
    assert_ok(mlpc_fit_samples(&test_pool, fitter, &samples, &layer,
                               summary != NULL ? summary : &unused, &test_error));
    return layer;
}

prediction predict(const mlpc_router *router, const mlpc_predictor *predictors,
                   const mlpc_samples *samples, size_t row) {
    const mlpc_kernels *kernels = &exact_kernels;
    const size_t width = samples->width;
    mlpc_routing routing;
    assert_ok(mlpc_routing_create(&test_pool, kernels, router, &routing, &test_error));
    float *input = MLPC_NEW(&test_pool, float, 4 * width + routing.scratch_floats);
    float *actual = input + width;
    float *output = actual + width;
    float *coordinates = output + width;
    float *scratch = coordinates + width;
    mlpc_sample_input(input, samples, row);
    mlpc_sample_output(actual, samples, row);

    prediction result = {.output = output, .error = INFINITY};
    mlpc_route_rows(&routing, input, 1, scratch, &result.route);
    assert_true(result.route.region != MLPC_NO_REGION);
    const mlpc_predictor *predictor = &predictors[result.route.region];
    if (predictor->rank > 0) {
        const float offset =
            mlpc_predictor_project(kernels, predictor, input, coordinates, scratch);
        mlpc_gate_features(kernels, predictor, &result.route, offset, coordinates, result.features);
        mlpc_predictor_expand(kernels, predictor, coordinates, output);
        result.predictor = predictor;
        result.supported = mlpc_predictor_supports(predictor, coordinates);
        result.error =
            kernels->squared_distance(output, actual, width) / samples->state_energies[row];
    }
    return result;
}
