#include "pack/anchors.h"

#include <math.h>
#include <stdlib.h>

/* A region's figures lean to the layer's, which count as these many rows. */
static const double PRIOR_ROWS = 5;
/* The share of the tune rows that lie within their region's reach. */
static const double REACHED_SHARE = 0.98;
/* Dropping inputs moves the output a little more than a region's own rows do, for their distance.
 */
static const double DROPPING_GAIN = 1.15;
/* In mean errors of a region's mean output. A usual row then drops about 4% of its inputs. */
static const double LEAST_PRICE = 0.005;
/* The mean error of a call that misses, in prices. */
static const double USUAL_ERROR = 0.045;

/* The last two are over ‖h‖², as errors are. */
typedef struct spread {
    double rows;
    double distance;
    double input;
    double output;
} spread;

static void add_spread(spread *sum, spread more, double weight) {
    sum->rows += weight * more.rows;
    sum->distance += weight * more.distance;
    sum->input += weight * more.input;
    sum->output += weight * more.output;
}

/* `output` is [width]. Returns the sum over the regions that have a centre. */
static spread measure_spreads(const mlpc_kernels *kernels, const mlpc_tried_part *tried,
                              float *output, spread *spreads) {
    const mlpc_samples *tune = &tried->fit.tune;
    spread all = {0};
    for (size_t row = 0; row < tune->count; row++) {
        const mlpc_tune_row *trial = &tried->trials[row];
        const mlpc_predictor *predictor = &tried->fit.predictors[trial->route.region];
        if (predictor->rank > 0) {
            const float energy = fmaxf(tune->state_energies[row], MLPC_TINY);
            mlpc_sample_output(output, tune, row);
            const spread own = {
                1, trial->offset_energy, (double)trial->offset_energy / energy,
                mlpc_prediction_error(kernels, predictor->mean, output, energy, tune->width)};
            add_spread(&spreads[trial->route.region], own, 1);
            add_spread(&all, own, 1);
        }
    }
    for (size_t region = 0; all.rows > 0 && region < tried->fit.router.region_count; region++) {
        add_spread(&spreads[region], all, PRIOR_ROWS / all.rows);
    }
    return all;
}

static int rising(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

/* The multiple of its mean distance that a region reaches. */
static double choose_reach(const mlpc_tried_part *tried, const spread *spreads, double *ratios) {
    size_t count = 0;
    for (const mlpc_tune_row *trial = tried->trials; trial < tried->trials + tried->fit.tune.count;
         trial++) {
        const spread *own = &spreads[trial->route.region];
        if (tried->fit.predictors[trial->route.region].rank > 0) {
            ratios[count++] = trial->offset_energy * own->rows / own->distance;
        }
    }
    qsort(ratios, count, sizeof *ratios, rising);
    return ratios[(size_t)(REACHED_SHARE * (double)count)];
}

mlpc_status mlpc_measure_anchors(mlpc_pool *pool, const mlpc_kernels *kernels,
                                 const mlpc_tried_part *tried, mlpc_measured_anchors *measured,
                                 mlpc_error *error) {
    const size_t regions = tried->fit.router.region_count;
    const size_t width = tried->fit.router.width;
    MLPC_SCOPED_POOL scratch = {0};
    spread *spreads = MLPC_NEW(&scratch, spread, regions);
    double *ratios = MLPC_NEW(&scratch, double, tried->fit.tune.count);
    float *output = MLPC_NEW(&scratch, float, width);
    mlpc_bf16 *inputs = MLPC_NEW(pool, mlpc_bf16, regions * width);
    float *reaches = MLPC_NEW(pool, float, regions);
    float *gains = MLPC_NEW(pool, float, regions);
    MLPC_TRY(mlpc_pool_check(&scratch, error));
    MLPC_TRY(mlpc_pool_check(pool, error));
    const spread all = measure_spreads(kernels, tried, output, spreads);
    *measured = (mlpc_measured_anchors){{inputs, reaches, gains}, INFINITY};
    if (!(all.input > 0)) {
        return MLPC_OK;
    }
    measured->least_price = LEAST_PRICE * all.output / all.rows;
    const double reach = choose_reach(tried, spreads, ratios);
    for (size_t region = 0; region < regions; region++) {
        const mlpc_predictor *predictor = &tried->fit.predictors[region];
        const spread *own = &spreads[region];
        if (predictor->rank > 0) {
            mlpc_floats_round(inputs + region * width, predictor->centre, MLPC_F32, 0, width);
            reaches[region] = (float)(reach * own->distance / own->rows);
            gains[region] = (float)fmin(fmax(DROPPING_GAIN * own->output / own->input, MLPC_TINY),
                                        1 / MLPC_TINY);
        }
    }
    return MLPC_OK;
}

void mlpc_add_anchors(mlpc_table_part *part, const mlpc_anchors *anchors, double price) {
    mlpc_part_record *record = &part->record;
    part->anchors = *anchors;
    record->budget += mlpc_anchors_cost(record->regions, part->router.width);
    record->partial_price = price;
    const double errors =
        USUAL_ERROR * record->partial_price * (double)(record->tune_rows - record->tune_hits);
    record->tuning.error += errors;
    record->tuning.fitted_error += errors;
}
