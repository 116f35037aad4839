/* Runs the cached model on known documents, with the MLP beside every hit. */
#ifndef MLPC_PACK_AUDIT_H
#define MLPC_PACK_AUDIT_H

#include "runtime/attach.h"
#include "verify/evaluator.h"

typedef struct mlpc_audit {
    const mlpc_model *model;
    const mlpc_table *table;
    mlpc_passages passages; /* a row's tag is its passage's index */
    size_t other_bytes;     /* that `measured` will come to hold */
    /* As an mlpc_auditor's. Rows before the position `shared` come once, and stand for all the
     * passages. */
    void (*measured)(void *context, const mlpc_mlp_call *call, const float *errors, size_t shared);
    void *context;
    const mlpc_progress *progress;
    const char *task;
} mlpc_audit;

mlpc_status mlpc_audit_run(const mlpc_audit *audit, mlpc_error *error);

/* From `first` on, the passage's positions at which the table's `part` is asked. */
size_t mlpc_asked_positions(const mlpc_table *table, const mlpc_passage *passage, mlpc_part part,
                            size_t first);

#endif
