/* Cuts text into the words that BPE encodes one by one. */
#ifndef MLPC_TEXT_TOKENIZER_PRE_TOKENIZER_H
#define MLPC_TEXT_TOKENIZER_PRE_TOKENIZER_H

#include "text/tokenizer/bpe.h"

typedef struct mlpc_pre_tokenizer mlpc_pre_tokenizer;

/* `description` is the "pre_tokenizer" of the file at `path`, and may be NULL. It must end with
 * ByteLevel just if the decoder `is_byte_level`. `pool` owns the result. */
mlpc_status mlpc_pre_tokenizer_read(mlpc_pool *pool, const char *path, const cJSON *description,
                                    bool is_byte_level, const mlpc_tokenizer_config *config,
                                    mlpc_pre_tokenizer **pre_tokenizer, mlpc_error *error);

/* Appends the ids that `bpe` gives to each word of valid `text`, which `is_first` if nothing comes
 * before it. */
mlpc_status mlpc_pre_tokenizer_encode(mlpc_pre_tokenizer *pre_tokenizer, mlpc_bpe *bpe,
                                      mlpc_span text, bool is_first, mlpc_buffer *ids,
                                      mlpc_error *error);

#endif
