/* Counts the n-grams of the calibration answers, for a draft table. */
#ifndef MLPC_PACK_NGRAMS_H
#define MLPC_PACK_NGRAMS_H

#include "formats/corpus.h"
#include "formats/drafts.h"

typedef struct mlpc_ngram_limits {
    size_t positions; /* the most that are counted; more are sampled evenly */
    size_t entries;   /* the most for each order; the commonest stay */
    size_t documents; /* the fewest distinct ones that must have written an entry */
} mlpc_ngram_limits;

enum { MLPC_DRAFT_DOCUMENTS = 2 };

/* Counting then takes about 120 MiB of memory at most, and the table 35 MiB. */
#define MLPC_NGRAM_LIMITS                                                                          \
    ((mlpc_ngram_limits){                                                                          \
        .positions = 1 << 21, .entries = 1 << 18, .documents = MLPC_DRAFT_DOCUMENTS})

/* Counts the last answers of the fit and tune splits or, if `raw`, all of their tokens.
 * `pool` owns the result. */
mlpc_status mlpc_ngrams_count(mlpc_pool *pool, const mlpc_corpus *corpus, bool raw,
                              mlpc_ngram_limits limits, mlpc_drafts *drafts, size_t *positions,
                              mlpc_error *error);

/* Adds a draft table to the set that `config` describes, unless there is nothing to count. */
mlpc_status mlpc_pack_drafts(const char *cache, const mlpc_corpus *corpus, size_t least_documents,
                             mlpc_table_config *config, mlpc_drafts_manifest *manifest,
                             mlpc_error *error);

#endif
