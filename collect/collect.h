/* collect: runs a model on the user's documents and stores every MLP call. */
#ifndef MLPC_COLLECT_COLLECT_H
#define MLPC_COLLECT_COLLECT_H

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

mlpc_status mlpc_collect(const mlpc_collect_options *options, const mlpc_progress *progress,
                         mlpc_collect_result *result, mlpc_error *error);

/* Refuses what mlpc_collect would for its size. `rows` is a bound on those of a layer. */
mlpc_status mlpc_collect_forecast(const mlpc_collect_options *options,
                                  const mlpc_progress *progress, mlpc_forecast *forecast,
                                  size_t *rows, mlpc_error *error);

/* All but the flags of the output and the limits. */
void mlpc_collect_add_flags(mlpc_command *command, mlpc_collect_options *options);
void mlpc_add_shard_flag(mlpc_command *command, const char **shard);
mlpc_status mlpc_shard_parse(const char *text, mlpc_shard *shard, mlpc_error *error);
void mlpc_collect_report(const mlpc_collect_result *result, mlpc_report report);
/* The bound on the rows, for a dry run. */
void mlpc_collect_report_bound(size_t rows, mlpc_report report);

#endif
