/* The gate and the screen. Each is a linear regression of the logarithm of a row's error on its
 * features, with a bias for each region. The gate's threshold keeps violations within their target,
 * and the screen's lets nearly all of the gate's hits through. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "pack/core.h"

enum { MAX_TERMS = MLPC_GATE_FEATURES + 1 };

/* Errors far below τ are all equally good, and should not steer the regression. */
static const double ERROR_FLOOR = 0.1;
/* A region's bias is shrunk by rows / (rows + this). */
static const double BIAS_PRIOR_ROWS = 5;
/* Keeps the weight of a feature that hardly varies near 0. */
static const double RIDGE_PER_ROW = 1e-4;
/* The share of the gate's hits that the screen gives up. */
static const double SCREENED_HITS = 0.01;
/* With few hits the optimism leans to the usual one, which counts as this many. */
static const double USUAL_OPTIMISM = 1.2;
static const double OPTIMISM_PRIOR_HITS = 50;
/* In sums of errors, one row counts as no more than this many τ. */
static const double LARGEST_ERROR = 10;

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
} gating;

typedef struct scored_row {
    float screened; /* the screen's estimate, and the gate's */
    float gated;
    float error;
} scored_row;

typedef struct scored_rows {
    scored_row *items;
    size_t count;
} scored_rows;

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
        if (mlpc_fold_of(row->document) == left_out) {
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
        if (mlpc_fold_of(row->document) != left_out) {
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

/* Fits both without the fold, and adds its rows; or with no fold, all rows. */
static void score_fold(const gating *screen, const gating *gate, size_t fold,
                       mlpc_table_part *table, scored_rows *scored) {
    table->screen = fit_without(screen, fold);
    table->gate = fit_without(gate, fold);
    for (const mlpc_gate_row *row = gate->rows; row < gate->rows + gate->count; row++) {
        if (fold == MLPC_NO_FOLD || mlpc_fold_of(row->document) == fold) {
            scored->items[scored->count++] =
                (scored_row){mlpc_gate_estimate(&table->screen, row->region, row->features),
                             mlpc_gate_estimate(&table->gate, row->region, row->features),
                             isnan(row->error) ? INFINITY : row->error};
        }
    }
}

static int compare(float left, float right) {
    return (left > right) - (left < right);
}

static int by_screen(const void *left, const void *right) {
    return compare(((const scored_row *)left)->screened, ((const scored_row *)right)->screened);
}

static int by_gate(const void *left, const void *right) {
    return compare(((const scored_row *)left)->gated, ((const scored_row *)right)->gated);
}

static int by_error(const void *left, const void *right) {
    return compare(((const scored_row *)left)->error, ((const scored_row *)right)->error);
}

/* Those within both thresholds, in `room`. */
static scored_rows list_passed(scored_rows all, float screen, float gate,
                               int (*order)(const void *, const void *), scored_row *room) {
    scored_rows passed = {room, 0};
    for (const scored_row *row = all.items; row < all.items + all.count; row++) {
        if (row->screened <= screen && row->gated <= gate) {
            room[passed.count++] = *row;
        }
    }
    qsort(room, passed.count, sizeof *room, order);
    return passed;
}

/* The loosest threshold that meets the target, but never one past τ itself: on foreign traffic only
 * the estimate stands between a bad prediction and the model. */
static float choose_threshold(const mlpc_packer *packer, scored_rows all, float screen,
                              scored_row *room, mlpc_part_record *record) {
    const float ceiling = (float)log_error(packer, packer->tau);
    const size_t count = list_passed(all, screen, ceiling, by_gate, room).count;
    float threshold = -FLT_MAX;
    size_t violations = 0;
    record->tune_hits = record->tune_violations = 0;
    for (size_t hits = 1; hits <= count; hits++) {
        violations += room[hits - 1].error > packer->tau;
        if ((hits == count || room[hits].gated > room[hits - 1].gated) &&
            (double)violations <= packer->violation_target * (double)hits) {
            threshold = hits == count ? ceiling : room[hits - 1].gated;
            record->tune_hits = hits;
            record->tune_violations = violations;
        }
    }
    return threshold;
}

/* Returns the error that the target's share of the hits exceed, and sums their errors. */
static double measure_errors(const mlpc_packer *packer, scored_rows all,
                             const mlpc_table_part *table, scored_row *room, double *sum) {
    const size_t count =
        list_passed(all, *table->screen.threshold, *table->gate.threshold, by_error, room).count;
    *sum = 0;
    for (size_t index = 0; index < count; index++) {
        *sum += fmin(room[index].error, LARGEST_ERROR * packer->tau);
    }
    const double tail = fmin(fmax(packer->violation_target, 0.01), 0.2);
    const double error = count > 0 ? room[count - 1 - (size_t)(tail * (double)count)].error : 0;
    return fmin(fmax(error, ERROR_FLOOR * packer->tau), LARGEST_ERROR * packer->tau);
}

static mlpc_part_tuning find_tuning(const mlpc_packer *packer, scored_rows held_out,
                                    scored_rows fitted, const mlpc_table_part *table,
                                    scored_row *room) {
    mlpc_part_tuning tuning = {.tau = packer->tau, .threshold = *table->gate.threshold};
    const double ratio = measure_errors(packer, held_out, table, room, &tuning.error) /
                         measure_errors(packer, fitted, table, room, &tuning.fitted_error);
    const double hits = (double)table->record.tune_hits;
    const double weight = hits / (hits + OPTIMISM_PRIOR_HITS);
    tuning.optimism = fmax(pow(ratio, weight) * pow(USUAL_OPTIMISM, 1 - weight), 1);
    return tuning;
}

static gating with_features(mlpc_pool *pool, gating work, size_t feature_count) {
    work.feature_count = feature_count;
    work.weights = MLPC_NEW(pool, float, feature_count);
    work.biases = MLPC_NEW(pool, float, work.region_count);
    work.threshold = MLPC_NEW(pool, float, 1);
    return work;
}

static mlpc_status fit_gate(mlpc_pool *pool, mlpc_pool *scratch, const mlpc_packer *packer,
                            const mlpc_gate_source *source, mlpc_table_part *table,
                            mlpc_error *error) {
    const size_t regions = table->router.region_count;
    mlpc_gate_row *rows = MLPC_NEW(scratch, mlpc_gate_row, source->capacity);
    const gating shared = {.packer = packer,
                           .rows = rows,
                           .region_count = regions,
                           .residuals = MLPC_NEW(scratch, double, regions),
                           .sizes = MLPC_NEW(scratch, double, regions)};
    gating screen = with_features(pool, shared, MLPC_SCREEN_FEATURES);
    gating gate = with_features(pool, shared, MLPC_GATE_FEATURES);
    scored_rows held_out = {MLPC_NEW(scratch, scored_row, source->capacity), 0};
    scored_rows fitted = {MLPC_NEW(scratch, scored_row, source->capacity), 0};
    scored_row *room = MLPC_NEW(scratch, scored_row, source->capacity);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_pool_check(scratch, error));
    for (size_t fold = 0; fold <= MLPC_NO_FOLD; fold++) {
        MLPC_TRY(source->list(source->context, fold, rows, &gate.count, error));
        screen.count = gate.count;
        score_fold(&screen, &gate, fold, table, fold == MLPC_NO_FOLD ? &fitted : &held_out);
    }

    *gate.threshold = choose_threshold(packer, held_out, FLT_MAX, room, &table->record);
    const size_t hits = list_passed(held_out, FLT_MAX, *gate.threshold, by_screen, room).count;
    *screen.threshold =
        hits > 0 ? room[hits - 1 - (size_t)(SCREENED_HITS * (double)hits)].screened : FLT_MAX;
    /* Violations count among the calls that pass both. */
    *gate.threshold = choose_threshold(packer, held_out, *screen.threshold, room, &table->record);
    table->record.tuning = find_tuning(packer, held_out, fitted, table, room);
    return MLPC_OK;
}

mlpc_status mlpc_fit_gate(mlpc_pool *pool, const mlpc_packer *packer,
                          const mlpc_gate_source *source, mlpc_table_part *table,
                          mlpc_error *error) {
    mlpc_pool scratch = {0};
    const mlpc_status status = fit_gate(pool, &scratch, packer, source, table, error);
    mlpc_pool_clear(&scratch);
    return status;
}
