/* --fastest: calibrates a model's weights, mixes their types to meet a KL, and times what else is
 * worth using with them. It works on the CPU. */
#ifndef MLPC_PACK_PLANNER_H
#define MLPC_PACK_PLANNER_H

#include "pack/options.h"
#include "runtime/table.h"

/* A staged set that lacks only its plan. */
typedef struct mlpc_planning {
    const mlpc_pack_options *options;
    const char *cache;
    mlpc_table_config *config;
    const mlpc_table *table;
    const mlpc_corpus *corpus;
    const mlpc_progress *progress;
} mlpc_planning;

/* Writes the plan and its weights, and enters it in the config. `pool` owns the plan's model. */
mlpc_status mlpc_make_plan(mlpc_pool *pool, const mlpc_planning *job, mlpc_plan_summary *summary,
                           mlpc_model **planned, mlpc_error *error);

/* What planning takes for a model, and a corpus of these many tokens. */
typedef struct mlpc_planning_cost {
    size_t disk;
    size_t memory; /* beside the BF16 model's */
    double rows;   /* through all of its layers */
} mlpc_planning_cost;

mlpc_planning_cost mlpc_planning_cost_of(const mlpc_model_sizes *model, size_t tokens);

/* Adds "plan" to the JSON, and says what each part adds. */
void mlpc_plan_report(const mlpc_plan_summary *summary, mlpc_report report);

#endif
