/* Cuts a matrix product into register tiles. */
#ifndef MLPC_KERNELS_SIMD_MULTIPLY_H
#define MLPC_KERNELS_SIMD_MULTIPLY_H

#include "kernels/simd/tiles.h"

/* Some rows of a product, over one band of its panels. */
typedef struct strip {
    const mlpc_product *product;
    size_t first_row;
    size_t first_panel;
    size_t end_panel;
    prefetcher ahead;
} strip;

SPECIALISED void store_tile(const strip *part, tile_sums sums, const tile *at, size_t panel) {
    const mlpc_product *product = part->product;
    float *out = product->out + part->first_row * product->out_stride + panel * MLPC_PANEL;
    const size_t columns = product->columns - panel * MLPC_PANEL;
    const bool whole = columns >= at->panels * MLPC_PANEL;
    float edge[TILE_ROWS][BAND_PANELS * MLPC_PANEL];
    EACH_ROW(row, at) {
        float *destination = whole ? out + row * product->out_stride : edge[row];
        EACH_VECTOR(index, at) {
            vec_store(destination + index * LANES, sums[row][index]);
        }
    }
    for (size_t row = 0; !whole && row < at->rows; row++) {
        memcpy(out + row * product->out_stride, edge[row], columns * sizeof(float));
    }
}

SPECIALISED void multiply_tile(strip *part, size_t panel, size_t rows, size_t panels,
                               mlpc_panel_format format) {
    const mlpc_product *product = part->product;
    tile at = {.rows = rows,
               .panels = panels,
               .in = product->in + part->first_row * product->in_stride,
               .in_stride = product->in_stride,
               .line = (const char *)product->panels + panel * product->panel_stride,
               .panel_stride = product->panel_stride,
               .ahead = part->ahead};
    tile_sums sums;
    EACH_ROW(row, &at) {
        EACH_VECTOR(index, &at) {
            sums[row][index] = vec_splat(0);
        }
    }
    if (format == MLPC_PANELS_F32 || format == MLPC_PANELS_F16) {
        sum_floats(sums, &at, product->depth, product->line_stride,
                   format == MLPC_PANELS_F32 ? WHOLE_F32 : WHOLE_F16);
    } else if (format == MLPC_PANELS_BF16) {
        sum_bf16(sums, &at, product->depth);
    } else {
        sum_int8(sums, &at, product->depth);
    }
    part->ahead = at.ahead;
    store_tile(part, sums, &at, panel);
}

SPECIALISED void multiply_strip(strip *part, size_t rows, mlpc_panel_format format) {
    const size_t widest = TILE_PANELS(rows);
    size_t panel = part->first_panel;
    for (; panel + widest <= part->end_panel; panel += widest) {
        multiply_tile(part, panel, rows, widest, format);
    }
    if (widest > 2 && panel + 2 <= part->end_panel) {
        multiply_tile(part, panel, rows, 2, format);
        panel += 2;
    }
    if (widest > 1 && panel < part->end_panel) {
        multiply_tile(part, panel, rows, 1, format);
    }
}

SPECIALISED void matmul(const mlpc_product *product, mlpc_panel_format format) {
    const size_t panels = product->rows > 0 ? mlpc_divide_up(product->columns, MLPC_PANEL) : 0;
    /* Floats are keys and values, which are not fetched. */
    const bool fetches = format == MLPC_PANELS_BF16 || format == MLPC_PANELS_INT8;
    const size_t lines = mlpc_divide_up(product->depth, 2) * BAND_PANELS;
    strip part = {product, .ahead = begin_prefetching(product, BAND_PANELS)};
    for (; part.first_panel < panels; part.first_panel = part.end_panel) {
        part.first_row = 0;
        part.end_panel = mlpc_min(part.first_panel + BAND_PANELS, panels);
        if (fetches) {
            pace_prefetching(&part.ahead, product, part.end_panel, BAND_PANELS,
                             mlpc_divide_up(product->rows, TILE_ROWS) * lines);
        }
        while (part.first_row < product->rows) {
            /* Two middling tiles beat a full one and a sliver. */
            const size_t left = product->rows - part.first_row;
            const size_t rows = left > TILE_ROWS ? mlpc_min(TILE_ROWS, (left + 1) / 2) : left;
            switch (rows) {
            case 1:
                multiply_strip(&part, 1, format);
                break;
            case 2:
                multiply_strip(&part, 2, format);
                break;
            case 3:
                multiply_strip(&part, 3, format);
                break;
            case 4:
                multiply_strip(&part, 4, format);
                break;
            case 5:
                multiply_strip(&part, 5, format);
                break;
            default:
                multiply_strip(&part, TILE_ROWS, format);
            }
            part.first_row += rows;
        }
    }
}

#endif
