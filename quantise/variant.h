/* A model whose matrices can change their types in an instant, for trying many mixes. */
#ifndef MLPC_QUANTISE_VARIANT_H
#define MLPC_QUANTISE_VARIANT_H

#include "model/model.h"

typedef struct mlpc_variant mlpc_variant;

/* It shares the layers of a BF16 model on the CPU, which is therefore itself again only once `pool`
 * is cleared. That model's head never changes. `plan` is staged, and lists its matrices. */
mlpc_status mlpc_variant_create(mlpc_pool *pool, const mlpc_model *original, const mlpc_plan *plan,
                                mlpc_variant **variant, mlpc_error *error);

const mlpc_model *mlpc_variant_model(const mlpc_variant *variant);

/* `types` has one for each matrix. The head's is that of its shortlist. */
mlpc_status mlpc_variant_set(mlpc_variant *variant, const mlpc_weight_type *types,
                             mlpc_error *error);

#endif
