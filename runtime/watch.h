/* Watches over a table in use: whether the traffic has drifted. Not part of libmlpcache. */
#ifndef MLPC_RUNTIME_WATCH_H
#define MLPC_RUNTIME_WATCH_H

#include "base/random.h"
#include "runtime/attach.h"
#include "runtime/certificate.h"

typedef struct mlpc_watch {
    double share; /* of the hits, to audit */
    mlpc_random random;
    bool violations_drifted;
    bool hits_drifted;
} mlpc_watch;

/* It borrows the watch. */
mlpc_auditor mlpc_watch_auditor(mlpc_watch *watch);

/* Compares the tally so far with what the table was packed on, and notes each kind of drift once.
 */
void mlpc_watch_check(mlpc_watch *watch, const mlpc_table *table, const mlpc_tally *tally,
                      const mlpc_progress *progress);

/* Adds "audit" to the JSON and a line to the text. */
void mlpc_watch_report(const mlpc_watch *watch, const mlpc_tally *tally, mlpc_report report);

#endif
