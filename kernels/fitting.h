/* What fitting asks of a device. An operation works on a `batch` of dense row-major matrices of one
 * shape, which lie one after another. Buffers are the backend's unless noted.
 *
 * The host's operations may be called from many threads at once. A device's serve one thread, and
 * leave their failures to mlpc_fitting_finish. */
#ifndef MLPC_KERNELS_FITTING_H
#define MLPC_KERNELS_FITTING_H

#include "kernels/algebra.h"
#include "kernels/backend.h"

/* A pick that stands for a row of zeros. */
#define MLPC_NO_ROW UINT32_MAX

typedef struct mlpc_row_store {
    const mlpc_bf16 *values; /* [rows, width] */
    size_t width;
    bool on_device; /* else a device is sent the rows that it picks */
} mlpc_row_store;

typedef struct mlpc_batch {
    size_t count;
    size_t rows;
    size_t columns;
} mlpc_batch;

static inline size_t mlpc_batch_floats(mlpc_batch batch) {
    return batch.count * batch.rows * batch.columns;
}

/* Row-major matrices, whose rows lie `pitch` floats apart, and which lie `step` floats apart. */
typedef struct mlpc_operand {
    const float *values;
    mlpc_orientation as;
    size_t pitch;
    size_t step;
} mlpc_operand;

typedef struct mlpc_fitting mlpc_fitting;

typedef struct mlpc_fit_operations {
    /* out [count, width] = the picked rows - offset. `picks` is host memory; `offset` may be NULL.
     */
    void (*gather)(const mlpc_fitting *self, float *out, const mlpc_row_store *store,
                   const uint32_t *picks, size_t count, const float *offset);
    /* Writes each matrix's weighted mean row, and makes a row (row - mean) × √weight / unit. */
    void (*centre)(const mlpc_fitting *self, float *values, mlpc_batch shape, float *means,
                   const float *weights, float unit);
    /* Divides each row by the root of its energy. One with none becomes zeros. */
    void (*divide_by_roots)(const mlpc_fitting *self, float *values, mlpc_batch shape,
                            const float *energies);
    /* As mlpc_quantise. It leaves in `values` what the integers stand for. */
    void (*quantise)(const mlpc_fitting *self, float *values, mlpc_batch shape, int8_t *out,
                     float *scales);
    /* For each row, the first column with the largest score - energy / 2. It may spoil `scores`. */
    void (*choose)(const mlpc_fitting *self, float *scores, mlpc_batch shape, const float *energies,
                   uint32_t *chosen);

    /* These three are as in mlpc_algebra. A device's `gram` fills both triangles. */
    void (*matmul)(const mlpc_fitting *self, float *out, mlpc_batch shape, const float *left,
                   mlpc_orientation left_as, const float *right, mlpc_orientation right_as,
                   size_t depth);
    void (*gram)(const mlpc_fitting *self, float *out, mlpc_batch shape, float keep,
                 const float *matrix, mlpc_orientation as, size_t depth);
    void (*divide_right)(const mlpc_fitting *self, float *values, mlpc_batch shape,
                         const float *lower, mlpc_orientation as);
    /* Cholesky's factor of matrix + ridge × I. `ridges` and `factored` are host memory [count]. */
    void (*factor)(const mlpc_fitting *self, float *lower, mlpc_batch shape, const float *matrix,
                   const float *ridges, bool *factored);
    /* The leading eigenvectors of matrices [columns, columns], one a row. `values` is host memory
     * [count, rows], and NaN for a matrix that could not be solved. It may mark `scratch` failed.
     */
    void (*eigenvectors)(const mlpc_fitting *self, mlpc_pool *scratch, float *vectors,
                         mlpc_batch shape, const float *matrix, float *values);
} mlpc_fit_operations;

struct mlpc_fitting {
    const mlpc_fit_operations *operations;
    const mlpc_kernels *kernels; /* these two serve the host */
    const mlpc_algebra *algebra;
    mlpc_backend *device; /* NULL on the host */
};

/* On `device` or, if that is NULL, on the host. */
mlpc_fitting mlpc_fitting_on(mlpc_backend *device, const mlpc_kernels *kernels,
                             const mlpc_algebra *algebra);

/* These three give NULL, and mark the pool failed, if memory is short. The first gives zeros. */
void *mlpc_fitting_allocate(const mlpc_fitting *self, mlpc_pool *pool, size_t count, size_t size);
/* Host memory as a buffer, and a buffer as host memory. On the host neither copies. */
const void *mlpc_fitting_share(const mlpc_fitting *self, mlpc_pool *pool, const void *host,
                               size_t bytes);
const void *mlpc_fitting_view(const mlpc_fitting *self, mlpc_pool *pool, const void *buffer,
                              size_t bytes);

/* Reports the device's first failure, or the pool's. */
mlpc_status mlpc_fitting_finish(const mlpc_fitting *self, const mlpc_pool *pool, mlpc_error *error);

/* values /= √energy, or zeros if there is no energy. */
void mlpc_divide_by_root(float *values, float energy, size_t count);
/* Rounds each row of values [rows, width] to INT8, with a scale of its own. */
void mlpc_quantise(int8_t *out, float *scales, const float *values, size_t rows, size_t width);

#endif
