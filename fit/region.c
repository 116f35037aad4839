/* One region's predictor: weigh and centre its rows, regress, quantise, and measure the support. */
#include <math.h>

#include "base/size.h"
#include "fit/core.h"

static const float MAX_WEIGHT = 8;
static const float SUPPORT_MARGIN = 1.25F;
static const float SMOOTHING = 0.05F;
static const float MAX_WIDENING = 4;

/* A predictor's arrays, while they may still be written. */
typedef struct parts {
    float *centre;
    float *mean;
    float *traits[MLPC_TRAIT_COUNT];
    int8_t *v;
    int8_t *u;
} parts;

typedef struct design {
    size_t rows;
    float *x;       /* [rows, width] */
    float *y;       /* [rows, width] */
    float *weights; /* [rows], with a mean of 1 */
} design;

static mlpc_fit_plan plan_of(const mlpc_fitter *fitter, const mlpc_region *region) {
    return mlpc_plan_fit(fitter, region->samples->count, region->samples->width);
}

static size_t highest_rank(const mlpc_fitter *fitter, const mlpc_region *region) {
    return region->member_count < MLPC_MIN_REGION_ROWS
               ? 0
               : mlpc_min(plan_of(fitter, region).rank, region->member_count - 1);
}

size_t mlpc_region_storage_bytes(const mlpc_fitter *fitter, const mlpc_region *region) {
    const size_t width = region->samples->width;
    const size_t rank = highest_rank(fitter, region);
    return (2 * width + MLPC_TRAIT_COUNT * rank) * sizeof(float) + 2 * rank * width;
}

static parts carve(float *storage, size_t width, size_t rank) {
    parts result = {.centre = storage, .mean = storage + width};
    for (size_t trait = 0; trait < MLPC_TRAIT_COUNT; trait++) {
        result.traits[trait] = storage + 2 * width + trait * rank;
    }
    result.v = (int8_t *)(storage + 2 * width + MLPC_TRAIT_COUNT * rank);
    result.u = result.v + rank * width;
    return result;
}

/* The error is relative to ‖h‖², so a row weighs its inverse: one with huge activations then cannot
 * pull the fit away from the others. The cap keeps one with tiny activations from doing so. */
static void load_rows(const mlpc_region *region, const design *data) {
    const mlpc_samples *samples = region->samples;
    double log_sum = 0;
    for (size_t index = 0; index < data->rows; index++) {
        const size_t row = region->members[mlpc_spread(0, index, data->rows, region->member_count)];
        mlpc_sample_input(data->x + index * samples->width, samples, row);
        mlpc_sample_output(data->y + index * samples->width, samples, row);
        data->weights[index] = fmaxf(samples->state_energies[row], 1e-12F);
        log_sum += logf(data->weights[index]);
    }
    const float typical = (float)exp(log_sum / (double)data->rows);
    double sum = 0;
    for (size_t index = 0; index < data->rows; index++) {
        data->weights[index] = fminf(fmaxf(typical / data->weights[index], 1e-12F), MAX_WEIGHT);
        sum += data->weights[index];
    }
    for (size_t index = 0; index < data->rows; index++) {
        data->weights[index] *= (float)((double)data->rows / sum);
    }
}

static void centre_and_weigh(float *values, const design *data, size_t width, float unit,
                             double *sums, float *mean) {
    memset(sums, 0, width * sizeof *sums);
    double total = 0;
    for (size_t row = 0; row < data->rows; row++) {
        const double weight = data->weights[row];
#pragma omp simd
        for (size_t index = 0; index < width; index++) {
            sums[index] += weight * values[row * width + index];
        }
        total += weight;
    }
    for (size_t index = 0; index < width; index++) {
        mean[index] = (float)(sums[index] / total);
    }
    for (size_t row = 0; row < data->rows; row++) {
        const float scale = sqrtf(data->weights[row]) / unit;
#pragma omp simd
        for (size_t index = 0; index < width; index++) {
            values[row * width + index] = (values[row * width + index] - mean[index]) * scale;
        }
    }
}

/* The directions were chosen on the region's own rows, so the later ones are those along which
 * these rows happen to vary little, and new rows spread further. Returns how much further, by
 * Ledoit and Péché's formula: 1 / |1 - Σ e / (e - z) / rows|, over all directions' energies e, with
 * z just off this one's in the complex plane. */
static float spread_of_new_rows(const float *energies, size_t rank, size_t direction, size_t rows) {
    const float offset = SMOOTHING * energies[direction];
    float real = (float)rows;
    float imaginary = 0;
    for (size_t other = 0; other < rank; other++) {
        const float gap = (energies[other] - energies[direction]) / offset;
        const float term = energies[other] / offset / (gap * gap + 1);
        real -= term * gap;
        imaginary += term;
    }
    /* A direction of no energy gives NaN, and so 1. */
    return fminf(fmaxf((float)rows / hypotf(real, imaginary), 1), MAX_WIDENING);
}

