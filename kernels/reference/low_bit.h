/* The plain versions of the kernels for low-bit weights. */
#ifndef MLPC_KERNELS_REFERENCE_LOW_BIT_H
#define MLPC_KERNELS_REFERENCE_LOW_BIT_H

#include <math.h>

#include "kernels/kernels.h"
#include "kernels/low_bit.h"

static void transform(float *values, size_t size) {
    for (size_t distance = 1; distance < size; distance *= 2) {
        for (size_t index = 0; index < size; index++) {
            if ((index & distance) == 0) {
                const float other = values[index + distance];
                values[index + distance] = values[index] - other;
                values[index] += other;
            }
        }
    }
}

static void hadamard(float *out, const float *in, const float *factors, size_t depth) {
    const size_t size = mlpc_hadamard_size(depth);
    for (size_t k = 0; k < depth; k++) {
        out[k] = in[k] * factors[k];
    }
    transform(out, size);
    for (size_t k = 0; k < depth; k++) {
        out[k] *= factors[depth + k];
    }
    if (size < depth) {
        transform(out + depth - size, size);
    }
}

static void encode_int8(float *out, const float *in, size_t depth) {
    const float largest = mlpc_floats_magnitude(in, depth);
    const bool encodes = isfinite(largest) && largest >= MLPC_SMALLEST_ENCODED;
    const size_t blocks = mlpc_step_blocks(depth);
    float *sums = out + mlpc_block_sums_index(depth);
    int8_t *values = memset(out, 0, blocks * MLPC_STEP_BLOCK);
    for (size_t block = 0, k = 0; block < blocks; block++) {
        int32_t sum = 0;
        for (; encodes && k < mlpc_min(depth, (block + 1) * MLPC_STEP_BLOCK); k++) {
            values[k] = (int8_t)lrintf(in[k] * (INT8_MAX / largest));
            sum -= values[k];
        }
        memcpy(sums + block, &sum, sizeof sum);
    }
    sums[blocks] = isfinite(largest) ? largest / INT8_MAX : NAN;
}

static void add_quad(int32_t *sums, const uint8_t *group, int quad, const int8_t *in, int bits) {
    for (int line = 0; line < bits; line++) {
        const mlpc_piece piece = mlpc_piece_of(quad, line, bits);
        const uint8_t *bytes = group + (size_t)line * MLPC_LINE_BYTES;
        for (size_t at = 0; piece.mask != 0 && at < MLPC_LINE_BYTES; at++) {
            sums[at / MLPC_QUAD] +=
                (int32_t)(((unsigned)bytes[at] >> piece.shift) & piece.mask) * in[at % MLPC_QUAD];
        }
    }
}

static void add_block(float *sums, const uint8_t *panel, const float *in, size_t block,
                      size_t depth, int bits) {
    const uint8_t *lines = panel + mlpc_low_bit_header_bytes(depth);
    const int8_t *steps = (const int8_t *)panel + MLPC_LINE_BYTES + block * MLPC_PANEL;
    int32_t whole[MLPC_PANEL] = {0};
    for (size_t k = block * MLPC_STEP_BLOCK; k < (block + 1) * MLPC_STEP_BLOCK; k += MLPC_QUAD) {
        add_quad(whole, lines + k / MLPC_GROUP * (size_t)bits * MLPC_LINE_BYTES,
                 (int)(k % MLPC_GROUP / MLPC_QUAD), (const int8_t *)in + k, bits);
    }
    int32_t negated_sum;
    memcpy(&negated_sum, in + mlpc_block_sums_index(depth) + block, sizeof negated_sum);
    for (size_t column = 0; column < MLPC_PANEL; column++) {
        sums[column] +=
            (float)(whole[column] + mlpc_zero_level(bits) * negated_sum) * (float)steps[column];
    }
}

static void multiply_low_bit(const mlpc_product *product) {
    const size_t depth = product->depth;
    const size_t blocks = mlpc_step_blocks(depth);
    for (size_t first = 0; first < product->columns; first += MLPC_PANEL) {
        const uint8_t *panel =
            (const uint8_t *)product->panels + first / MLPC_PANEL * product->panel_stride;
        float scales[MLPC_PANEL];
        memcpy(scales, panel, sizeof scales);
        for (size_t row = 0; row < product->rows; row++) {
            const float *in = product->in + row * product->in_stride;
            float sums[MLPC_PANEL] = {0};
            for (size_t block = 0; block < blocks; block++) {
                add_block(sums, panel, in, block, depth, product->bits);
            }
            for (size_t column = 0; column < mlpc_min(MLPC_PANEL, product->columns - first);
                 column++) {
                product->out[row * product->out_stride + first + column] =
                    sums[column] * scales[column] * in[mlpc_block_sums_index(depth) + blocks];
            }
        }
    }
}

#endif
