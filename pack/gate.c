/* The gate and the screen. Each is a linear regression of the logarithm of a row's error on its
 * features, with a bias for each region. The gate's threshold keeps violations within their target,
 * and the screen's lets nearly all of the gate's hits through. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "pack/core.h"

enum { MAX_TERMS = MLPC_GATE_FEATURES + 1, FOLDS = 8, NO_FOLD = FOLDS };

/* Errors far below τ are all equally good, and should not steer the regression. */
static const double ERROR_FLOOR = 0.1;
/* A region's bias is shrunk by rows / (rows + this). */
static const double BIAS_PRIOR_ROWS = 5;
/* Keeps the weight of a feature that hardly varies near 0. */
static const double RIDGE_PER_ROW = 1e-4;
/* The share of the gate's hits that the screen gives up. */
static const double SCREENED_HITS = 0.01;

typedef struct gating {
    const mlpc_packer *packer;
    const mlpc_gate_row *rows;
    size_t count;
    size_t region_count;
    size_t feature_count;
    double *residuals; /* [region_count] */
    double *sizes;
    float *weights;
    float *biases;
    float *threshold;
    float *estimates; /* [count], each by a fit that the row's document had no part in */
} gating;

typedef struct verdict {
    float estimate;
    bool violates;
} verdict;

static size_t fold_of(const mlpc_gate_row *row) {
    return row->document % FOLDS;
}

static double log_error(const mlpc_packer *packer, double error) {
    return log(fmin(error, FLT_MAX) + ERROR_FLOOR * packer->tau);
}

/* Returns the intercept, which is not finite if there is nothing to fit. */
static double fit_weights(const gating *work, size_t left_out) {
    const size_t features = work->feature_count;
    const size_t size = features + 1;
    double normal[MAX_TERMS * MAX_TERMS] = {0};
    double solution[MAX_TERMS] = {0};
    for (const mlpc_gate_row *row = work->rows; row < work->rows + work->count; row++) {
        if (fold_of(row) == left_out) {
            continue;
        }
        double terms[MAX_TERMS];
        terms[features] = 1;
        for (size_t index = 0; index < features; index++) {
            terms[index] = row->features[index];
            normal[index * size + index] += RIDGE_PER_ROW;
        }
        const double target = log_error(work->packer, row->error);
        for (size_t first = 0; first < size; first++) {
            for (size_t second = 0; second <= first; second++) {
                normal[first * size + second] += terms[first] * terms[second];
            }
            solution[first] += terms[first] * target;
        }
    }
    const bool solved = work->packer->algebra->solve_f64(solution, normal, size);
    for (size_t index = 0; index < features; index++) {
        work->weights[index] = solved ? (float)solution[index] : 0;
    }
    return solved ? solution[features] : INFINITY;
}

/* Fits on all folds but one. With nothing to fit on, the gate passes nothing. */
static mlpc_gate fit_without(const gating *work, size_t left_out) {
    const mlpc_gate gate = {work->feature_count, work->weights, work->biases, work->threshold};
    const double intercept = fit_weights(work, left_out);
    for (size_t region = 0; region < work->region_count; region++) {
        work->biases[region] = isfinite(intercept) ? (float)intercept : FLT_MAX;
        work->residuals[region] = 0;
        work->sizes[region] = BIAS_PRIOR_ROWS;
    }
    for (const mlpc_gate_row *row = work->rows; row < work->rows + work->count; row++) {
        if (fold_of(row) != left_out) {
            work->residuals[row->region] += log_error(work->packer, row->error) -
                                            mlpc_gate_estimate(&gate, row->region, row->features);
            work->sizes[row->region]++;
        }
    }
    for (size_t region = 0; region < work->region_count; region++) {
        work->biases[region] += (float)(work->residuals[region] / work->sizes[region]);
    }
    return gate;
}

