/* The tokens of a BPE model. A byte-level one spells each byte as one printable character. */
#ifndef MLPC_TEXT_TOKENIZER_VOCABULARY_H
#define MLPC_TEXT_TOKENIZER_VOCABULARY_H

#include "formats/json.h"
#include "text/tokenizer/unicode.h"

enum { MLPC_NO_TOKEN = -1, MLPC_MAX_TOKEN_ID = (1 << 24) - 1 };

typedef struct mlpc_vocabulary {
    const char **spellings; /* [id_count], NULL where an id is unused */
    size_t id_count;
    size_t token_count;
    int32_t *slots; /* a hash table of ids, by spelling */
    size_t slot_count;
} mlpc_vocabulary;

/* The size of a hash table that `count` entries leave more than half empty: a power of two. */
static inline size_t mlpc_slot_count(size_t count) {
    size_t slot_count = 1;
    while (slot_count <= 2 * count) {
        slot_count *= 2;
    }
    return slot_count;
}

/* `tokens` is an object that maps spellings to ids. The vocabulary borrows its keys. */
mlpc_status mlpc_vocabulary_read(mlpc_pool *pool, const char *path, const cJSON *tokens,
                                 mlpc_vocabulary *vocabulary, mlpc_error *error);

/* The id of a spelling without NUL, or MLPC_NO_TOKEN. */
int32_t mlpc_vocabulary_find(const mlpc_vocabulary *vocabulary, mlpc_span spelling);

/* Appends the characters that stand for `bytes`. */
void mlpc_spell_bytes(mlpc_span bytes, mlpc_buffer *spelling);

/* Appends the bytes that `spelling` stands for, or its own if any character stands for none. */
void mlpc_unspell_bytes(const char *spelling, mlpc_buffer *bytes);

#endif
