/* How `run` and `serve` put a cache to use: its table answers MLP calls, under an audit if one is
 * asked for, or with --exact its n-grams draft tokens. */
#ifndef MLPC_RUNTIME_CACHE_SETUP_H
#define MLPC_RUNTIME_CACHE_SETUP_H

#include "engine/workload.h"
#include "runtime/exact.h"
#include "runtime/watch.h"

typedef struct mlpc_cache_setup {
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
} mlpc_cache_setup;

/* The three steps come in this order, on an setup that starts as zeros and stays in place. */
void mlpc_cache_setup_add_flags(mlpc_command *command, mlpc_cache_setup *self);
/* Checks the parsed flags, and opens the cache. */
mlpc_status mlpc_cache_setup_open(mlpc_command *command, mlpc_cache_setup *self, mlpc_error *error);
/* Gives the generation its hook and its proposer. */
mlpc_status mlpc_cache_setup_attach(mlpc_command *command, mlpc_cache_setup *self,
                                    mlpc_generation *generation, mlpc_error *error);

/* After each answer. */
void mlpc_cache_setup_check_drift(mlpc_cache_setup *self, const mlpc_progress *progress);

/* Adds "certified", "hit_rate" and, where they apply, "drafts" and "audit". */
void mlpc_cache_setup_report(const mlpc_cache_setup *self, mlpc_report report);

#endif
