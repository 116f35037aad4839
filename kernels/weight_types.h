/* What a matrix's weights may be kept in. A new type is a row of mlpc_weight_types, a panel format
 * with its multipliers, and a parity case. */
#ifndef MLPC_KERNELS_WEIGHT_TYPES_H
#define MLPC_KERNELS_WEIGHT_TYPES_H

#include "kernels/panels.h"

typedef enum mlpc_weight_type {
    MLPC_WEIGHTS_BF16,
    MLPC_WEIGHTS_INT8,
    MLPC_WEIGHTS_INT6,
    MLPC_WEIGHTS_INT5,
    MLPC_WEIGHTS_INT4,
    MLPC_WEIGHT_TYPES,
    /* From here on, a type is calibrated and stored; those before are rounded as a model loads. */
    MLPC_FIRST_CALIBRATED = MLPC_WEIGHTS_INT6
} mlpc_weight_type;

/* The names in that order, for --weights. */
#define MLPC_WEIGHT_TYPE_CHOICES "bf16|int8|int6|int5|int4"

typedef struct mlpc_weight_traits {
    const char *name;  /* in flags and files */
    const char *label; /* in prose */
    size_t block;      /* weights that are stored together */
    size_t block_bytes;
    /* Writes one column of a panel, from `depth` values that begin at `first`. NULL for a
     * calibrated type. */
    void (*pack)(void *panel, size_t column, const void *values, mlpc_dtype dtype, size_t first,
                 size_t depth);
    mlpc_panel_format panels; /* which of a kernel set's multipliers reads them */
    int bits;                 /* of a weight, without its scale */
} mlpc_weight_traits;

extern const mlpc_weight_traits mlpc_weight_types[MLPC_WEIGHT_TYPES];

static inline bool mlpc_is_calibrated(mlpc_weight_type type) {
    return type >= MLPC_FIRST_CALIBRATED;
}

/* The type of these many bits, or MLPC_WEIGHT_TYPES. */
mlpc_weight_type mlpc_weight_type_of(int bits);

size_t mlpc_weight_panel_bytes(mlpc_weight_type type, size_t depth);

static inline size_t mlpc_weight_bytes(mlpc_weight_type type, size_t count) {
    return mlpc_divide_up(count, mlpc_weight_types[type].block) *
           mlpc_weight_types[type].block_bytes;
}

#endif
