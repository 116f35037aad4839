/* Puts a table in front of the MLPs of our own engine. Not part of libmlpcache. */
#ifndef MLPC_RUNTIME_ATTACH_H
#define MLPC_RUNTIME_ATTACH_H

#include "model/forward.h"
#include "runtime/table.h"
#include "runtime/tally.h"

/* Is shown each hit, and says whether the MLP should run beside it, to measure its error. The model
 * still goes on with the prediction. */
typedef struct mlpc_auditor {
    bool (*wants)(void *context, size_t layer, const mlpc_row *row);
    void *context;
    /* May be NULL. Is told of each call with audited hits; only those rows' errors are not NaN. */
    void (*measured)(void *context, const mlpc_mlp_call *call, const float *errors);
} mlpc_auditor;

extern const mlpc_auditor mlpc_audit_all;

typedef enum mlpc_lookup_mode {
    /* For measuring quality: work is counted as if each row had run alone. */
    MLPC_LOOKUPS_TO_JUDGE,
    MLPC_LOOKUPS_ALWAYS,
    /* Except in batches of several sequences, while they lose time and there is no auditor. */
    MLPC_LOOKUPS_WHILE_FASTER
} mlpc_lookup_mode;

typedef struct mlpc_attach_options {
    const mlpc_table *table;     /* built for the model, or NULL to count only */
    const mlpc_auditor *auditor; /* borrowed; may be NULL */
    mlpc_lookup_mode mode;
} mlpc_attach_options;

/* Makes a hook that answers from the table where it can, and counts in `tally`. */
mlpc_status mlpc_attach(mlpc_pool *pool, const mlpc_model *model, mlpc_attach_options options,
                        mlpc_tally *tally, mlpc_mlp_hook *hook, mlpc_error *error);

/* What a table, or NULL, takes of the model's allowance. Unless the user caps the resident set,
 * that is nothing, since the system may page its predictors in and out. */
size_t mlpc_table_mapped_bytes(const mlpc_table *table, const mlpc_model *model);

/* Counts a hit that was compared with the MLP's `actual` output, and returns its error. */
float mlpc_audit_hit(const mlpc_table *table, size_t layer, mlpc_kind kind, const float *predicted,
                     const float *actual, float state_energy, mlpc_counts *counts);

#endif