/* Fills in the estimates, and returns the fit on all rows, whose threshold is still to be set. */
static mlpc_gate cross_validate(const gating *work) {
    for (size_t fold = 0; fold < FOLDS; fold++) {
        const mlpc_gate gate = fit_without(work, fold);
        for (size_t index = 0; index < work->count; index++) {
            const mlpc_gate_row *row = &work->rows[index];
            if (fold_of(row) == fold) {
                work->estimates[index] = mlpc_gate_estimate(&gate, row->region, row->features);
            }
        }
    }
    return fit_without(work, NO_FOLD);
}

static int by_estimate(const void *left, const void *right) {
    const float a = ((const verdict *)left)->estimate;
    const float b = ((const verdict *)right)->estimate;
    return (a > b) - (a < b);
}

/* The loosest threshold that meets the target, but never one past τ itself: on foreign traffic only
 * the estimate stands between a bad prediction and the model. */
static float choose_threshold(const mlpc_packer *packer, const verdict *sorted, size_t count,
                              mlpc_part_record *record) {
    const float ceiling = (float)log_error(packer, packer->tau);
    float threshold = -FLT_MAX;
    size_t violations = 0;
    record->tune_hits = record->tune_violations = 0;
    for (size_t hits = 1; hits <= count && sorted[hits - 1].estimate <= ceiling; hits++) {
        violations += sorted[hits - 1].violates;
        const bool is_last = hits == count || sorted[hits].estimate > ceiling;
        if ((is_last || sorted[hits].estimate > sorted[hits - 1].estimate) &&
            (double)violations <= packer->violation_target * (double)hits) {
            threshold = is_last ? ceiling : sorted[hits - 1].estimate;
            record->tune_hits = hits;
            record->tune_violations = violations;
        }
    }
    return threshold;
}

/* The verdicts of `judge` on the rows that `filter` passes, from the lowest estimate up. */
static size_t list_verdicts(const gating *judge, const gating *filter, verdict *verdicts) {
    size_t count = 0;
    for (size_t index = 0; index < judge->count; index++) {
        if (filter->estimates[index] <= *filter->threshold) {
            verdicts[count++] = (verdict){judge->estimates[index],
                                          !(judge->rows[index].error <= judge->packer->tau)};
        }
    }
    qsort(verdicts, count, sizeof *verdicts, by_estimate);
    return count;
}

static gating with_features(mlpc_pool *pool, gating work, size_t feature_count) {
    work.feature_count = feature_count;
    work.weights = MLPC_NEW(pool, float, feature_count);
    work.biases = MLPC_NEW(pool, float, work.region_count);
    work.threshold = MLPC_NEW(pool, float, 1);
    work.estimates = MLPC_NEW(pool, float, work.count);
    return work;
}

mlpc_status mlpc_fit_gate(mlpc_pool *pool, const mlpc_packer *packer, const mlpc_gate_row *rows,
                          size_t count, mlpc_table_part *table, mlpc_error *error) {
    const size_t regions = table->router.region_count;
    const gating shared = {.packer = packer,
                           .rows = rows,
                           .count = count,
                           .region_count = regions,
                           .residuals = MLPC_NEW(pool, double, regions),
                           .sizes = MLPC_NEW(pool, double, regions)};
    const gating screen = with_features(pool, shared, MLPC_SCREEN_FEATURES);
    const gating gate = with_features(pool, shared, MLPC_GATE_FEATURES);
    verdict *verdicts = MLPC_NEW(pool, verdict, count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    table->screen = cross_validate(&screen);
    table->gate = cross_validate(&gate);

    *screen.threshold = FLT_MAX;
    size_t listed = list_verdicts(&gate, &screen, verdicts);
    *gate.threshold = choose_threshold(packer, verdicts, listed, &table->record);
    listed = list_verdicts(&screen, &gate, verdicts);
    if (listed > 0) {
        *screen.threshold =
            verdicts[listed - 1 - (size_t)(SCREENED_HITS * (double)listed)].estimate;
    }
    /* Violations count among the calls that pass both. */
    listed = list_verdicts(&gate, &screen, verdicts);
    *gate.threshold = choose_threshold(packer, verdicts, listed, &table->record);
    return MLPC_OK;
}
