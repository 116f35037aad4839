/* A table set's draft table: what followed each run of tokens in the calibration answers.
 * docs/formats/drafts.md specifies it. */
#ifndef MLPC_FORMATS_DRAFTS_H
#define MLPC_FORMATS_DRAFTS_H

#include "formats/cache.h"

#define MLPC_NGRAMS_NAME "ngrams.safetensors"

/* An order is the number of tokens in a context. A context has a few successors at most. */
enum { MLPC_DRAFT_ORDERS = 7, MLPC_DRAFT_SUCCESSORS = 8 };
extern const size_t mlpc_draft_orders[MLPC_DRAFT_ORDERS];

/* The key of the `order` tokens before `end`. */
uint64_t mlpc_context_key(const int32_t *end, size_t order);

/* Each entry is a context and a token that followed it. They are sorted by context. */
typedef struct mlpc_drafts {
    size_t count;
    const uint64_t *contexts;
    const int32_t *tokens;
    const uint32_t *counts; /* how often the token followed the context */
    const uint32_t *totals; /* how often any did */
    const char *path;       /* set when read */
} mlpc_drafts;

typedef struct mlpc_drafts_manifest {
    size_t positions;       /* the tokens that were counted */
    size_t least_documents; /* that wrote each entry */
    size_t entries;
    size_t bytes;
    mlpc_digest hash;
} mlpc_drafts_manifest;

/* Relative to the cache. */
mlpc_path mlpc_drafts_path(const char *table, const char *file);

/* Writes both files, fills in the manifest but for its first two, and enters it in `config`. */
mlpc_status mlpc_drafts_write(const char *cache, mlpc_table_config *config,
                              const mlpc_drafts *drafts, mlpc_drafts_manifest *manifest,
                              mlpc_error *error);

/* For a table set that has no drafts, these give an empty result. */
mlpc_status mlpc_drafts_manifest_open(mlpc_pool *pool, const char *cache,
                                      const mlpc_table_config *config,
                                      mlpc_drafts_manifest *manifest, mlpc_error *error);
/* Maps the table and checks all of it, but for the vocabulary, which needs the model. */
mlpc_status mlpc_drafts_open(mlpc_pool *pool, const char *cache, const mlpc_table_config *config,
                             mlpc_drafts *drafts, mlpc_error *error);
mlpc_status mlpc_drafts_check_vocabulary(const mlpc_drafts *drafts, size_t vocabulary,
                                         mlpc_error *error);

void mlpc_drafts_manifest_put(struct cJSON *root, const mlpc_drafts_manifest *manifest);

/* Returns how many entries a context has, from `first` on. */
size_t mlpc_drafts_find(const mlpc_drafts *drafts, uint64_t context, size_t *first);

#endif
