/* Byte-pair encoding of one word: the "model" of tokenizer.json. */
#ifndef MLPC_TEXT_TOKENIZER_BPE_H
#define MLPC_TEXT_TOKENIZER_BPE_H

#include "text/tokenizer/config.h"
#include "text/tokenizer/vocabulary.h"

typedef struct mlpc_bpe mlpc_bpe;

/* Refuses another kind of model, and the options that are not followed. */
mlpc_status mlpc_bpe_check(const char *path, const cJSON *model, mlpc_error *error);

/* For a model that has passed. Its words begin as characters unless it `is_byte_level`. `pool` owns
 * the result, which borrows from `model`. */
mlpc_status mlpc_bpe_read(mlpc_pool *pool, const char *path, const cJSON *model, bool is_byte_level,
                          mlpc_bpe **bpe, mlpc_error *error);

const mlpc_vocabulary *mlpc_bpe_vocabulary(const mlpc_bpe *bpe);

/* From now on, no bytes are joined into the ids that this marks. It is borrowed, and may be NULL.
 */
void mlpc_bpe_forbid(mlpc_bpe *bpe, const bool *is_forbidden);

/* Appends the int32_t ids of a word of n bytes, in O(n log n). */
mlpc_status mlpc_bpe_encode(mlpc_bpe *bpe, mlpc_span word, mlpc_buffer *ids, mlpc_error *error);

#endif