/* On the quantised V, since that is what runs. It overwrites the regression's v, and y. */
static void measure_support(const mlpc_fitter *fitter, const mlpc_regression *regression,
                            const design *data, const parts *out) {
    const size_t width = regression->width;
    const size_t rank = regression->rank;
    for (size_t direction = 0; direction < rank; direction++) {
        for (size_t index = direction * width; index < (direction + 1) * width; index++) {
            regression->v[index] = (float)out->v[index] * out->traits[MLPC_V_SCALE][direction];
        }
    }
    float *coordinates = data->y;
    fitter->algebra->multiply(coordinates, 0, 1, data->x, MLPC_AS_IS, regression->v,
                              MLPC_TRANSPOSED, data->rows, rank, width);
    float *low = out->traits[MLPC_LOW];
    float *high = out->traits[MLPC_HIGH];
    float *spread = out->traits[MLPC_INVERSE_SPREAD];
    for (size_t row = 0; row < data->rows; row++, coordinates += rank) {
        const float unweigh = SUPPORT_MARGIN / sqrtf(data->weights[row]);
        for (size_t direction = 0; direction < rank; direction++) {
            const float widened = coordinates[direction] * unweigh;
            low[direction] = widened < low[direction] ? widened : low[direction];
            high[direction] = widened > high[direction] ? widened : high[direction];
            spread[direction] += coordinates[direction] * coordinates[direction];
        }
    }
    for (size_t direction = 0; direction < rank; direction++) {
        const float widening = spread_of_new_rows(spread, rank, direction, data->rows);
        low[direction] *= widening;
        high[direction] *= widening;
    }
    for (size_t direction = 0; direction < rank; direction++) {
        spread[direction] =
            spread[direction] > 0 ? sqrtf((float)data->rows) / sqrtf(spread[direction]) : 0;
    }
}

static mlpc_predictor finish(const mlpc_fitter *fitter, const mlpc_region *region,
                             const mlpc_regression *regression, const design *data,
                             const parts *out) {
    const size_t width = regression->width;
    const size_t rank = regression->rank;
    mlpc_quantise(out->v, out->traits[MLPC_V_SCALE], regression->v, rank, width);
    mlpc_quantise(out->u, out->traits[MLPC_U_SCALE], regression->u, rank, width);
    measure_support(fitter, regression, data, out);
    for (size_t direction = 0; direction < rank; direction++) {
        out->traits[MLPC_V_SCALE][direction] /= region->unit;
    }
    fitter->kernels->project_i8(out->traits[MLPC_MEAN_ALONG], out->u, out->traits[MLPC_U_SCALE],
                                out->mean, rank, width);
    mlpc_predictor predictor = {.width = width,
                                .rank = rank,
                                .rows = region->member_count,
                                .mean_energy = fitter->kernels->dot(out->mean, out->mean, width),
                                .centre = out->centre,
                                .mean = out->mean,
                                .v = out->v,
                                .u = out->u};
    memcpy(predictor.traits, out->traits, sizeof predictor.traits);
    return predictor;
}

mlpc_status mlpc_fit_region(mlpc_pool *scratch, const mlpc_fitter *fitter, mlpc_region *region,
                            mlpc_predictor *predictor, mlpc_error *error) {
    const size_t width = region->samples->width;
    const size_t rank = highest_rank(fitter, region);
    *predictor = (mlpc_predictor){.width = width, .rows = region->member_count};
    if (rank == 0) {
        return MLPC_OK;
    }
    const size_t rows = mlpc_min(region->member_count, plan_of(fitter, region).region_rows);
    const design data = {rows, MLPC_NEW(scratch, float, rows *width),
                         MLPC_NEW(scratch, float, rows *width), MLPC_NEW(scratch, float, rows)};
    mlpc_regression regression = {.rows = rows,
                                  .width = width,
                                  .x = data.x,
                                  .y = data.y,
                                  .rank = rank,
                                  .u = MLPC_NEW(scratch, float, rank *width),
                                  .v = MLPC_NEW(scratch, float, rank *width)};
    double *sums = MLPC_NEW(scratch, double, width);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    const parts out = carve(region->storage, width, rank);
    load_rows(region, &data);
    centre_and_weigh(data.x, &data, width, region->unit, sums, out.centre);
    centre_and_weigh(data.y, &data, width, 1, sums, out.mean);
    MLPC_TRY(mlpc_regress(scratch, fitter, &regression, error));
    region->stiffened = regression.stiffened;
    if (regression.rank > 0) {
        *predictor = finish(fitter, region, &regression, &data, &out);
    }
    return MLPC_OK;
}
