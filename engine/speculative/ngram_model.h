/* Guesses the token that the sampler will give next, and the chance of being right. */
#ifndef MLPC_ENGINE_SPECULATIVE_NGRAM_MODEL_H
#define MLPC_ENGINE_SPECULATIVE_NGRAM_MODEL_H

#include "engine/request.h"
#include "engine/speculative/evidence.h"

typedef struct mlpc_draft_options {
    const mlpc_drafts *table; /* borrowed; NULL or empty for none */
    bool ignore_text;
} mlpc_draft_options;

typedef struct mlpc_guess {
    int32_t token;
    double chance;   /* 0 if there is no guess */
    unsigned source; /* an mlpc_draft_source, unless a proposer has its own */
} mlpc_guess;

typedef struct mlpc_ngram_model mlpc_ngram_model;

/* NULL if memory is short. */
mlpc_ngram_model *mlpc_ngram_model_create(mlpc_pool *pool, const mlpc_model *model,
                                          mlpc_draft_options options);

/* Guesses from the tokens before `position`. */
mlpc_guess mlpc_ngram_model_guess(mlpc_ngram_model *ngrams, const mlpc_request *request,
                                  const int32_t *tokens, size_t position);

/* Adjusts the weights towards the token that the model wrote at `position`. */
void mlpc_ngram_model_learn(mlpc_ngram_model *ngrams, const mlpc_request *request,
                            const int32_t *tokens, size_t position);

/* For fitting: makes the present weights those that learning relaxes to, and returns them. */
const float *mlpc_ngram_model_settle(mlpc_ngram_model *ngrams, size_t *count);

#endif
