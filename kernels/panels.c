#include "kernels/panels.h"

#include <float.h>
#include <math.h>

size_t mlpc_panel_bytes(mlpc_panel_format format, size_t depth) {
    if (format == MLPC_PANELS_INT8) {
        return mlpc_divide_up(depth, MLPC_GROUP) * sizeof(mlpc_int8_group);
    }
    if (format == MLPC_PANELS_F16) {
        return depth * MLPC_LINE_BYTES / 2;
    }
    return (format == MLPC_PANELS_BF16 ? mlpc_divide_up(depth, 2) : depth) * MLPC_LINE_BYTES;
}

void mlpc_panel_put_bf16(void *panel, size_t column, const void *values, mlpc_dtype dtype,
                         size_t first, size_t depth) {
    enum { BLOCK = 512 };
    mlpc_bf16(*lines)[MLPC_PANEL][2] = panel;
    for (size_t done = 0; done < depth; done += BLOCK) {
        const size_t count = mlpc_min(BLOCK, depth - done);
        mlpc_bf16 block[BLOCK + 1];
        mlpc_floats_round(block, values, dtype, first + done, count);
        block[count] = 0;
        for (size_t k = 0; k < count; k += 2) {
            memcpy(lines[(done + k) / 2][column], block + k, 2 * sizeof *block);
        }
    }
}

static void put_group(mlpc_int8_group *group, size_t column, const int8_t *values,
                      mlpc_bf16 scale) {
    for (size_t line = 0; line < MLPC_GROUP / 2; line++) {
        memcpy(group->lines[line][column], values + 2 * line, 2);
    }
    group->scales[column] = scale;
}

/* The scale is rounded up, so that no value overflows. A group that is not finite gets NaN. */
mlpc_bf16 mlpc_quantise_group(int8_t *out, const void *source, mlpc_dtype dtype, size_t first,
                              size_t count) {
    float values[MLPC_GROUP] = {0};
    mlpc_floats_widen(values, source, dtype, first, count);
    const float largest = mlpc_floats_magnitude(values, MLPC_GROUP);
    if (!(largest >= MLPC_SMALLEST_ENCODED && largest <= FLT_MAX)) {
        memset(out, 0, MLPC_GROUP);
        return mlpc_bf16_round(isfinite(largest) ? 0 : NAN);
    }
    mlpc_bf16 scale = mlpc_bf16_round(largest / INT8_MAX);
    if (mlpc_bf16_widen(scale) * INT8_MAX < largest) {
        scale++;
    }
    const float inverse = 1 / mlpc_bf16_widen(scale);
#pragma omp simd
    for (size_t k = 0; k < MLPC_GROUP; k++) {
        const float scaled = values[k] * inverse;
        out[k] = (int8_t)(scaled + copysignf(0.5F, scaled));
    }
    return scale;
}

void mlpc_panel_put_int8(void *panel, size_t column, const void *values, mlpc_dtype dtype,
                         size_t first, size_t depth) {
    mlpc_int8_group *group = panel;
    for (size_t done = 0; done < depth; done += MLPC_GROUP, group++) {
        int8_t narrow[MLPC_GROUP];
        const mlpc_bf16 scale = mlpc_quantise_group(narrow, values, dtype, first + done,
                                                    mlpc_min(MLPC_GROUP, depth - done));
        put_group(group, column, narrow, scale);
    }
}

void mlpc_panels_of_integers(void *panels, const int8_t *matrix, size_t columns, size_t depth) {
    const size_t groups = mlpc_divide_up(depth, MLPC_GROUP);
    for (size_t column = 0; column < columns; column++) {
        mlpc_int8_group *group = (mlpc_int8_group *)panels + column / MLPC_PANEL * groups;
        for (size_t done = 0; done < depth; done += MLPC_GROUP, group++) {
            int8_t values[MLPC_GROUP] = {0};
            memcpy(values, matrix + column * depth + done, mlpc_min(MLPC_GROUP, depth - done));
            put_group(group, column % MLPC_PANEL, values, mlpc_bf16_round(1));
        }
    }
}
