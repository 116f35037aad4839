/* verify: checks a cache's files, and measures a table on a capture's held-out rows or, end to end,
 * on new documents. */
#ifndef MLPC_VERIFY_VERIFY_H
#define MLPC_VERIFY_VERIFY_H

#include <math.h>

#include "engine/workload.h"
#include "formats/capture.h"
#include "runtime/tally.h"
#include "verify/study.h"

typedef struct mlpc_verify_options {
    const char *cache;
    const char *table;  /* NULL for the only one; to check files alone, for all */
    const char *layers; /* NULL for those that the table enables */
    mlpc_names replay;  /* captures */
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
    size_t seen_in_build;
    size_t dropped;
    mlpc_comparison comparison;
    mlpc_baseline baseline;
} mlpc_verify_result;

/* A check or gate that fails is a result, not a status. */
mlpc_status mlpc_verify(const mlpc_verify_options *options, const mlpc_progress *progress,
                        mlpc_verify_result *result, mlpc_error *error);

/* The steps of a replay, for a capture that comes some layers at a time. The first starts the
 * result. The second counts the calls of `layers`, and looks up those that the table has. */
mlpc_status mlpc_verify_files(const mlpc_verify_options *options, const mlpc_progress *progress,
                              mlpc_verify_result *result, mlpc_error *error);
mlpc_status mlpc_verify_replay(const mlpc_verify_options *options, const mlpc_capture *capture,
                               const mlpc_layers *layers, const mlpc_progress *progress,
                               mlpc_verify_result *result, mlpc_error *error);
void mlpc_verify_apply_gates(const mlpc_verify_options *options, mlpc_verify_result *result);

/* The gates' flags, which `build` also has. */
void mlpc_verify_add_flags(mlpc_command *command, mlpc_verify_options *options);
/* Also fails the command, and prints why, if a check or gate failed. */
void mlpc_verify_report(const mlpc_verify_result *result, bool by_layer, mlpc_command *command,
                        mlpc_report report);

#endif
