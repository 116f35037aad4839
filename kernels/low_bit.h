/* Panels of 4, 5 or 6 bits a weight. docs/formats/plan.md specifies them.
 *
 * Inputs and weights are both turned by one Hadamard transform, which leaves their product as it is
 * and their values nearly normal. One scale then serves a whole row of inputs, in 8 bits. */
#ifndef MLPC_KERNELS_LOW_BIT_H
#define MLPC_KERNELS_LOW_BIT_H

#include "kernels/panels.h"

/* A panel has float scales [16], then int8 steps [blocks, 16], padded to whole lines, and then
 * `bits` lines for each group of 32 values of k. Those unpack to 8 lines of levels, uint8 [16][4].
 * A weight is its column's scale × its block's step × (its level - the zero level). */
enum {
    MLPC_QUAD = 4,
    MLPC_GROUP_QUADS = MLPC_GROUP / MLPC_QUAD,
    MLPC_STEP_BLOCK = 2 * MLPC_GROUP,
};

static inline int mlpc_zero_level(int bits) {
    return 1 << (bits - 1);
}

static inline size_t mlpc_step_blocks(size_t depth) {
    return mlpc_divide_up(depth, MLPC_STEP_BLOCK);
}

/* Where the levels begin. */
static inline size_t mlpc_low_bit_header_bytes(size_t depth) {
    return MLPC_LINE_BYTES + mlpc_round_up(mlpc_step_blocks(depth) * MLPC_PANEL, MLPC_LINE_BYTES);
}

static inline size_t mlpc_low_bit_panel_bytes(size_t depth, int bits) {
    return mlpc_low_bit_header_bytes(depth) +
           mlpc_step_blocks(depth) * MLPC_STEP_BLOCK * MLPC_PANEL * (size_t)bits / 8;
}

/* An encoded row is int8 values, padded with zeros to whole blocks. From this float on it has each
 * block's sum, negated, as an int32, and then a scale as in kernels/panels.h. */
static inline size_t mlpc_block_sums_index(size_t depth) {
    return mlpc_step_blocks(depth) * MLPC_STEP_BLOCK / sizeof(float);
}

/* Line i has the levels of quad i in its low bits. The lines' spare bits, one line's after
 * another's, are the levels of the other quads. A piece is the part of such a quad in one line. */
typedef struct mlpc_piece {
    int shift;     /* to the right */
    unsigned mask; /* after that; 0 if the line has none of the quad */
} mlpc_piece;

static inline __attribute__((always_inline)) mlpc_piece mlpc_piece_of(int quad, int line,
                                                                      int bits) {
    const int spare = MLPC_GROUP_QUADS - bits;
    const int offset = line * spare - (quad - bits) * bits;
    const unsigned all = (1U << bits) - 1;
    if (quad < bits || offset <= -spare || offset >= bits) {
        return (mlpc_piece){0, quad == line ? all : 0};
    }
    const unsigned field = (1U << spare) - 1;
    return (mlpc_piece){bits - offset, all & (offset < 0 ? field >> -offset : field << offset)};
}

/* Writes a zeroed panel from the first 16 columns of levels [depth, stride], steps [blocks, stride]
 * and scales. */
void mlpc_low_bit_pack(void *panel, const uint8_t *levels, const int8_t *steps, const float *scales,
                       size_t stride, size_t depth, int bits);

/* The size of the transforms that turn a row: the largest power of two within its depth. */
static inline size_t mlpc_hadamard_size(size_t depth) {
    size_t size = 1;
    while (2 * size <= depth) {
        size *= 2;
    }
    return size;
}

#endif
