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
    size_t capacity; /* the most rows of a piece */
    size_t context;  /* and of a window */
    /* The window's rows before the piece at hand. A part carries its state on from the piece that
     * ended there, and may take the same piece again. No gradient goes back into earlier ones. */
    size_t past;
    const float *rotations;
    /* For one part at a time. Parts raise the count as they are made, and then it is allocated. */
    size_t scratch_floats;
    float *scratch;
    /* Host memory. Parts touch none of theirs as they are made, so they are held only to what the
     * machine has; --memory is checked once their sum is known. */
    size_t room;
    size_t taken;
    bool is_full;
} mlpc_trainer;

mlpc_status mlpc_trainer_create(mlpc_pool *pool, const mlpc_model *teacher, size_t capacity,
                                size_t context, mlpc_trainer *trainer, mlpc_error *error);

/* Takes these bytes from the room. If they are not there, the pool fails. */
bool mlpc_trainer_admit(mlpc_trainer *trainer, size_t bytes);

/* Zeros on the backend: `count` of them, or `width` for each row. */
float *mlpc_trainer_floats(mlpc_trainer *trainer, size_t count);
float *mlpc_trainer_rows(mlpc_trainer *trainer, size_t width);
/* A host copy of a buffer, in `pool`, or NULL. */
float *mlpc_trainer_fetch(mlpc_trainer *trainer, mlpc_pool *pool, const float *buffer,
                          size_t count);

/* A piece's rows, after the last few of those before it, which a convolution reads. */
typedef struct mlpc_carried_rows {
    float *rows;
    size_t width;
    size_t kept;
    size_t past; /* these two are the last piece's */
    size_t count;
} mlpc_carried_rows;

mlpc_carried_rows mlpc_carried_rows_create(mlpc_trainer *trainer, size_t width, size_t kept);
/* Before a piece's rows are written. Returns whether it goes on from the last one. */
bool mlpc_carried_rows_begin(mlpc_trainer *trainer, mlpc_carried_rows *self, size_t count);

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
