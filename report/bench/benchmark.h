/* Ways of running one model, timed against each other on the same prompts. */
#ifndef MLPC_REPORT_BENCH_BENCHMARK_H
#define MLPC_REPORT_BENCH_BENCHMARK_H

#include "report/bench/meter.h"
#include "runtime/run_plan.h"

enum { MLPC_MAX_VARIANTS = 3, MLPC_MAX_ROUNDS = 100 };

typedef struct mlpc_bench_variant {
    const char *name;
    mlpc_meter *meter;
    bool is_exact; /* its answers must be the first variant's */
    size_t same_answers;
    mlpc_tally tally;
    mlpc_draft_tally drafts;
    mlpc_plan_in_use plan;
    mlpc_timing rounds[MLPC_MAX_ROUNDS][MLPC_PHASE_COUNT];
} mlpc_bench_variant;

typedef struct mlpc_benchmark {
    const mlpc_model *model;
    const mlpc_prompts *prompts;
    size_t batch;
    size_t rounds;                                  /* lowered if there are fewer batches */
    mlpc_bench_variant variants[MLPC_MAX_VARIANTS]; /* the original model first */
    size_t variant_count;
    size_t table_bytes; /* that are mapped */
    double bandwidth;   /* bytes a second, the mean over the rounds */
} mlpc_benchmark;

/* Loads the models, reads the prompts, and enters the original, then the cached model if there is a
 * cache, and --exact if it is asked for. */
mlpc_status mlpc_benchmark_open(mlpc_pool *pool, mlpc_benchmark *benchmark,
                                const mlpc_run_options *run, const mlpc_workload_options *workload,
                                const mlpc_progress *progress, mlpc_error *error);

/* Adds a variant. The table and `proposer` may be NULL. All are borrowed. */
mlpc_status mlpc_benchmark_enter(mlpc_pool *pool, mlpc_benchmark *benchmark, const char *name,
                                 const mlpc_generation *generation, mlpc_attach_options lookups,
                                 const mlpc_proposer *proposer, mlpc_error *error);

/* Deals the batches out to the rounds. Every variant answers a batch before the next begins, so
 * that a busy spell of the machine slows them all alike. */
mlpc_status mlpc_benchmark_run(mlpc_benchmark *benchmark, const mlpc_progress *progress,
                               mlpc_error *error);

/* Before that. The first bounds the resident set, and refuses one that is too high. The second runs
 * one batch in place of the benchmark, and gives the time that all would take. */
mlpc_status mlpc_benchmark_check_memory(const mlpc_benchmark *benchmark, size_t *peak,
                                        mlpc_error *error);
mlpc_status mlpc_benchmark_estimate(mlpc_benchmark *benchmark, double *seconds, mlpc_error *error);

/* A figure over all rounds, and its range over single ones. NaN where nothing was measured. */
typedef struct mlpc_range {
    double overall;
    double lowest;
    double highest;
} mlpc_range;

mlpc_timing mlpc_benchmark_total(const mlpc_benchmark *benchmark, const mlpc_bench_variant *variant,
                                 mlpc_phase phase);
/* In tokens a second or, with a `baseline`, as a ratio to its speed. */
mlpc_range mlpc_benchmark_speed(const mlpc_benchmark *benchmark, const mlpc_bench_variant *variant,
                                const mlpc_bench_variant *baseline, mlpc_phase phase);

void mlpc_range_put(cJSON *parent, const char *key, mlpc_range figure);
void mlpc_benchmark_report(const mlpc_benchmark *benchmark, mlpc_report report);

#endif
