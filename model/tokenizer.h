/* Byte-level BPE as tokenizer.json describes it. A tokenizer serves one thread at a time. */
#ifndef MLPC_MODEL_TOKENIZER_H
#define MLPC_MODEL_TOKENIZER_H

#include <stdint.h>

#include "base/buffer.h"

typedef struct mlpc_tokenizer mlpc_tokenizer;

/* Reads the tokenizer in a model's folder. `pool` owns it. */
mlpc_status mlpc_tokenizer_load(mlpc_pool *pool, const char *folder, mlpc_tokenizer **tokenizer,
                                mlpc_error *error);
/* The same, for callers that can do without: NULL if there is none that we can read. A lack of
 * memory marks the pool. */
mlpc_tokenizer *mlpc_tokenizer_if_any(mlpc_pool *pool, const char *folder);

/* Appends the int32_t ids of UTF-8 `text` to `ids`. A special token's spelling in the text becomes
 * that token. `add_special` also adds those that surround a whole document, such as BOS. */
mlpc_status mlpc_tokenizer_encode(mlpc_tokenizer *tokenizer, const char *text, size_t size,
                                  bool add_special, mlpc_buffer *ids, mlpc_error *error);

/* Turns ids into text as they arrive, holding back a character's first bytes until it is whole.
 * Special tokens and unknown ids give no text, and invalid bytes give U+FFFD. */
typedef struct mlpc_detokenizer {
    const mlpc_tokenizer *tokenizer;
    unsigned char pending[4];
    size_t pending_size;
} mlpc_detokenizer;

void mlpc_detokenizer_push(mlpc_detokenizer *detokenizer, int32_t id, mlpc_buffer *text);
void mlpc_detokenizer_finish(mlpc_detokenizer *detokenizer, mlpc_buffer *text);

#endif
