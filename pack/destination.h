/* The cache that a table set joins: what it may replace there, and what must stay. */
#ifndef MLPC_PACK_DESTINATION_H
#define MLPC_PACK_DESTINATION_H

#include "base/output.h"
#include "formats/fit.h"

typedef struct mlpc_destination {
    const char *cache;
    const char *table;
    mlpc_output *output;
    mlpc_names tables;               /* that were there */
    bool replaces;                   /* one of them */
    bool has_others;                 /* other table sets, whose routers must stay */
    size_t regions[MLPC_PART_COUNT]; /* the most that one of those has */
    mlpc_digest routers[MLPC_MAX_LAYERS][MLPC_PART_COUNT]; /* that those use; empty for none */
    const char
        *superseded[MLPC_MAX_LAYERS + 8]; /* patterns for the files that go, ending with NULL */
    mlpc_checksums kept;                  /* of the files that stay */
} mlpc_destination;

/* Claims the cache until `pool` is cleared. */
mlpc_status mlpc_destination_lock(mlpc_pool *pool, const char *cache, mlpc_destination *destination,
                                  mlpc_error *error);
/* Then names the table. Without `force`, refuses one that is already there. */
mlpc_status mlpc_destination_choose(mlpc_pool *pool, const char *table, bool force,
                                    mlpc_destination *destination, mlpc_error *error);
/* Both in one call. */
mlpc_status mlpc_destination_claim(mlpc_pool *pool, const char *cache, const char *table,
                                   bool force, mlpc_destination *destination, mlpc_error *error);

/* Before anything is collected, and with no claim: refuses a table of these `layers`, from the
 * capture that `origin` describes, if another set has routers for one of them from another. */
mlpc_status mlpc_destination_check_capture(mlpc_pool *pool, const char *cache, const char *table,
                                           const mlpc_origin *origin, const mlpc_layers *layers,
                                           mlpc_error *error);

/* Refuses a router that is not the one that the cache's other table sets use. */
mlpc_status mlpc_destination_check_router(const mlpc_destination *destination, size_t layer,
                                          mlpc_part part, const mlpc_digest *hash,
                                          mlpc_error *error);

/* Adds the model card and the checksums. Of a card that the user has changed, it renews the
 * figures. */
mlpc_status mlpc_destination_commit(mlpc_pool *pool, const mlpc_destination *destination,
                                    int threads, mlpc_error *error);

#endif
