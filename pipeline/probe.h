/* probe: an early estimate. A few layers are fitted on a quarter, a half and all of a small sample,
 * and the hits are carried on to the size of the whole workload. */
#ifndef MLPC_PIPELINE_PROBE_H
#define MLPC_PIPELINE_PROBE_H

#include "collect/options.h"
#include "pack/options.h"

enum { MLPC_PROBE_SIZES = 3 };

typedef struct mlpc_probe_options {
    mlpc_collect_options collect; /* its limit on rows is the sample's */
    mlpc_pack_options pack;       /* settled */
    mlpc_limits limits;
} mlpc_probe_options;

typedef struct mlpc_probe_point {
    size_t fit_rows;
    double hit_rate;
} mlpc_probe_point;

typedef struct mlpc_probe_result {
    mlpc_layers layers;
    double tau;    /* the geometric mean over them */
    double max_kl; /* NaN if they have one τ */
    size_t distinct_documents;
    size_t sampled_documents;
    bool scores_all; /* else the rates are of generated positions */
    mlpc_probe_point curve[MLPC_PROBE_SIZES];
    mlpc_probe_point projected;
    double decode_speedup;
    double gain_from_doubling;
} mlpc_probe_result;

mlpc_status mlpc_probe(mlpc_pool *pool, const mlpc_probe_options *options,
                       const mlpc_progress *progress, mlpc_probe_result *result, mlpc_error *error);

#endif
