/* The names of all files at one revision of a dataset. */
#ifndef MLPC_HUB_LISTING_H
#define MLPC_HUB_LISTING_H

#include "hub/store.h"

/* Asks the hub, and keeps its answer in the cache. */
mlpc_status mlpc_listing_fetch(const mlpc_store *store, mlpc_remote *remote, const char *revision,
                               mlpc_commit *commit, mlpc_error *error);

/* The names that the cache has kept, sorted, in `pool`. */
mlpc_status mlpc_listing_read(mlpc_pool *pool, const mlpc_store *store, const mlpc_commit *commit,
                              mlpc_names *names, mlpc_error *error);

#endif
