/* A decoder-only Transformer, loaded onto a backend. It knows nothing of tables. */
#ifndef MLPC_MODEL_MODEL_H
#define MLPC_MODEL_MODEL_H

#include "base/limits.h"
#include "formats/hub.h"
#include "formats/origin.h"
#include "model/mixer.h"

#define MLPC_DEFAULT_MODEL "HuggingFaceTB/SmolLM2-135M-Instruct"

enum { MLPC_MAX_STOP_TOKENS = 32 };

/* h += mixer(norm(h)); h += down(silu(gate x) × up x), where x = norm(h) is the MLP's input. */
typedef struct mlpc_block {
    const float *mixer_norm;
    const mlpc_mixer *mixer;
    const float *mlp_norm;
    const mlpc_matrix *gate;
    const mlpc_matrix *up;
    const mlpc_matrix *down;
} mlpc_block;

typedef struct mlpc_model {
    mlpc_model_location location;
    mlpc_digest fingerprint;
    mlpc_backend *backend;
    mlpc_weight_type weights;
    mlpc_allowance memory; /* of the process, for whatever runs the model */

    size_t layer_count;
    size_t width;
    size_t mlp_width;
    size_t mlp_bytes; /* of one layer's weights */
    size_t vocabulary;
    size_t max_tokens;
    float norm_epsilon;
    size_t rotary_pairs;
    const float *rotary_frequencies; /* host memory */
    int32_t stop_tokens[MLPC_MAX_STOP_TOKENS];
    size_t stop_token_count;

    mlpc_weights embedding; /* stays in the mapped file */
    mlpc_block *blocks;
    const float *final_norm;
    const mlpc_matrix *head;
} mlpc_model;

typedef struct mlpc_model_options {
    const char *name;     /* a folder or a hub name; NULL for the default model */
    const char *revision; /* may be NULL */
    size_t memory;        /* the process's limit; 0 for what is available */
    size_t threads;       /* 0 for all */
    int weights;          /* an mlpc_weight_type */
} mlpc_model_options;

/* Downloads the model if need be. `pool` owns it, and must stay at its address. */
mlpc_status mlpc_model_load(mlpc_pool *pool, const mlpc_model_options *options,
                            const mlpc_progress *progress, mlpc_model **result, mlpc_error *error);

/* All of an origin but its prompts and data. It borrows from the model. */
mlpc_origin mlpc_model_origin(const mlpc_model *model);

bool mlpc_model_stops_at(const mlpc_model *model, int32_t token);

#endif
