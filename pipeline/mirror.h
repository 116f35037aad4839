/* The local copy of some of a hub repository's files, each checked against its SHA256SUMS. It
 * outlasts a failure, so that the next attempt goes on where this one stopped. */
#ifndef MLPC_PIPELINE_MIRROR_H
#define MLPC_PIPELINE_MIRROR_H

#include "formats/checksums.h"
#include "hub/download.h"

typedef struct mlpc_mirror {
    const char *repository;
    const char *revision; /* once it is open, the commit, if the hub has named one */
    const mlpc_progress *progress;

    mlpc_path folder;
    const char *cache; /* whose files need not be fetched again */
    mlpc_hub_settings settings;
    mlpc_remote remote;
    mlpc_commit commit;
    mlpc_checksums checksums;
    size_t fetched_bytes;
} mlpc_mirror;

mlpc_path mlpc_mirror_folder(const char *cache);

/* Fetches SHA256SUMS into that folder. The caller keeps other writers from `cache`. */
mlpc_status mlpc_mirror_open(mlpc_pool *pool, mlpc_mirror *self, const char *cache,
                             mlpc_error *error);

/* `size` may be MLPC_SIZE_UNKNOWN. With `is_absent`, a file that the repository lacks is no
 * failure.
 */
mlpc_status mlpc_mirror_fetch(mlpc_mirror *self, const char *name, size_t size, bool *is_absent,
                              mlpc_error *error);

/* For a failure to read a fetched file: names the repository's file in place of the local one. */
mlpc_status mlpc_mirror_blame(const mlpc_mirror *self, mlpc_status status, mlpc_error *error);

#endif
