/* Learns from the clock when a drafted token is worth its row. A block is taken to cost one step,
 * plus a share of a step for each drafted token. That share depends on the processor, the weights
 * and the context's length. Start with `mlpc_pace pace = {0}`. */
#ifndef MLPC_RUNTIME_DRAFTER_PACE_H
#define MLPC_RUNTIME_DRAFTER_PACE_H

#include "model/answer.h"

/* Moments of the latest blocks; older ones fade. */
typedef struct mlpc_pace {
    size_t blocks;
    double drafted;
    double accepted;
    double seconds;
    double variance;   /* of drafted */
    double covariance; /* of drafted and seconds */
} mlpc_pace;

void mlpc_pace_learn(mlpc_pace *pace, mlpc_checked_draft checked);

/* The chance of acceptance above which one more drafted token makes decoding faster. */
double mlpc_pace_break_even(const mlpc_pace *pace);

#endif
