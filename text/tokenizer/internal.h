/* A loaded tokenizer, as its loader, encoder and decoder share it. */
#ifndef MLPC_TEXT_TOKENIZER_INTERNAL_H
#define MLPC_TEXT_TOKENIZER_INTERNAL_H

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/decoder.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/tokenizer.h"
#include "text/tokenizer/trie.h"

struct mlpc_tokenizer {
    mlpc_added_tokens added;
    mlpc_trie raw_tokens;        /* indexes into `added`, by the text before normalizing */
    mlpc_trie normalized_tokens; /* and after it */
    mlpc_normalizer normalizer;
    mlpc_pre_tokenizer *pre_tokenizer;
    mlpc_bpe *bpe;
    mlpc_token_decoder decoder;
    mlpc_buffer opening_ids; /* these two surround a whole document */
    mlpc_buffer closing_ids;
    const char **spellings; /* [id_count] what each id decodes to, or NULL */
    size_t id_count;
};

#endif
