/* The decoder that Llama and its descendants share: RMSNorms, rotary attention and a gated MLP. */
#ifndef MLPC_MODEL_FAMILIES_DECODER_H
#define MLPC_MODEL_FAMILIES_DECODER_H

#include "model/architecture.h"

/* Of the names under which RoPE's settings are recorded, however the config spells them. */
#define MLPC_ROPE_PREFIX "rope_parameters."

/* Which layers attend within a sliding window, if the config has one. */
typedef enum mlpc_windows {
    MLPC_NO_WINDOWS,
    MLPC_WINDOWS_EVERYWHERE,
    MLPC_WINDOWS_WHEN_ASKED, /* under use_sliding_window: layer_types, or from max_window_layers on
                              */
    MLPC_WINDOWS_IN_TURN     /* layer_types, or all but the last of each sliding_window_pattern */
} mlpc_windows;

/* How one family departs from Llama. A key that config.json leaves out has Transformers' default.
 */
typedef struct mlpc_decoder {
    const char *type; /* the model_type of the decoder's own config */
    const char *prefix;
    const char *head; /* NULL for the usual name */
    bool is_tied;
    size_t usual_context;
    size_t usual_vocabulary; /* these two are 0 if the config must give them */
    size_t usual_heads;
    size_t usual_kv_heads;         /* 0 for one to each head */
    size_t usual_window;           /* 0 for none */
    size_t usual_original_context; /* before RoPE was scaled; 0 for the whole context */
    double usual_epsilon;          /* 0 for 1e-6 */
    size_t usual_head_size;        /* 0 to divide the width among the heads */
    double usual_rotary_share;     /* 0 if all of a head must turn */
    mlpc_windows windows;
    const char *gelu_key; /* of the config's name for the MLP's GELU; NULL for SiLU */
    double
        query_scalar; /* scores are divided by its root; 0 for the head's size. Needs head norms */
    bool has_local_rotary;   /* for the layers with a window */
    bool has_only_longrope;  /* which older configs call "su" or "yarn" */
    bool has_fused_matrices; /* qkv_proj and gate_up_proj */
    bool has_output_norms;   /* after attention and after the MLP */
    bool has_image_axes;     /* multimodal RoPE */
    bool has_qkv_biases;
    bool has_head_norms;
    bool has_gated_attention;
    bool has_zero_centred_norms;
    bool has_delta_layers;
} mlpc_decoder;

void mlpc_decoder_load(mlpc_loader *loader, const mlpc_decoder *decoder);

/* Its parts. */
typedef enum mlpc_layer_type {
    MLPC_FULL_ATTENTION,
    MLPC_SLIDING_ATTENTION,
    MLPC_LINEAR_ATTENTION
} mlpc_layer_type;

/* Fills `types` [layer_count], and returns the size of the window, or 0. */
size_t mlpc_read_layer_types(mlpc_loader *loader, const mlpc_decoder *decoder,
                             mlpc_layer_type *types);
/* Sets the model's rotary positions, whose scaling may change its context. */
void mlpc_read_rotary(mlpc_loader *loader, const mlpc_decoder *decoder, size_t head_size);

enum { MLPC_MAX_DELTA_TAPS = 64 };

const mlpc_mixer *mlpc_load_delta_net(mlpc_loader *loader);
/* Gives a net that has its sizes the arrays under `stem`, and returns its input's matrix. */
const mlpc_matrix *mlpc_load_delta_parts(mlpc_loader *loader, const char *stem,
                                         mlpc_delta_net *net);
/* These two are for a converted model's layer of linear attention. */
bool mlpc_has_exact_memory(mlpc_loader *loader);
const mlpc_mixer *mlpc_load_hybrid(mlpc_loader *loader, const mlpc_attention *attention);

/* Whether config.json ties the head to the embedding, at the loader's level. */
static inline bool mlpc_config_ties(const mlpc_loader *loader) {
    return cJSON_IsTrue(mlpc_json_get(loader->config, "tie_word_embeddings"));
}

#endif
