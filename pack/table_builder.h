/* Every layer of a fit at once, tried on its tune rows, from which tables are packed in memory in
 * about a second each. */
#ifndef MLPC_PACK_TABLE_BUILDER_H
#define MLPC_PACK_TABLE_BUILDER_H

#include "base/progress.h"
#include "pack/anchors.h"
#include "runtime/table.h"

typedef struct mlpc_layer_part {
    size_t layer;
    mlpc_part part;
} mlpc_layer_part;

typedef struct mlpc_table_builder {
    const mlpc_fit *fit;
    mlpc_packer packer; /* its budget and τ are a recipe's to set */
    size_t count;
    mlpc_layer_part slots[MLPC_MAX_LAYERS * MLPC_PART_COUNT]; /* layer after layer */
    mlpc_tried_part *all;                                     /* [count] */
    mlpc_tried_part *promptless;                              /* without the prompt's text */
    mlpc_measured_anchors *anchors;                           /* unset for Vision */
} mlpc_table_builder;

/* It borrows `fit`. */
mlpc_status mlpc_table_builder_open(mlpc_pool *pool, const mlpc_fit *fit, const mlpc_layers *layers,
                                    const mlpc_packer *packer, const mlpc_progress *progress,
                                    mlpc_table_builder *builder, mlpc_error *error);

/* The same in steps, for a fit that is in memory: each slot is then given its part. */
mlpc_status mlpc_table_builder_begin(mlpc_pool *pool, const mlpc_fit *fit,
                                     const mlpc_layers *layers, const mlpc_packer *packer,
                                     mlpc_table_builder *builder, mlpc_error *error);
mlpc_status mlpc_table_builder_try(mlpc_pool *pool, mlpc_table_builder *builder, size_t index,
                                   const mlpc_fit_part *fitted, mlpc_error *error);

typedef struct mlpc_recipe {
    double taus[MLPC_MAX_LAYERS * MLPC_PART_COUNT]; /* for each of the table builder's slots */
    double partial_prices[MLPC_MAX_LAYERS * MLPC_PART_COUNT]; /* likewise */
    double violation_target;
    size_t budget;
    size_t total_budget; /* 0 for none */
    bool skips_prompt;
    bool has_partial_hits; /* where their anchors take little of the budget */
    bool prices_error;     /* as in mlpc_packer */
    size_t mlp_bytes; /* if not 0, a part is off unless its hits save more than its router reads */
} mlpc_recipe;

/* One τ for every slot, and the rest as in the packer. */
mlpc_recipe mlpc_recipe_of(const mlpc_packer *packer, double tau);

typedef struct mlpc_packed {
    mlpc_table_layer *contents; /* by layer; also those that are off */
    mlpc_table *table;
    size_t bytes; /* a bound on what the budgets count */
} mlpc_packed;

/* `pool` owns the result, which borrows from the table builder. */
mlpc_status mlpc_table_builder_pack(mlpc_pool *pool, const mlpc_table_builder *builder,
                                    const mlpc_recipe *recipe, mlpc_packed *packed,
                                    mlpc_error *error);

#endif
