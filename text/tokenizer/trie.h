/* Maps strings to numbers, and finds the longest string that a text begins with. */
#ifndef MLPC_TEXT_TOKENIZER_TRIE_H
#define MLPC_TEXT_TOKENIZER_TRIE_H

#include "text/tokenizer/unicode.h"

/* Start with `{0}`. The owner checks and frees the buffer. */
typedef struct mlpc_trie {
    mlpc_buffer nodes;
} mlpc_trie;

/* Gives `key`, which is not empty, a value. */
void mlpc_trie_put(mlpc_trie *trie, mlpc_span key, size_t value);

/* The size of the longest key that `text` begins with, or 0. Sets `value` if there is one. */
size_t mlpc_trie_match(const mlpc_trie *trie, mlpc_span text, size_t *value);

#endif
