/* What fitting takes in memory, disk and time, from the shape of a capture alone. */
#ifndef MLPC_FIT_SIZING_H
#define MLPC_FIT_SIZING_H

#include "base/limits.h"
#include "fit/core.h"

typedef struct mlpc_fit_shape {
    size_t width;
    size_t layer_count;
    size_t fit_rows; /* these three are each layer's */
    size_t tune_rows;
    size_t capture_rows;
    size_t documents;
    size_t tokens;
} mlpc_fit_shape;

/* The same shape with at most `rows` of the `whole` that --max-rows counts. */
mlpc_fit_shape mlpc_fit_shape_cap(mlpc_fit_shape shape, size_t rows, size_t whole);

/* Lowers the fitter's threads until a layer fits beside the `held` bytes, and sets the `peak`; or
 * refuses, and says how many of the `whole` rows would fit. */
mlpc_status mlpc_fit_limit(mlpc_fitter *fitter, const mlpc_fit_shape *shape, size_t whole,
                           size_t held, mlpc_allowance memory, size_t *peak, mlpc_error *error);

/* Bounds on one layer's files, and on the whole fit's. */
size_t mlpc_fit_layer_bytes(const mlpc_fitter *fitter, const mlpc_fit_shape *shape);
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
