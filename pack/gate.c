/* The gate: a linear regression of the logarithm of a row's error on its features, with a bias for
 * each region, and a threshold that keeps violations within their target. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "pack/core.h"

enum { TERMS = MLPC_GATE_FEATURES + 1, FOLDS = 8, NO_FOLD = FOLDS };

/* Errors far below τ are all equally good, and should not steer the regression. */
static const double ERROR_FLOOR = 0.1;
/* A region's bias is shrunk by rows / (rows + this). */
static const double BIAS_PRIOR_ROWS = 5;
/* Keeps the weight of a feature that hardly varies near 0. */
static const double RIDGE_PER_ROW = 1e-4;

typedef struct gating {
    const mlpc_packer *packer;
    const mlpc_gate_row *rows;
    size_t count;
    size_t region_count;
    double *residuals; /* [region_count] */
    double *sizes;
    float *weights;
    float *biases;
} gating;

/* A row judged by a gate that its document had no part in. */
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
    double normal[TERMS][TERMS] = {{0}};
    double solution[TERMS] = {0};
    for (const mlpc_gate_row *row = work->rows; row < work->rows + work->count; row++) {
        if (fold_of(row) == left_out) {
            continue;
        }
        double terms[TERMS] = {[MLPC_GATE_FEATURES] = 1};
        for (size_t index = 0; index < MLPC_GATE_FEATURES; index++) {
            terms[index] = row->features[index];
            normal[index][index] += RIDGE_PER_ROW;
        }
        const double target = log_error(work->packer, row->error);
        for (size_t first = 0; first < TERMS; first++) {
            for (size_t second = 0; second <= first; second++) {
                normal[first][second] += terms[first] * terms[second];
            }
            solution[first] += terms[first] * target;
        }
    }
    const bool solved = work->packer->algebra->solve_f64(solution, &normal[0][0], TERMS);
    for (size_t index = 0; index < MLPC_GATE_FEATURES; index++) {
        work->weights[index] = solved ? (float)solution[index] : 0;
    }
    return solved ? solution[MLPC_GATE_FEATURES] : INFINITY;
}

/* Fits on all folds but one. With nothing to fit on, the gate passes nothing. */
static mlpc_gate fit_without(const gating *work, size_t left_out) {
    const mlpc_gate gate = {.weights = work->weights, .biases = work->biases};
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

static void judge_rows(const gating *work, verdict *verdicts) {
    for (size_t fold = 0; fold < FOLDS; fold++) {
        const mlpc_gate gate = fit_without(work, fold);
        for (size_t index = 0; index < work->count; index++) {
            const mlpc_gate_row *row = &work->rows[index];
            if (fold_of(row) == fold) {
                verdicts[index] = (verdict){mlpc_gate_estimate(&gate, row->region, row->features),
                                            !(row->error <= work->packer->tau)};
            }
        }
    }
}

static int by_estimate(const void *left, const void *right) {
    const float a = ((const verdict *)left)->estimate;
    const float b = ((const verdict *)right)->estimate;
    return (a > b) - (a < b);
}

/* The loosest threshold that meets the target, but never one past τ itself: on foreign traffic only
 * the estimate stands between a bad prediction and the model. */
static float choose_threshold(const mlpc_packer *packer, const verdict *sorted, size_t count,
                              mlpc_manifest *manifest) {
    const float ceiling = (float)log_error(packer, packer->tau);
    float threshold = -FLT_MAX;
    size_t violations = 0;
    manifest->tune_hits = manifest->tune_violations = 0;
    for (size_t hits = 1; hits <= count && sorted[hits - 1].estimate <= ceiling; hits++) {
        violations += sorted[hits - 1].violates;
        const bool is_last = hits == count || sorted[hits].estimate > ceiling;
        if ((is_last || sorted[hits].estimate > sorted[hits - 1].estimate) &&
            (double)violations <= packer->violation_target * (double)hits) {
            threshold = is_last ? ceiling : sorted[hits - 1].estimate;
            manifest->tune_hits = hits;
            manifest->tune_violations = violations;
        }
    }
    return threshold;
}

mlpc_status mlpc_fit_gate(mlpc_pool *pool, const mlpc_packer *packer, const mlpc_gate_row *rows,
                          size_t count, mlpc_table_layer *table, mlpc_error *error) {
    const size_t regions = table->router.region_count;
    const gating work = {.packer = packer,
                         .rows = rows,
                         .count = count,
                         .region_count = regions,
                         .residuals = MLPC_NEW(pool, double, regions),
                         .sizes = MLPC_NEW(pool, double, regions),
                         .weights = MLPC_NEW(pool, float, MLPC_GATE_FEATURES),
                         .biases = MLPC_NEW(pool, float, regions)};
    verdict *verdicts = MLPC_NEW(pool, verdict, count);
    float *threshold = MLPC_NEW(pool, float, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    judge_rows(&work, verdicts);
    qsort(verdicts, count, sizeof *verdicts, by_estimate);
    *threshold = choose_threshold(packer, verdicts, count, &table->manifest);
    table->gate = fit_without(&work, NO_FOLD);
    table->gate.threshold = threshold;
    return MLPC_OK;
}
