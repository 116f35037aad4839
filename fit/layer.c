/* One layer: fit its router, sort the rows into regions, and fit each region. */
#include <math.h>

#include "base/size.h"
#include "fit/core.h"

enum { BLOCK_ROWS = 240 };

typedef struct fitting {
    const mlpc_fitter *fitter;
    const mlpc_samples *samples;
    mlpc_fit_part *layer;
    uint32_t *assigned; /* each row's region */
    mlpc_region *regions;
    double *scatters; /* [regions] */
    mlpc_routing routing;
} fitting;

static mlpc_status route_block(void *context, size_t block, mlpc_pool *scratch, mlpc_error *error) {
    const fitting *work = context;
    const size_t width = work->samples->width;
    const size_t first = block * BLOCK_ROWS;
    const size_t rows = mlpc_min(BLOCK_ROWS, work->samples->count - first);
    float *inputs = MLPC_NEW(scratch, float, rows *width);
    float *floats = MLPC_NEW(scratch, float, work->routing.scratch_floats);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    mlpc_route routes[BLOCK_ROWS];
    mlpc_floats_widen(inputs, work->samples->inputs, MLPC_BF16, first * width, rows * width);
    mlpc_route_rows(&work->routing, inputs, rows, floats, routes);
    for (size_t row = 0; row < rows; row++) {
        MLPC_FAIL_IF(routes[row].region == MLPC_NO_REGION, error, MLPC_ERROR_INPUT,
                     "row %zu is not finite", first + row);
        work->assigned[first + row] = (uint32_t)routes[row].region;
    }
    return MLPC_OK;
}

static void list_members(const fitting *work, uint32_t *members) {
    const size_t rows = work->samples->count;
    for (size_t row = 0; row < rows; row++) {
        work->regions[work->assigned[row]].member_count++;
    }
    size_t start = 0;
    for (size_t index = 0; index < work->layer->router.region_count; index++) {
        mlpc_region *region = &work->regions[index];
        region->members = members + start;
        start += region->member_count;
        region->member_count = 0;
    }
    for (size_t row = 0; row < rows; row++) {
        mlpc_region *region = &work->regions[work->assigned[row]];
        members[(size_t)(region->members - members) + region->member_count++] = (uint32_t)row;
    }
}

static mlpc_status find_scatter(void *context, size_t index, mlpc_pool *scratch,
                                mlpc_error *error) {
    const fitting *work = context;
    const mlpc_region *region = &work->regions[index];
    return mlpc_scatter(scratch, work->fitter, work->samples, region->members, region->member_count,
                        &work->scatters[index], error);
}

static float unit_length(const fitting *work) {
    double sum = 0;
    for (size_t index = 0; index < work->layer->router.region_count; index++) {
        sum += work->scatters[index];
    }
    const double variance = sum / (double)work->samples->count;
    return variance > 1e-20 ? (float)sqrt(variance) : 1;
}

static mlpc_fit_summary summarise(const fitting *work) {
    mlpc_fit_summary summary = {.regions = work->layer->router.region_count};
    for (size_t index = 0; index < summary.regions; index++) {
        summary.fitted += work->layer->predictors[index].rank > 0;
        summary.directions += work->layer->predictors[index].rank;
        summary.stiffened += work->regions[index].stiffened;
    }
    return summary;
}

mlpc_status mlpc_fit_samples(mlpc_pool *pool, const mlpc_fitter *fitter,
                             const mlpc_samples *samples, mlpc_fit_part *layer,
                             mlpc_fit_summary *summary, mlpc_error *error) {
    MLPC_SCOPED_POOL scratch = {0};
    mlpc_held_rows rows;
    MLPC_TRY(mlpc_hold_rows(&scratch, fitter, samples, &rows, error));
    MLPC_TRY(mlpc_fit_router(pool, fitter, samples, &rows.inputs, &layer->router, error));
    const size_t count = layer->router.region_count;
    layer->predictors = MLPC_NEW(pool, mlpc_predictor, count);
    fitting work = {fitter,
                    samples,
                    layer,
                    MLPC_NEW(pool, uint32_t, samples->count),
                    MLPC_NEW(pool, mlpc_region, count),
                    MLPC_NEW(pool, double, count),
                    {0}};
    uint32_t *members = MLPC_NEW(pool, uint32_t, samples->count);
    mlpc_region **list = MLPC_NEW(pool, mlpc_region *, count);
    MLPC_TRY(mlpc_pool_check(pool, error));

    MLPC_TRY(mlpc_routing_create(pool, fitter->kernels, &layer->router, &work.routing, error));
    MLPC_TRY(mlpc_parallel(fitter->threads, mlpc_divide_up(samples->count, BLOCK_ROWS), route_block,
                           &work, error));
    list_members(&work, members);
    MLPC_TRY(mlpc_parallel(fitter->threads, count, find_scatter, &work, error));
    for (size_t index = 0; index < count; index++) {
        mlpc_region *region = list[index] = &work.regions[index];
        region->samples = samples;
        region->predictor = &layer->predictors[index];
        region->storage = mlpc_pool_alloc(pool, mlpc_region_storage_bytes(fitter, region), 1);
    }
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_fit_regions(fitter, (mlpc_region_batch){list, count, rows, unit_length(&work)},
                              error));
    *summary = summarise(&work);
    return MLPC_OK;
}
