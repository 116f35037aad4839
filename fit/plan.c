/* The sizes at which a layer is fitted, and the memory and work that follow from them. */
#include <math.h>

#include "base/size.h"
#include "fit/core.h"

enum {
    MIN_ROWS_PER_REGION = 64,
    SPARSE_REGION_SHARE = 16,
    LEAST_MEAN_RANK = 20, /* in INT8, which is about 24 once `pack` has narrowed it */
    LOW_RANK = 128,
    HIGH_RANK = 256,
    BUSY_RANKS = 4,
    MIN_COVARIANCE_ROWS = 32768,
    COVARIANCE_ROWS_PER_WIDTH = 8,
    MIN_CLUSTERED_ROWS = 16384,
    CLUSTERED_ROWS_PER_REGION = 96,
    MIN_REGION_ROW_CAP = 4096,
    LARGEST_USUAL_SYSTEM = 2048,
    ROWS_PER_UNKNOWN = 4,
};

static size_t affordable_directions(const mlpc_fitter *fitter, size_t width) {
    return (fitter->budget > 0 ? fitter->budget : SIZE_MAX) / (2 * width);
}

/* More rows are best spent half on smaller regions and half on fitting each one better. A small
 * budget does better with fewer regions than with starved ones. They go in halves, so that an
 * earlier fit's number can be told again although k-means has lost a few. */
static size_t choose_regions(const mlpc_fitter *fitter, size_t rows, size_t width) {
    if (fitter->regions > 0) {
        return mlpc_min(fitter->regions, rows);
    }
    const size_t near = fitter->near_regions[fitter->part];
    const size_t most =
        near > 0 ? near * 3 / 2
                 : affordable_directions(fitter, width) / mlpc_min(LEAST_MEAN_RANK, width);
    size_t regions =
        mlpc_min((size_t)sqrt((double)rows), mlpc_divide_up(rows, MIN_ROWS_PER_REGION));
    while (regions > most) {
        regions /= 2;
    }
    return regions;
}

/* The busy regions use several times the mean rank, and have the rows for it. At 2/9 of a wide
 * model's width, a hit still reads only 3% of the bytes that the MLP would. */
static size_t choose_rank(const mlpc_fitter *fitter, size_t rows, size_t regions, size_t width) {
    const size_t mean_rows = rows / regions;
    const size_t determined =
        mlpc_max(mlpc_min(3 * mean_rows / 4, HIGH_RANK), mlpc_min(mean_rows / 2, 2 * width / 9));
    const size_t used =
        mlpc_size_multiply(affordable_directions(fitter, width) / regions, BUSY_RANKS);
    const size_t usual = mlpc_max(LOW_RANK, mlpc_min(determined, used));
    return mlpc_min(fitter->rank > 0 ? fitter->rank : usual, width);
}

/* A region's system has min(rows, width) unknowns. In a wide model the cap keeps a crowded region
 * from costing a factorisation of the full width. */
static size_t cap_region_rows(size_t rank, size_t width) {
    const size_t largest_system = mlpc_max(LARGEST_USUAL_SYSTEM, ROWS_PER_UNKNOWN * rank);
    return width > largest_system ? largest_system
                                  : mlpc_max(MIN_REGION_ROW_CAP, ROWS_PER_UNKNOWN * width);
}

/* A region far below the mean size is often a few unrelated rows. Its predictor learns them by
 * heart, and has too few coordinates for the support to turn a stranger away. */
static size_t choose_least_rows(size_t mean_rows) {
    return mlpc_max(mlpc_min(mean_rows / SPARSE_REGION_SHARE, MIN_ROWS_PER_REGION),
                    MLPC_MIN_REGION_ROWS);
}

