/* The teacher's attention in training, in the steps between which a hybrid adds its own. */
#ifndef MLPC_DISTILL_ATTENTION_H
#define MLPC_DISTILL_ATTENTION_H

#include "distill/units.h"

typedef struct mlpc_attention_unit {
    mlpc_unit unit; /* first, so that a unit is also its attention */
    const mlpc_attention *parts;
    /* The backend's [kv_heads, context]: the first position that no longer sees each pair. NULL if
     * all stay. */
    const int32_t *until;
    mlpc_linear qkv;
    mlpc_linear gate;
    mlpc_linear output;
    float *raw;     /* the piece's rows before the heads' norms, if there are any */
    float *turned;  /* the whole window's */
    float *weights; /* [heads, rows, past + rows] */
    float *mixed;   /* the heads' results; going back, their gradient */
    float *gates;
} mlpc_attention_unit;

mlpc_attention_unit *mlpc_attention_unit_create(mlpc_trainer *trainer,
                                                const mlpc_attention *attention);

void mlpc_attention_mix(mlpc_attention_unit *self, const float *in, size_t rows);
void mlpc_attention_output(mlpc_attention_unit *self, float *out, const float *in, size_t rows);
void mlpc_attention_output_back(mlpc_attention_unit *self, const float *d_out, size_t rows);
void mlpc_attention_mix_back(mlpc_attention_unit *self, float *d_in, size_t rows);

#endif
