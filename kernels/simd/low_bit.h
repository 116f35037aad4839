/* Products with low-bit panels. A tile is two vectors of columns, whose levels are unpacked once
 * for up to LOW_BIT_ROWS rows. A block's sums are integers, and blocks are added in order, so every
 * tile shape gives the same bits. */
#ifndef MLPC_KERNELS_SIMD_LOW_BIT_H
#define MLPC_KERNELS_SIMD_LOW_BIT_H

#include "kernels/low_bit.h"
#include "kernels/simd/prefetch.h"

enum {
    LOW_BIT_VECTORS = 2,
    LOW_BIT_COLUMNS = LOW_BIT_VECTORS * LANES,
    LOW_BIT_PANELS = (LOW_BIT_COLUMNS + MLPC_PANEL - 1) / MLPC_PANEL,
    /* Narrow vectors take several tiles to cross one panel. */
    LOW_BIT_PASSES = LOW_BIT_PANELS * MLPC_PANEL / LOW_BIT_COLUMNS
};

typedef struct low_bit_tile {
    const mlpc_product *product;
    size_t first_row;
    size_t first_column;
    const char *panels[LOW_BIT_VECTORS];
    size_t lanes[LOW_BIT_VECTORS]; /* each vector's first column in its panel */
    prefetcher ahead;
} low_bit_tile;

SPECIALISED vec_int unpack_quad(const char *group, int quad, int bits) {
    vec_bits levels = {0};
    UNROLLED
    for (int line = 0; line < bits; line++) {
        const mlpc_piece piece = mlpc_piece_of(quad, line, bits);
        if (piece.mask != 0) {
            levels |= ((vec_bits)vec_load(group + (size_t)line * MLPC_LINE_BYTES) >> piece.shift) &
                      (piece.mask * 0x01010101U);
        }
    }
    return (vec_int)levels;
}

SPECIALISED vec_int splat_quad(const float *in) {
    int32_t quad;
    memcpy(&quad, in, sizeof quad);
    return vec_splat_pair(quad);
}

/* Past the last column, a vector reads the one before it again. */
static inline void locate_vectors(low_bit_tile *at) {
    const mlpc_product *product = at->product;
    for (size_t index = 0; index < LOW_BIT_VECTORS; index++) {
        size_t column = at->first_column + index * LANES;
        column = column < product->columns ? column : at->first_column;
        at->panels[index] =
            (const char *)product->panels + column / MLPC_PANEL * product->panel_stride;
        at->lanes[index] = column % MLPC_PANEL;
    }
}

typedef vec low_bit_sums[LOW_BIT_ROWS][LOW_BIT_VECTORS];

static inline void store_low_bit_tile(const low_bit_tile *at, low_bit_sums sums, size_t rows) {
    const mlpc_product *product = at->product;
    const float *row_scales =
        product->in + mlpc_block_sums_index(product->depth) + mlpc_step_blocks(product->depth);
    for (size_t index = 0, column = at->first_column;
         index < LOW_BIT_VECTORS && column < product->columns; index++, column += LANES) {
        const vec scales = vec_load(at->panels[index] + at->lanes[index] * sizeof(float));
        for (size_t row = at->first_row; row < at->first_row + rows; row++) {
            vec_store_some(
                product->out + row * product->out_stride + column, product->columns - column,
                sums[row - at->first_row][index] * scales * row_scales[row * product->in_stride]);
        }
    }
}

SPECIALISED void add_low_bit_group(vec_int (*whole)[LOW_BIT_VECTORS], const char *left,
                                   const char *right, const float *in, size_t stride, size_t rows,
                                   int bits) {
    UNROLLED
    for (int quad = 0; quad < MLPC_GROUP_QUADS; quad += 2) {
        const vec_int levels[LOW_BIT_VECTORS][2] = {
            {unpack_quad(left, quad, bits), unpack_quad(left, quad + 1, bits)},
            {unpack_quad(right, quad, bits), unpack_quad(right, quad + 1, bits)}};
        const float *quads = in + quad;
        UNROLLED
        for (size_t row = 0; row < rows; row++, quads += stride) {
            /* Left to itself, the compiler keeps every quad's offset on the stack. */
            __asm__("" : "+r"(quads));
            const vec_int first = splat_quad(quads);
            const vec_int second = splat_quad(quads + 1);
            whole[row][0] = vec_dot_u8(levels[0][0], first, levels[0][1], second, whole[row][0]);
            whole[row][1] = vec_dot_u8(levels[1][0], first, levels[1][1], second, whole[row][1]);
        }
    }
}

