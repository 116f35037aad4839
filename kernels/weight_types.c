#include "kernels/weight_types.h"

const mlpc_weight_traits mlpc_weight_types[MLPC_WEIGHT_TYPES] = {
    [MLPC_WEIGHTS_BF16] = {"bf16", "BF16", 1, sizeof(mlpc_bf16), mlpc_panel_put_bf16,
                           MLPC_PANELS_BF16},
    [MLPC_WEIGHTS_INT8] = {"int8", "INT8", MLPC_GROUP, MLPC_GROUP + sizeof(mlpc_bf16),
                           mlpc_panel_put_int8, MLPC_PANELS_INT8},
};
