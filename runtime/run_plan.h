/* How a command is to run a model: what its flags say and, for the rest, what its set's plan does.
 */
#ifndef MLPC_RUNTIME_RUN_PLAN_H
#define MLPC_RUNTIME_RUN_PLAN_H

#include "engine/speculative/ngram_proposer.h"
#include "engine/workload.h"
#include "runtime/attach.h"

enum { MLPC_WEIGHTS_NOT_GIVEN = -1 }; /* and so left to the plan */

/* All zeros if no flag is given. Each int is the index of a flag's choice. */
typedef struct mlpc_run_options {
    const char *cache;
    const char *table;
    const char *layers;
    int head;
    int kv_cache;
    bool is_exact;
    int draft_source;
    int lookups;
} mlpc_run_options;

/* Those that choose a set and override its plan. It leaves `model`'s weights to the plan too. */
void mlpc_add_run_flags(mlpc_command *command, mlpc_run_options *options,
                        mlpc_model_options *model);
/* Those that only a command which writes answers has: --exact, --draft-from and --lookups. */
void mlpc_add_decoding_flags(mlpc_command *command, mlpc_run_options *options,
                             const char *exact_help);

mlpc_lookup_mode mlpc_run_lookup_mode(const mlpc_run_options *options);

typedef struct mlpc_run_plan {
    mlpc_run_options options;
    mlpc_model_options model;    /* the caller's, with `choices` */
    mlpc_model_options original; /* what that is compared with: BF16, if the set has a plan */
    mlpc_run_choices choices;
    mlpc_table_config config;
    const mlpc_origin *origin; /* NULL without a cache */
    bool uses_predictors;
    bool uses_drafts;
    bool drafts_by_plan; /* the plan's model drafts for this one */
} mlpc_run_plan;

/* Checks the flags and reads the set's description. `self` stays in place. */
mlpc_status mlpc_run_plan_open(mlpc_pool *pool, const mlpc_run_options *options,
                               const mlpc_model_options *model, mlpc_run_plan *self,
                               mlpc_error *error);

/* A copy of `original` that has the plan's own model and a session for it, if that is another.
 * Loading it reports to the original's progress. */
mlpc_status mlpc_run_plan_variant(mlpc_pool *pool, const mlpc_run_plan *self,
                                  const mlpc_generation *original, mlpc_generation *variant,
                                  mlpc_error *error);

/* Each gives NULL if there is to be none. The proposer counts in `tally`. */
mlpc_status mlpc_run_plan_table(mlpc_pool *pool, const mlpc_run_plan *self, mlpc_table **table,
                                mlpc_error *error);
mlpc_status mlpc_run_plan_proposer(mlpc_pool *pool, const mlpc_run_plan *self,
                                   const mlpc_model *model, const mlpc_progress *progress,
                                   mlpc_draft_tally *tally, const mlpc_proposer **proposer,
                                   mlpc_error *error);

/* What is in use. It holds no pointer but to constants, and so outlives the model. */
typedef struct mlpc_plan_in_use {
    bool is_stored; /* the set has a plan, though flags may have changed it */
    const char *weights;
    double bits;
    bool has_shortlist;
    bool has_f16_state;
    bool has_predictors;
    const char *drafts;
} mlpc_plan_in_use;

mlpc_plan_in_use mlpc_run_plan_in_use(const mlpc_run_plan *self, const mlpc_model *model);
/* Adds "plan" to the JSON and, if the set has one, a line to the text. */
void mlpc_plan_in_use_report(const mlpc_plan_in_use *plan, mlpc_report report);

#endif
