/* Speculative decoding from the n-grams of a draft table and of the text itself. */
#ifndef MLPC_ENGINE_SPECULATIVE_NGRAM_PROPOSER_H
#define MLPC_ENGINE_SPECULATIVE_NGRAM_PROPOSER_H

#include "command/command.h"
#include "engine/speculative/ngram_model.h"

/* Drafts come from the sources of n-grams, from a model, or from what a schema forces. */
enum { MLPC_SOURCE_MODEL = MLPC_SOURCE_COUNT, MLPC_SOURCE_SCHEMA, MLPC_DRAFTERS };

/* An n-gram is credited to the source that matched the longer context. */
typedef struct mlpc_draft_tally {
    size_t blocks; /* forward passes, each of which also writes a token that was not drafted */
    size_t drafted[MLPC_DRAFTERS];
    size_t accepted[MLPC_DRAFTERS];
} mlpc_draft_tally;

void mlpc_draft_tally_add(mlpc_draft_tally *tally, const mlpc_draft *draft);

/* Makes a proposer that counts in `tally`. From one answer to the next it keeps how far to trust
 * each source and what a row costs, but no text. */
mlpc_status mlpc_ngram_proposer_create(mlpc_pool *pool, const mlpc_model *model,
                                       mlpc_draft_options options, mlpc_draft_tally *tally,
                                       mlpc_proposer *proposer, mlpc_error *error);

/* Adds "drafts" to the JSON and a line to the text. */
void mlpc_draft_tally_report(const mlpc_draft_tally *tally, mlpc_report report);

#endif
