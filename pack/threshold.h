/* From the hits of one router's gate to a τ and a threshold that keep the violation target. This
 * part is arithmetic alone, and pack/calibrate.c runs the model for it. */
#ifndef MLPC_PACK_THRESHOLD_H
#define MLPC_PACK_THRESHOLD_H

#include <stdbool.h>
#include <stddef.h>

typedef struct mlpc_hit {
    float estimate; /* the gate's */
    float error;
    bool is_shared; /* it is in the prefix, and so happens in every document */
} mlpc_hit;

typedef struct mlpc_hits {
    mlpc_hit *items;
    size_t count;
    size_t documents;
    size_t generated; /* how many of the hits are at generated positions */
} mlpc_hits;

typedef struct mlpc_gate_setting {
    double tau;
    float threshold;
    size_t hits; /* these two count a shared hit once */
    size_t violations;
} mlpc_gate_setting;

/* Raises τ as far as it must, up to `highest_tau`, and if that is not enough lowers the threshold.
 * It reorders the hits. */
void mlpc_meet_violation_target(mlpc_hits hits, double target, double highest_tau,
                                mlpc_gate_setting *setting);

#endif
