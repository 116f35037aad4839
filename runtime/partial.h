/* Partial hits: a row that misses in a known region starts from what the MLP makes of the region's
 * anchor, and only the inputs and neurons that differ much from the anchor's are multiplied. They
 * run on the host, with BF16 or INT8 weights. */
#ifndef MLPC_RUNTIME_PARTIAL_H
#define MLPC_RUNTIME_PARTIAL_H

#include "runtime/dispatcher.h"

typedef struct mlpc_partial mlpc_partial;

/* Runs each MLP on its anchors. If it `decodes` and the memory allows, it makes the copy of the
 * MLPs that a lone row needs in order to skip any weights. The results are the same without. */
mlpc_status mlpc_partial_create(mlpc_pool *pool, const mlpc_model *model, const mlpc_table *table,
                                bool decodes, mlpc_partial **partial, mlpc_error *error);
/* False if the table has no anchors, or the model cannot use them. */
bool mlpc_partial_is_in_use(const mlpc_partial *self);

/* Each array has an item for each of a call's rows. */
typedef struct mlpc_partial_result {
    bool is_partial[MLPC_BATCH_ROWS];
    float saved[MLPC_BATCH_ROWS]; /* the share of its multiply-adds whose input was zero */
    bool has_skipped;             /* those weights were not read either */
    double mlp_seconds;           /* in products */
} mlpc_partial_result;

/* Before each pass. */
void mlpc_partial_begin(mlpc_partial *self, size_t row_count);

/* After a layer's lookups. If any row is a partial hit, it writes the outputs of all that are not
 * `skipped`, and returns true. */
bool mlpc_partial_compute(mlpc_partial *self, const mlpc_mlp_call *call,
                          const mlpc_dispatcher *lookups, const bool *skipped,
                          mlpc_partial_result *result);

#endif
