/* --max-kl: the recipe with the most hits within a mean KL. */
#ifndef MLPC_PACK_SEARCH_H
#define MLPC_PACK_SEARCH_H

#include "model/model.h"
#include "pack/workshop.h"

typedef struct mlpc_search_result {
    mlpc_search_record record;
    double
        nearest_kl; /* if no layer pays within the target, the least KL at which one did; or NaN */
} mlpc_search_result;

/* `recipe` comes with its budgets, its violation target and a cap on each τ, and is completed. */
mlpc_status mlpc_search(mlpc_pool *pool, const mlpc_workshop *workshop, const mlpc_model *model,
                        double max_kl, double max_foreign_kl, const mlpc_progress *progress,
                        mlpc_recipe *recipe, mlpc_search_result *result, mlpc_error *error);

#endif
