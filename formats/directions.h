/* How the rows of a predictor's V or U lie in memory. The first `wide_rank` carry most of the
 * energy, and are INT8. The later ones are INT4. */
#ifndef MLPC_FORMATS_DIRECTIONS_H
#define MLPC_FORMATS_DIRECTIONS_H

#include "base/size.h"

/* An INT4 row is cut into blocks. A block's bytes have its first half in their low bits and its
 * second in their high bits, so that one load gives two vectors. */
enum { MLPC_INT4_BLOCK = 32, MLPC_INT4_BLOCK_BYTES = 16 };

static inline size_t mlpc_int4_row_bytes(size_t width) {
    return mlpc_divide_up(width, MLPC_INT4_BLOCK) * MLPC_INT4_BLOCK_BYTES;
}

static inline size_t mlpc_int4_byte_of(size_t column) {
    return column / MLPC_INT4_BLOCK * MLPC_INT4_BLOCK_BYTES + column % MLPC_INT4_BLOCK_BYTES;
}

static inline int mlpc_int4_shift_of(size_t column) {
    return column % MLPC_INT4_BLOCK < MLPC_INT4_BLOCK_BYTES ? 0 : 4;
}

/* From -8 to 7. */
static inline int mlpc_int4_at(const int8_t *row, size_t column) {
    const int bits = (uint8_t)row[mlpc_int4_byte_of(column)] >> mlpc_int4_shift_of(column);
    return (bits & 7) - (bits & 8);
}

/* Of the first `rank` rows, and so where the next begins. */
static inline size_t mlpc_directions_bytes(size_t width, size_t wide_rank, size_t rank) {
    const size_t wide = mlpc_min(wide_rank, rank);
    return wide * width + (rank - wide) * mlpc_int4_row_bytes(width);
}

#endif
