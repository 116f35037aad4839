/* One document as tokens, each marked as prompt or as a logged answer. */
#ifndef MLPC_PROMPTS_ENCODER_H
#define MLPC_PROMPTS_ENCODER_H

#include "base/size.h"
#include "prompts/prompt.h"
#include "text/chat/tokenize.h"

#define MLPC_TOO_LONG "longer than the model's context or --max-tokens"

/* Among a renderer's kinds: what closes an answer, which the model wrote unless it was cut short.
 */
enum { MLPC_KIND_CLOSING = MLPC_KIND_COUNT };

typedef struct mlpc_encoder {
    mlpc_pool *pool;
    const mlpc_model *model;
    const mlpc_prompt_source *source;
    const mlpc_prompt_settings *settings;
    /* Loaded on first need, so that token ids work on a model whose own we cannot read. */
    mlpc_tokenizer *tokenizer;
    mlpc_chat_tokenizer chat;
    bool ends_with_space; /* these two are of the latest conversation's text */
    mlpc_reasoning reasoning;
    char refusal[MLPC_REFUSAL_SIZE];
} mlpc_encoder;

/* Fills `prompt`, in `pool`, or sets `reason` to a phrase that says why the document must be
 * dropped, which lasts until the next call. The first conversation also tells the model which token
 * ends its turn. */
mlpc_status mlpc_encode(mlpc_encoder *encoder, mlpc_pool *pool, const mlpc_document *document,
                        mlpc_prompt *prompt, const char **reason, mlpc_error *error);

/* Of a document with its answer. */
static inline size_t mlpc_encoder_token_limit(const mlpc_encoder *encoder) {
    const size_t given = encoder->source->max_tokens;
    return mlpc_min(encoder->model->max_tokens, given > 0 ? given : SIZE_MAX);
}

/* Loads the tokenizer if it is not yet. */
mlpc_status mlpc_encoder_prepare(mlpc_encoder *encoder, mlpc_error *error);

/* Tells the model of its template's end of turn, for prompts that are tokens already. It fails only
 * if the system does. */
mlpc_status mlpc_find_end_of_turn(const mlpc_model *model, const mlpc_prompt_settings *settings,
                                  mlpc_error *error);

/* Refuses an id that the model has no embedding for. */
mlpc_status mlpc_check_tokens(const mlpc_model *model, const mlpc_document *document,
                              const int32_t *tokens, size_t count, mlpc_error *error);

#endif
