/* A mixer is the part of a layer that carries information between tokens, such as attention. */
#ifndef MLPC_MODEL_MIXER_H
#define MLPC_MODEL_MIXER_H

#include "kernels/bounded.h"

/* All but `spans` are the backend's buffers. */
typedef struct mlpc_mixer_call {
    float *out;                 /* [rows, width] */
    const float *in;            /* [rows, width] */
    float *scratch;             /* [rows, scratch_floats] */
    const float *rotations;     /* [rows, 2 × rotary_pairs] */
    const mlpc_row_span *spans; /* NULL for an image's patches, which all see each other */
    size_t span_count;
    size_t rows;
} mlpc_mixer_call;

typedef struct mlpc_mixer mlpc_mixer;

struct mlpc_mixer {
    mlpc_backend *backend;
    size_t scratch_floats;
    /* What one sequence needs in order to reach `capacity` tokens. A new state is all zeros. */
    size_t (*state_bytes)(const mlpc_mixer *self, size_t capacity);
    void (*copy_state)(const mlpc_mixer *self, const mlpc_row_span *to, const mlpc_row_span *from);
    /* It leaves in a span's `undo`, if there is one, what `rewind` needs. */
    void (*apply)(const mlpc_mixer *self, const mlpc_mixer_call *call);

    /* These are NULL for a mixer that overwrites whatever lies past a sequence's length. `rewind`
     * leaves the state as if the last call had had only the rows of `kept`. */
    size_t (*undo_bytes)(const mlpc_mixer *self, size_t rows);
    void (*rewind)(const mlpc_mixer *self, const mlpc_row_span *kept, float *scratch);
};

/* Grouped-query attention with rotary positions. */
typedef struct mlpc_attention {
    mlpc_attention_shape shape;
    const mlpc_matrix *qkv;  /* the three input projections, stacked */
    mlpc_norm head_norms[2]; /* of queries and keys; may have no weights */
    const mlpc_matrix *gate; /* its sigmoid scales the heads' results; may be NULL */
    const mlpc_matrix *output;
} mlpc_attention;

/* That, with a bounded memory, and a DeltaNet that has a head for each key-value head. */
typedef struct mlpc_hybrid {
    mlpc_attention attention;
    mlpc_bounded_shape shape;
    mlpc_delta_net net;
    const mlpc_matrix *input; /* the DeltaNet's */
    const mlpc_matrix *controls;
} mlpc_hybrid;

/* These copy the parts, and give NULL if memory is short. */
const mlpc_mixer *mlpc_attention_create(mlpc_pool *pool, mlpc_backend *backend,
                                        const mlpc_attention *parts);
const mlpc_mixer *mlpc_delta_net_create(mlpc_pool *pool, mlpc_backend *backend,
                                        const mlpc_delta_net *net, const mlpc_matrix *input,
                                        const mlpc_matrix *output);
const mlpc_mixer *mlpc_hybrid_create(mlpc_pool *pool, mlpc_backend *backend,
                                     const mlpc_hybrid *parts);

/* For training, which goes back through their parts. Each is NULL for a mixer of the other kind. */
const mlpc_attention *mlpc_attention_of(const mlpc_mixer *mixer);
const mlpc_delta_net *mlpc_delta_net_of(const mlpc_mixer *mixer, const mlpc_matrix **input,
                                        const mlpc_matrix **output);

/* The steps that a hybrid shares with the other two. */

static inline size_t mlpc_attention_scratch_floats(const mlpc_attention_shape *shape) {
    return mlpc_attention_row_size(shape) + shape->heads * shape->head_size;
}

/* Leaves the queries, keys and values at the start of the call's scratch, and returns where the
 * heads' results go. */
float *mlpc_attention_begin(mlpc_backend *backend, const mlpc_attention *layer,
                            const mlpc_mixer_call *call);
void mlpc_attention_end(mlpc_backend *backend, const mlpc_attention *layer,
                        const mlpc_mixer_call *call, float *mixed);

static inline size_t mlpc_delta_scratch_floats(const mlpc_delta_net *net) {
    return mlpc_delta_row_size(net) + mlpc_delta_output_size(net) + mlpc_delta_channels(net);
}

/* In the call's scratch. The errors' rows lie a row of channels apart. */
typedef struct mlpc_delta_results {
    const float *mixed;
    const float *errors;
} mlpc_delta_results;

mlpc_delta_results mlpc_delta_run(mlpc_backend *backend, const mlpc_delta_net *net,
                                  const mlpc_matrix *input, const mlpc_mixer_call *call);
size_t mlpc_delta_undo_bytes(const mlpc_delta_net *net, size_t rows);
void mlpc_delta_rewind(mlpc_backend *backend, const mlpc_delta_net *net, const mlpc_row_span *kept,
                       float *scratch);

#endif
