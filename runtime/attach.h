/* Puts a table in front of the MLPs of our own engine. Not part of libmlpcache. */
#ifndef MLPC_RUNTIME_ATTACH_H
#define MLPC_RUNTIME_ATTACH_H

#include "model/forward.h"
#include "runtime/table.h"
#include "runtime/tally.h"

/* Makes a hook that answers from `table` where it can, and counts in `tally`. The table must have
 * been built for this model, or be NULL to count only. With `audit`, the MLP also runs beside each
 * hit, to count violations; the model still goes on with the prediction. */
mlpc_status mlpc_attach(mlpc_pool *pool, const mlpc_model *model, const mlpc_table *table,
                        bool audit, mlpc_tally *tally, mlpc_mlp_hook *hook, mlpc_error *error);

/* What a table's mapped predictors can add to the resident set; 0 for NULL. */
size_t mlpc_table_mapped_bytes(const mlpc_table *table);

/* Counts a hit that was compared with the MLP's `actual` output. */
void mlpc_audit_hit(const mlpc_table *table, size_t layer, const float *predicted,
                    const float *actual, float state_energy, mlpc_counts *counts);

#endif
