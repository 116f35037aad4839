/* The drafter of --exact: n-grams of a draft table and of the text itself. Not part of libmlpcache.
 */
#ifndef MLPC_RUNTIME_DRAFTER_H
#define MLPC_RUNTIME_DRAFTER_H

#include "formats/command.h"
#include "formats/drafts.h"
#include "model/answer.h"

typedef enum mlpc_draft_source {
    MLPC_SOURCE_TABLE,
    MLPC_SOURCE_TEXT, /* the prompt and the answer so far */
    MLPC_SOURCE_COUNT
} mlpc_draft_source;

typedef struct mlpc_draft_options {
    const mlpc_drafts *table; /* borrowed; NULL or empty for none */
    bool ignore_text;
} mlpc_draft_options;

/* A drafted token is credited to the source that matched the longer context. */
typedef struct mlpc_draft_tally {
    size_t blocks; /* forward passes, each of which also writes a token that was not drafted */
    size_t drafted[MLPC_SOURCE_COUNT];
    size_t accepted[MLPC_SOURCE_COUNT];
} mlpc_draft_tally;

/* Makes a drafter for mlpc_answer, which counts in `tally` and serves one answer at a time. It
 * borrows `generation`, whose sampler and seed may change between answers. From one answer to the
 * next it keeps how far to trust each source and what a row costs, but no text. */
mlpc_status mlpc_drafter_create(mlpc_pool *pool, const mlpc_generation *generation,
                                mlpc_draft_options options, mlpc_draft_tally *tally,
                                mlpc_drafter *drafter, mlpc_error *error);

/* Adds "drafts" to the JSON and a line to the text. */
void mlpc_draft_tally_report(const mlpc_draft_tally *tally, mlpc_report report);

#endif
