/* The bytes of each of a model's tokens, in an order that lets a grammar try them all quickly. */
#ifndef MLPC_ENGINE_TOKEN_TEXTS_H
#define MLPC_ENGINE_TOKEN_TEXTS_H

#include "model/model.h"
#include "text/chat/tokenize.h"

typedef struct mlpc_sorted_token {
    const char *bytes;
    int32_t token;
    uint16_t size;
    uint16_t shared; /* with the one before it */
} mlpc_sorted_token;

/* Nothing changes it, so threads may share it. */
typedef struct mlpc_token_texts {
    size_t count;
    /* A special token has no bytes, unless it is a *marker*: a part of calls or of reasoning. */
    mlpc_text *texts;
    bool *is_marker;
    bool *is_stop;
    mlpc_sorted_token *sorted; /* those that have bytes and do not stop, alphabetically */
    size_t sorted_count;
} mlpc_token_texts;

enum { MLPC_MAX_TOKEN_BYTES = 256 }; /* a grammar allows no longer token */

mlpc_status mlpc_token_texts_create(mlpc_pool *pool, const mlpc_model *model,
                                    const mlpc_chat_tokenizer *chat, mlpc_token_texts *self,
                                    mlpc_error *error);

/* The longest token with which `text` begins, or -1. */
int32_t mlpc_token_texts_longest(const mlpc_token_texts *self, mlpc_text text);

#endif
