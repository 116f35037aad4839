/* What the parts of a network in training share: the backend, buffers and parameters. */
#ifndef MLPC_DISTILL_TRAINER_H
#define MLPC_DISTILL_TRAINER_H

#include "distill/operations.h"
#include "model/model.h"

typedef struct mlpc_trainer {
    mlpc_pool *pool; /* owns every part, and remembers if memory was short */
    const mlpc_model *teacher;
    mlpc_backend *backend;
    const mlpc_training_operations *operations;
    size_t capacity; /* the most rows of a sequence */
    const float *rotations;
    /* For one part at a time. Parts raise the count as they are made, and then it is allocated. */
    size_t scratch_floats;
    float *scratch;
    size_t room; /* host memory that is left for the parts */
    bool is_full;
} mlpc_trainer;

mlpc_status mlpc_trainer_create(mlpc_pool *pool, const mlpc_model *teacher, size_t capacity,
                                mlpc_trainer *trainer, mlpc_error *error);

/* Takes these bytes from the room. If they are not there, the pool fails. */
bool mlpc_trainer_admit(mlpc_trainer *trainer, size_t bytes);

/* Zeros on the backend: `count` of them, or `width` for each row. */
float *mlpc_trainer_floats(mlpc_trainer *trainer, size_t count);
float *mlpc_trainer_rows(mlpc_trainer *trainer, size_t width);
/* A host copy of a buffer, in `pool`, or NULL. */
float *mlpc_trainer_fetch(mlpc_trainer *trainer, mlpc_pool *pool, const float *buffer,
                          size_t count);

/* Reports the backend's first failure, or the pool's. */
mlpc_status mlpc_trainer_finish(mlpc_trainer *trainer, mlpc_error *error);

#define MLPC_RUN(trainer, step_kind, step_groups, step_width, job, value)                          \
    (trainer)->operations->run((trainer)->backend, &(mlpc_step){.kind = MLPC_STEP_##step_kind,     \
                                                                .groups = (step_groups),           \
                                                                .width = (step_width),             \
                                                                .job = (value)})

/* Its arrays are the backend's. */
typedef struct mlpc_parameter {
    size_t count;
    float *values;
    float *gradient;
    float *moments[2];
    /* Learning rates are relative to this, the size of a usual value. 0 leaves it as it is. */
    float scale;
    bool decays;
} mlpc_parameter;

/* `values` is host memory, or NULL for zeros. */
mlpc_parameter mlpc_parameter_create(mlpc_trainer *trainer, const float *values, size_t count,
                                     float scale);

/* A product with one of the teacher's matrices, or with a parameter [outputs, inputs]. */
typedef struct mlpc_linear {
    size_t outputs;
    size_t inputs;
    const mlpc_matrix *frozen;
    mlpc_parameter *trained;
    const mlpc_matrix *transposed; /* of the frozen one; made when it is first needed */
} mlpc_linear;

static inline mlpc_linear mlpc_frozen(const mlpc_matrix *matrix, size_t outputs, size_t inputs) {
    return (mlpc_linear){.outputs = outputs, .inputs = inputs, .frozen = matrix};
}

void mlpc_linear_forward(mlpc_trainer *trainer, const mlpc_linear *self, float *out,
                         const float *in, size_t rows);
/* Adds to a parameter's gradient, and writes `d_in` unless that is NULL. */
void mlpc_linear_backward(mlpc_trainer *trainer, mlpc_linear *self, float *d_in, const float *d_out,
                          const float *in, size_t rows);

/* A frozen matrix's weights as host memory [outputs, inputs] in `pool`, or NULL. */
float *mlpc_linear_weights(mlpc_trainer *trainer, mlpc_pool *pool, const mlpc_linear *self);

#endif
