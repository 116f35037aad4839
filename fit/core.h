/* The fitting core: arrays in, a router and predictors out. It reads no file and needs no model.
 * Work is cut into blocks that do not depend on the thread count, and so neither do the results. */
#ifndef MLPC_FIT_CORE_H
#define MLPC_FIT_CORE_H

#include "base/parallel.h"
#include "base/random.h"
#include "formats/fit.h"
#include "kernels/fitting.h"
#include "runtime/predict.h"

/* A router projects onto at most these many. */
enum { MLPC_ROUTER_DIMENSIONS = 64 };

typedef struct mlpc_fitter {
    const mlpc_kernels *kernels;
    const mlpc_algebra *algebra;
    mlpc_backend *device; /* NULL to fit on the host */
    size_t device_memory; /* the most of it to use; 0 for what is free */
    int threads;
    size_t regions; /* asked for; 0 follows the rows and the budget */
    size_t rank;    /* the highest; 0 follows those and the width */
    size_t budget;  /* that a layer will be packed in; 0 for no limit */
    size_t
        near_regions[MLPC_PART_COUNT]; /* if not 0, an earlier fit's, which overrule the budget's */
    mlpc_part part;
    uint64_t seed;
} mlpc_fitter;

static inline mlpc_fitter mlpc_fitter_of(const mlpc_fitter *fitter, mlpc_part part) {
    mlpc_fitter own = *fitter;
    own.part = part;
    return own;
}

static inline mlpc_fitting mlpc_fitting_of(const mlpc_fitter *fitter) {
    return mlpc_fitting_on(fitter->device, fitter->kernels, fitter->algebra);
}

/* The bytes that a fit may still take on its device. */
size_t mlpc_device_room(const mlpc_fitter *fitter);

/* The threads that may call the backend at once. */
static inline int mlpc_backend_threads(const mlpc_fitter *fitter) {
    return fitter->device != NULL ? 1 : fitter->threads;
}

/* No region with fewer rows is ever fitted. */
enum { MLPC_MIN_REGION_ROWS = 8 };

/* Fills the router and predictors of `layer`, in `pool`, from at least one row. */
mlpc_status mlpc_fit_samples(mlpc_pool *pool, const mlpc_fitter *fitter,
                             const mlpc_samples *samples, mlpc_fit_part *layer,
                             mlpc_fit_summary *summary, mlpc_error *error);

/* Upper bounds for mlpc_fit_samples: on its memory beyond the samples, at fitter->threads and with
 * its result, and on that result alone. Neither needs the fitter's function tables. */
size_t mlpc_fit_peak_bytes(const mlpc_fitter *fitter, size_t rows, size_t width);
size_t mlpc_fit_result_bytes(const mlpc_fitter *fitter, size_t rows, size_t width);
/* Roughly its work, as the flops that a large matrix product does in the same time. */
double mlpc_fit_flops(const mlpc_fitter *fitter, size_t rows, size_t width);

/* The sizes that the steps work at. */
typedef struct mlpc_fit_plan {
    size_t dimensions;      /* of the router's projection */
    size_t regions;         /* at most */
    size_t rank;            /* at most */
    size_t least_rows;      /* a region with fewer is left to the MLP */
    size_t covariance_rows; /* these three cap the rows that a step samples */
    size_t clustered_rows;
    size_t region_rows;
} mlpc_fit_plan;

mlpc_fit_plan mlpc_plan_fit(const mlpc_fitter *fitter, size_t rows, size_t width);

/* What fitting one region holds at once. */
size_t mlpc_region_floats(size_t rows, size_t rank, size_t width);

/* The steps, in order. */

/* A layer's samples, where the backend reads them. */
typedef struct mlpc_held_rows {
    mlpc_row_store inputs;
    mlpc_row_store outputs;
    size_t batch_bytes; /* what a device has left for a batch of regions */
} mlpc_held_rows;

mlpc_status mlpc_hold_rows(mlpc_pool *pool, const mlpc_fitter *fitter, const mlpc_samples *samples,
                           mlpc_held_rows *rows, mlpc_error *error);

mlpc_status mlpc_fit_router(mlpc_pool *pool, const mlpc_fitter *fitter, const mlpc_samples *samples,
                            const mlpc_row_store *inputs, mlpc_router *router, mlpc_error *error);

/* k-means++ and Lloyd's rounds on points [count, dimensions]. `centroid_count` may come back lower,
 * since no two centroids are equal and none is without points. */
