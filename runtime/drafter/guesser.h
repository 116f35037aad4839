/* Guesses the token that the sampler will give next, and the chance of being right. */
#ifndef MLPC_RUNTIME_DRAFTER_GUESSER_H
#define MLPC_RUNTIME_DRAFTER_GUESSER_H

#include "runtime/drafter.h"

typedef struct mlpc_guess {
    int32_t token;
    double chance; /* 0 if there is no guess */
    mlpc_draft_source source;
} mlpc_guess;

typedef struct mlpc_guesser mlpc_guesser;

/* NULL if memory is short. */
mlpc_guesser *mlpc_guesser_create(mlpc_pool *pool, const mlpc_generation *generation,
                                  mlpc_draft_options options);

/* Guesses from the tokens before `position`. */
mlpc_guess mlpc_guess_next(mlpc_guesser *guesser, const int32_t *tokens, size_t position);

/* Adjusts the weights towards the token that the model wrote at `position`. */
void mlpc_guesser_learn(mlpc_guesser *guesser, const int32_t *tokens, size_t position);

#endif
