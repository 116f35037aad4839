/* Turns a token's spelling into the bytes that it stands for: the "decoder" of tokenizer.json. */
#ifndef MLPC_TEXT_TOKENIZER_DECODER_H
#define MLPC_TEXT_TOKENIZER_DECODER_H

#include "text/tokenizer/config.h"
#include "text/tokenizer/vocabulary.h"

typedef struct mlpc_token_decoder {
    bool is_byte_level;  /* then none of the rest is set */
    const char *pattern; /* such as U+2581; may be NULL */
    const char *content; /* takes its place */
    bool has_byte_fallback;
    /* What the first token of a text loses. */
    bool strips_space;
    bool drops_pattern;
} mlpc_token_decoder;

/* The result borrows from `description`. */
mlpc_status mlpc_token_decoder_read(const char *path, const cJSON *description,
                                    mlpc_token_decoder *decoder, mlpc_error *error);

/* Appends the bytes of a token that `is_first` in its text, or is not. */
void mlpc_token_decode(const mlpc_token_decoder *decoder, const char *spelling, bool is_first,
                       mlpc_buffer *bytes);

#endif
