/* Whether a table is worth having. `probe` and `pack` both judge by this. */
#ifndef MLPC_PACK_PAYOFF_H
#define MLPC_PACK_PAYOFF_H

#include "model/model.h"

#define MLPC_UNLIKELY_TO_PAY                                                                       \
    "A table is unlikely to pay at this quality; try `bench --exact` and --weights int8."

/* Decoding takes as long as its bytes take to read. */
static inline double mlpc_decode_speedup(const mlpc_model *model, double hit_rate) {
    const double overhead = 0.08; /* of routers and predictors, as a share of an MLP's time */
    const double mlp_share =
        (double)(model->layer_count * model->mlp_bytes) / (double)model->backend->matrix_bytes;
    return 1 / (1 - mlp_share * hit_rate * (1 - overhead));
}

/* Below this, --exact and INT8 weights alone are the better choice. */
static inline bool mlpc_pays(double speedup) {
    return speedup >= 1.1;
}

#endif