mlpc_status mlpc_kmeans(mlpc_pool *pool, const mlpc_fitter *fitter, const float *points,
                        size_t count, size_t dimensions, float *centroids, size_t *centroid_count,
                        mlpc_error *error);

enum { MLPC_COVARIANCE_PARTS = 8 };

/* The inputs' mean [width] and the lower triangle of their covariance [width, width], from an even
 * sample of the rows. */
mlpc_status mlpc_covariance(const mlpc_fitter *fitter, const mlpc_samples *samples,
                            const mlpc_row_store *inputs, float *mean, float *covariance,
                            mlpc_error *error);

/* The sum of these rows' squared distances from their mean input. */
mlpc_status mlpc_scatter(mlpc_pool *scratch, const mlpc_fitter *fitter, const mlpc_samples *samples,
                         const uint32_t *rows, size_t count, double *scatter, mlpc_error *error);

#define MLPC_RIDGE 0.02F

/* The reduced-rank ridge regressions of a batch of regions. The inputs' unit is their root mean
 * square distance from their regions' centres, over the whole layer. The matrices are the
 * backend's. */
typedef struct mlpc_regression {
    size_t count;
    size_t rows;
    size_t width;
    const float *x;  /* [count, rows, width], centred and weighted */
    const float *y;  /* likewise */
    size_t rank;     /* the highest; may come back lower, and is 0 if no region has a solution */
    float *u;        /* [count, rank, width], orthonormal */
    float *v;        /* likewise */
    size_t *ranks;   /* each region's highest; comes back as the one found, 0 for no solution */
    bool *stiffened; /* it took a larger ridge */
} mlpc_regression;

mlpc_status mlpc_regress(mlpc_pool *scratch, const mlpc_fitter *fitter, mlpc_regression *regression,
                         mlpc_error *error);

typedef struct mlpc_region {
    const mlpc_samples *samples;
    const uint32_t *members; /* rows of `samples` */
    size_t member_count;
    void *storage; /* mlpc_region_storage_bytes of zeros, for the predictor's arrays */
    mlpc_predictor *predictor;
    bool stiffened;
} mlpc_region;

/* The rows that it is fitted on, and the highest rank that it may get. */
size_t mlpc_region_rows(const mlpc_fitter *fitter, const mlpc_region *region);
size_t mlpc_region_rank(const mlpc_fitter *fitter, const mlpc_region *region);
size_t mlpc_region_storage_bytes(const mlpc_fitter *fitter, const mlpc_region *region);

typedef struct mlpc_region_batch {
    mlpc_region **regions;
    size_t count;
    mlpc_held_rows rows;
    float unit; /* as in mlpc_regression */
} mlpc_region_batch;

/* Fills every region's predictor. It sorts the list. */
mlpc_status mlpc_fit_regions(const mlpc_fitter *fitter, mlpc_region_batch all, mlpc_error *error);
/* For regions that all may have a rank, the largest first. */
mlpc_status mlpc_fit_batch(mlpc_pool *scratch, const mlpc_fitter *fitter,
                           const mlpc_region_batch *batch, mlpc_error *error);

/* Fills the zeroed traits MLPC_LOW, MLPC_HIGH and MLPC_INVERSE_SPREAD, from the weighted rows'
 * coordinates [rows, stride]. */
void mlpc_measure_support(float *const *traits, size_t rank, const float *coordinates,
                          size_t stride, const float *weights, size_t rows);

/* Shared by the steps. */

/* Relative to the largest value of its kind: what is smaller is F32's rounding. */
#define MLPC_ROUNDING 1e-6F

typedef struct mlpc_eigenproblem {
    size_t size;
    size_t count; /* wanted; for one matrix, comes back lower if it has no more, and 0 on failure */
    float *matrix; /* the backend's [size, size]; the host copies its lower triangle to the upper */
    float *vectors;  /* the backend's [count, size] */
    float *values;   /* [count], the largest first; NaN on failure */
    size_t matrices; /* each array holds these many; on the host, one */
} mlpc_eigenproblem;

/* Of a positive semidefinite matrix. They capture nearly all the energy that the exact ones do. */
mlpc_status mlpc_leading_eigenvectors(mlpc_pool *scratch, const mlpc_fitter *fitter,
                                      mlpc_eigenproblem *problem, mlpc_error *error);

/* An index, in proportion to its weight; `count` if all the weights are 0. */
size_t mlpc_draw_by_weight(const float *weights, size_t count, mlpc_random *random);

#endif
