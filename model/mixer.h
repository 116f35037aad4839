/* A mixer is the part of a layer that carries information between tokens, such as attention. */
#ifndef MLPC_MODEL_MIXER_H
#define MLPC_MODEL_MIXER_H

#include "kernels/backend.h"

/* All but `spans` are the backend's buffers. */
typedef struct mlpc_mixer_call {
    float *out;             /* [rows, width] */
    const float *in;        /* [rows, width] */
    float *scratch;         /* [rows, scratch_floats] */
    const float *rotations; /* [rows, 2 × rotary_pairs] */
    const mlpc_span *spans;
    size_t span_count;
    size_t rows;
} mlpc_mixer_call;

typedef struct mlpc_mixer mlpc_mixer;

struct mlpc_mixer {
    mlpc_backend *backend;
    size_t scratch_floats;
    /* What one sequence needs in order to reach `capacity` tokens. A new state is all zeros. */
    size_t (*state_bytes)(const mlpc_mixer *self, size_t capacity);
    void (*copy_state)(const mlpc_mixer *self, const mlpc_span *to, const mlpc_span *from);
    void (*apply)(const mlpc_mixer *self, const mlpc_mixer_call *call);
};

/* Grouped-query attention with rotary positions. `qkv` stacks the three input projections. NULL if
 * memory is short. */
const mlpc_mixer *mlpc_attention_create(mlpc_pool *pool, mlpc_backend *backend,
                                        mlpc_attention_shape shape, const mlpc_matrix *qkv,
                                        const mlpc_matrix *output);

#endif
