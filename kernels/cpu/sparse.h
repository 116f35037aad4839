/* Products of one row that has many zeros, which read only the weights of its other values. A panel
 * has no run of bytes for one input alone, so they need a second copy of the matrix. */
#ifndef MLPC_KERNELS_CPU_SPARSE_H
#define MLPC_KERNELS_CPU_SPARSE_H

#include "kernels/backend.h"

typedef struct mlpc_sparse_matrix mlpc_sparse_matrix;

/* 0 for a calibrated type, whose inputs are mixed before they meet its weights. */
size_t mlpc_sparse_matrix_bytes(const mlpc_matrix *matrix);

/* For products of `count` such matrices at once. It borrows `matrix`. NULL if memory is short. */
const mlpc_sparse_matrix *mlpc_sparse_matrix_create(mlpc_pool *pool, const mlpc_backend *host,
                                                    const mlpc_matrix *matrix, size_t count);

/* Gives what matmul does, for one row and `count` matrices of one shape. `out` is [count, columns].
 */
void mlpc_sparse_matmul(mlpc_backend *host, float *out, const float *in,
                        const mlpc_sparse_matrix *const *matrices, size_t count);

#endif
