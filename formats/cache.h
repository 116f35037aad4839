/* A cache: table sets that share routers. docs/formats/cache.md specifies it.
 *
 * A set's config holds the hash of each layer's manifest, and a manifest those of the layer's other
 * files, so parts of different builds cannot be mixed unnoticed. */
#ifndef MLPC_FORMATS_CACHE_H
#define MLPC_FORMATS_CACHE_H

#include "formats/features.h"
#include "formats/origin.h"
#include "formats/regions.h"

#define MLPC_CACHE_MARKER "configs"
#define MLPC_ROUTERS_NAME "routers"
#define MLPC_DRAFTS_NAME "drafts"

/* With confidence 1 - delta, at most alpha of the hits have an error above their layer's τ. */
typedef struct mlpc_certificate {
    const char *lack; /* why there is none; NULL if there is one */
    double alpha;
    double delta;
    size_t documents;
    size_t calls; /* of theirs that the table may answer, and were measured */
    size_t hits;
    size_t violations;
    char weights[16]; /* the name of the model's weight type */
    mlpc_digest data_hash;
} mlpc_certificate;

/* What --max-kl found. A figure that was not measured is NaN. */
typedef struct mlpc_search_record {
    double max_kl; /* 0 if there was no search */
    double tune_kl;
    double test_kl; /* on documents that chose nothing */
    double test_hit_rate;
    double test_work_saved;
    double foreign_kl;
    double sensitivities[MLPC_MAX_LAYERS][MLPC_PART_COUNT]; /* KL for a unit of error */
} mlpc_search_record;

typedef struct mlpc_table_config {
    const char *name;
    mlpc_origin origin;
    size_t budget;
    size_t total_budget; /* 0 for none */
    mlpc_layers enabled;
    bool skips_prompt; /* the prompt's text is not looked up */
    double gate_shift; /* added to every gate's threshold; at most 0 */
    mlpc_certificate certificate;
    mlpc_search_record search;
    mlpc_layers stored;
    mlpc_digest manifests[MLPC_MAX_LAYERS];
    bool has_drafts;
    mlpc_digest drafts; /* the hash of their manifest */
    bool has_plan;
    mlpc_digest plan;
} mlpc_table_config;

/* The one that a set is named by. */
static inline size_t mlpc_config_budget(const mlpc_table_config *config) {
    return config->total_budget > 0 ? config->total_budget : config->budget;
}

/* Refuses a name that is not a plain folder's, or that the layout reserves. */
mlpc_status mlpc_table_name_check(const char *name, mlpc_error *error);

/* Paths relative to the cache. */
mlpc_path mlpc_config_path(const char *table);
bool mlpc_config_path_parse(const char *path, mlpc_path *table);
mlpc_path mlpc_table_layer_path(const char *table, size_t layer, const char *file);

#define MLPC_PAYLOAD_NAME "payload.bin"
#define MLPC_CONTROL_NAME "control.npz"
#define MLPC_MANIFEST_NAME "manifest.json"

/* The names of a cache's table sets. */
mlpc_status mlpc_cache_list(mlpc_pool *pool, const char *cache, mlpc_names *tables,
                            mlpc_error *error);

/* A NULL `table` means the only one there is. */
mlpc_status mlpc_config_read(mlpc_pool *pool, const char *cache, const char *table,
                             mlpc_table_config *config, mlpc_error *error);
mlpc_status mlpc_config_write(const char *cache, const mlpc_table_config *config,
                              mlpc_error *error);

struct cJSON;
struct mlpc_json_reader;

/* "certificate" and "search". A certificate is bound to the rest of the config, and is read as
 * lacking if that has changed. */
void mlpc_findings_put(struct cJSON *root, const mlpc_table_config *config);
void mlpc_findings_get(struct mlpc_json_reader *reader, const struct cJSON *root,
                       mlpc_table_config *config);

/* A call passes if weights · features + its region's bias is at most the threshold. */
typedef struct mlpc_gate {
    size_t feature_count;
    const float *weights;   /* [feature_count] */
    const float *biases;    /* [region_count] */
    const float *threshold; /* [1] */
} mlpc_gate;

/* What a partial hit starts from: each region's mean input. */
typedef struct mlpc_anchors {
    const mlpc_bf16 *inputs; /* [region_count, width] */
    const float *reaches; /* [region_count]: the largest ‖x - anchor‖² that the region knows */
    const float *gains;   /* likewise: about how much ‖y - mean‖² grows with that */
} mlpc_anchors;

/* What packing found on the tune rows and hands on to calibration. No file holds it. */
typedef struct mlpc_part_tuning {
    double tau; /* these two as they were before calibration */
    double threshold;
    double error;        /* the sum over the hits, each under ranks and gates chosen without it */
    double fitted_error; /* likewise, under the table's own */
    double optimism;     /* the ratio of those two kinds of error, in their tails */
} mlpc_part_tuning;

