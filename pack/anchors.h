/* What partial hits need to know of each region, from a fit alone. */
#ifndef MLPC_PACK_ANCHORS_H
#define MLPC_PACK_ANCHORS_H

#include "pack/core.h"

typedef struct mlpc_measured_anchors {
    mlpc_anchors anchors;
    double least_price; /* at a lower one, hardly a row would drop enough */
} mlpc_measured_anchors;

/* For a part that still has its tune rows' values. */
mlpc_status mlpc_measure_anchors(mlpc_pool *pool, const mlpc_kernels *kernels,
                                 const mlpc_tried_part *tried, mlpc_measured_anchors *measured,
                                 mlpc_error *error);

/* The best price of a whole MLP's work, in the τ that hits would have at the same cost in KL. A
 * partial hit's error is then about a tenth of τ. */
#define MLPC_PARTIAL_PRICE 2.5

/* Gives partial hits to a part that is packed. */
void mlpc_add_anchors(mlpc_table_part *part, const mlpc_anchors *anchors, double price);

#endif
