/* How well a table has lately known each sequence. A row's own distances do not tell foreign text
 * from a miss at home, but the hits of the rows before it do. */
#ifndef MLPC_RUNTIME_FAMILIARITY_H
#define MLPC_RUNTIME_FAMILIARITY_H

#include "model/forward.h"
#include "runtime/table.h"

/* For each row of a pass, over its last few positions and the layers so far. */
typedef struct mlpc_familiarity {
    float hits[MLPC_BATCH_ROWS];
    float usual_hits[MLPC_BATCH_ROWS]; /* at the tune rows' rates */
} mlpc_familiarity;

void mlpc_familiarity_begin(mlpc_familiarity *self, size_t row_count);

/* Takes in a layer's lookups, and leaves them in the rows' marks. */
void mlpc_familiarity_add(mlpc_familiarity *self, const mlpc_table *table,
                          const mlpc_mlp_call *call, const bool *hit);

/* From 0 to 1, which traffic like the table's own has. */
float mlpc_familiarity_of(const mlpc_familiarity *self, size_t row);

#endif
