/* Dense linear algebra on the host, behind a table that BLAS and LAPACK fill.
 *
 * Matrices are row-major and dense. A symmetric or triangular one is read in its lower triangle.
 * Each call runs on the calling thread alone, so results do not depend on the thread count. */
#ifndef MLPC_KERNELS_ALGEBRA_H
#define MLPC_KERNELS_ALGEBRA_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

typedef enum mlpc_orientation { MLPC_AS_IS, MLPC_TRANSPOSED } mlpc_orientation;

typedef struct mlpc_algebra {
    /* gemm: out [rows, columns] = factor × op(left) × op(right) + keep × out */
    void (*matmul)(float *out, float keep, float factor, const float *left,
                   mlpc_orientation left_as, const float *right, mlpc_orientation right_as,
                   size_t rows, size_t columns, size_t depth);
    /* syrk: the lower triangle of out [size, size] = op(matrix) × op(matrix)ᵀ + keep × out */
    void (*gram)(float *out, float keep, const float *matrix, mlpc_orientation as, size_t size,
                 size_t depth);
    /* potrf: replaces a matrix by L, with L × Lᵀ the matrix. False if it is not positive definite.
     */
    bool (*cholesky)(float *matrix, size_t size);
    /* trsm: values [size, columns] = L⁻¹ × values */
    void (*divide_left)(float *values, const float *lower, size_t size, size_t columns);
    /* trsm: values [rows, size] = values × op(L)⁻¹ */
    void (*divide_right)(float *values, const float *lower, mlpc_orientation as, size_t rows,
                         size_t size);
    /* syevd: replaces a symmetric matrix by its eigenvectors, one a row, the largest eigenvalue's
     * first. False if it does not converge or, with errno ENOMEM, if memory is short. */
    bool (*eigenvectors)(float *matrix, float *eigenvalues, size_t size);
    /* posv, in double: replaces `values` by matrix⁻¹ × values. False as for cholesky. */
    bool (*solve_f64)(double *values, double *matrix, size_t size);
} mlpc_algebra;

/* On OpenBLAS and LAPACKE. It sets OpenBLAS to one thread for the whole process, and may change its
 * kernels, so call it while no other thread works. */
const mlpc_algebra *mlpc_algebra_blas(void);

/* How many of the `wanted` threads may call it at once. OpenBLAS crashes with more callers than it
 * was built for, and tries for ever to map a buffer for which `ulimit -v` leaves no room. */
mlpc_status mlpc_blas_admit(int wanted, int *threads, mlpc_error *error);

/* Plain and slow. It has no solve_f64, which fitting does not use. */
extern const mlpc_algebra mlpc_algebra_reference;

#endif
