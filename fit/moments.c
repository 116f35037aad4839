/* Means and covariances. A covariance is cut into a fixed number of parts, each summed in F32 by
 * one job, which are then added in double. */
#include "base/size.h"
#include "fit/core.h"

enum { PARTS = MLPC_COVARIANCE_PARTS, BLOCK_ROWS = 512, DEVICE_BLOCK_ROWS = 4096 };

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
    mlpc_fitting backend;
    const mlpc_row_store *inputs;
    const float *mean; /* the backend's, as are the parts */
    size_t count;
    uint32_t *rows;
    float *parts; /* [PARTS, width, width] */
} summing;

static mlpc_status sum_part(void *context, size_t part, mlpc_pool *scratch, mlpc_error *error) {
    const summing *job = context;
    const mlpc_fitting *backend = &job->backend;
    const size_t width = job->inputs->width;
    const size_t most =
        mlpc_min(backend->device != NULL ? DEVICE_BLOCK_ROWS : BLOCK_ROWS, job->count);
    float *block = mlpc_fitting_allocate(backend, scratch, most * width, sizeof *block);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    const size_t end = job->count * (part + 1) / PARTS;
    for (size_t first = job->count * part / PARTS; first < end; first += most) {
        const size_t count = mlpc_min(most, end - first);
        backend->operations->gather(backend, block, job->inputs, job->rows + first, count,
                                    job->mean);
        backend->operations->gram(backend, job->parts + part * width * width,
                                  (mlpc_batch){1, width, width}, 1, block, MLPC_TRANSPOSED, count);
    }
    return MLPC_OK;
}

static void add_parts(const summing *job, const float *parts, float *covariance) {
    const size_t width = job->inputs->width;
    for (size_t row = 0; row < width; row++) {
        for (size_t column = 0; column <= row; column++) {
            double sum = 0;
            for (size_t part = 0; part < PARTS; part++) {
                sum += parts[(part * width + row) * width + column];
            }
            covariance[row * width + column] = (float)(sum / (double)job->count);
        }
    }
}

mlpc_status mlpc_covariance(const mlpc_fitter *fitter, const mlpc_samples *samples,
                            const mlpc_row_store *inputs, float *mean, float *covariance,
                            mlpc_error *error) {
    MLPC_SCOPED_POOL scratch = {0};
    const size_t width = samples->width;
    const size_t count = mlpc_plan_fit(fitter, samples->count, width).covariance_rows;
    const size_t part_bytes = PARTS * width * width * sizeof(float);
    summing job = {.backend = mlpc_fitting_of(fitter),
                   .inputs = inputs,
                   .count = count,
                   .rows = MLPC_NEW(&scratch, uint32_t, count)};
    job.parts = mlpc_fitting_allocate(&job.backend, &scratch, part_bytes, 1);
    MLPC_TRY(mlpc_pool_check(&scratch, error));
    for (size_t index = 0; index < count; index++) {
        job.rows[index] = (uint32_t)mlpc_spread(0, index, count, samples->count);
    }
    MLPC_TRY(average_inputs(&scratch, samples, job.rows, count, mean, error));
    job.mean = mlpc_fitting_share(&job.backend, &scratch, mean, width * sizeof *mean);
    MLPC_TRY(mlpc_pool_check(&scratch, error));
    MLPC_TRY(mlpc_parallel(mlpc_backend_threads(fitter), PARTS, sum_part, &job, error));
    const float *parts = mlpc_fitting_view(&job.backend, &scratch, job.parts, part_bytes);
    MLPC_TRY(mlpc_fitting_finish(&job.backend, &scratch, error));
    add_parts(&job, parts, covariance);
    return MLPC_OK;
}
