/* How the operands of a matrix product lie in memory.
 *
 * The right operand B [depth, columns] is cut into panels of 16 columns. A panel is a series of
 * lines, each of which holds one or two values of k for all its columns. */
#ifndef MLPC_KERNELS_PANELS_H
#define MLPC_KERNELS_PANELS_H

#include "base/dtype.h"
#include "base/size.h"

typedef enum mlpc_panel_format {
    MLPC_PANELS_BF16,    /* a line is mlpc_bf16 [16][2] */
    MLPC_PANELS_INT8,    /* a panel is a series of mlpc_int8_group */
    MLPC_PANELS_F32,     /* a line is float [16] */
    MLPC_PANELS_F16,     /* a line is 16 halves */
    MLPC_PANELS_LOW_BIT, /* see kernels/low_bit.h */
    MLPC_PANEL_FORMATS
} mlpc_panel_format;

enum { MLPC_PANEL = 16, MLPC_LINE_BYTES = 64, MLPC_GROUP = 32 };

/* 32 values of k, with one scale for each column. */
typedef struct mlpc_int8_group {
    int8_t lines[MLPC_GROUP / 2][MLPC_PANEL][2];
    mlpc_bf16 scales[MLPC_PANEL];
} mlpc_int8_group;

/* An encoded row of the left operand is 16-bit values, padded with zeros to whole groups. For INT8
 * panels they are integers, so that a group's sum is exact, and a float scale follows them: the
 * row's largest magnitude over 32767, or NaN if the row is not finite. */
static inline size_t mlpc_encoded_scale_index(size_t depth) {
    return mlpc_round_up(depth, MLPC_GROUP) / 2;
}

static inline size_t mlpc_encoded_floats(size_t depth) {
    return mlpc_encoded_scale_index(depth) + MLPC_LINE_BYTES / sizeof(float);
}

/* Below this magnitude a row is encoded as zeros, since its scale could not be inverted. */
#define MLPC_SMALLEST_ENCODED 1e-30F

/* Of any format but the low-bit one. */
size_t mlpc_panel_bytes(mlpc_panel_format format, size_t depth);

/* Rounds `count` values from `first` to one group of INT8, padded with zeros. Returns its scale. */
mlpc_bf16 mlpc_quantise_group(int8_t *out, const void *source, mlpc_dtype dtype, size_t first,
                              size_t count);

/* These write one column of a BF16 or an INT8 panel, from `depth` values that begin at `first`. */
void mlpc_panel_put_bf16(void *panel, size_t column, const void *values, mlpc_dtype dtype,
                         size_t first, size_t depth);
void mlpc_panel_put_int8(void *panel, size_t column, const void *values, mlpc_dtype dtype,
                         size_t first, size_t depth);

/* Lays a matrix [columns, depth] out as INT8 panels whose scales are 1. `panels` is zeroed. */
void mlpc_panels_of_integers(void *panels, const int8_t *matrix, size_t columns, size_t depth);

#endif
