/* What one layer's MLP makes of a table's anchors. It depends on the weights' type, and is several
 * times the anchors' size, so it is computed when a table meets its model. */
#ifndef MLPC_RUNTIME_ANCHORED_MLP_H
#define MLPC_RUNTIME_ANCHORED_MLP_H

#include "kernels/cpu/sparse.h"
#include "model/forward.h"
#include "runtime/table.h"

enum { MLPC_MAX_INPUT_MATRICES = 2 };

typedef struct mlpc_anchored_mlp {
    const mlpc_table_part *part; /* NULL if the layer has no partial hits */
    const mlpc_mlp *mlp;
    size_t input_matrices;
    const mlpc_matrix *matrices[MLPC_MAX_INPUT_MATRICES + 1];      /* those, and then `down` */
    const mlpc_sparse_matrix *sparse[MLPC_MAX_INPUT_MATRICES + 1]; /* may be unset */
    /* The first two leave out the biases, which each product adds. */
    mlpc_bf16 *hidden; /* [regions, input_matrices, the MLP's width] */
    float *outputs;    /* [regions, width], before any output norm */
    float *biases;     /* [input_matrices, the MLP's width] */
    float neuron_gain; /* the mean energy of a neuron's output weights, times an output norm's */
} mlpc_anchored_mlp;

/* With only its part and its matrices. */
mlpc_anchored_mlp mlpc_anchored_mlp_outline(const mlpc_model *model, const mlpc_table *table,
                                            size_t layer);

/* What the two steps below take. */
size_t mlpc_anchored_mlp_bytes(const mlpc_anchored_mlp *self);
size_t mlpc_anchored_mlp_copy_bytes(const mlpc_anchored_mlp *self);

/* For an outline that has a part. They may mark `pool` failed. `scratch` is [MLPC_BATCH_ROWS,
 * width + 2 × the MLP's width]. */
void mlpc_anchored_mlp_fill(mlpc_pool *pool, mlpc_anchored_mlp *self, mlpc_backend *host,
                            float *scratch);
void mlpc_anchored_mlp_copy(mlpc_pool *pool, mlpc_anchored_mlp *self, const mlpc_backend *host);

/* `hidden` has the gate's values and, `apart` floats on, those of `up`; or only those. */
static inline void mlpc_mlp_activate(const mlpc_kernels *kernels, const mlpc_mlp *mlp,
                                     float *hidden, size_t apart) {
    if (mlp->gate != NULL) {
        mlpc_activate_gated(kernels, hidden, hidden + apart, mlp->activation, mlp->width);
    } else {
        kernels->activate(hidden, mlp->activation, mlp->width);
    }
}

/* The energy that a unit of one neuron adds to the output, near a region's anchor. */
float mlpc_anchor_neuron_gain(const mlpc_kernels *kernels, const mlpc_anchored_mlp *self,
                              size_t region);

/* A region's row of self->hidden, and then its neurons' values in the place of that. */
void mlpc_anchor_hidden(float *out, const mlpc_anchored_mlp *self, size_t region);
void mlpc_anchor_activate(const mlpc_kernels *kernels, const mlpc_anchored_mlp *self,
                          float *hidden);

#endif
