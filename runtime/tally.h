/* Counts of MLP calls, and the rates that are reported from them. */
#ifndef MLPC_RUNTIME_TALLY_H
#define MLPC_RUNTIME_TALLY_H

#include "base/size.h"
#include "command/command.h"
#include "runtime/table.h"

typedef struct mlpc_counts {
    size_t calls;
    size_t hits;
    size_t audited; /* hits that were compared with the MLP */
    size_t violations;
    double errors; /* the sum over those that were audited */
    size_t partial_hits;
    double saved; /* in calls of the MLP: the multiply-adds not done, less those of lookups */
} mlpc_counts;

typedef struct mlpc_lookup_costs {
    double routing_seconds;
    double predicting_seconds;
    size_t bytes; /* of routers and predictors */
} mlpc_lookup_costs;

/* Bin i holds the errors from 10^(i / 4 - 7) up; the first and the last also hold those beyond. */
enum { MLPC_ERROR_BINS = 28, MLPC_BINS_PER_DECADE = 4, MLPC_LOWEST_DECADE = -7 };
size_t mlpc_error_bin(double error);

/* Every call of the model counts, those of uncached layers too. */
typedef struct mlpc_tally {
    mlpc_counts counts[MLPC_MAX_LAYERS][MLPC_KIND_COUNT];
    size_t error_bins[MLPC_ERROR_BINS];
    mlpc_lookup_costs costs; /* in the time that the model waited for them */
    double skipped_mlps;     /* the weights that were not read, in MLPs */
} mlpc_tally;

/* Adds to `saved`, rounded so that sums are exact and so the same in any order. */
void mlpc_counts_save(mlpc_counts *counts, double share);
mlpc_counts mlpc_counts_add(mlpc_counts left, mlpc_counts right);
mlpc_counts mlpc_tally_of_layer(const mlpc_tally *tally, size_t layer);
mlpc_counts mlpc_tally_of_kind(const mlpc_tally *tally, mlpc_kind kind);
mlpc_counts mlpc_tally_total(const mlpc_tally *tally);

/* The positions that rates are reported for. A prompt's include its images. */
typedef enum mlpc_group {
    MLPC_GROUP_COMBINED,
    MLPC_GROUP_PROMPT,
    MLPC_GROUP_GENERATED,
    MLPC_GROUP_VISION,
    MLPC_GROUP_OTHER,
    MLPC_GROUP_COUNT
} mlpc_group;

const char *mlpc_group_name(mlpc_group group);
mlpc_counts mlpc_tally_of_group(const mlpc_tally *tally, mlpc_group group);

/* NaN where nothing was measured. */
double mlpc_hit_rate(mlpc_counts counts);
double mlpc_work_saved(mlpc_counts counts);
double mlpc_violation_rate(mlpc_counts counts);

/* Adds "layer", "hit_rate" and "violation_rate". */
void mlpc_tally_put_layer(const mlpc_tally *tally, size_t layer, cJSON *object);

/* Adds "hit_rate", "partial_hit_rate" and "work_saved" to the JSON and, if there were calls, lines
 * to the text. */
void mlpc_tally_report(const mlpc_tally *tally, mlpc_report report);

#endif
