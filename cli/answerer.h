/* How `run` and `serve` put a cache to use: its table answers MLP calls, under an audit if one is
 * asked for, or with --exact its n-grams draft tokens. */
#ifndef MLPC_CLI_ANSWERER_H
#define MLPC_CLI_ANSWERER_H

#include "cli/exact.h"
#include "engine/workload.h"
#include "runtime/watch.h"

typedef struct mlpc_answerer {
    const char *cache; /* the flags */
    const char *table_name;
    const char *layers;
    mlpc_exact_options exact;
    mlpc_watch watch;

    const mlpc_origin *origin; /* NULL without --cache */
    mlpc_table *table;         /* NULL without --cache, and with --exact */
    mlpc_draft_options sources;

    bool is_certified;
    mlpc_tally tally;
    mlpc_draft_tally draft_tally;
    mlpc_auditor auditor;
    mlpc_mlp_hook hook;
} mlpc_answerer;

/* The three steps come in this order, on an answerer that starts as zeros and stays in place. */
void mlpc_answerer_add_flags(mlpc_command *command, mlpc_answerer *self);
/* Checks the parsed flags, and opens the cache. */
mlpc_status mlpc_answerer_open(mlpc_command *command, mlpc_answerer *self, mlpc_error *error);
/* Gives the generation its hook and its proposer. */
mlpc_status mlpc_answerer_attach(mlpc_command *command, mlpc_answerer *self,
                                 mlpc_generation *generation, mlpc_error *error);

/* After each answer. */
void mlpc_answerer_check_drift(mlpc_answerer *self, const mlpc_progress *progress);

/* Adds "certified", "hit_rate" and, where they apply, "drafts" and "audit". */
void mlpc_answerer_report(const mlpc_answerer *self, mlpc_report report);

#endif
