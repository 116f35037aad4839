/* An output folder that appears, or changes, all at once.
 *
 * The new folder is assembled in a sibling, whatever the old one should keep is linked into
 * it, and the two swap names. No file is changed in place, so a failure at any moment leaves the
 * old folder whole, and a process that has its files mapped is not disturbed. */
#ifndef MLPC_BASE_OUTPUT_H
#define MLPC_BASE_OUTPUT_H

#include "base/files.h"
#include "base/limits.h"

typedef struct mlpc_output {
    mlpc_path target;      /* with links resolved */
    mlpc_path staging;     /* write here */
    mlpc_path holder;      /* the locked sibling that holds `staging` */
    mlpc_path unfinished;  /* in `holder`: a journal's, which outlives the process */
    bool owns_unfinished;  /* this run has taken it over, and removes it */
    bool keeps_unfinished; /* but not while it has something to go on from */
    const char *path;      /* as it was given; borrowed, like `kind` */
    const char *kind;
    bool occupied; /* the target holds an earlier output */
    int lock;
} mlpc_output;

/* Claims `path` against other writers until `pool` is cleared, which also discards whatever was
 * not committed. The path must be absent, an empty folder, or a folder that holds `marker`;
 * `kind`, such as "a capture", names such a folder in messages. */
mlpc_status mlpc_output_begin(mlpc_pool *pool, const char *path, const char *marker,
                              const char *kind, mlpc_output **result, mlpc_error *error);

size_t mlpc_output_unfinished_bytes(const char *path);

/* The disk for an output. What an unfinished one has stored counts as free, since it is used again
 * or removed. */
static inline mlpc_allowance mlpc_output_allowance(size_t flag, const char *path) {
    return mlpc_disk_allowance(flag, path, 0, mlpc_output_unfinished_bytes(path));
}

/* Removes a finished output all at once, so that a kill leaves no part that passes for the whole.
 * Whoever has claimed it must not be using the first staging folder. */
mlpc_status mlpc_output_remove(const char *path, mlpc_error *error);

/* Removes what a killed run left, once `pool` is cleared. */
static inline void mlpc_output_drop_unfinished(mlpc_output *output) {
    output->owns_unfinished = true;
    output->keeps_unfinished = false;
}

/* Refuses to replace an earlier output without `force`. */
mlpc_status mlpc_output_check_free(const mlpc_output *output, bool force, mlpc_error *error);

/* Has the new folder keep the old one's file, if it has one, as NAME.old. That is for one which
 * must give way, and which the user may have written. */
mlpc_status mlpc_output_set_aside(const mlpc_output *output, const char *name, mlpc_error *error);

bool mlpc_output_supersedes(const char *const *superseded, const char *relative);

/* Publishes the staging folder. Entries of the old folder carry over unless the new one has them
 * or they match `superseded`, a NULL-terminated list of extended shell patterns for relative paths.
 * Those should match our own files alone, and no folder, in which the user may keep others. */
mlpc_status mlpc_output_commit(mlpc_output *output, const char *const *superseded,
                               mlpc_error *error);

#endif
