/* One layer of a Transformer, be it a language model or a vision tower. */
#ifndef MLPC_MODEL_BLOCK_H
#define MLPC_MODEL_BLOCK_H

#include "model/engram.h"
#include "model/mixer.h"

/* down(activation(gate x) × up x) or, with no gate, down(activation(up x)). A norm that follows is
 * part of it, so that a table predicts what the residual stream gets, and errs in those units. */
typedef struct mlpc_mlp {
    const mlpc_matrix *gate;
    const mlpc_matrix *up;
    const mlpc_matrix *down;
    mlpc_activation activation;
    size_t width;          /* between its two products */
    mlpc_norm output_norm; /* usually has no weights */
} mlpc_mlp;

/* h += mixer(norm(h)); h += mlp(x), where x = norm(h) is the MLP's input. */
typedef struct mlpc_block {
    mlpc_norm mixer_norm;
    const mlpc_mixer *mixer;
    mlpc_norm mixer_output_norm; /* usually has no weights */
    bool has_local_rotary;
    mlpc_norm mlp_norm;
    mlpc_mlp mlp;
    const mlpc_engram *engram; /* comes before all of that; usually NULL */
} mlpc_block;

/* But for its output norm. `out` may be `in`, and `scratch` is [rows, 2 × its width]. */
static inline void mlpc_mlp_apply(mlpc_backend *backend, const mlpc_mlp *mlp, float *out,
                                  const float *in, float *scratch, size_t rows) {
    if (mlp->gate != NULL) {
        backend->matmul_gated(backend, scratch, scratch + rows * mlp->width, in, mlp->gate, mlp->up,
                              mlp->activation, rows);
    } else {
        backend->matmul_activated(backend, scratch, in, mlp->up, mlp->activation, rows);
    }
    backend->matmul(backend, out, scratch, mlp->down, rows);
}

#endif
