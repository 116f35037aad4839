/* Times ways of decoding against each other, on answers that are already known. All are made to
 * write the same tokens, so that none is luckier with its drafts. */
#ifndef MLPC_PACK_TIMING_H
#define MLPC_PACK_TIMING_H

#include "formats/drafts.h"
#include "runtime/table.h"
#include "verify/evaluator.h"

typedef struct mlpc_contender {
    const mlpc_model *model;
    const mlpc_table *table;   /* may be NULL */
    const mlpc_drafts *drafts; /* NULL for none; may be empty */
    size_t passages;           /* it is timed on the first these many */
    double speed;              /* the result, in tokens a second */
} mlpc_contender;

enum { MLPC_TIMED_TOKENS = 64 }; /* of a passage, at most */

/* They take turns on each passage, so that a busy spell slows them all alike. */
mlpc_status mlpc_time_decoding(mlpc_contender *contenders, size_t count, mlpc_passages passages,
                               const mlpc_progress *progress, mlpc_error *error);

#endif
