#include "kernels/weight_types.h"

#include "kernels/low_bit.h"

const mlpc_weight_traits mlpc_weight_types[MLPC_WEIGHT_TYPES] = {
    [MLPC_WEIGHTS_BF16] = {"bf16", "BF16", 1, sizeof(mlpc_bf16), mlpc_panel_put_bf16,
                           MLPC_PANELS_BF16, 16},
    [MLPC_WEIGHTS_INT8] = {"int8", "INT8", MLPC_GROUP, MLPC_GROUP + sizeof(mlpc_bf16),
                           mlpc_panel_put_int8, MLPC_PANELS_INT8, 8},
    [MLPC_WEIGHTS_INT6] = {"int6", "INT6", MLPC_STEP_BLOCK, 6 * 8 + 1, NULL, MLPC_PANELS_LOW_BIT,
                           6},
    [MLPC_WEIGHTS_INT5] = {"int5", "INT5", MLPC_STEP_BLOCK, 5 * 8 + 1, NULL, MLPC_PANELS_LOW_BIT,
                           5},
    [MLPC_WEIGHTS_INT4] = {"int4", "INT4", MLPC_STEP_BLOCK, 4 * 8 + 1, NULL, MLPC_PANELS_LOW_BIT,
                           4},
};

mlpc_weight_type mlpc_weight_type_of(int bits) {
    mlpc_weight_type type = 0;
    while (type < MLPC_WEIGHT_TYPES && mlpc_weight_types[type].bits != bits) {
        type++;
    }
    return type;
}

size_t mlpc_weight_panel_bytes(mlpc_weight_type type, size_t depth) {
    const mlpc_weight_traits *traits = &mlpc_weight_types[type];
    return traits->panels == MLPC_PANELS_LOW_BIT ? mlpc_low_bit_panel_bytes(depth, traits->bits)
                                                 : mlpc_panel_bytes(traits->panels, depth);
}
