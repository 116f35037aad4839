/* Speculative decoding by a faster form of the same model, for which n-grams draft in turn.
 *
 * The drafter goes on from the slot's own state, so it reads no prompt and has no key-value cache.
 * It draws with the slot's sampler and noise, and so agrees as often when sampling. */
#ifndef MLPC_ENGINE_SPECULATIVE_MODEL_PROPOSER_H
#define MLPC_ENGINE_SPECULATIVE_MODEL_PROPOSER_H

#include "engine/generate.h"
#include "engine/speculative/ngram_proposer.h"

/* It borrows the drafter's model and session, whose states must lie as the engine's model's do.
 * The drafter serves one slot at a time, so among several the n-grams draft by themselves. */
mlpc_status mlpc_model_proposer_create(mlpc_pool *pool, const mlpc_generation *drafter,
                                       mlpc_draft_options options, mlpc_draft_tally *tally,
                                       mlpc_proposer *proposer, mlpc_error *error);

#endif
