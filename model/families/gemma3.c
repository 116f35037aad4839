/* Gemma 3's decoder: a norm on each side of attention and of a GeGLU MLP, and local attention, with
 * RoPE of its own, in most layers. */
#include <math.h>

#include "model/families/decoder.h"

static void refuse_variants(mlpc_loader *loader) {
    static const char *const caps[] = {"attn_logit_softcapping", "final_logit_softcapping"};
    for (size_t index = 0; index < MLPC_COUNT(caps); index++) {
        mlpc_loader_require(loader, loader->config, caps[index], "null");
        mlpc_loader_record_word(loader, caps[index], "null");
    }
    mlpc_loader_require(loader, loader->config, "use_bidirectional_attention", "false");
}

static void load_text(mlpc_loader *loader, const char *prefix, const char *head, bool is_tied) {
    refuse_variants(loader);
    static const char scalar_key[] = "query_pre_attn_scalar";
    const double scalar = mlpc_loader_number(loader, loader->config, scalar_key, 256);
    mlpc_decoder_load(loader, &(mlpc_decoder){.type = "gemma3_text",
                                              .prefix = prefix,
                                              .head = head,
                                              .is_tied = is_tied,
                                              .usual_context = 131072,
                                              .usual_vocabulary = 262208,
                                              .usual_heads = 8,
                                              .usual_kv_heads = 4,
                                              .usual_window = 4096,
                                              .usual_head_size = 256,
                                              .windows = MLPC_WINDOWS_IN_TURN,
                                              .gelu_key = "hidden_activation",
                                              .query_scalar = scalar,
                                              .has_local_rotary = true,
                                              .has_output_norms = true,
                                              .has_head_norms = true,
                                              .has_zero_centred_norms = true});
    mlpc_loader_record(loader, scalar_key, scalar);
    loader->model->embedding_scale = sqrtf((float)loader->model->width);
}

static bool read_tie(mlpc_loader *loader) {
    return mlpc_loader_switch(loader, loader->config, "tie_word_embeddings", true);
}

void mlpc_gemma3_text_load(mlpc_loader *loader) {
    load_text(loader, "model.", NULL, read_tie(loader));
}

/* The decoder of a model that also sees. Its tower is left aside. */
void mlpc_gemma3_load(mlpc_loader *loader) {
    const bool is_tied = read_tie(loader);
    mlpc_loader_enter(loader, loader->config, "text_config");
    mlpc_loader_require(loader, loader->config, "model_type", "\"gemma3_text\"");
    if (mlpc_loader_has_tensor(loader, "model.language_model.norm.weight")) {
        load_text(loader, "model.language_model.", NULL, is_tied);
    } else {
        load_text(loader, "language_model.model.", "language_model." MLPC_USUAL_HEAD, is_tied);
    }
}
