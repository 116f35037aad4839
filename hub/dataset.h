/* Finds a dataset's files in the Hugging Face cache, downloading what is missing. */
#ifndef MLPC_HUB_DATASET_H
#define MLPC_HUB_DATASET_H

#include "base/files.h"
#include "base/progress.h"

/* Whether a name begins with "hf://". */
bool mlpc_is_hub_address(const char *name);

typedef struct mlpc_dataset_file {
    const char *address; /* of this one file */
    const char *path;
} mlpc_dataset_file;

typedef struct mlpc_dataset_files {
    mlpc_dataset_file *items;
    size_t count;
} mlpc_dataset_files;

/* `address` is hf://datasets/OWNER/NAME[@REVISION]/FILE, where FILE may be a pattern with `*`. The
 * files are of one commit and in the order of their names, and `pool` owns the list. */
mlpc_status mlpc_dataset_locate(mlpc_pool *pool, const char *address, const mlpc_progress *progress,
                                mlpc_dataset_files *files, mlpc_error *error);

#endif
