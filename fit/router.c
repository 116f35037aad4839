/* A router: principal components, then k-means on the inputs as the quantised projection sees them.
 */
#include "base/size.h"
#include "fit/core.h"

enum { BLOCK_ROWS = 1024 };

static mlpc_status fit_projection(mlpc_pool *pool, mlpc_pool *scratch, const mlpc_fitter *fitter,
                                  const mlpc_samples *samples, const mlpc_row_store *inputs,
                                  mlpc_router *router, mlpc_error *error) {
    const size_t width = samples->width;
    const size_t dimensions = mlpc_plan_fit(fitter, samples->count, width).dimensions;
    float *mean = MLPC_NEW(pool, float, width);
    int8_t *projection = MLPC_NEW(pool, int8_t, dimensions * width);
    float *scales = MLPC_NEW(pool, float, dimensions);

    float *covariance = MLPC_NEW(scratch, float, width *width);
    float *values = MLPC_NEW(scratch, float, dimensions);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_pool_check(scratch, error));
    MLPC_TRY(mlpc_covariance(fitter, samples, inputs, mean, covariance, error));

    const mlpc_fitting backend = mlpc_fitting_of(fitter);
    const size_t row_bytes = width * sizeof(float);
    mlpc_eigenproblem components = {
        width,
        dimensions,
        (float *)mlpc_fitting_share(&backend, scratch, covariance, width * row_bytes),
        mlpc_fitting_allocate(&backend, scratch, dimensions, row_bytes),
        values,
        1};
    MLPC_TRY(mlpc_pool_check(scratch, error));
    MLPC_TRY(mlpc_leading_eigenvectors(scratch, fitter, &components, error));
    MLPC_FAIL_IF(components.count == 0, error, MLPC_ERROR_MEMORY,
                 "the solver could not find the principal components; free some memory");
    const float *vectors =
        mlpc_fitting_view(&backend, scratch, components.vectors, components.count * row_bytes);
    MLPC_TRY(mlpc_fitting_finish(&backend, scratch, error));
    mlpc_quantise(projection, scales, vectors, components.count, width);
    *router = (mlpc_router){.width = width,
                            .dimensions = components.count,
                            .mean = mean,
                            .projection = projection,
                            .projection_scales = scales};
    return MLPC_OK;
}

typedef struct projecting {
    const mlpc_fitter *fitter;
    const mlpc_samples *samples;
    const mlpc_router *router;
    size_t count;
    float *points;
} projecting;

static mlpc_status project_block(void *context, size_t block, mlpc_pool *scratch,
                                 mlpc_error *error) {
    const projecting *job = context;
    float *input = MLPC_NEW(scratch, float, job->samples->width);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    const size_t end = mlpc_min((block + 1) * BLOCK_ROWS, job->count);
    for (size_t point = block * BLOCK_ROWS; point < end; point++) {
        mlpc_sample_input(input, job->samples,
                          mlpc_spread(0, point, job->count, job->samples->count));
        const mlpc_router *router = job->router;
        job->fitter->kernels->add_scaled(input, input, -1, router->mean, router->width);
        job->fitter->kernels->project_i8(job->points + point * router->dimensions,
                                         router->projection, router->projection_scales, input,
                                         router->dimensions, router->width);
    }
    return MLPC_OK;
}

static mlpc_status store_centroids(mlpc_pool *pool, const float *centroids, size_t count,
                                   mlpc_router *router, mlpc_error *error) {
    const size_t dimensions = router->dimensions;
    int8_t *values = MLPC_NEW(pool, int8_t, count * dimensions);
    float *scales = MLPC_NEW(pool, float, count);
    float *energies = MLPC_NEW(pool, float, count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    mlpc_quantise(values, scales, centroids, count, dimensions);
    for (size_t region = 0; region < count; region++) {
        int sum = 0;
        for (size_t index = region * dimensions; index < (region + 1) * dimensions; index++) {
            sum += values[index] * values[index];
        }
        energies[region] = (float)sum * scales[region] * scales[region];
    }
    router->region_count = count;
    router->centroids = values;
    router->centroid_scales = scales;
    router->centroid_energies = energies;
    return MLPC_OK;
}

mlpc_status mlpc_fit_router(mlpc_pool *pool, const mlpc_fitter *fitter, const mlpc_samples *samples,
                            const mlpc_row_store *inputs, mlpc_router *router, mlpc_error *error) {
    MLPC_SCOPED_POOL scratch = {0};
    MLPC_TRY(fit_projection(pool, &scratch, fitter, samples, inputs, router, error));
    const mlpc_fit_plan plan = mlpc_plan_fit(fitter, samples->count, samples->width);
    size_t regions = plan.regions;
    const size_t count = plan.clustered_rows;
    projecting job = {fitter, samples, router, count,
                      MLPC_NEW(&scratch, float, count * router->dimensions)};
    float *centroids = MLPC_NEW(&scratch, float, regions * router->dimensions);
    MLPC_TRY(mlpc_pool_check(&scratch, error));
    MLPC_TRY(mlpc_parallel(fitter->threads, mlpc_divide_up(count, BLOCK_ROWS), project_block, &job,
                           error));
    MLPC_TRY(mlpc_kmeans(&scratch, fitter, job.points, count, router->dimensions, centroids,
                         &regions, error));
    return store_centroids(pool, centroids, regions, router, error);
}
