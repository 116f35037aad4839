/* The decoder that Llama and its descendants share: RMSNorms, rotary attention and a gated MLP. */
#ifndef MLPC_MODEL_FAMILIES_DECODER_H
#define MLPC_MODEL_FAMILIES_DECODER_H

#include "model/architecture.h"

/* Of the names under which RoPE's settings are recorded, however the config spells them. */
#define MLPC_ROPE_PREFIX "rope_parameters."

/* How one family departs from Llama. A key that config.json leaves out has Transformers' default.
 */
typedef struct mlpc_decoder {
    const char *type; /* the model_type of the decoder's own config */
    const char *prefix;
    bool is_tied;
    size_t usual_context;
    size_t usual_head_size;    /* 0 to divide the width among the heads */
    double usual_rotary_share; /* 0 if all of a head must turn */
    bool has_image_axes;       /* multimodal RoPE */
    bool has_qkv_biases;
    bool has_head_norms;
    bool has_gated_attention;
    bool has_zero_centred_norms;
    bool has_delta_layers;
} mlpc_decoder;

void mlpc_decoder_load(mlpc_loader *loader, const mlpc_decoder *decoder);

/* Its parts. */
mlpc_rotary mlpc_read_rotary(mlpc_loader *loader, const mlpc_decoder *decoder, size_t head_size);
const mlpc_mixer *mlpc_load_delta_net(mlpc_loader *loader);

/* Whether config.json ties the head to the embedding, at the loader's level. */
static inline bool mlpc_config_ties(const mlpc_loader *loader) {
    return cJSON_IsTrue(mlpc_json_get(loader->config, "tie_word_embeddings"));
}

#endif
