/* Llama, and the families that differ from it only in details. */
#include "model/families/decoder.h"

void mlpc_llama_load(mlpc_loader *loader) {
    mlpc_decoder_load(loader, &(mlpc_decoder){.type = "llama",
                                              .prefix = "model.",
                                              .is_tied = mlpc_config_ties(loader),
                                              .usual_context = 2048});
}

void mlpc_qwen2_load(mlpc_loader *loader) {
    mlpc_decoder_load(loader, &(mlpc_decoder){.type = "qwen2",
                                              .prefix = "model.",
                                              .is_tied = mlpc_config_ties(loader),
                                              .usual_context = 32768,
                                              .has_qkv_biases = true});
}

void mlpc_qwen3_load(mlpc_loader *loader) {
    mlpc_decoder_load(loader, &(mlpc_decoder){.type = "qwen3",
                                              .prefix = "model.",
                                              .is_tied = mlpc_config_ties(loader),
                                              .usual_context = 32768,
                                              .usual_head_size = 128,
                                              .has_head_norms = true});
}
