/* The predictors of a batch of regions: weigh and centre their rows, regress, quantise, and measure
 * the support. A region with fewer rows than the first is padded with rows of no weight. */
#include <math.h>

#include "base/size.h"
#include "base/threads.h"
#include "fit/core.h"

static const float MAX_WEIGHT = 8;

typedef struct design {
    const mlpc_fitter *fitter;
    mlpc_fitting backend;
    const mlpc_region_batch *batch;
    mlpc_batch shape;
    float *weights; /* host memory, [count, rows]; a region's own have a mean of 1 */
    float *x;
    float *y;
    float *centres; /* [count, width] */
    float *means;
} design;

/* The batch's results, in host memory. */
typedef struct results {
    size_t rank; /* the directions that each region has room for */
    const float *centres;
    const float *means;
    const int8_t *v;
    const int8_t *u;
    const float *v_scales;
    const float *u_scales;
    const float *coordinates; /* [count, rows, rank] */
} results;

static mlpc_fit_plan plan_of(const mlpc_fitter *fitter, const mlpc_region *region) {
    return mlpc_plan_fit(fitter, region->samples->count, region->samples->width);
}

size_t mlpc_region_rank(const mlpc_fitter *fitter, const mlpc_region *region) {
    const mlpc_fit_plan plan = plan_of(fitter, region);
    const size_t rows = region->member_count;
    return rows < plan.least_rows ? 0 : mlpc_min(plan.rank, rows - 1);
}

size_t mlpc_region_rows(const mlpc_fitter *fitter, const mlpc_region *region) {
    return mlpc_min(region->member_count, plan_of(fitter, region).region_rows);
}

size_t mlpc_region_storage_bytes(const mlpc_fitter *fitter, const mlpc_region *region) {
    const size_t width = region->samples->width;
    const size_t rank = mlpc_region_rank(fitter, region);
    return (2 * width + MLPC_TRAIT_COUNT * rank) * sizeof(float) + 2 * rank * width;
}

/* The error is relative to ‖h‖², so a row weighs its inverse: one with huge activations then cannot
 * pull the fit away from the others. The cap keeps one with tiny activations from doing so. */
static void pick_rows(const mlpc_region *region, size_t rows, uint32_t *picks, float *weights) {
    double log_sum = 0;
    for (size_t index = 0; index < rows; index++) {
        picks[index] = region->members[mlpc_spread(0, index, rows, region->member_count)];
        weights[index] = fmaxf(region->samples->state_energies[picks[index]], 1e-12F);
        log_sum += logf(weights[index]);
    }
    const float typical = (float)exp(log_sum / (double)rows);
    double sum = 0;
    for (size_t index = 0; index < rows; index++) {
        weights[index] = fminf(fmaxf(typical / weights[index], 1e-12F), MAX_WEIGHT);
        sum += weights[index];
    }
    for (size_t index = 0; index < rows; index++) {
        weights[index] *= (float)((double)rows / sum);
    }
}

static float *new_floats(mlpc_pool *scratch, const design *data, size_t each) {
    return mlpc_fitting_allocate(&data->backend, scratch, data->shape.count * each, sizeof(float));
}

static mlpc_status load_rows(mlpc_pool *scratch, design *data, mlpc_error *error) {
    const mlpc_region_batch *batch = data->batch;
    const mlpc_fitting *backend = &data->backend;
    const mlpc_batch shape = data->shape;
    const size_t rows = shape.count * shape.rows;
    uint32_t *picks = MLPC_NEW(scratch, uint32_t, rows);
    data->weights = MLPC_NEW(scratch, float, rows);
    data->x = new_floats(scratch, data, shape.rows * shape.columns);
    data->y = new_floats(scratch, data, shape.rows * shape.columns);
    data->centres = new_floats(scratch, data, shape.columns);
    data->means = new_floats(scratch, data, shape.columns);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    for (size_t row = 0; row < rows; row++) {
        picks[row] = MLPC_NO_ROW;
    }
    for (size_t item = 0; item < shape.count; item++) {
        const mlpc_region *region = batch->regions[item];
        pick_rows(region, mlpc_region_rows(data->fitter, region), picks + item * shape.rows,
                  data->weights + item * shape.rows);
    }
    const float *weights =
        mlpc_fitting_share(backend, scratch, data->weights, rows * sizeof(float));
    MLPC_TRY(mlpc_pool_check(scratch, error));
    backend->operations->gather(backend, data->x, &batch->rows.inputs, picks, rows, NULL);
    backend->operations->centre(backend, data->x, shape, data->centres, weights, batch->unit);
    backend->operations->gather(backend, data->y, &batch->rows.outputs, picks, rows, NULL);
    backend->operations->centre(backend, data->y, shape, data->means, weights, 1);
    return MLPC_OK;
}

static mlpc_status quantise(mlpc_pool *scratch, const design *data, float *values, size_t rank,
                            const int8_t **integers, const float **scales, mlpc_error *error) {
    const mlpc_fitting *backend = &data->backend;
    const mlpc_batch shape = {data->shape.count, rank, data->shape.columns};
    int8_t *narrow = mlpc_fitting_allocate(backend, scratch, mlpc_batch_floats(shape), 1);
    float *steps = new_floats(scratch, data, rank);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    backend->operations->quantise(backend, values, shape, narrow, steps);
    *integers = mlpc_fitting_view(backend, scratch, narrow, mlpc_batch_floats(shape));
    *scales = mlpc_fitting_view(backend, scratch, steps, shape.count * rank * sizeof *steps);
    return MLPC_OK;
}

