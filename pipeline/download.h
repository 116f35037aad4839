/* download: adds one table set of a hub repository to a cache. The small files come first, and tell
 * whether the large ones are worth fetching. */
#ifndef MLPC_PIPELINE_DOWNLOAD_H
#define MLPC_PIPELINE_DOWNLOAD_H

#include "formats/cache.h"
#include "pack/destination.h"
#include "pipeline/mirror.h"

typedef struct mlpc_table_download {
    mlpc_pool *pool;
    size_t threads;
    const char *table;
    size_t budget;
    const char *output;
    bool force;
    bool resume;

    mlpc_mirror mirror; /* its first three members are options too, and the rest is the result */
    mlpc_table_config config;
    mlpc_destination destination;
    mlpc_manifest manifests[MLPC_MAX_LAYERS];
    size_t table_bytes;
    bool has_begun_large_files;
} mlpc_table_download;

mlpc_status mlpc_download_table(mlpc_table_download *work, mlpc_error *error);

#endif
