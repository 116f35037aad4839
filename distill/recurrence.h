/* The gated delta rule in training, and its gradient. */
#ifndef MLPC_DISTILL_RECURRENCE_H
#define MLPC_DISTILL_RECURRENCE_H

#include "distill/operations.h"

typedef struct mlpc_recurrence {
    mlpc_backend *backend;
    const mlpc_training_operations *operations;
    const mlpc_delta_net *net;
    size_t rows;
    float *kept; /* from the way forward for the way back */
    float *scratch;
    const float *projected;
    const float *convolved;
    const float *first_state; /* NULL for zeros */
    float *errors;            /* as in mlpc_delta_unit */
} mlpc_recurrence;

size_t mlpc_recurrence_kept_floats(const mlpc_delta_net *net, size_t rows);
size_t mlpc_recurrence_scratch_floats(const mlpc_delta_net *net, size_t rows);

/* Returns the state after the last row, which lies in `kept`. */
const float *mlpc_recurrence_forward(const mlpc_recurrence *of, float *out);

typedef struct mlpc_recurrence_gradients {
    float *d_out;
    float *d_projected; /* these two are written; this one but for its channels */
    float *d_convolved;
    float *d_log_decays; /* these two are added to, and may be NULL */
    float *d_step_biases;
} mlpc_recurrence_gradients;

void mlpc_recurrence_backward(const mlpc_recurrence *of, mlpc_recurrence_gradients gradients);

#endif
