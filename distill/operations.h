/* What training asks of a backend beyond inference. Like the backend's own operations, these may
 * run late, and leave their failures to `finish`. */
#ifndef MLPC_DISTILL_OPERATIONS_H
#define MLPC_DISTILL_OPERATIONS_H

#include "distill/steps/jobs.h"
#include "kernels/fitting.h"

typedef struct mlpc_training_operations {
    size_t step_bytes; /* tells builds apart */
    /* out = op(left) × op(right) + keep × out, in F32 */
    void (*matmul)(mlpc_backend *backend, mlpc_operand out, mlpc_batch shape, float keep,
                   mlpc_operand left, mlpc_operand right, size_t depth);
    void (*run)(mlpc_backend *backend, const mlpc_step *step);
} mlpc_training_operations;

/* Results do not depend on the number of threads. */
const mlpc_training_operations *mlpc_host_training(void);
/* Its `run`, which needs no library. */
void mlpc_host_run_step(mlpc_backend *backend, const mlpc_step *step);

/* In the CUDA backend's library. */
extern const mlpc_training_operations mlpc_cuda_training;

#endif
