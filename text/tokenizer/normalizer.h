/* Rewrites text before it is cut into words: the "normalizer" of tokenizer.json. */
#ifndef MLPC_TEXT_TOKENIZER_NORMALIZER_H
#define MLPC_TEXT_TOKENIZER_NORMALIZER_H

#include "text/tokenizer/config.h"
#include "text/tokenizer/unicode.h"

enum { MLPC_MAX_NORMALIZER_STEPS = 8 };

typedef struct mlpc_normalizer {
    struct mlpc_normalizer_step {
        enum { MLPC_NORMALIZE_NFC, MLPC_NORMALIZE_PREPEND, MLPC_NORMALIZE_REPLACE } kind;
        const char *pattern; /* what is replaced */
        const char *content; /* what is put in */
    } steps[MLPC_MAX_NORMALIZER_STEPS];
    size_t step_count;
} mlpc_normalizer;

/* Adds the steps of `description`, which may be NULL, and borrows from it. */
mlpc_status mlpc_normalizer_read(const char *path, const cJSON *description,
                                 mlpc_normalizer *normalizer, mlpc_error *error);

/* Fills the empty `output` with the normal form of valid `text`. If that has `sources`, one for
 * each byte, the empty `output_sources` gets the result's: a changed byte has those of all it came
 * from. */
void mlpc_normalize(const mlpc_normalizer *normalizer, mlpc_span text, const uint16_t *sources,
                    mlpc_buffer *output, mlpc_buffer *output_sources);

#endif
