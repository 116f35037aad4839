/* Lookups on a device, so that a token needs no trip to the host between layers. */
#ifndef MLPC_KERNELS_LOOKUP_H
#define MLPC_KERNELS_LOOKUP_H

#include "formats/cache.h"
#include "kernels/backend.h"

/* A layer's routers, gates and predictors, in the device's layout. */
typedef struct mlpc_device_layer mlpc_device_layer;

/* What a row carries from one layer's lookup to the next. */
typedef struct mlpc_row_history {
    uint32_t misses; /* since its last hit */
    uint32_t bytes;  /* of predictors, that it has read */
} mlpc_row_history;

/* The buffers are the device's. */
typedef struct mlpc_device_lookup {
    const mlpc_device_layer *layer;
    size_t rows;
    const float *inputs;   /* [rows, width] */
    const uint32_t *parts; /* each row's mlpc_part, or a higher number to miss; NULL for Other */
    mlpc_row_history *history; /* [rows]; may be NULL */
    size_t patience;           /* a row with these many misses in its history is not looked up */
    float *outputs;            /* written only where the row hits; may be `inputs` */
    bool *hit;
    void *workspace;
    bool has_stream; /* else the lookup takes its turn among the backend's operations */
    void *stream;
} mlpc_device_lookup;

typedef struct mlpc_lookups {
    /* Copies `parts` [MLPC_PART_COUNT], which may hold NULL, but borrows their gates' thresholds.
     * Predictors that would leave the device less than `spare` bytes go to mapped host memory. */
    mlpc_status (*load)(mlpc_backend *self, mlpc_pool *pool, const mlpc_table_part *const *parts,
                        size_t spare, const mlpc_device_layer **layer, mlpc_error *error);
    /* The rest take a NULL layer too, in which every row misses. */
    size_t (*host_bytes)(const mlpc_device_layer *layer);
    size_t (*workspace_bytes)(const mlpc_device_layer *layer, size_t rows);
    /* With a stream it changes nothing in the backend, and so any thread may call it. */
    mlpc_status (*look_up)(mlpc_backend *self, const mlpc_device_lookup *lookup, mlpc_error *error);
} mlpc_lookups;

#endif
