/* Means and covariances. A covariance is cut into a fixed number of parts, each summed in F32 by
 * one job, which are then added in double. */
#include "base/size.h"
#include "fit/core.h"

enum { PARTS = MLPC_COVARIANCE_PARTS, BLOCK_ROWS = 512 };

static mlpc_status average_inputs(mlpc_pool *scratch, const mlpc_samples *samples,
                                  const uint32_t *rows, size_t count, float *mean,
                                  mlpc_error *error) {
    const size_t width = samples->width;
    double *sums = MLPC_NEW(scratch, double, width);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    for (size_t row = 0; row < count; row++) {
        const mlpc_bf16 *input = samples->inputs + rows[row] * width;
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

mlpc_status mlpc_scatter(mlpc_pool *scratch, const mlpc_fitter *fitter, const mlpc_samples *samples,
                         const uint32_t *rows, size_t count, double *scatter, mlpc_error *error) {
    float *mean = MLPC_NEW(scratch, float, samples->width);
    float *input = MLPC_NEW(scratch, float, samples->width);
    MLPC_TRY(average_inputs(scratch, samples, rows, count, mean, error));
    double sum = 0;
    for (size_t row = 0; row < count; row++) {
        mlpc_sample_input(input, samples, rows[row]);
        sum += fitter->kernels->squared_distance(input, mean, samples->width);
    }
    *scatter = sum;
    return MLPC_OK;
}

typedef struct summing {
    const mlpc_fitter *fitter;
    const mlpc_samples *samples;
    const float *mean;
    size_t count;
    uint32_t *rows;
    float *parts; /* [PARTS, width, width] */
} summing;

static mlpc_status sum_part(void *context, size_t part, mlpc_pool *scratch, mlpc_error *error) {
    const summing *job = context;
    const size_t width = job->samples->width;
    float *block = MLPC_NEW(scratch, float, BLOCK_ROWS *width);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    const size_t end = job->count * (part + 1) / PARTS;
    for (size_t first = job->count * part / PARTS; first < end; first += BLOCK_ROWS) {
        const size_t count = mlpc_min(BLOCK_ROWS, end - first);
        for (size_t index = 0; index < count; index++) {
            float *centred = block + index * width;
            mlpc_sample_input(centred, job->samples, job->rows[first + index]);
            job->fitter->kernels->add_scaled(centred, centred, -1, job->mean, width);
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
            covariance[row * width + column] = (float)(sum / (double)job->count);
        }
    }
}

static mlpc_status find_moments(mlpc_pool *scratch, const mlpc_fitter *fitter,
                                const mlpc_samples *samples, float *mean, float *covariance,
                                mlpc_error *error) {
    const size_t width = samples->width;
    const size_t count = mlpc_plan_fit(fitter, samples->count, width).covariance_rows;
    summing job = {fitter,
                   samples,
                   mean,
                   count,
                   MLPC_NEW(scratch, uint32_t, count),
                   MLPC_NEW(scratch, float, PARTS *width *width)};
    MLPC_TRY(mlpc_pool_check(scratch, error));
    for (size_t index = 0; index < count; index++) {
        job.rows[index] = (uint32_t)mlpc_spread(0, index, count, samples->count);
    }
    MLPC_TRY(average_inputs(scratch, samples, job.rows, count, mean, error));
    MLPC_TRY(mlpc_parallel(fitter->threads, PARTS, sum_part, &job, error));
    add_parts(&job, covariance);
    return MLPC_OK;
}

mlpc_status mlpc_covariance(const mlpc_fitter *fitter, const mlpc_samples *samples, float *mean,
                            float *covariance, mlpc_error *error) {
    mlpc_pool scratch = {0};
    const mlpc_status status = find_moments(&scratch, fitter, samples, mean, covariance, error);
    mlpc_pool_clear(&scratch);
    return status;
}
