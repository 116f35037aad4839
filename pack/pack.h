/* pack: turns a fit into one table set of a cache, for an error budget and a byte budget. */
#ifndef MLPC_PACK_PACK_H
#define MLPC_PACK_PACK_H

#include "formats/command.h"
#include "formats/drafts.h"

typedef struct mlpc_pack_options {
    const char *fit;
    const char *layers; /* NULL for all of the fit's */
    const char *table;  /* NULL names it after the budget */
    double tau;
    double violation_target;
    size_t budget; /* for each layer */
    bool no_drafts;
    size_t memory;  /* 0 for what is available */
    size_t threads; /* 0 for all */
    const char *output;
    bool force;
} mlpc_pack_options;

#define MLPC_PACK_DEFAULTS                                                                         \
    { .tau = 0.001, .violation_target = 0.05, .budget = 32 << 20 }

/* A table set as its manifests describe it. */
typedef struct mlpc_pack_result {
    mlpc_path table;
    mlpc_layers layers;
    mlpc_manifest manifests[MLPC_MAX_LAYERS];
    mlpc_drafts_manifest drafts; /* with no entries if there are none */
} mlpc_pack_result;

mlpc_status mlpc_pack(const mlpc_pack_options *options, const mlpc_progress *progress,
                      mlpc_pack_result *result, mlpc_error *error);

/* Refuses what mlpc_pack would for its input and its size. */
mlpc_status mlpc_pack_forecast(const mlpc_pack_options *options, mlpc_forecast *forecast,
                               mlpc_error *error);

/* The name that the table set gets. */
mlpc_path mlpc_pack_table_name(const mlpc_pack_options *options);

/* The flags that `build` also has. */
void mlpc_pack_add_flags(mlpc_command *command, mlpc_pack_options *options);
/* `by_layer` adds a row of text for each layer; the JSON always has them. */
void mlpc_pack_report(const mlpc_pack_result *result, bool by_layer, mlpc_report report);

#define MLPC_PRIVACY_NOTICE                                                                        \
    "A cache is derived from your documents, and its config holds the system prompt.\n"            \
    "Its drafts hold the answers' text; --no-drafts leaves them out.\n"                            \
    "Captures and fits hold the documents' text. Share them only as you would the documents.\n"

#endif
