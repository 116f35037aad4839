/* pack: turns a fit into one table set of a cache, for an error budget and a byte budget. */
#ifndef MLPC_PACK_PACK_H
#define MLPC_PACK_PACK_H

#include "pack/options.h"

mlpc_status mlpc_pack(const mlpc_pack_options *options, const mlpc_progress *progress,
                      mlpc_pack_result *result, mlpc_error *error);

/* Opens the fit and chooses its layers, refusing what mlpc_pack would. */
mlpc_status mlpc_pack_open_fit(mlpc_pool *pool, const mlpc_pack_options *options, mlpc_fit *fit,
                               mlpc_layers *layers, mlpc_error *error);

/* Refuses what mlpc_pack would for its input and its size. */
mlpc_status mlpc_pack_forecast(const mlpc_pack_options *options, mlpc_forecast *forecast,
                               mlpc_error *error);

/* The flags that `build` also has. */
void mlpc_pack_add_flags(mlpc_command *command, mlpc_pack_options *options);
/* `by_layer` adds a row of text for each layer; the JSON always has them. */
void mlpc_pack_report(const mlpc_pack_result *result, bool by_layer, mlpc_report report);

/* Fails the command, and prints why, if a target was not met. */
void mlpc_pack_report_shortfall(const mlpc_pack_result *result, mlpc_command *command);

/* The privacy notice, and the command that uploads the cache. */
void mlpc_pack_advise_on_sharing(const char *cache, mlpc_buffer *text);

#define MLPC_PRIVACY_NOTICE                                                                        \
    "A cache is derived from your documents, and its config holds the system prompt.\n"            \
    "Its drafts hold phrases of the answers; --no-drafts leaves them out.\n"                       \
    "Captures and fits hold the documents' text. Share them only as you would the documents.\n"

#endif
