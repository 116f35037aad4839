/* Watches over a table in use: whether the traffic has drifted. Not part of libmlpcache. */
#ifndef MLPC_RUNTIME_WATCH_H
#define MLPC_RUNTIME_WATCH_H

#include "base/random.h"
#include "runtime/attach.h"
#include "runtime/certificate.h"

/* Running totals, after some answer. */
typedef struct mlpc_watch_totals {
    size_t tokens;
    size_t trials;
    size_t events;
} mlpc_watch_totals;

enum { MLPC_WINDOW_STEPS = 16 };

/* One rate over recent traffic. */
typedef struct mlpc_drift {
    mlpc_watch_totals earlier[MLPC_WINDOW_STEPS + 1]; /* newest first, each a step or more apart */
    bool is_present;
    bool was_seen;
} mlpc_drift;

typedef struct mlpc_watch {
    double share; /* of the hits, to audit */
    mlpc_random random;
    mlpc_drift violations;
    mlpc_drift hits;
} mlpc_watch;

static inline bool mlpc_watch_is_drifting(const mlpc_watch *watch) {
    return watch->violations.is_present || watch->hits.is_present;
}

/* It borrows the watch. */
mlpc_auditor mlpc_watch_auditor(mlpc_watch *watch);

/* After each answer, compares the latest traffic with what the table was packed on. It notes each
 * kind of drift once. */
void mlpc_watch_check(mlpc_watch *watch, const mlpc_table *table, const mlpc_tally *tally,
                      const mlpc_progress *progress);

/* Adds "audit" to the JSON and a line to the text. */
void mlpc_watch_report(const mlpc_watch *watch, const mlpc_tally *tally, mlpc_report report);

#endif
