/* collect's options and its result. */
#ifndef MLPC_COLLECT_OPTIONS_H
#define MLPC_COLLECT_OPTIONS_H

#include "engine/workload.h"
#include "formats/capture.h"

typedef struct mlpc_collect_options {
    mlpc_workload_options workload; /* has the limit on memory */
    const char *layers;             /* NULL for all */
    size_t max_rows;                /* for each layer */
    size_t least_documents;         /* that share those rows */
    mlpc_shard shard;               /* without its key */
    size_t scratch;                 /* 0 for all that is free */
    const char *output;
    mlpc_rerun rerun;
} mlpc_collect_options;

#define MLPC_COLLECT_DEFAULTS                                                                      \
    { .workload = MLPC_WORKLOAD_DEFAULTS, .max_rows = 750000, .least_documents = 512 }

typedef struct mlpc_collect_result {
    size_t used; /* documents, copies included */
    size_t distinct;
    size_t dropped;
    mlpc_drop drops[MLPC_MAX_DROP_REASONS + 1];
    size_t drop_count;
    size_t tokens; /* of the used documents and their answers */
    size_t rows;   /* stored for each layer */
    size_t layer_count;
} mlpc_collect_result;

#endif
