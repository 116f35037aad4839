/* Byte-pair encoding of one word: the "model" of tokenizer.json. */
#ifndef MLPC_TEXT_TOKENIZER_BPE_H
#define MLPC_TEXT_TOKENIZER_BPE_H

#include "text/tokenizer/config.h"
#include "text/tokenizer/vocabulary.h"

typedef struct mlpc_bpe mlpc_bpe;

/* `pool` owns the result, which borrows from `model`. */
mlpc_status mlpc_bpe_read(mlpc_pool *pool, const char *path, const cJSON *model, mlpc_bpe **bpe,
                          mlpc_error *error);

const mlpc_vocabulary *mlpc_bpe_vocabulary(const mlpc_bpe *bpe);

/* From now on, no bytes are joined into the ids that this marks. It is borrowed, and may be NULL.
 */
void mlpc_bpe_forbid(mlpc_bpe *bpe, const bool *is_forbidden);

/* Appends the int32_t ids of a word of n bytes, in O(n log n). */
mlpc_status mlpc_bpe_encode(mlpc_bpe *bpe, mlpc_span word, mlpc_buffer *ids, mlpc_error *error);

#endif
