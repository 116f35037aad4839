/* Rounds weights to a few bits so that their products stay right on inputs with given moments: each
 * weight makes up for the errors of those rounded before it. This is GPTQ (arXiv 2210.17323) in the
 * form of LDLQ, after QuIP's rescaling and turning of the inputs (arXiv 2307.13304). */
#ifndef MLPC_QUANTISE_GPTQ_H
#define MLPC_QUANTISE_GPTQ_H

#include "kernels/algebra.h"
#include "kernels/cpu/cpu.h"

/* What the matrices that read one input share. */
typedef struct mlpc_gptq {
    mlpc_backend *backend;
    size_t depth;
    float *factors;        /* [2, depth], which turn an input */
    float *weight_factors; /* likewise, for a column of weights */
    float *feedback;       /* [depth, depth]: above the diagonal, each later error's share */
} mlpc_gptq;

/* `moments` [depth, depth] becomes the feedback. The matrices are BF16 ones of the CPU. */
mlpc_status mlpc_gptq_prepare(mlpc_pool *pool, mlpc_backend *backend, const mlpc_algebra *algebra,
                              float *moments, const mlpc_matrix *const *matrices, size_t count,
                              mlpc_gptq *gptq, mlpc_error *error);

/* `pool` owns the panels, and the factors are borrowed. */
mlpc_status mlpc_gptq_round(mlpc_pool *pool, const mlpc_gptq *gptq, const mlpc_matrix *matrix,
                            mlpc_weight_type type, mlpc_calibrated *weights, mlpc_error *error);

#endif
