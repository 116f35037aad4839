/* How `run` and `serve` put a cache to use: its table answers MLP calls, under an audit if one is
 * asked for, and its n-grams or its plan draft tokens. */
#ifndef MLPC_RUNTIME_CACHE_SETUP_H
#define MLPC_RUNTIME_CACHE_SETUP_H

#include "runtime/run_plan.h"
#include "runtime/watch.h"

typedef struct mlpc_cache_setup {
    mlpc_run_options options;
    mlpc_watch watch;

    mlpc_run_plan plan;
    mlpc_table *table; /* NULL where no predictor is used */

    mlpc_plan_in_use in_use;
    bool is_certified;
    mlpc_tally tally;
    mlpc_draft_tally draft_tally;
    mlpc_auditor auditor;
    mlpc_mlp_hook hook;
} mlpc_cache_setup;

/* The three steps come in this order, on a setup that starts as zeros and stays in place. */
void mlpc_cache_setup_add_flags(mlpc_command *command, mlpc_cache_setup *self,
                                mlpc_model_options *model);
/* Checks the parsed flags, opens the cache, and gives `model` its choices. */
mlpc_status mlpc_cache_setup_open(mlpc_pool *pool, mlpc_cache_setup *self,
                                  mlpc_model_options *model, mlpc_error *error);
/* Gives the generation its hook and its proposer. */
mlpc_status mlpc_cache_setup_attach(mlpc_pool *pool, mlpc_cache_setup *self,
                                    const mlpc_progress *progress, mlpc_generation *generation,
                                    mlpc_error *error);

/* After each answer. */
void mlpc_cache_setup_check_drift(mlpc_cache_setup *self, const mlpc_progress *progress);

/* Adds "plan", "certified", "hit_rate" and, where they apply, "drafts" and "audit". */
void mlpc_cache_setup_report(const mlpc_cache_setup *self, mlpc_report report);

#endif
