/* Partial hits: a row that misses in a known region starts from what the MLP makes of the region's
 * anchor, and only the inputs and neurons that differ much from the anchor's are multiplied. They
 * run on the host, with BF16 or INT8 weights. */
#ifndef MLPC_RUNTIME_PARTIAL_H
#define MLPC_RUNTIME_PARTIAL_H

#include "model/forward.h"
#include "runtime/table.h"

typedef struct mlpc_partial mlpc_partial;

/* Runs each MLP on its anchors. Gives NULL if the table has none, or the model cannot use them.
 * If it `decodes` and the memory allows, it makes the copy of the MLPs that a lone row needs in
 * order to skip any weights. The results are the same without. */
mlpc_status mlpc_partial_create(mlpc_pool *pool, const mlpc_model *model, const mlpc_table *table,
                                bool decodes, mlpc_partial **partial, mlpc_error *error);

/* Each array has an item for each of a call's rows. */
typedef struct mlpc_partial_result {
    bool is_partial[MLPC_BATCH_ROWS];
    float saved[MLPC_BATCH_ROWS];  /* the share of its multiply-adds whose input was zero */
    float errors[MLPC_BATCH_ROWS]; /* an estimate of what that cost */
    bool has_skipped;              /* those weights were not read either */
    double mlp_seconds;            /* in products */
} mlpc_partial_result;

/* As mlpc_mlp_compute. A row may be a partial hit if `regions` has one for it. */
void mlpc_partial_compute(mlpc_partial *self, const mlpc_mlp_call *call, const size_t *regions,
                          const bool *skipped, mlpc_partial_result *result);

#endif
