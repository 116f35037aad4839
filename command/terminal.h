/* Progress on standard error, for programs: a bar on a terminal, an occasional line in a log. */
#ifndef MLPC_COMMAND_TERMINAL_H
#define MLPC_COMMAND_TERMINAL_H

#include <stdbool.h>
#include <stdio.h>

#include "base/progress.h"

typedef struct mlpc_terminal {
    char task[80];
    double began;
    size_t began_at;
    double shown;
    bool has_shown;
    bool line_open;
} mlpc_terminal;

/* `terminal` starts as zeros and outlives the result. */
mlpc_progress mlpc_terminal_progress(mlpc_terminal *terminal);

/* Ends an unfinished bar's line, so that a message can follow. */
void mlpc_terminal_end_line(mlpc_terminal *terminal);

/* Writes text with its control characters escaped, but for line ends and tabs. JSON keeps its
 * value. */
void mlpc_terminal_write(FILE *stream, const char *text, size_t size);

#endif
