/* INT8 matrices against F32 vectors: routers and predictors. Rows go four at a time, sharing each
 * load of the vector, while later ones are fetched. */
#ifndef MLPC_KERNELS_SIMD_INT8_H
#define MLPC_KERNELS_SIMD_INT8_H

#include "kernels/simd/vector.h"

enum { INT8_ROWS = 4 };

/* The rows lie one after another, so fetching `rows` bytes for each column keeps pace. */
SPECIALISED void prefetch_next_rows(const int8_t *matrix, size_t column, size_t rows) {
    fetch_for_later(matrix + MLPC_FETCH_DISTANCE + rows * column);
}

SPECIALISED void project_rows(float *out, const int8_t *matrix, const float *scales,
                              const float *in, size_t rows, size_t width) {
    vec sums[INT8_ROWS];
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        sums[row] = vec_splat(0);
    }
    const size_t body = width / LANES * LANES;
    for (size_t column = 0; column < body; column += LANES) {
        const vec input = vec_load(in + column);
        prefetch_next_rows(matrix, column, rows);
        UNROLLED
        for (size_t row = 0; row < rows; row++) {
            sums[row] = vec_fma(vec_load_i8(matrix + row * width + column), input, sums[row]);
        }
    }
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        float sum = vec_sum(sums[row]);
        for (size_t column = body; column < width; column++) {
            sum += (float)matrix[row * width + column] * in[column];
        }
        out[row] = scales[row] * sum;
    }
}

static void project_i8(float *out, const int8_t *matrix, const float *scales, const float *in,
                       size_t rows, size_t width) {
    size_t row = 0;
    for (; row + INT8_ROWS <= rows; row += INT8_ROWS) {
        project_rows(out + row, matrix + row * width, scales + row, in, INT8_ROWS, width);
    }
    for (; row < rows; row++) {
        project_rows(out + row, matrix + row * width, scales + row, in, 1, width);
    }
}

SPECIALISED void expand_rows(float *out, const int8_t *matrix, const float *scales, const float *in,
                             size_t rows, size_t width) {
    float factors[INT8_ROWS];
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        factors[row] = scales[row] * in[row];
    }
    const size_t body = width / LANES * LANES;
    for (size_t column = 0; column < body; column += LANES) {
        vec sum = vec_load(out + column);
        prefetch_next_rows(matrix, column, rows);
        UNROLLED
        for (size_t row = 0; row < rows; row++) {
            sum = vec_fma(vec_splat(factors[row]), vec_load_i8(matrix + row * width + column), sum);
        }
        vec_store(out + column, sum);
    }
    for (size_t column = body; column < width; column++) {
        for (size_t row = 0; row < rows; row++) {
            out[column] += factors[row] * (float)matrix[row * width + column];
        }
    }
}

static void expand_i8(float *out, const int8_t *matrix, const float *scales, const float *in,
                      size_t rows, size_t width) {
    size_t row = 0;
    for (; row + INT8_ROWS <= rows; row += INT8_ROWS) {
        expand_rows(out, matrix + row * width, scales + row, in + row, INT8_ROWS, width);
    }
    for (; row < rows; row++) {
        expand_rows(out, matrix + row * width, scales + row, in + row, 1, width);
    }
}

#endif
