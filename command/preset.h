/* A JSON file of defaults for a command's flags: "max_new_tokens": 40 is --max-new-tokens 40. */
#ifndef MLPC_COMMAND_PRESET_H
#define MLPC_COMMAND_PRESET_H

#include "command/command.h"

#define MLPC_PRESET_TABLES "tables"

/* Those of a command's flags that were added from one count up to another. */
typedef struct mlpc_flag_range {
    size_t first;
    size_t end;
} mlpc_flag_range;

mlpc_status mlpc_preset_read(mlpc_command *command, const char *path, cJSON **root,
                             mlpc_error *error);

/* Sets the flags that `object` names, but for those that the command line gave. It passes over
 * "description" and "tables", and refuses any other key that is not in `range`. */
mlpc_status mlpc_preset_apply(mlpc_command *command, const char *path, const cJSON *object,
                              mlpc_flag_range range, mlpc_error *error);

#endif
