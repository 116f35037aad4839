/* The frame of every program: flags in, a report out as text or JSON, and the exit status. Only
 * programs use it, so unlike the libraries it prints, and it exits after --help and --version. */
#ifndef MLPC_COMMAND_COMMAND_H
#define MLPC_COMMAND_COMMAND_H

#include <stdint.h>

#include "base/limits.h"
#include "command/flags.h"
#include "command/terminal.h"
#include "formats/journal.h"
#include "formats/report.h"

typedef struct mlpc_command {
    const char *usage; /* a line of usage, a blank line, and what the command does */
    char **arguments;
    mlpc_buffer flags; /* of mlpc_flag */
    mlpc_pool pool;    /* lasts until the report is printed */
    mlpc_report report;
    bool check_failed;

    /* Set by mlpc_command_parse. */
    bool *given; /* for each flag */
    bool wants_json;
    size_t threads;
    mlpc_limits limits;
    bool dry_run;
    const mlpc_progress *progress;

    mlpc_terminal terminal;
    mlpc_progress terminal_progress;
} mlpc_command;

/* Runs `body` and returns the exit status. `arguments` follows the command's name. */
int mlpc_command_main(const char *usage, char **arguments,
                      mlpc_status (*body)(mlpc_command *command, mlpc_error *error));

#define MLPC_ADD_FLAGS(command, table) mlpc_buffer_append(&(command)->flags, table, sizeof(table))

static inline size_t mlpc_command_flag_count(const mlpc_command *command) {
    return command->flags.size / sizeof(mlpc_flag);
}

/* Parses the flags that were added, and those that every command has. */
mlpc_status mlpc_command_parse(mlpc_command *command, mlpc_error *error);

/* Tells standard error, even under --quiet, and makes the exit status 1. */
void mlpc_command_fail_check(mlpc_command *command, const char *message);

/* Writes to standard output ahead of the report: to a file as it is, and to a terminal with control
 * characters escaped. False if that fails, as the report then will. */
bool mlpc_command_print_now(const char *text, size_t size);

/* Flags that several commands share. */
#define MLPC_ENCODING_FLAG(name)                                                                   \
    MLPC_FLAG(TEXT, "--encoding", "NAME", name,                                                    \
              "of files with no byte-order mark, such as windows-1252 (default UTF-8)")
enum { MLPC_DEFAULT_SEED = 0 };
void mlpc_add_seed_flag(mlpc_command *command, uint64_t *seed);
void mlpc_add_output_flags(mlpc_command *command, const char **output, bool *force);
/* With --resume too. */
void mlpc_add_rerun_flags(mlpc_command *command, const char **output, mlpc_rerun *rerun);
void mlpc_add_limit_flags(mlpc_command *command);
void mlpc_add_memory_flag(mlpc_command *command); /* the first of those alone */
void mlpc_add_dry_run_flag(mlpc_command *command);

/* What --dry-run prints. */
void mlpc_forecast_report(const mlpc_forecast *forecast, const mlpc_command *command);

#endif
