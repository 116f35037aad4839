/* Ways of running one model, timed against each other on the same prompts. */
#ifndef MLPC_CLI_BENCH_RACE_H
#define MLPC_CLI_BENCH_RACE_H

#include "cli/bench/meter.h"
#include "engine/speculative/ngram_proposer.h"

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

/* Adds a contender. `table` and `proposer` may be NULL. All are borrowed. */
mlpc_status mlpc_race_enter(mlpc_pool *pool, mlpc_race *race, const char *name,
                            const mlpc_generation *generation, const mlpc_table *table,
                            const mlpc_proposer *proposer, mlpc_error *error);

/* Deals the batches out to the rounds. Every contender answers a batch before the next begins, so
 * that a busy spell of the machine slows them all alike. */
mlpc_status mlpc_race_run(mlpc_race *race, const mlpc_progress *progress, mlpc_error *error);

/* A figure over all rounds, and its range over single ones. NaN where nothing was measured. */
typedef struct mlpc_range {
    double overall;
    double lowest;
    double highest;
} mlpc_range;

mlpc_reading mlpc_race_total(const mlpc_race *race, const mlpc_contender *contender,
                             mlpc_phase phase);
/* In tokens a second or, with a `baseline`, as a ratio to its speed. */
mlpc_range mlpc_race_speed(const mlpc_race *race, const mlpc_contender *contender,
                           const mlpc_contender *baseline, mlpc_phase phase);

void mlpc_range_put(cJSON *parent, const char *key, mlpc_range figure);
void mlpc_race_report(const mlpc_race *race, mlpc_report report);

#endif
