/* Ways of running one model, timed against each other on the same prompts. */
#ifndef MLPC_CLI_BENCH_RACE_H
#define MLPC_CLI_BENCH_RACE_H

#include "cli/bench/meter.h"
#include "runtime/drafter.h"

enum { MLPC_MAX_CONTENDERS = 3, MLPC_MAX_ROUNDS = 100 };

typedef struct mlpc_contender {
    const char *name;
    mlpc_meter *meter;
    bool is_exact; /* its answers must be the first contender's */
    size_t same_answers;
    mlpc_tally tally;
    mlpc_reading rounds[MLPC_MAX_ROUNDS][MLPC_PHASE_COUNT];
} mlpc_contender;

typedef struct mlpc_race {
    const mlpc_model *model;
    const mlpc_prompts *prompts;
    size_t batch;
    size_t rounds;                                  /* lowered if there are fewer batches */
    mlpc_contender contenders[MLPC_MAX_CONTENDERS]; /* the original model first */
    size_t contender_count;
    mlpc_draft_tally drafts;
    double bandwidth; /* bytes a second, the mean over the rounds */
} mlpc_race;

/* Deals the batches out to the rounds. Every contender answers a batch before the next begins, so
 * that a busy spell of the machine slows them all alike. */
mlpc_status mlpc_race_run(mlpc_race *race, const mlpc_progress *progress, mlpc_error *error);

void mlpc_race_report(const mlpc_race *race, mlpc_report report);

#endif
