/* Asks a table about the rows of a forward pass, layer after layer, and gives up on those that keep
 * missing. Our engine and the Python package both go through it. Not part of libmlpcache. */
#ifndef MLPC_RUNTIME_DISPATCHER_H
#define MLPC_RUNTIME_DISPATCHER_H

#include "model/forward.h"
#include "runtime/query.h"
#include "runtime/tally.h"

/* Each array has an item for each row. */
typedef struct mlpc_dispatcher {
    const mlpc_table *table;
    int threads;
    bool has_partial_hits;       /* the caller's to set: rows are then routed for those too */
    mlpc_workspace **workspaces; /* one for each thread */
    mlpc_error *failures;        /* likewise */
    const mlpc_row *rows;
    size_t row_count;
    size_t *misses; /* since its last hit */
    mlpc_modality *modalities;
    size_t asked_count; /* of the rows that are looked up in this layer */
    mlpc_query *queries;
    /* What the layer's lookups found, where the host made them. */
    bool *hit;
    size_t *regions; /* MLPC_NO_REGION for a row that was not routed */
    size_t *multiply_adds;
} mlpc_dispatcher;

/* For passes of up to `capacity` rows. */
mlpc_status mlpc_dispatcher_create(mlpc_pool *pool, const mlpc_table *table, int threads,
                                   size_t capacity, mlpc_dispatcher *dispatcher, mlpc_error *error);

/* It borrows the rows until the pass ends. */
void mlpc_dispatcher_begin(mlpc_dispatcher *self, const mlpc_row *rows, size_t count);

/* A layer takes these three steps. The first sets the modalities. The second sets `hit`, which a
 * device may do in its place, and adds to `costs`. The third learns from it, and does not count as
 * misses the rows that `is_known`, which may be NULL, marks. */
void mlpc_dispatcher_choose(mlpc_dispatcher *self, size_t layer);
mlpc_status mlpc_dispatcher_look_up(mlpc_dispatcher *self, size_t layer, const float *inputs,
                                    float *outputs, mlpc_lookup_costs *costs, mlpc_error *error);
void mlpc_dispatcher_settle(mlpc_dispatcher *self, size_t layer, const bool *is_known);

#endif
