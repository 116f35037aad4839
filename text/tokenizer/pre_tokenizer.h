/* Cuts text into the words that BPE encodes one by one. */
#ifndef MLPC_TEXT_TOKENIZER_PRE_TOKENIZER_H
#define MLPC_TEXT_TOKENIZER_PRE_TOKENIZER_H

#include "text/tokenizer/bpe.h"

typedef struct mlpc_pre_tokenizer mlpc_pre_tokenizer;

/* `description` is the "pre_tokenizer" of the file at `path`. `pool` owns the result. */
mlpc_status mlpc_pre_tokenizer_read(mlpc_pool *pool, const char *path, const cJSON *description,
                                    const mlpc_tokenizer_config *config,
                                    mlpc_pre_tokenizer **pre_tokenizer, mlpc_error *error);

/* Appends the ids that `bpe` gives to each word of valid `text`. */
mlpc_status mlpc_pre_tokenizer_encode(mlpc_pre_tokenizer *pre_tokenizer, mlpc_bpe *bpe,
                                      mlpc_span text, mlpc_buffer *ids, mlpc_error *error);

#endif
