/* A loaded tokenizer, as its loader, encoder and decoder share it. */
#ifndef MLPC_MODEL_TOKENIZER_INTERNAL_H
#define MLPC_MODEL_TOKENIZER_INTERNAL_H

#include "model/tokenizer.h"
#include "model/tokenizer/added_tokens.h"
#include "model/tokenizer/pre_tokenizer.h"
#include "model/tokenizer/trie.h"

struct mlpc_tokenizer {
    mlpc_added_tokens added;
    mlpc_trie raw_tokens;        /* indexes into `added`, by the text before normalizing */
    mlpc_trie normalized_tokens; /* and after it */
    bool nfc;
    mlpc_pre_tokenizer *pre_tokenizer;
    mlpc_bpe *bpe;
    mlpc_buffer opening_ids; /* these two surround a whole document */
    mlpc_buffer closing_ids;
    const char **spellings; /* [id_count] what each id decodes to, or NULL */
    size_t id_count;
};

#endif
