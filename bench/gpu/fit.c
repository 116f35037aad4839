/* Times the fit of one layer, from rows in host memory to predictors in host memory. */
#include <stdio.h>

#include "base/progress.h"
#include "bench/gpu/check.h"
#include "fit/core.h"

enum { CLUSTERS = 64, ROWS_PER_DOCUMENT = 100 };

/* Clusters of unequal sizes, whose noise fades from channel to channel as a real spectrum does. */
static void make_row(mlpc_bf16 *input, mlpc_bf16 *output, const float *centres, size_t width,
                     uint64_t row) {
    mlpc_random random = {mlpc_key_extend(0, row)};
    const double draw = mlpc_random_uniform(&random);
    const float *centre = centres + (size_t)(draw * draw * CLUSTERS) * width;
    for (size_t index = 0; index < width; index++) {
        const float noise = (float)(mlpc_random_uniform(&random) - 0.5) * 64 / (float)(16 + index);
        input[index] = mlpc_bf16_round(centre[index] + noise);
        output[width - 1 - index] = mlpc_bf16_round(centre[index] * noise + noise * noise);
    }
}

static mlpc_status make_samples(mlpc_pool *pool, size_t rows, size_t width, mlpc_samples *samples,
                                mlpc_error *error) {
    mlpc_random random = {0};
    const float *centres = mlpc_random_floats(pool, &random, CLUSTERS * width, 0, 0.2F);
    mlpc_bf16 *inputs = MLPC_NEW(pool, mlpc_bf16, rows * width);
    mlpc_bf16 *outputs = MLPC_NEW(pool, mlpc_bf16, rows * width);
    uint32_t *documents = MLPC_NEW(pool, uint32_t, rows);
    *samples = (mlpc_samples){rows,
                              width,
                              inputs,
                              outputs,
                              mlpc_random_floats(pool, &random, rows, 100, 10),
                              documents,
                              MLPC_NEW(pool, uint8_t, rows)};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t row = 0; row < rows; row++) {
        make_row(inputs + row * width, outputs + row * width, centres, width, row);
        documents[row] = (uint32_t)(row / ROWS_PER_DOCUMENT);
    }
    return MLPC_OK;
}

mlpc_status time_fit(mlpc_pool *pool, mlpc_backend *device, const check_plan *plan,
                     mlpc_error *error) {
    const mlpc_fitter fitter = {.kernels = device->kernels,
                                .device = device,
                                .threads = device->threads,
                                .budget = plan->fit_budget};
    mlpc_samples samples;
    MLPC_TRY(make_samples(pool, plan->fit_rows, plan->sizes->width, &samples, error));
    mlpc_fit_part layer = {0};
    mlpc_fit_summary summary;
    const double began = mlpc_seconds();
    MLPC_TRY(mlpc_fit_samples(pool, &fitter, &samples, &layer, &summary, error));
    const double seconds = mlpc_seconds() - began;
    MLPC_FAIL_IF(2 * summary.fitted <= layer.router.region_count, error, MLPC_ERROR_DEVICE,
                 "the fit found predictors for only %zu of %zu regions", summary.fitted,
                 layer.router.region_count);
    printf("Fitting a layer of %zu rows: %.1f s, for %zu regions of mean rank %zu, with %d host "
           "threads.\n",
           samples.count, seconds, summary.fitted, summary.directions / summary.fitted,
           device->threads);
    return MLPC_OK;
}
