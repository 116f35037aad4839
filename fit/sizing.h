/* What fitting takes in memory, disk and time, from the shape of a capture alone. */
#ifndef MLPC_FIT_SIZING_H
#define MLPC_FIT_SIZING_H

#include "base/limits.h"
#include "fit/core.h"

typedef struct mlpc_fit_shape {
    size_t width;
    size_t layer_count;
    size_t fit_rows[MLPC_PART_COUNT]; /* these three are each layer's */
    size_t tune_rows;
    size_t capture_rows;
    size_t documents;
    size_t tokens;
    size_t image_bytes; /* of the held-out documents' embeddings */
} mlpc_fit_shape;

/* Those that a fit's --max-rows counts. */
static inline size_t mlpc_fit_shape_rows(const mlpc_fit_shape *shape) {
    return shape->fit_rows[MLPC_OTHER] + shape->fit_rows[MLPC_VISION] + shape->tune_rows;
}

/* Of a layer's parts together. */
typedef struct mlpc_fit_totals {
    size_t parts;
    size_t regions;
    size_t rank; /* the highest */
    size_t result_bytes;
    size_t peak_bytes; /* as mlpc_fit_peak_bytes */
    double flops;
} mlpc_fit_totals;

mlpc_fit_totals mlpc_fit_totals_of(const mlpc_fitter *fitter, const mlpc_fit_shape *shape);

/* Lowers the fitter's threads until a layer fits beside the `held` bytes, and sets the `peak`; or
 * refuses, and says how many of the `whole` rows would fit. */
mlpc_status mlpc_fit_limit(mlpc_fitter *fitter, const mlpc_fit_shape *shape, size_t whole,
                           size_t held, mlpc_allowance memory, size_t *peak, mlpc_error *error);

/* Bounds on one layer's files, and on the whole fit's. */
size_t mlpc_fit_disk_bytes(const mlpc_fitter *fitter, const mlpc_fit_shape *shape);

/* What one thread of this machine does in a second, while the others work too. */
typedef struct mlpc_speed {
    double flops; /* of a large matrix product */
    double hashed_bytes;
} mlpc_speed;

/* Takes a fraction of a second. */
mlpc_status mlpc_speed_measure(int threads, mlpc_speed *speed, mlpc_error *error);

double mlpc_fit_seconds(const mlpc_fitter *fitter, const mlpc_fit_shape *shape,
                        const mlpc_speed *speed);

#endif
