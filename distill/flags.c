#include "distill/distill.h"

void mlpc_distill_add_flags(mlpc_command *command, mlpc_distill_options *options) {
    mlpc_engram_shape *engram = &options->engram;
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXT, "--layers", "LIST", &options->layers,
                  "the attention layers to convert, such as 3,7,11 (default: all)"),
        MLPC_RANGE_FLAG(WHOLE, "--window", "N", &options->window, 1, MLPC_MAX_TOKENS,
                        "each head keeps the last N tokens exactly (default 128)"),
        MLPC_RANGE_FLAG(WHOLE, "--store", "N", &options->store, 0, MLPC_MAX_TOKENS,
                        "and N earlier ones that its state recalls badly (default 96)"),
        MLPC_RANGE_FLAG(NUMBER, "--retrieval-heads", "SHARE", &options->retrieval_share, 0, 1,
                        "the heads that look far back most get a larger store (default 0.125)"),
        MLPC_RANGE_FLAG(WHOLE, "--retrieval-store", "N", &options->retrieval_store, 0,
                        MLPC_MAX_TOKENS, "that store (default 4096)"),
        MLPC_RANGE_FLAG(NUMBER, "--keep-attention", "SHARE", &options->kept_share, 0, 1,
                        "of the heads, or with --pure the layers, that stay attention (default 0)"),
        MLPC_FLAG(SWITCH, "--pure", NULL, &options->is_pure,
                  "keep no exact memory: the smallest state, which cannot quote"),
        MLPC_RANGE_FLAG(WHOLE, "--steps", "N", &options->steps, 0, 1e9,
                        "steps of Stage B, on the whole model (default 1000)"),
        MLPC_RANGE_FLAG(WHOLE, "--layer-steps", "N", &options->layer_steps, 0, 1e9,
                        "steps of Stage A, on each new layer alone (default: as many)"),
        MLPC_RANGE_FLAG(WHOLE, "--length", "N", &options->length, 2, 8192,
                        "train on pieces of at most N tokens (default 256)"),
        MLPC_RANGE_FLAG(WHOLE, "--context", "N", &options->context, 2, 1 << 17,
                        "carry the state through N tokens of such pieces (default 2048 or more)"),
        MLPC_RANGE_FLAG(
            NUMBER, "--recall-text", "SHARE", &options->recall_share, 0, 1,
            "of the training text that gets codes and passages to recall (default 0.25)"),
        MLPC_RANGE_FLAG(WHOLE, "--step-tokens", "N", &options->step_tokens, 1, 0x1p23,
                        "a step learns from at least N tokens (default: --length)"),
        MLPC_RANGE_FLAG(NUMBER, "--rate-factor", "X", &options->rate_factor, 1e-6, 1e30,
                        "a factor on both stages' learning rates (default 1)"),
        MLPC_RANGE_FLAG(WHOLE, "--checkpoint-steps", "N", &options->checkpoint_steps, 1, 1e9,
                        "in Stage B, save every N steps (default: every five minutes)"),
        MLPC_FLAG(TEXTS, "--foreign", "FILE", &options->foreign,
                  "also judge on these documents, which are unlike the others; repeatable"),
        MLPC_FLAG(TEXT, "--foreign-column", "NAME", &options->foreign_column,
                  "as --column, for those"),
        MLPC_FLAG(TEXT, "--engram-layers", "LIST", &options->engram_layers,
                  "add Engram after these layers (default: none, or 1,15 if given a size)"),
        MLPC_RANGE_FLAG(WHOLE, "--engram-order", "N", &engram->max_order, 2, MLPC_MAX_ORDER,
                        "hash the n-grams from 2 to N tokens (default 3)"),
        MLPC_RANGE_FLAG(WHOLE, "--engram-heads", "N", &engram->heads, 1, MLPC_MAX_ENGRAM_HEADS,
                        "tables for each n (default 4)"),
        MLPC_RANGE_FLAG(WHOLE, "--engram-slots", "N", &engram->slots, 2, MLPC_MAX_ENGRAM_SLOTS,
                        "rows of a table (default 65536)"),
        MLPC_RANGE_FLAG(WHOLE, "--engram-values", "N", &engram->values, 1, MLPC_MAX_ENGRAM_VALUES,
                        "values in a row (default 128)"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_workload_flags(command, &options->workload);
    /* Training needs text and not the teacher's own words, which take long to write. */
    options->workload.source.answers = MLPC_ANSWERS_KEEP;
    mlpc_add_answers_flag(command, &options->workload.source);
    mlpc_add_sampling_flags(command, &options->workload.sampling);
}
