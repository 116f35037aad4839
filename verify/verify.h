/* verify: checks a cache's files, and measures a table on a capture's held-out rows or, end to end,
 * on new documents. */
#ifndef MLPC_VERIFY_VERIFY_H
#define MLPC_VERIFY_VERIFY_H

#include "verify/options.h"

/* A check or gate that fails is a result, not a status. */
mlpc_status mlpc_verify(const mlpc_verify_options *options, const mlpc_progress *progress,
                        mlpc_verify_result *result, mlpc_error *error);

/* The steps of a replay, for a capture that comes some layers at a time. The first starts the
 * result. The second counts the calls of `layers`, and looks up those that the table has. */
mlpc_status mlpc_verify_files(const mlpc_verify_options *options, const mlpc_progress *progress,
                              mlpc_verify_result *result, mlpc_error *error);
mlpc_status mlpc_verify_replay(const mlpc_verify_options *options, const mlpc_capture *capture,
                               const mlpc_layers *layers, const mlpc_progress *progress,
                               mlpc_verify_result *result, mlpc_error *error);
void mlpc_verify_apply_gates(const mlpc_verify_options *options, mlpc_verify_result *result);

/* The gates' flags, which `build` also has. */
void mlpc_verify_add_flags(mlpc_command *command, mlpc_verify_options *options);
/* Also fails the command, and prints why, if a check or gate failed. */
void mlpc_verify_report(const mlpc_verify_result *result, bool by_layer, mlpc_command *command,
                        mlpc_report report);

#endif
