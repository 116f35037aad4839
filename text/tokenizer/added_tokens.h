/* The tokens that are found by their text before BPE runs, special tokens among them. */
#ifndef MLPC_TEXT_TOKENIZER_ADDED_TOKENS_H
#define MLPC_TEXT_TOKENIZER_ADDED_TOKENS_H

#include "text/tokenizer/config.h"
#include "text/tokenizer/vocabulary.h"

typedef struct mlpc_added_token {
    const char *content; /* not empty */
    int32_t id;
    bool special;     /* left out of decoded text */
    bool normalized;  /* looked for in the normalized text */
    bool single_word; /* only where no word character touches it */
    bool lstrip;      /* takes the white space before it */
    bool rstrip;      /* takes the white space after it */
} mlpc_added_token;

typedef struct mlpc_added_tokens {
    const mlpc_added_token *items;
    size_t count;
} mlpc_added_tokens;

/* Gathers `listed`, the "added_tokens" of the file at `path`, and those that `config` names.
 * `pool` owns the result, which borrows from both. */
mlpc_status mlpc_added_tokens_read(mlpc_pool *pool, const char *path, const cJSON *listed,
                                   const mlpc_tokenizer_config *config,
                                   const mlpc_vocabulary *vocabulary, mlpc_added_tokens *tokens,
                                   mlpc_error *error);

#endif
