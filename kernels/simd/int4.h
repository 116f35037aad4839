/* INT4 matrices (formats/directions.h) against F32 vectors, in the manner of kernels/simd/int8.h.
 */
#ifndef MLPC_KERNELS_SIMD_INT4_H
#define MLPC_KERNELS_SIMD_INT4_H

#include "formats/directions.h"
#include "kernels/simd/int8.h"

/* A half of a byte becomes a float where it stands, or moved to the top for its sign. These undo
 * that. */
static const float LOW_HALF_UNIT = 0x1p-28F;
static const float HIGH_HALF_UNIT = 0x1p-4F;

static inline vec low_halves(vec_int bytes) {
    return vec_from_int((vec_int)((vec_bits)bytes << 28));
}

static inline vec high_halves(vec_int bytes) {
    return vec_from_int(bytes & ~15);
}

/* That of a byte's low half. */
static inline size_t column_of_byte(size_t byte) {
    return byte + byte / MLPC_INT4_BLOCK_BYTES * MLPC_INT4_BLOCK_BYTES;
}

SPECIALISED void project_int4_rows(float *out, const int8_t *matrix, const float *scales,
                                   const float *in, size_t rows, size_t width) {
    const size_t stride = mlpc_int4_row_bytes(width);
    const size_t body = width / MLPC_INT4_BLOCK * MLPC_INT4_BLOCK;
    vec lows[INT8_ROWS];
    vec highs[INT8_ROWS];
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        lows[row] = highs[row] = vec_splat(0);
    }
    for (size_t byte = 0; byte < body / 2; byte += LANES) {
        const vec first = vec_load(in + column_of_byte(byte));
        const vec second = vec_load(in + column_of_byte(byte) + MLPC_INT4_BLOCK_BYTES);
        prefetch_next_rows(matrix, byte, rows);
        UNROLLED
        for (size_t row = 0; row < rows; row++) {
            const vec_int bytes = vec_widen_i8(matrix + row * stride + byte);
            lows[row] = vec_fma(low_halves(bytes), first, lows[row]);
            highs[row] = vec_fma(high_halves(bytes), second, highs[row]);
        }
    }
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        float sum = vec_sum(lows[row] * LOW_HALF_UNIT + highs[row] * HIGH_HALF_UNIT);
        for (size_t column = body; column < width; column++) {
            sum += (float)mlpc_int4_at(matrix + row * stride, column) * in[column];
        }
        out[row] = scales[row] * sum;
    }
}

static void project_i4(float *out, const int8_t *matrix, const float *scales, const float *in,
                       size_t rows, size_t width) {
    const size_t stride = mlpc_int4_row_bytes(width);
    size_t row = 0;
    for (; row + INT8_ROWS <= rows; row += INT8_ROWS) {
        project_int4_rows(out + row, matrix + row * stride, scales + row, in, INT8_ROWS, width);
    }
    for (; row < rows; row++) {
        project_int4_rows(out + row, matrix + row * stride, scales + row, in, 1, width);
    }
}

SPECIALISED void expand_int4_rows(float *out, const int8_t *matrix, const float *scales,
                                  const float *in, size_t rows, size_t width) {
    const size_t stride = mlpc_int4_row_bytes(width);
    const size_t body = width / MLPC_INT4_BLOCK * MLPC_INT4_BLOCK;
    float factors[INT8_ROWS];
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        factors[row] = scales[row] * in[row];
    }
    for (size_t byte = 0; byte < body / 2; byte += LANES) {
        float *first = out + column_of_byte(byte);
        vec low = vec_load(first);
        vec high = vec_load(first + MLPC_INT4_BLOCK_BYTES);
        prefetch_next_rows(matrix, byte, rows);
        UNROLLED
        for (size_t row = 0; row < rows; row++) {
            const vec_int bytes = vec_widen_i8(matrix + row * stride + byte);
            low = vec_fma(vec_splat(factors[row] * LOW_HALF_UNIT), low_halves(bytes), low);
            high = vec_fma(vec_splat(factors[row] * HIGH_HALF_UNIT), high_halves(bytes), high);
        }
        vec_store(first, low);
        vec_store(first + MLPC_INT4_BLOCK_BYTES, high);
    }
    for (size_t column = body; column < width; column++) {
        for (size_t row = 0; row < rows; row++) {
            out[column] += factors[row] * (float)mlpc_int4_at(matrix + row * stride, column);
        }
    }
}

static void expand_i4(float *out, const int8_t *matrix, const float *scales, const float *in,
                      size_t rows, size_t width) {
    const size_t stride = mlpc_int4_row_bytes(width);
    size_t row = 0;
    for (; row + INT8_ROWS <= rows; row += INT8_ROWS) {
        expand_int4_rows(out, matrix + row * stride, scales + row, in + row, INT8_ROWS, width);
    }
    for (; row < rows; row++) {
        expand_int4_rows(out, matrix + row * stride, scales + row, in + row, 1, width);
    }
}

#endif