SPECIALISED void sum_low_bit(low_bit_sums sums, low_bit_tile *at, size_t rows, int bits) {
    const mlpc_product *product = at->product;
    const size_t stride = product->in_stride;
    const size_t header = mlpc_low_bit_header_bytes(product->depth);
    const float *in = product->in + at->first_row * stride;
    const float *block_sums = in + mlpc_block_sums_index(product->depth);
    const char *left = at->panels[0] + header + at->lanes[0] * MLPC_QUAD;
    const char *right = at->panels[1] + header + at->lanes[1] * MLPC_QUAD;
    prefetcher ahead = at->ahead;
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        sums[row][0] = sums[row][1] = vec_splat(0);
    }
    for (size_t block = 0; block < mlpc_step_blocks(product->depth); block++) {
        vec_int whole[LOW_BIT_ROWS][LOW_BIT_VECTORS];
        UNROLLED
        for (size_t row = 0; row < rows; row++) {
            whole[row][0] = whole[row][1] =
                (vec_int)((vec_bits)splat_quad(block_sums + row * stride + block) << (bits - 1));
        }
        size_t groups = MLPC_STEP_BLOCK / MLPC_GROUP;
        __asm__("" : "+r"(groups)); /* so that the loop stays one */
        for (; groups > 0; groups--, in += MLPC_GROUP_QUADS) {
            prefetch(&ahead, 1);
            add_low_bit_group(whole, left, right, in, stride, rows, bits);
            left += (size_t)bits * MLPC_LINE_BYTES;
            right += (size_t)bits * MLPC_LINE_BYTES;
        }
        /* The float sums wait in memory, which leaves the registers to the integer ones. */
        __asm__("" : "+r"(sums));
        UNROLLED
        for (size_t index = 0; index < LOW_BIT_VECTORS; index++) {
            const vec steps = vec_load_i8((const int8_t *)at->panels[index] + MLPC_LINE_BYTES +
                                          block * MLPC_PANEL + at->lanes[index]);
            UNROLLED
            for (size_t row = 0; row < rows; row++) {
                sums[row][index] =
                    vec_fma(vec_from_int(whole[row][index]), steps, sums[row][index]);
            }
        }
    }
    at->ahead = ahead;
}

SPECIALISED void sum_rows(low_bit_sums sums, low_bit_tile *at, size_t rows, int bits) {
    UNROLLED
    for (size_t count = 1; count <= LOW_BIT_ROWS; count++) {
        if (rows == count) {
            sum_low_bit(sums, at, count, bits);
        }
    }
}

static void multiply_low_bit(const mlpc_product *product) {
    const size_t strips = mlpc_divide_up(product->rows, LOW_BIT_ROWS);
    const size_t groups = mlpc_step_blocks(product->depth) * (MLPC_STEP_BLOCK / MLPC_GROUP);
    low_bit_tile at = {product, .ahead = begin_prefetching(product, LOW_BIT_PANELS)};
    for (; strips > 0 && at.first_column < product->columns; at.first_column += LOW_BIT_COLUMNS) {
        pace_prefetching(&at.ahead, product, at.first_column / MLPC_PANEL + LOW_BIT_PANELS,
                         LOW_BIT_PANELS, LOW_BIT_PASSES * strips * groups);
        at.first_row = 0;
        locate_vectors(&at);
        for (size_t left = strips; left > 0; left--) {
            const size_t rows = mlpc_divide_up(product->rows - at.first_row, left);
            low_bit_sums sums;
            if (product->bits == 4) {
                sum_rows(sums, &at, rows, 4);
            } else if (product->bits == 5) {
                sum_rows(sums, &at, rows, 5);
            } else {
                sum_rows(sums, &at, rows, 6);
            }
            store_low_bit_tile(&at, sums, rows);
            at.first_row += rows;
        }
    }
}

#endif
