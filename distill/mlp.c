/* The teacher's MLP, through which the gradient only passes. */
#include "distill/units.h"

typedef struct mlp_unit {
    mlpc_unit unit;
    mlpc_linear gate;
    mlpc_linear up;
    mlpc_linear down;
    float *gates;
    float *ups;
} mlp_unit;

static mlpc_gate_step gate_of(const mlp_unit *self) {
    return (mlpc_gate_step){self->unit.trainer->scratch, self->gates, self->ups, true};
}

static void mlp_forward(mlpc_unit *unit, float *out, const float *in, size_t rows) {
    mlp_unit *self = (mlp_unit *)unit;
    mlpc_trainer *trainer = unit->trainer;
    mlpc_linear_forward(trainer, &self->gate, self->gates, in, rows);
    mlpc_linear_forward(trainer, &self->up, self->ups, in, rows);
    MLPC_RUN(trainer, GATE, rows, self->up.outputs, gate, gate_of(self));
    mlpc_linear_forward(trainer, &self->down, out, trainer->scratch, rows);
}

static void mlp_backward(mlpc_unit *unit, float *d_in, const float *d_out, const float *in,
                         size_t rows) {
    mlp_unit *self = (mlp_unit *)unit;
    mlpc_trainer *trainer = unit->trainer;
    mlpc_linear_backward(trainer, &self->down, trainer->scratch, d_out, NULL, rows);
    MLPC_RUN(trainer, GATE_BACK, rows, self->up.outputs, gate, gate_of(self));
    mlpc_linear_backward(trainer, &self->gate, d_in, self->gates, in, rows);
    mlpc_linear_backward(trainer, &self->up, trainer->scratch, self->ups, in, rows);
    trainer->backend->add(trainer->backend, d_in, trainer->scratch, rows * self->up.inputs);
}

mlpc_unit *mlpc_mlp_unit(mlpc_trainer *trainer, const mlpc_mlp *mlp) {
    const size_t width = trainer->teacher->width;
    mlp_unit *self = MLPC_NEW(trainer->pool, mlp_unit, 1);
    if (self == NULL) {
        return NULL;
    }
    *self = (mlp_unit){{.trainer = trainer, .forward = mlp_forward, .backward = mlp_backward},
                       mlpc_frozen(mlp->gate, mlp->width, width),
                       mlpc_frozen(mlp->up, mlp->width, width),
                       mlpc_frozen(mlp->down, width, mlp->width),
                       mlpc_trainer_rows(trainer, mlp->width),
                       mlpc_trainer_rows(trainer, mlp->width)};
    trainer->scratch_floats =
        mlpc_max(trainer->scratch_floats, trainer->capacity * mlpc_max(mlp->width, width));
    return &self->unit;
}
