/* --exact and --draft-from, for every command that answers. */
#ifndef MLPC_RUNTIME_EXACT_H
#define MLPC_RUNTIME_EXACT_H

#include "engine/speculative/ngram_proposer.h"

typedef struct mlpc_exact_options {
    bool is_on;
    int source; /* the index of --draft-from's choice */
} mlpc_exact_options;

void mlpc_exact_add_flags(mlpc_command *command, mlpc_exact_options *options, const char *help);
mlpc_status mlpc_exact_check(const mlpc_exact_options *options, mlpc_error *error);

/* Opens the sources of drafts, in the command's pool. Without a cache, `config` is NULL. */
mlpc_status mlpc_exact_open(mlpc_command *command, const mlpc_exact_options *options,
                            const char *cache, const mlpc_table_config *config,
                            mlpc_draft_options *sources, mlpc_error *error);

#endif
