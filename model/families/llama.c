/* Llama, and the families that differ from it only in details. */
#include "model/families/decoder.h"

void mlpc_llama_load(mlpc_loader *loader) {
    mlpc_decoder_load(loader, &(mlpc_decoder){.type = "llama",
                                              .prefix = "model.",
                                              .is_tied = mlpc_config_ties(loader),
                                              .usual_context = 2048});
}

void mlpc_mistral_load(mlpc_loader *loader) {
    mlpc_decoder_load(loader, &(mlpc_decoder){.type = "mistral",
                                              .prefix = "model.",
                                              .is_tied = mlpc_config_ties(loader),
                                              .usual_context = 131072,
                                              .usual_kv_heads = 8,
                                              .usual_window = 4096,
                                              .windows = MLPC_WINDOWS_EVERYWHERE});
}

/* Phi-4 and Phi-4-mini have this type too. */
void mlpc_phi3_load(mlpc_loader *loader) {
    mlpc_decoder_load(loader, &(mlpc_decoder){.type = "phi3",
                                              .prefix = "model.",
                                              .is_tied = mlpc_config_ties(loader),
                                              .usual_context = 4096,
                                              .usual_original_context = 4096,
                                              .usual_epsilon = 1e-5,
                                              .usual_rotary_share = 1,
                                              .windows = MLPC_WINDOWS_EVERYWHERE,
                                              .has_only_longrope = true,
                                              .has_fused_matrices = true});
}

void mlpc_qwen2_load(mlpc_loader *loader) {
    mlpc_decoder_load(loader, &(mlpc_decoder){.type = "qwen2",
                                              .prefix = "model.",
                                              .is_tied = mlpc_config_ties(loader),
                                              .usual_context = 32768,
                                              .usual_window = 4096,
                                              .windows = MLPC_WINDOWS_WHEN_ASKED,
                                              .has_qkv_biases = true});
}

void mlpc_qwen3_load(mlpc_loader *loader) {
    mlpc_decoder_load(loader, &(mlpc_decoder){.type = "qwen3",
                                              .prefix = "model.",
                                              .is_tied = mlpc_config_ties(loader),
                                              .usual_context = 32768,
                                              .usual_head_size = 128,
                                              .usual_window = 4096,
                                              .windows = MLPC_WINDOWS_WHEN_ASKED,
                                              .has_head_norms = true});
}
