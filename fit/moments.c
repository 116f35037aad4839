/* Means and covariances. A covariance is cut into a fixed number of parts, each summed in F32 by
 * one job, which are then added in double. */
#include "base/size.h"
#include "fit/core.h"

enum { PARTS = MLPC_COVARIANCE_PARTS, BLOCK_ROWS = 512 };

mlpc_status mlpc_average_inputs(mlpc_pool *scratch, const mlpc_samples *samples,
                                const uint32_t *rows, size_t count, float *mean,
                                mlpc_error *error) {
    const size_t width = samples->width;
    double *sums = MLPC_NEW(scratch, double, width);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    for (size_t row = 0; row < count; row++) {
        const mlpc_bf16 *input = samples->inputs + (rows != NULL ? rows[row] : row) * width;
#pragma omp simd
        for (size_t index = 0; index < width; index++) {
            sums[index] += mlpc_bf16_widen(input[index]);
        }
    }
    for (size_t index = 0; index < width; index++) {
        mean[index] = (float)(sums[index] / (double)mlpc_max(count, 1));
    }
    return MLPC_OK;
}

typedef struct summing {
    const mlpc_fitter *fitter;
    const mlpc_samples *samples;
    const float *centres;
    const uint32_t *regions;
    size_t sample;
    float *parts; /* [PARTS, width, width] */
} summing;

static mlpc_status sum_part(void *context, size_t part, mlpc_pool *scratch, mlpc_error *error) {
    const summing *job = context;
    const size_t width = job->samples->width;
    float *block = MLPC_NEW(scratch, float, BLOCK_ROWS *width);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    const size_t end = job->sample * (part + 1) / PARTS;
    for (size_t first = job->sample * part / PARTS; first < end; first += BLOCK_ROWS) {
        const size_t count = mlpc_min(BLOCK_ROWS, end - first);
        for (size_t index = 0; index < count; index++) {
            const size_t row = mlpc_spread_row(first + index, job->sample, job->samples->count);
            const float *centre =
                job->centres + (job->regions != NULL ? job->regions[row] : 0) * width;
            float *centred = block + index * width;
            mlpc_sample_input(centred, job->samples, row);
            job->fitter->kernels->add_scaled(centred, centred, -1, centre, width);
        }
        job->fitter->algebra->gram(job->parts + part * width * width, 1, block, MLPC_TRANSPOSED,
                                   width, count);
    }
    return MLPC_OK;
}

static void add_parts(const summing *job, float *covariance) {
    const size_t width = job->samples->width;
    for (size_t row = 0; row < width; row++) {
        for (size_t column = 0; column <= row; column++) {
            double sum = 0;
            for (size_t part = 0; part < PARTS; part++) {
                sum += job->parts[(part * width + row) * width + column];
            }
            covariance[row * width + column] = (float)(sum / (double)job->sample);
            covariance[column * width + row] = covariance[row * width + column];
        }
    }
}

mlpc_status mlpc_covariance(const mlpc_fitter *fitter, const mlpc_samples *samples,
                            const float *centres, const uint32_t *regions, float *covariance,
                            mlpc_error *error) {
    const size_t width = samples->width;
    const size_t sample = mlpc_plan_fit(fitter, samples->count, width).covariance_rows;
    mlpc_pool pool = {0};
    summing job = {fitter,  samples, centres,
                   regions, sample,  MLPC_NEW(&pool, float, PARTS *width *width)};
    mlpc_status status = mlpc_pool_check(&pool, error);
    if (status == MLPC_OK) {
        status = mlpc_parallel(fitter->threads, PARTS, sum_part, &job, error);
    }
    if (status == MLPC_OK) {
        add_parts(&job, covariance);
    }
    mlpc_pool_clear(&pool);
    return status;
}
