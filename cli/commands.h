/* The commands that the front end runs itself. */
#ifndef MLPC_CLI_COMMANDS_H
#define MLPC_CLI_COMMANDS_H

#include "command/command.h"

mlpc_status mlpc_build_command(mlpc_command *command, mlpc_error *error);
mlpc_status mlpc_bench_command(mlpc_command *command, mlpc_error *error);
mlpc_status mlpc_run_command(mlpc_command *command, mlpc_error *error);
mlpc_status mlpc_serve_command(mlpc_command *command, mlpc_error *error);

mlpc_status mlpc_download_command(mlpc_command *command, mlpc_error *error);
mlpc_status mlpc_distill_command(mlpc_command *command, mlpc_error *error);
mlpc_status mlpc_eval_command(mlpc_command *command, mlpc_error *error);
mlpc_status mlpc_grow_command(mlpc_command *command, mlpc_error *error);
mlpc_status mlpc_probe_command(mlpc_command *command, mlpc_error *error);
mlpc_status mlpc_sweep_command(mlpc_command *command, mlpc_error *error);
mlpc_status mlpc_inspect_command(mlpc_command *command, mlpc_error *error);

#endif