typedef struct mlpc_part_record {
    double tau;
    size_t budget;  /* its share of the layer's */
    size_t regions; /* 0 for a part that is absent */
    size_t predictors;
    size_t directions;
    size_t wide_rank;
    double partial_price; /* the error that a whole MLP's work is worth; 0 without partial hits */
    size_t tune_rows;     /* and what was measured on them */
    size_t tune_hits;
    size_t tune_violations;
    mlpc_digest router_hash;
    mlpc_part_tuning tuning;
} mlpc_part_record;

static inline bool mlpc_part_is_in_use(const mlpc_part_record *record) {
    return record->predictors > 0 || record->partial_price > 0;
}

typedef struct mlpc_manifest {
    size_t layer;
    size_t width;
    double violation_target;
    size_t payload_bytes;
    size_t control_bytes;
    mlpc_digest payload_hash;
    mlpc_digest control_hash; /* of the arrays, so that the archive may be saved again */
    mlpc_part_record parts[MLPC_PART_COUNT];
} mlpc_manifest;

/* The layer has the parts below this. */
static inline mlpc_part mlpc_manifest_part_count(const mlpc_manifest *manifest) {
    return manifest->parts[MLPC_VISION].regions > 0 ? 2 : 1;
}

/* What the budget limits. */
static inline size_t mlpc_manifest_bytes(const mlpc_manifest *manifest) {
    return manifest->payload_bytes + manifest->control_bytes;
}

/* `path` is a layer's manifest.json. */
mlpc_status mlpc_manifest_read(const char *path, mlpc_manifest *manifest, mlpc_error *error);
/* Reads it by way of the config, which vouches for it. */
mlpc_status mlpc_manifest_open(const char *cache, const mlpc_table_config *config, size_t layer,
                               mlpc_manifest *manifest, mlpc_error *error);
mlpc_status mlpc_manifest_write(const char *path, const mlpc_manifest *manifest, mlpc_error *error);
void mlpc_manifest_put(struct cJSON *root, const mlpc_manifest *manifest);

typedef struct mlpc_table_part {
    mlpc_part_record record;
    mlpc_router router;
    mlpc_predictor *predictors; /* one for each region; those read have no values yet */
    mlpc_gate screen;
    mlpc_gate gate;
    mlpc_anchors anchors;      /* if the record has a partial_price */
    const uint32_t *checksums; /* the rest is set when read */
    const uint64_t *offsets;
    int payload; /* a descriptor */
    const char *payload_path;
} mlpc_table_part;

typedef struct mlpc_table_layer {
    mlpc_manifest manifest;
    mlpc_table_part parts[MLPC_PART_COUNT];
} mlpc_table_layer;

/* What a predictor adds to payload.bin and control.npz, and bounds on what a part with none does
 * and on what its anchors do. */
size_t mlpc_predictor_cost(size_t width, size_t wide_rank, size_t rank);
size_t mlpc_part_overhead(size_t region_count);
size_t mlpc_anchors_cost(size_t region_count, size_t width);

/* Writes the layer's routers and its three files, fills in the manifest's records, sizes and
 * hashes, and enters the layer in `config`. */
mlpc_status mlpc_table_layer_write(const char *cache, mlpc_table_config *config,
                                   mlpc_table_layer *content, mlpc_error *error);

/* Rewrites a layer that is still staged, with `manifest` and with each part's gate threshold that
 * is not NULL. */
mlpc_status mlpc_table_layer_set_gates(const char *cache, mlpc_table_config *config,
                                       mlpc_manifest *manifest, const float *const *thresholds,
                                       mlpc_error *error);

/* Checks all but the payload's bytes, which stay on disk until they are used. */
mlpc_status mlpc_table_layer_open(mlpc_pool *pool, const char *cache,
                                  const mlpc_table_config *config, size_t layer,
                                  mlpc_table_layer *content, mlpc_error *error);

/* Checks one predictor's bytes against their CRC. Allocates nothing. */
mlpc_status mlpc_table_part_check(const mlpc_table_part *content, size_t region, mlpc_error *error);

/* The same, leaving them in `record`. The payload is never mapped: it may be overwritten at any
 * time. */
mlpc_status mlpc_table_part_read(const mlpc_table_part *content, size_t region, void *record,
                                 mlpc_error *error);
/* A multiple of 64, to which a record must be aligned. */
size_t mlpc_record_bytes(const mlpc_predictor *predictor);
void mlpc_predictor_point_into(mlpc_predictor *predictor, const unsigned char *record);

#endif
