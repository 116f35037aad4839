/* An open table, for the toolkit's own use. */
#ifndef MLPC_RUNTIME_TABLE_H
#define MLPC_RUNTIME_TABLE_H

#include <stdatomic.h>

#include "kernels/lookup.h"
#include "runtime/mlp_cache.h"
#include "runtime/predict.h"

/* Of a predictor's values, at the place in the table's own memory to which it points. */
enum { MLPC_RECORD_ABSENT, MLPC_RECORD_ARRIVING, MLPC_RECORD_HELD };

/* What a table has read of its payloads, and the most that it may keep. */
typedef struct mlpc_holdings {
    atomic_size_t bytes;
    atomic_size_t limit;
} mlpc_holdings;

typedef struct mlpc_open_part {
    mlpc_table_part content;
    mlpc_routing routing;
    float packed_threshold; /* the gate's, without the config's shift and with it */
    float threshold;
    atomic_uchar *states;   /* for each region */
    unsigned char *records; /* room for all its predictors; NULL if none can be kept */
    size_t record_bytes;
    mlpc_holdings *holdings; /* the table's */
} mlpc_open_part;

typedef struct mlpc_open_layer {
    mlpc_manifest manifest;
    mlpc_open_part parts[MLPC_PART_COUNT];
} mlpc_open_layer;

struct mlpc_table {
    mlpc_pool pool;
    const mlpc_kernels *kernels;
    mlpc_table_config config;
    mlpc_open_layer *layers[MLPC_MAX_LAYERS]; /* NULL where not enabled */
    bool sees_images;                         /* some layer has Vision predictors */
    size_t scratch_floats;
    size_t largest_record;
    mlpc_holdings *holdings;
};

/* NULL where the table has no predictors. */
static inline const mlpc_open_part *mlpc_table_part_at(const mlpc_table *table, size_t layer,
                                                       mlpc_part part) {
    const mlpc_open_layer *open = table->layers[layer];
    return open != NULL && open->parts[part].content.record.predictors > 0 ? &open->parts[part]
                                                                           : NULL;
}

static inline bool mlpc_table_can_hit(const mlpc_table *table, size_t layer) {
    return mlpc_table_part_at(table, layer, MLPC_OTHER) != NULL ||
           mlpc_table_part_at(table, layer, MLPC_VISION) != NULL;
}

/* The part that has the layer's partial hits, or NULL. It need have no predictors. */
static inline const mlpc_open_part *mlpc_table_anchored_at(const mlpc_table *table, size_t layer) {
    const mlpc_open_layer *open = table->layers[layer];
    return open != NULL && open->parts[MLPC_OTHER].content.record.partial_price > 0
               ? &open->parts[MLPC_OTHER]
               : NULL;
}

/* Only a row that runs alone is faster for a partial hit, so prompts get none. Running text stands
 * for what will be written. */
static inline bool mlpc_table_anchors_serve(const mlpc_table *table, mlpc_kind kind) {
    return kind == MLPC_KIND_GENERATED ||
           (kind == MLPC_KIND_PROMPT && table->config.origin.settings.raw);
}

static inline size_t mlpc_table_payload_bytes(const mlpc_table *table) {
    size_t bytes = 0;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        bytes += table->layers[layer] != NULL ? table->layers[layer]->manifest.payload_bytes : 0;
    }
    return bytes;
}

static inline mlpc_modality mlpc_modality_of(mlpc_part part) {
    return part == MLPC_VISION ? MLPC_MODALITY_VISION : MLPC_MODALITY_OTHER;
}

/* MLPC_MODALITY_NONE for a position that the table leaves to the MLP. Where no template begins the
 * text, any of its first few tokens may become an attention sink. */
static inline mlpc_modality mlpc_modality_at(const mlpc_table *table, size_t position,
                                             mlpc_kind kind) {
    enum { RAW_SINK_POSITIONS = 4 };
    if (position < MLPC_FIRST_CACHED_POSITION ||
        (position < RAW_SINK_POSITIONS && table->config.origin.settings.raw) ||
        (kind == MLPC_KIND_PROMPT && table->config.skips_prompt) ||
        (kind == MLPC_KIND_IMAGE && !table->sees_images)) {
        return MLPC_MODALITY_NONE;
    }
    return mlpc_modality_of(mlpc_part_of(kind));
}

/* A table of layers that were packed just now, and that it borrows: contents[layer] for each that
 * `config` enables. `pool` owns it. */
mlpc_status mlpc_table_assemble(mlpc_pool *pool, const mlpc_table_config *config,
                                const mlpc_table_layer *contents, mlpc_table **table,
                                mlpc_error *error);

/* Replaces the config's gate_shift. No lookup may be under way. */
void mlpc_table_shift_gates(mlpc_table *table, double shift);

/* Reads and checks every predictor now, as its first use would. If the memory holds them all, no
 * change to the files can then affect the table. */
mlpc_status mlpc_table_warm(const mlpc_table *table, mlpc_error *error);

/* A part with the values of all its predictors. Those that the table does not hold are in `pool`.
 */
mlpc_status mlpc_open_part_whole(mlpc_pool *pool, const mlpc_open_part *part,
                                 mlpc_table_part *whole, mlpc_error *error);

/* The gate's estimate for one input; infinite if no predictor gets to see it. */
float mlpc_lookup_estimate(const mlpc_open_part *part, mlpc_workspace *workspace,
                           const float *input);

/* Refuses a layer that the model does not have. */
mlpc_status mlpc_table_check_layer(const mlpc_table *table, int layer, mlpc_error *error);

/* Reads every predictor, checks the device's lookups if none has yet, and then fills layers
 * [MLPC_MAX_LAYERS]. They borrow the table. `spare` is as in mlpc_lookups. */
mlpc_status mlpc_table_load_on(mlpc_pool *pool, const mlpc_table *table, mlpc_backend *device,
                               size_t spare, const mlpc_device_layer **layers, mlpc_error *error);

/* As mlpc_table_open and mlpc_workspace_create, but `pool` owns the result. */
mlpc_status mlpc_table_open_in(mlpc_pool *pool, const char *cache, const char *name,
                               const char *layers, mlpc_table **table, mlpc_error *error);
mlpc_status mlpc_workspace_create_in(mlpc_pool *pool, const mlpc_table *table,
                                     mlpc_workspace **workspace, mlpc_error *error);

#endif
