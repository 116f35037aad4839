/* Fills the cache with the files of one revision of a model. */
#ifndef MLPC_HUB_SNAPSHOT_H
#define MLPC_HUB_SNAPSHOT_H

#include "hub/location.h"
#include "hub/store.h"

/* Enough to run on: a configuration and all the weights. */
bool mlpc_snapshot_is_usable(const mlpc_store *store, const mlpc_commit *commit);

/* True if each optional file is either there or known to be absent. */
bool mlpc_snapshot_has_extras(const mlpc_store *store, const mlpc_commit *commit);

/* Learns the revision's commit with one request, and downloads what its snapshot lacks. */
mlpc_status mlpc_snapshot_fetch(const mlpc_store *store, mlpc_remote *remote, const char *revision,
                                const mlpc_hub_vetter *vetter, mlpc_commit *commit,
                                mlpc_error *error);

#endif
