/* A table set in the making: its layers may come in any order, from a fit or from memory. */
#ifndef MLPC_PACK_PACKING_H
#define MLPC_PACK_PACKING_H

#include "pack/core.h"
#include "pack/destination.h"
#include "pack/pack.h"

typedef struct mlpc_packing {
    const mlpc_pack_options *options;
    mlpc_packer packer;
    mlpc_destination destination;
    mlpc_table_config config;
    mlpc_pack_result *result;
} mlpc_packing;

/* Claims the cache until `pool` is cleared, which discards a set that was not finished. The packing
 * borrows `options` and `result`, which it fills. */
mlpc_status mlpc_packing_begin(mlpc_pool *pool, const mlpc_pack_options *options,
                               mlpc_pack_result *result, mlpc_packing *packing, mlpc_error *error);

/* Tells the user the most that the set can take. */
void mlpc_packing_announce(const mlpc_packing *packing, size_t layer_count,
                           const mlpc_progress *progress);

mlpc_status mlpc_packing_add(mlpc_pool *scratch, mlpc_packing *packing, size_t layer,
                             const mlpc_fit_layer *fitted, mlpc_error *error);

/* Writes the files that belong to the whole set, and puts it in the cache. */
mlpc_status mlpc_packing_finish(mlpc_pool *scratch, mlpc_packing *packing,
                                const mlpc_origin *origin, const mlpc_corpus *corpus,
                                mlpc_error *error);

#endif