mlpc_fit_plan mlpc_plan_fit(const mlpc_fitter *fitter, size_t rows, size_t width) {
    const size_t regions = mlpc_max(choose_regions(fitter, rows, width), 1);
    const size_t rank = choose_rank(fitter, rows, regions, width);
    return (mlpc_fit_plan){
        .dimensions = mlpc_min(MLPC_ROUTER_DIMENSIONS, width),
        .regions = regions,
        .rank = rank,
        .least_rows = choose_least_rows(rows / regions),
        .covariance_rows =
            mlpc_min(rows, mlpc_max(MIN_COVARIANCE_ROWS, COVARIANCE_ROWS_PER_WIDTH * width)),
        .clustered_rows =
            mlpc_min(rows, mlpc_max(MIN_CLUSTERED_ROWS, CLUSTERED_ROWS_PER_REGION * regions)),
        .region_rows = mlpc_min(rows, cap_region_rows(rank, width)),
    };
}

size_t mlpc_fit_result_bytes(const mlpc_fitter *fitter, size_t rows, size_t width) {
    enum { BOOKKEEPING = 512 };
    const mlpc_fit_plan plan = mlpc_plan_fit(fitter, rows, width);
    const size_t directions = mlpc_min(plan.regions * plan.rank, rows);
    return (plan.dimensions + sizeof(float)) * width + (size_t)8 * BOOKKEEPING +
           plan.regions * (2 * width * sizeof(float) + plan.dimensions + BOOKKEEPING) +
           directions * (2 * width + MLPC_TRAIT_COUNT * sizeof(float));
}

/* What a thread holds while its job has `floats`: BLAS's packed panels too, and what malloc keeps
 * of earlier jobs. */
static size_t thread_bytes(size_t floats, size_t longest_side) {
    enum { PANEL_DEPTH = 512, PANEL_ROWS = 2048, MOST_KEPT = 64 << 20 };
    const size_t bytes = floats * sizeof(float);
    return bytes + mlpc_min(bytes, MOST_KEPT) +
           PANEL_DEPTH * (PANEL_ROWS + longest_side) * sizeof(float);
}

size_t mlpc_region_floats(size_t rows, size_t rank, size_t width) {
    const size_t size = mlpc_min(rows, width);
    return 2 * (rows + rank + size) * width + rank * width / 2 + 5 * size * size;
}

size_t mlpc_fit_peak_bytes(const mlpc_fitter *fitter, size_t rows, size_t width) {
    enum { BLOCK_ROWS = 1024 };
    const mlpc_fit_plan plan = mlpc_plan_fit(fitter, rows, width);
    const size_t threads = (size_t)fitter->threads;
    const size_t side = mlpc_max(mlpc_max(width, plan.regions), plan.region_rows);
    const size_t router_floats = (MLPC_COVARIANCE_PARTS + 1) * width * width +
                                 (plan.clustered_rows + 4 * plan.regions) * (plan.dimensions + 2);
    const size_t routing = router_floats * sizeof(float) +
                           threads * thread_bytes(BLOCK_ROWS * (width + plan.regions), side);
    const size_t region_floats = mlpc_region_floats(plan.region_rows, plan.rank, width);
    const size_t regressing = mlpc_fit_result_bytes(fitter, rows, width) +
                              width * width * sizeof(float) +
                              threads * thread_bytes(region_floats, side);
    return mlpc_max(routing, regressing) + (2 * rows + plan.regions * width) * sizeof(float);
}

double mlpc_fit_flops(const mlpc_fitter *fitter, size_t rows, size_t width) {
    const mlpc_fit_plan plan = mlpc_plan_fit(fitter, rows, width);
    const double d = (double)width;
    const double n = (double)mlpc_min(rows / plan.regions, plan.region_rows);
    const double size = fmin(n, d);
    const double region = n * d * (9 * size + 2 * d + 8 * (double)plan.rank) + 30 * pow(size, 3);
    return (double)plan.regions * region + 2 * (double)plan.covariance_rows * d * d +
           20 * pow(d, 3) + 8 * (double)(rows * plan.dimensions * (width + plan.regions));
}
