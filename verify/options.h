/* verify's options and its result. */
#ifndef MLPC_VERIFY_OPTIONS_H
#define MLPC_VERIFY_OPTIONS_H

#include <math.h>

#include "formats/capture.h"
#include "runtime/run_plan.h"
#include "runtime/tally.h"
#include "verify/evaluator.h"

typedef struct mlpc_verify_options {
    mlpc_run_options run; /* with no table, files are checked for all */
    mlpc_names replay;    /* captures */
    mlpc_workload_options workload;
    double min_hit_rate; /* each gate is NaN if it is not set */
    double max_violation_rate;
    double max_kl;
    const char *baseline; /* a file, or NULL */
    double hit_tolerance;
    double violation_tolerance;
} mlpc_verify_options;

#define MLPC_VERIFY_DEFAULTS                                                                       \
    {                                                                                              \
        .workload = MLPC_WORKLOAD_DEFAULTS, .min_hit_rate = NAN, .max_violation_rate = NAN,        \
        .max_kl = NAN, .hit_tolerance = 0.02, .violation_tolerance = 0.02                          \
    }

/* An earlier run's figures. NaN where it had none. */
typedef struct mlpc_baseline {
    double hit_rates[MLPC_MAX_LAYERS];
    double violation_rates[MLPC_MAX_LAYERS];
} mlpc_baseline;

enum { MLPC_MAX_FAILURES = 20 };

typedef struct mlpc_verify_result {
    size_t failure_count; /* of checks and gates; only the first few are kept */
    mlpc_error failures[MLPC_MAX_FAILURES];
    size_t files; /* hashed */
    size_t table_bytes;
    mlpc_layers layers;
    size_t layer_bytes[MLPC_MAX_LAYERS];
    mlpc_tally tally;
    bool compares;
    bool certified; /* for these layers and weights */
    mlpc_plan_in_use plan;
    mlpc_sampling sampling;
    size_t seen_in_build;
    size_t dropped;
    mlpc_comparison comparison;
    mlpc_baseline baseline;
} mlpc_verify_result;

#endif
