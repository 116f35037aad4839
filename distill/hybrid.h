/* A converted layer with an exact memory, in training. */
#ifndef MLPC_DISTILL_HYBRID_H
#define MLPC_DISTILL_HYBRID_H

#include "distill/attention.h"

/* Beside a DeltaNet's parameters. The scores do not learn, since a choice has no gradient. */
enum { MLPC_HYBRID_GATES = MLPC_DELTA_OUTPUT, MLPC_HYBRID_SCORES = MLPC_DELTA_PARAMETERS };

typedef struct mlpc_hybrid_unit {
    mlpc_delta_unit delta; /* first, so that a unit is also its hybrid */
    mlpc_attention_unit *attention;
    mlpc_bounded_shape shape;
    size_t *stores; /* the shape's */
    mlpc_linear gate;
    mlpc_linear score;
    float *exact; /* the heads' results, before the DeltaNet's are blended in */
    float *gates;
    float *scores;
    float *shares; /* [rows, kv_heads], of the tokens that are dropped */
    float *spare;
    int32_t *until;

    /* Host memory [kv_heads, context], but the last. */
    int32_t *host_until;
    float *priorities;
    uint32_t *slots; /* the position that each holds */
    float *host_rows;
} mlpc_hybrid_unit;

/* It borrows the teacher's unit. Its parameters and stores are zeros. */
mlpc_hybrid_unit *mlpc_hybrid_unit_create(mlpc_attention_unit *attention, size_t first,
                                          size_t window);

#endif
