/* Tools, their calls and their results, from OpenAI's shapes to those that chat templates take.
 * Each function returns why its value cannot be used, or NULL. The caller checks `pool`. */
#ifndef MLPC_DOCUMENTS_TOOL_TURNS_H
#define MLPC_DOCUMENTS_TOOL_TURNS_H

#include "documents/json_scanner.h"

/* Sets the message's details, if the turn has calls or is a result. */
const char *mlpc_read_tool_turn(mlpc_pool *pool, const cJSON *turn, mlpc_message *message);

/* A list of tools, or a string of one as JSON. `tools` is NULL if it is empty. */
const char *mlpc_read_tools(mlpc_pool *pool, const cJSON *value, const cJSON **tools);

/* The same for an object of a template's variables. */
const char *mlpc_read_variables(mlpc_pool *pool, const cJSON *value, const cJSON **variables);

#endif
