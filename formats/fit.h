/* A fit: routers, top-rank predictors and tune rows, which is all that `pack` needs.
 * docs/formats/fit.md specifies it. */
#ifndef MLPC_FORMATS_FIT_H
#define MLPC_FORMATS_FIT_H

#include "base/files.h"
#include "formats/checksums.h"
#include "formats/corpus.h"
#include "formats/origin.h"
#include "formats/regions.h"
#include "formats/samples.h"

#define MLPC_FIT_MARKER "fit.json"

typedef struct mlpc_fit_summary {
    size_t regions;
    size_t fitted;     /* regions that have a predictor */
    size_t directions; /* the sum of their ranks */
    size_t stiffened;  /* regions that needed a larger ridge */
} mlpc_fit_summary;

typedef struct mlpc_part_outline {
    size_t fit_rows; /* 0 for a part that is absent */
    size_t tune_rows;
    mlpc_fit_summary summaries[MLPC_MAX_LAYERS];
} mlpc_part_outline;

typedef struct mlpc_fit_outline {
    mlpc_layers layers;
    mlpc_part_outline parts[MLPC_PART_COUNT];
} mlpc_fit_outline;

/* What an outline says of one layer. It has no padding. */
typedef struct mlpc_layer_outline {
    size_t fit_rows[MLPC_PART_COUNT];
    size_t tune_rows[MLPC_PART_COUNT];
    mlpc_fit_summary summaries[MLPC_PART_COUNT];
} mlpc_layer_outline;

mlpc_layer_outline mlpc_fit_outline_layer(const mlpc_fit_outline *outline, size_t layer);
void mlpc_fit_outline_add(mlpc_fit_outline *outline, size_t layer, const mlpc_layer_outline *own);

/* Each layer has the parts below this. */
static inline mlpc_part mlpc_fit_part_count(const mlpc_fit_outline *outline) {
    return outline->parts[MLPC_VISION].fit_rows > 0 ? 2 : 1;
}

typedef struct mlpc_fit {
    const char *folder;
    mlpc_origin origin;
    size_t rank;    /* the highest asked for */
    size_t regions; /* asked for, in a layer's parts together */
    uint64_t seed;
    mlpc_fit_outline outline;
    mlpc_corpus corpus;
    mlpc_checksums checksums;    /* set by mlpc_fit_open */
    const struct mlpc_fit *next; /* a further folder, with some of the outline's layers */
} mlpc_fit;

typedef struct mlpc_fit_part {
    mlpc_router router;
    mlpc_predictor *predictors; /* one for each of the router's regions; a file's are all INT8 */
    mlpc_samples tune;
} mlpc_fit_part;

typedef struct mlpc_fit_layer {
    mlpc_part part_count;
    mlpc_fit_part parts[MLPC_PART_COUNT];
} mlpc_fit_layer;

/* Shell patterns for a fit's own files, ending with NULL. */
extern const char *const mlpc_fit_files[];

mlpc_status mlpc_fit_write_part(const char *folder, size_t layer, mlpc_part part,
                                const mlpc_fit_part *content, mlpc_error *error);
/* After the layers, since it also writes their checksums. */
mlpc_status mlpc_fit_write_index(const mlpc_fit *fit, int threads, mlpc_error *error);

/* These check the hash of each file that they read. */
mlpc_status mlpc_fit_open(mlpc_pool *pool, const char *folder, mlpc_fit *fit, mlpc_error *error);
/* Fits of the same rows and of different layers, as one. */
mlpc_status mlpc_fit_open_all(mlpc_pool *pool, mlpc_names folders, mlpc_fit *fit,
                              mlpc_error *error);
mlpc_status mlpc_fit_open_part(mlpc_pool *pool, const mlpc_fit *fit, size_t layer, mlpc_part part,
                               mlpc_fit_part *content, mlpc_error *error);

/* NULL if the layer has no such router. */
const mlpc_digest *mlpc_fit_router_hash(const mlpc_fit *fit, size_t layer, mlpc_part part);

struct cJSON;
void mlpc_fit_outline_put(struct cJSON *root, const mlpc_fit_outline *outline);

#endif
