/* --max-kl: the recipe with the most hits within a mean KL. */
#ifndef MLPC_PACK_SEARCH_H
#define MLPC_PACK_SEARCH_H

#include "model/model.h"
#include "pack/table_builder.h"

typedef struct mlpc_search_result {
    mlpc_search_record record; /* without the test figures */
    double
        nearest_kl; /* if no layer pays within the target, the least KL at which one did; or NaN */
} mlpc_search_result;

/* Refuses a fit with too few tune documents. */
mlpc_status mlpc_search_check_data(const mlpc_fit *fit, mlpc_error *error);

/* `recipe` comes with its budgets, its violation target and a cap on each τ, and is completed. */
mlpc_status mlpc_search(mlpc_pool *pool, const mlpc_table_builder *builder, const mlpc_model *model,
                        double max_kl, double max_foreign_kl, const mlpc_progress *progress,
                        mlpc_recipe *recipe, mlpc_search_result *result, mlpc_error *error);

/* The search's first guess, for a table builder whose layers stand for all of the model's. */
mlpc_status mlpc_search_estimate(mlpc_pool *pool, const mlpc_table_builder *builder,
                                 const mlpc_model *model, double max_kl,
                                 const mlpc_progress *progress, mlpc_recipe *recipe,
                                 mlpc_error *error);

/* Measures the finished table on the test documents, which chose nothing. */
mlpc_status mlpc_search_confirm(mlpc_pool *pool, const mlpc_model *model, const mlpc_table *table,
                                const mlpc_corpus *corpus, const mlpc_progress *progress,
                                mlpc_search_record *record, mlpc_error *error);

#endif
