/* Learns from the clock when a drafted token is worth its row. A block is taken to cost one step,
 * plus a share of a step for each drafted token. That share depends on the processor, the weights
 * and the context's length. Start with `mlpc_row_cost costs = {0}`. */
#ifndef MLPC_ENGINE_SPECULATIVE_ROW_COST_H
#define MLPC_ENGINE_SPECULATIVE_ROW_COST_H

#include "engine/generate.h"

/* Moments of the latest blocks; older ones fade. */
typedef struct mlpc_row_cost {
    size_t blocks;
    double drafted;
    double accepted;
    double seconds;
    double variance;   /* of drafted */
    double covariance; /* of drafted and seconds */
} mlpc_row_cost;

void mlpc_row_cost_learn(mlpc_row_cost *costs, mlpc_step_cost step);

/* The chance of acceptance above which one more drafted token makes decoding faster. */
double mlpc_row_cost_break_even(const mlpc_row_cost *costs);

#endif
