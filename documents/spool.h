/* A nameless temporary file, so that a pipe or converted text can be mapped like any file. */
#ifndef MLPC_DOCUMENTS_SPOOL_H
#define MLPC_DOCUMENTS_SPOOL_H

#include "base/files.h"

typedef struct mlpc_spool {
    FILE *stream;
    const char *folder;
} mlpc_spool;

/* The file lies in $TMPDIR and lasts until `pool` is cleared. */
mlpc_status mlpc_spool_open(mlpc_pool *pool, mlpc_spool *spool, mlpc_error *error);
mlpc_status mlpc_spool_put(mlpc_spool *spool, const void *bytes, size_t size, mlpc_error *error);
/* Opens the file again, in this process or in a child before it starts its program. */
mlpc_path mlpc_spool_path(const mlpc_spool *spool);
mlpc_status mlpc_spool_map(mlpc_pool *pool, mlpc_spool *spool, mlpc_mapping *mapping,
                           mlpc_error *error);

#endif
