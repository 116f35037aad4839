/* The residual stream between two passes over a model's layers: F32 rows in a working file. Every
 * pass meets the same rows in the same order, so it overwrites each after it has read it. */
#ifndef MLPC_FORMATS_RESIDUALS_H
#define MLPC_FORMATS_RESIDUALS_H

#include "base/files.h"

typedef struct mlpc_residuals mlpc_residuals;

/* `pool` owns the file, and removes it. */
mlpc_status mlpc_residuals_create(mlpc_pool *pool, const char *folder, size_t width,
                                  mlpc_residuals **result, mlpc_error *error);

static inline size_t mlpc_residuals_bytes(size_t rows, size_t width) {
    return rows * width * sizeof(float);
}

/* Begins a pass. Reading and writing then each go on from where they stopped. */
void mlpc_residuals_rewind(mlpc_residuals *residuals);
mlpc_status mlpc_residuals_read(mlpc_residuals *residuals, float *rows, size_t count,
                                mlpc_error *error);
mlpc_status mlpc_residuals_write(mlpc_residuals *residuals, const float *rows, size_t count,
                                 mlpc_error *error);

#endif
