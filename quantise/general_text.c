#include "quantise/general_text.h"

#include "base/random.h"
#include "engine/memory.h"

enum {
    PASSAGE_TOKENS = 96,
    /* A vocabulary begins with its special tokens and bytes, and goes on by falling frequency. */
    COMMON_SHARE = 4,
    SKIPPED_SHARE = 64,
};

mlpc_status mlpc_general_text_write(mlpc_pool *pool, const mlpc_model *model, size_t tokens,
                                    const mlpc_progress *progress, mlpc_passages *passages,
                                    mlpc_error *error) {
    const size_t count = mlpc_divide_up(tokens, PASSAGE_TOKENS);
    MLPC_SCOPED_POOL scratch = {0};
    static const uint8_t KIND = MLPC_KIND_PROMPT;
    mlpc_model endless = *model;
    endless.stop_token_count = 0;
    endless.end_of_turn = &(int32_t){-1};
    mlpc_sampling sampling = MLPC_SAMPLING_DEFAULTS;
    sampling.temperature = 1;
    mlpc_prompt *prompts = MLPC_NEW(&scratch, mlpc_prompt, count);
    int32_t *firsts = MLPC_NEW(&scratch, int32_t, count);
    mlpc_generation generation;
    MLPC_TRY(mlpc_generation_create(&scratch, &endless, &sampling, 0, &generation, error));
    for (size_t index = 0; index < count; index++) {
        firsts[index] =
            (int32_t)(model->vocabulary / SKIPPED_SHARE +
                      mlpc_key_extend(0, index) % mlpc_divide_up(model->vocabulary, COMMON_SHARE));
        prompts[index] =
            (mlpc_prompt){.tokens = &firsts[index],
                          .kinds = &KIND,
                          .length = 1,
                          .max_new_tokens = mlpc_min(PASSAGE_TOKENS, model->max_tokens - 1)};
    }
    generation.progress = progress;
    generation.task = "general text";
    MLPC_TRY(mlpc_limit_states(&generation, prompts, count, mlpc_transcripts_bytes(prompts, count),
                               NULL, error));
    return mlpc_passages_write(pool, &generation, prompts, count, passages, error);
}
