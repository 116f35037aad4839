/* Matrix products as outer products on register tiles. Each output is one chain of FMAs in the
 * order of k, so every tile shape gives the same bits. */
#ifndef MLPC_KERNELS_SIMD_MULTIPLY_H
#define MLPC_KERNELS_SIMD_MULTIPLY_H

#include "kernels/simd/vector.h"

enum {
    GROUP_PANELS = 4, /* all rows pass over these many panels while they are in the cache */
    PANEL_VECTORS = MLPC_PANEL / LANES,
    GROUP_VECTORS = GROUP_PANELS * PANEL_VECTORS
};

typedef enum line_part { WHOLE_F32, FIRST_BF16, SECOND_BF16 } line_part;

SPECIALISED vec load_weights(const char *bytes, line_part part) {
    const vec loaded = vec_load(bytes);
    if (part == WHOLE_F32) {
        return loaded;
    }
    return (vec)(part == FIRST_BF16 ? (vec_bits)loaded << 16 : (vec_bits)loaded & 0xffff0000U);
}

SPECIALISED void add_outer_product(vec sums[TILE_ROWS][GROUP_VECTORS], const float *in,
                                   size_t in_stride, const char *line, size_t panel_stride,
                                   size_t rows, size_t panels, line_part part) {
    vec weights[GROUP_VECTORS];
    UNROLLED
    for (size_t index = 0; index < panels * PANEL_VECTORS; index++) {
        weights[index] = load_weights(line + index / PANEL_VECTORS * panel_stride +
                                          index % PANEL_VECTORS * sizeof(vec),
                                      part);
    }
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        const vec input = vec_splat(in[row * in_stride]);
        UNROLLED
        for (size_t index = 0; index < panels * PANEL_VECTORS; index++) {
            sums[row][index] = vec_fma(input, weights[index], sums[row][index]);
        }
    }
}

SPECIALISED void store_tile(const mlpc_product *product, vec sums[TILE_ROWS][GROUP_VECTORS],
                            size_t first_row, size_t first_panel, size_t rows, size_t panels) {
    float *out = product->out + first_row * product->out_stride + first_panel * MLPC_PANEL;
    const size_t columns = product->columns - first_panel * MLPC_PANEL;
    const bool whole = columns >= panels * MLPC_PANEL;
    float edge[TILE_ROWS][GROUP_PANELS * MLPC_PANEL];
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        float *destination = whole ? out + row * product->out_stride : edge[row];
        UNROLLED
        for (size_t index = 0; index < panels * PANEL_VECTORS; index++) {
            vec_store(destination + index * LANES, sums[row][index]);
        }
    }
    for (size_t row = 0; !whole && row < rows; row++) {
        memcpy(out + row * product->out_stride, edge[row], columns * sizeof(float));
    }
}

SPECIALISED void multiply_tile(const mlpc_product *product, size_t first_row, size_t first_panel,
                               size_t rows, size_t panels, bool is_bf16) {
    const size_t in_stride = product->in_stride;
    const size_t panel_stride = product->panel_stride;
    const size_t line_stride = product->line_stride;
    const size_t per_line = is_bf16 ? 2 : 1;
    const float *in = product->in + first_row * in_stride;
    const float *end = in + product->depth / per_line * per_line;
    const char *line = (const char *)product->panels + first_panel * panel_stride;
    /* Several rows have time to fetch the next group. One row streams fastest left alone. */
    const size_t prefetched = rows > 1 ? panels : 0;

    vec sums[TILE_ROWS][GROUP_VECTORS];
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        UNROLLED
        for (size_t index = 0; index < panels * PANEL_VECTORS; index++) {
            sums[row][index] = vec_splat(0);
        }
    }
    for (; in < end; in += per_line, line += line_stride) {
        if (!is_bf16) {
            add_outer_product(sums, in, in_stride, line, panel_stride, rows, panels, WHOLE_F32);
            continue;
        }
        UNROLLED for (size_t panel = 0; panel < prefetched; panel++) {
            __builtin_prefetch(line + (GROUP_PANELS + panel) * panel_stride);
        }
        add_outer_product(sums, in, in_stride, line, panel_stride, rows, panels, FIRST_BF16);
        /* Reloading the line is cheaper than the registers that keeping it would take. */
        __asm__("" : "+r"(line));
        add_outer_product(sums, in + 1, in_stride, line, panel_stride, rows, panels, SECOND_BF16);
    }
    if (product->depth % per_line != 0) {
        add_outer_product(sums, in, in_stride, line, panel_stride, rows, panels, FIRST_BF16);
    }
    store_tile(product, sums, first_row, first_panel, rows, panels);
}

SPECIALISED void multiply_strip(const mlpc_product *product, size_t first_row, size_t first_panel,
                                size_t end, size_t rows, bool is_bf16) {
    const size_t widest = TILE_PANELS(rows);
    for (; first_panel + widest <= end; first_panel += widest) {
        multiply_tile(product, first_row, first_panel, rows, widest, is_bf16);
    }
    if (widest > 2 && first_panel + 2 <= end) {
        multiply_tile(product, first_row, first_panel, rows, 2, is_bf16);
        first_panel += 2;
    }
    if (widest > 1 && first_panel < end) {
        multiply_tile(product, first_row, first_panel, rows, 1, is_bf16);
    }
}

SPECIALISED void multiply(const mlpc_product *product, bool is_bf16) {
    const size_t panels = mlpc_divide_up(product->columns, MLPC_PANEL);
    for (size_t panel = 0; panel < panels; panel += GROUP_PANELS) {
        const size_t end = mlpc_min(panel + GROUP_PANELS, panels);
        for (size_t row = 0; row < product->rows;) {
            /* Two middling tiles beat a full one and a sliver. */
            const size_t left = product->rows - row;
            const size_t rows = left > TILE_ROWS ? mlpc_min(TILE_ROWS, (left + 1) / 2) : left;
            switch (rows) {
            case 1:
                multiply_strip(product, row, panel, end, 1, is_bf16);
                break;
            case 2:
                multiply_strip(product, row, panel, end, 2, is_bf16);
                break;
            case 3:
                multiply_strip(product, row, panel, end, 3, is_bf16);
                break;
            case 4:
                multiply_strip(product, row, panel, end, 4, is_bf16);
                break;
            case 5:
                multiply_strip(product, row, panel, end, 5, is_bf16);
                break;
            default:
                multiply_strip(product, row, panel, end, TILE_ROWS, is_bf16);
            }
            row += rows;
        }
    }
}

static void multiply_bf16(const mlpc_product *product) {
    multiply(product, true);
}

static void multiply_f32(const mlpc_product *product) {
    multiply(product, false);
}

#endif
