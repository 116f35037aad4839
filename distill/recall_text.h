/* Generated text that can be predicted only by copying from far back. */
#ifndef MLPC_DISTILL_RECALL_TEXT_H
#define MLPC_DISTILL_RECALL_TEXT_H

#include "base/random.h"
#include "text/tokenizer/tokenizer.h"

typedef struct mlpc_recall_writer {
    mlpc_tokenizer *tokenizer; /* NULL to make codes of the text's own tokens */
    mlpc_random random;
    size_t vocabulary; /* tokens beyond it are left out */
} mlpc_recall_writer;

/* Both keep the text's length. The first puts in made-up codes, and later again those and passages.
 * The second puts in codes, and has them again in its last `recalled` tokens and nowhere else. */
mlpc_status mlpc_recall_text_mix(mlpc_recall_writer *self, int32_t *tokens, size_t length,
                                 mlpc_error *error);
mlpc_status mlpc_recall_text_probe(mlpc_recall_writer *self, int32_t *tokens, size_t length,
                                   size_t recalled, mlpc_error *error);

#endif
