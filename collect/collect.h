/* collect: runs a model on the user's documents and stores every MLP call. */
#ifndef MLPC_COLLECT_COLLECT_H
#define MLPC_COLLECT_COLLECT_H

#include "collect/options.h"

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
