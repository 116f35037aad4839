/* Byte-level or SentencePiece-style BPE, as tokenizer.json describes it. A tokenizer serves one
 * thread at a time. */
#ifndef MLPC_TEXT_TOKENIZER_TOKENIZER_H
#define MLPC_TEXT_TOKENIZER_TOKENIZER_H

#include <stdint.h>

#include "base/buffer.h"
#include "text/tokenizer/added_tokens.h"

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

/* Text in which only some bytes may spell control tokens. */
typedef struct mlpc_guarded_text {
    const char *bytes;
    size_t size;
    const uint16_t *sources; /* for each byte: 0 where they may */
    const bool *is_control;  /* for each id */
} mlpc_guarded_text;

/* A place where an added token begins: the text from there on is tokenized alone. */
typedef struct mlpc_landmark {
    size_t byte;
    size_t token; /* how many `ids` has by then */
} mlpc_landmark;

/* As mlpc_tokenizer_encode, but a spelling with any byte that may not is ordinary text. Appends
 * some mlpc_landmark to `landmarks`, unless that is NULL. */
mlpc_status mlpc_tokenizer_encode_guarded(mlpc_tokenizer *tokenizer, const mlpc_guarded_text *text,
                                          mlpc_buffer *ids, mlpc_buffer *landmarks,
                                          mlpc_error *error);

mlpc_added_tokens mlpc_tokenizer_added(const mlpc_tokenizer *tokenizer);
/* Every id is below this. */
size_t mlpc_tokenizer_id_count(const mlpc_tokenizer *tokenizer);

/* Appends the bytes that a token adds in the middle of a text, which need not be whole characters.
 * A special token or an unknown id adds none. */
void mlpc_token_bytes(const mlpc_tokenizer *tokenizer, int32_t id, mlpc_buffer *bytes);

/* Turns ids into text as they arrive, holding back a character's first bytes until it is whole.
 * Special tokens and unknown ids give no text, and invalid bytes give U+FFFD. */
typedef struct mlpc_detokenizer {
    const mlpc_tokenizer *tokenizer;
    unsigned char pending[4];
    size_t pending_size;
    /* Set it where the next token begins a text, such as a chat's answer. A SentencePiece-style
     * decoder then takes off the space that its encoder puts there. */
    bool is_at_start;
} mlpc_detokenizer;

void mlpc_detokenizer_push(mlpc_detokenizer *detokenizer, int32_t id, mlpc_buffer *text);
void mlpc_detokenizer_finish(mlpc_detokenizer *detokenizer, mlpc_buffer *text);

#endif
