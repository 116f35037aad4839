/* The second moments Σ weight × x xᵀ of a matrix's inputs. */
#ifndef MLPC_QUANTISE_MOMENTS_H
#define MLPC_QUANTISE_MOMENTS_H

#include "kernels/algebra.h"
#include "kernels/backend.h"

typedef struct mlpc_input_moments mlpc_input_moments;

/* NULL if memory is short. `threads` may all call `algebra` at once. */
mlpc_input_moments *mlpc_input_moments_create(mlpc_pool *pool, const mlpc_kernels *kernels,
                                              const mlpc_algebra *algebra, int threads,
                                              size_t depth);
size_t mlpc_input_moments_bytes(size_t depth);

void mlpc_input_moments_add(mlpc_input_moments *self, const float *row, float weight);

/* Writes the whole matrix, [depth, depth]. */
void mlpc_input_moments_finish(mlpc_input_moments *self, float *out);

#endif