/* The coordinates are those of the quantised V, since that is what runs. They overwrite y. */
static mlpc_status fetch_results(mlpc_pool *scratch, const design *data,
                                 const mlpc_regression *regression, results *out,
                                 mlpc_error *error) {
    const mlpc_fitting *backend = &data->backend;
    const size_t rank = regression->rank;
    const mlpc_batch shape = {data->shape.count, data->shape.rows, rank};
    const size_t mean_bytes = shape.count * regression->width * sizeof(float);
    out->rank = rank;
    MLPC_TRY(quantise(scratch, data, regression->v, rank, &out->v, &out->v_scales, error));
    MLPC_TRY(quantise(scratch, data, regression->u, rank, &out->u, &out->u_scales, error));
    backend->operations->matmul(backend, data->y, shape, data->x, MLPC_AS_IS, regression->v,
                                MLPC_TRANSPOSED, regression->width);
    out->coordinates =
        mlpc_fitting_view(backend, scratch, data->y, mlpc_batch_floats(shape) * sizeof(float));
    out->centres = mlpc_fitting_view(backend, scratch, data->centres, mean_bytes);
    out->means = mlpc_fitting_view(backend, scratch, data->means, mean_bytes);
    return mlpc_fitting_finish(backend, scratch, error);
}

static void store_predictor(const design *data, const results *found, size_t item, size_t rank) {
    const mlpc_kernels *kernels = data->fitter->kernels;
    const mlpc_region *region = data->batch->regions[item];
    const size_t width = data->shape.columns;
    const size_t first = item * found->rank;
    float *centre = memcpy(region->storage, found->centres + item * width, width * sizeof(float));
    float *mean = memcpy(centre + width, found->means + item * width, width * sizeof(float));
    float *traits[MLPC_TRAIT_COUNT];
    for (size_t trait = 0; trait < MLPC_TRAIT_COUNT; trait++) {
        traits[trait] = mean + width + trait * rank;
    }
    int8_t *v =
        memcpy(mean + width + MLPC_TRAIT_COUNT * rank, found->v + first * width, rank * width);
    int8_t *u = memcpy(v + rank * width, found->u + first * width, rank * width);
    for (size_t direction = 0; direction < rank; direction++) {
        traits[MLPC_V_SCALE][direction] = found->v_scales[first + direction] / data->batch->unit;
        traits[MLPC_U_SCALE][direction] = found->u_scales[first + direction];
    }
    mlpc_measure_support(traits, rank, found->coordinates + first * data->shape.rows, found->rank,
                         data->weights + item * data->shape.rows,
                         mlpc_region_rows(data->fitter, region));
    kernels->project_i8(traits[MLPC_MEAN_ALONG], u, traits[MLPC_U_SCALE], mean, rank, width);
    *region->predictor = (mlpc_predictor){.width = width,
                                          .rank = rank,
                                          .wide_rank = width,
                                          .rows = region->member_count,
                                          .mean_energy = kernels->dot(mean, mean, width),
                                          .centre = centre,
                                          .mean = mean,
                                          .v = v,
                                          .u = u};
    memcpy(region->predictor->traits, traits, sizeof traits);
}

typedef struct storing {
    const design *data;
    const mlpc_regression *regression;
    const results *found;
} storing;

static void store_regions(void *context, mlpc_indices range) {
    const storing *job = context;
    for (size_t item = range.first; item < range.end; item++) {
        const size_t rank = job->regression->ranks[item];
        job->data->batch->regions[item]->stiffened = job->regression->stiffened[item];
        if (job->found->rank > 0 && rank > 0) {
            store_predictor(job->data, job->found, item, rank);
        }
    }
}

mlpc_status mlpc_fit_batch(mlpc_pool *scratch, const mlpc_fitter *fitter,
                           const mlpc_region_batch *batch, mlpc_error *error) {
    const mlpc_region *largest = batch->regions[0];
    const size_t width = largest->samples->width;
    const size_t rank = mlpc_region_rank(fitter, largest);
    design data = {.fitter = fitter,
                   .backend = mlpc_fitting_of(fitter),
                   .batch = batch,
                   .shape = {batch->count, mlpc_region_rows(fitter, largest), width}};
    MLPC_TRY(load_rows(scratch, &data, error));
    mlpc_regression regression = {.count = batch->count,
                                  .rows = data.shape.rows,
                                  .width = width,
                                  .x = data.x,
                                  .y = data.y,
                                  .rank = rank,
                                  .u = new_floats(scratch, &data, rank * width),
                                  .v = new_floats(scratch, &data, rank * width),
                                  .ranks = MLPC_NEW(scratch, size_t, batch->count),
                                  .stiffened = MLPC_NEW(scratch, bool, batch->count)};
    MLPC_TRY(mlpc_pool_check(scratch, error));
    for (size_t item = 0; item < batch->count; item++) {
        regression.ranks[item] = mlpc_region_rank(fitter, batch->regions[item]);
    }
    MLPC_TRY(mlpc_regress(scratch, fitter, &regression, error));
    results found = {0};
    MLPC_TRY(regression.rank > 0 ? fetch_results(scratch, &data, &regression, &found, error)
                                 : MLPC_OK);
    mlpc_parallel_for(fitter->threads, batch->count, store_regions,
                      &(storing){&data, &regression, &found});
    return MLPC_OK;
}
