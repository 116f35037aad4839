/* One repository's share of the cache, laid out as huggingface_hub does it:
 *
 *   models--OWNER--NAME/blobs/HASH              a file's bytes
 *                       snapshots/COMMIT/FILE   a relative link to its blob
 *                       refs/REVISION           the commit of a branch or a tag
 *                       .no_exist/COMMIT/FILE   empty: the commit has no such file
 *                       .listings/COMMIT.json   ours alone: the names of a dataset's files
 *   .locks/models--OWNER--NAME/HASH.lock        held while that blob is written
 *
 * Every name given here has passed the checks of names.h. */
#ifndef MLPC_HUB_STORE_H
#define MLPC_HUB_STORE_H

#include "hub/remote.h"

typedef struct mlpc_store {
    mlpc_path folder;
    mlpc_path locks;
} mlpc_store;

/* `kind` is "models" or "datasets". Touches nothing on the disk. */
mlpc_store mlpc_store_of(const char *cache, const char *kind, const char *repository);

mlpc_path mlpc_store_snapshot(const mlpc_store *store, const mlpc_commit *commit);

/* False if the revision has no ref, or a damaged one. */
bool mlpc_store_read_ref(const mlpc_store *store, const char *revision, mlpc_commit *commit);
mlpc_status mlpc_store_write_ref(const mlpc_store *store, const char *revision,
                                 const mlpc_commit *commit, mlpc_error *error);

bool mlpc_store_has(const mlpc_store *store, const mlpc_commit *commit, const char *name);
bool mlpc_store_knows_absent(const mlpc_store *store, const mlpc_commit *commit, const char *name);

/* A mark only saves a request, so a failure to write it is ignored. */
void mlpc_store_mark_absent(const mlpc_store *store, const mlpc_commit *commit, const char *name);

/* Puts a file into its commit's snapshot, downloading it unless its blob is there. */
mlpc_status mlpc_store_add(const mlpc_store *store, mlpc_remote *remote,
                           const mlpc_remote_file *file, mlpc_error *error);

#endif
