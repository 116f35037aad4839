/* The sums of one register tile of a product, as outer products, for each format of panel. Each
 * output is one chain of operations in the order of k, so every tile shape gives the same bits. */
#ifndef MLPC_KERNELS_SIMD_TILES_H
#define MLPC_KERNELS_SIMD_TILES_H

#include "kernels/simd/prefetch.h"

enum {
    BAND_PANELS = MLPC_BAND_PANELS,
    PANEL_VECTORS = MLPC_PANEL / LANES,
    BAND_VECTORS = BAND_PANELS * PANEL_VECTORS
};

typedef struct tile {
    size_t rows; /* these two are constants at each call */
    size_t panels;
    const float *in;
    size_t in_stride;
    const char *line;
    size_t panel_stride;
    prefetcher ahead;
} tile;

typedef vec tile_sums[TILE_ROWS][BAND_VECTORS];

#define EACH_ROW(row, of)                                                                          \
    UNROLLED                                                                                       \
    for (size_t row = 0; (row) < (of)->rows; (row)++)
#define EACH_VECTOR(index, of)                                                                     \
    UNROLLED                                                                                       \
    for (size_t index = 0; (index) < (of)->panels * PANEL_VECTORS; (index)++)

/* Where a vector's columns lie in the current line, if each column takes `column_bytes`. */
SPECIALISED const void *columns_of(const tile *at, size_t index, size_t column_bytes) {
    return at->line + index / PANEL_VECTORS * at->panel_stride +
           index % PANEL_VECTORS * LANES * column_bytes;
}

/* Once for each line. */
SPECIALISED void fetch_ahead(tile *at) {
    prefetch(&at->ahead, at->panels);
}

SPECIALISED vec_int splat_encoded_pair(const tile *at, size_t row) {
    int32_t pair;
    memcpy(&pair, at->in + row * at->in_stride, sizeof pair);
    return vec_splat_pair(pair);
}

typedef enum line_part { WHOLE_F32, WHOLE_F16, FIRST_BF16, SECOND_BF16 } line_part;

SPECIALISED void add_outer_product(tile_sums sums, tile *at, line_part part) {
    vec weights[BAND_VECTORS];
    EACH_VECTOR(index, at) {
        if (part == WHOLE_F16) {
            weights[index] = vec_load_f16(columns_of(at, index, sizeof(uint16_t)));
            continue;
        }
        const vec_bits bits = (vec_bits)vec_load(columns_of(at, index, sizeof(float)));
        weights[index] = (vec)(part == WHOLE_F32    ? bits
                               : part == FIRST_BF16 ? bits << 16
                                                    : bits & 0xffff0000U);
    }
    EACH_ROW(row, at) {
        const vec input = vec_splat(at->in[row * at->in_stride]);
        EACH_VECTOR(index, at) {
            sums[row][index] = vec_fma(input, weights[index], sums[row][index]);
        }
    }
    at->in++;
}

SPECIALISED void sum_floats(tile_sums sums, tile *at, size_t depth, size_t line_stride,
                            line_part part) {
    for (const float *end = at->in + depth; at->in < end; at->line += line_stride) {
        add_outer_product(sums, at, part);
    }
}

#ifdef HAS_VEC_DOT_BF16
SPECIALISED void sum_bf16(tile_sums sums, tile *at, size_t depth) {
    for (const float *end = at->in + mlpc_divide_up(depth, 2); at->in < end; at->in++) {
        fetch_ahead(at);
        vec weights[BAND_VECTORS];
        EACH_VECTOR(index, at) {
            weights[index] = vec_load(columns_of(at, index, sizeof(mlpc_bf16[2])));
        }
        EACH_ROW(row, at) {
            const vec_int input = splat_encoded_pair(at, row);
            EACH_VECTOR(index, at) {
                sums[row][index] = vec_dot_bf16(input, weights[index], sums[row][index]);
            }
        }
        at->line += MLPC_LINE_BYTES;
    }
}
#else
SPECIALISED void sum_bf16(tile_sums sums, tile *at, size_t depth) {
    for (const float *end = at->in + depth / 2 * 2; at->in < end; at->line += MLPC_LINE_BYTES) {
        fetch_ahead(at);
        add_outer_product(sums, at, FIRST_BF16);
        /* Reloading the line is cheaper than the registers that keeping it would take. */
        __asm__("" : "+r"(at->line));
        add_outer_product(sums, at, SECOND_BF16);
    }
    if (depth % 2 != 0) {
        add_outer_product(sums, at, FIRST_BF16);
    }
}
#endif

SPECIALISED void add_int8_group(tile_sums sums, tile *at) {
    vec_int whole[TILE_ROWS][BAND_VECTORS];
    EACH_ROW(row, at) {
        EACH_VECTOR(index, at) {
            whole[row][index] = vec_splat_pair(0);
        }
    }
    _Pragma("GCC unroll 1") for (const float *end = at->in + MLPC_GROUP / 2; at->in < end;
                                 at->in++) {
        fetch_ahead(at);
        vec_int weights[BAND_VECTORS];
        EACH_VECTOR(index, at) {
            weights[index] = vec_load_i8_pairs(columns_of(at, index, sizeof(int8_t[2])));
        }
        EACH_ROW(row, at) {
            const vec_int input = splat_encoded_pair(at, row);
            EACH_VECTOR(index, at) {
                whole[row][index] = vec_dot_i16(input, weights[index], whole[row][index]);
            }
        }
        at->line += sizeof(int8_t[MLPC_PANEL][2]);
    }
    /* The float sums wait in memory, which leaves the registers to the integer ones. */
    __asm__("" : "+r"(sums));
    EACH_VECTOR(index, at) {
        const vec scales = vec_load_bf16(columns_of(at, index, sizeof(mlpc_bf16)));
        EACH_ROW(row, at) {
            sums[row][index] = vec_fma(vec_from_int(whole[row][index]), scales, sums[row][index]);
        }
    }
    at->line += sizeof(mlpc_bf16[MLPC_PANEL]);
}

SPECIALISED void sum_int8(tile_sums sums, tile *at, size_t depth) {
    for (size_t done = 0; done < depth; done += MLPC_GROUP) {
        add_int8_group(sums, at);
    }
    EACH_ROW(row, at) {
        const float scale = at->in[row * at->in_stride];
        EACH_VECTOR(index, at) {
            sums[row][index] *= scale;
        }
    }
}

#endif
