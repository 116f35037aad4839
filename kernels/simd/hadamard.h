/* Turns and encodes the inputs of low-bit products. */
#ifndef MLPC_KERNELS_SIMD_HADAMARD_H
#define MLPC_KERNELS_SIMD_HADAMARD_H

#include "kernels/low_bit.h"
#include "kernels/simd/vector.h"

static inline vec transform_lanes(vec values) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const vec_int lanes = (vec_int)vec_load(numbers);
    UNROLLED
    for (int32_t distance = 1; distance < LANES; distance *= 2) {
        const vec signs = vec_from_int(((lanes & distance) != 0) | 1);
        values = vec_fma(values, signs, vec_permute(values, lanes ^ distance));
    }
    return values;
}

/* Two stages at once, which halves the loads and stores. */
static inline void transform_fours(float *values, size_t size, size_t distance) {
    for (float *block = values; block < values + size; block += 4 * distance) {
        for (float *at = block; at < block + distance; at += LANES) {
            const vec first = vec_load(at);
            const vec second = vec_load(at + distance);
            const vec third = vec_load(at + 2 * distance);
            const vec fourth = vec_load(at + 3 * distance);
            vec_store(at, (first + second) + (third + fourth));
            vec_store(at + distance, (first - second) + (third - fourth));
            vec_store(at + 2 * distance, (first + second) - (third + fourth));
            vec_store(at + 3 * distance, (first - second) - (third - fourth));
        }
    }
}

static void transform(float *out, const float *in, const float *factors, size_t size) {
    for (size_t k = 0; k < size; k += LANES) {
        vec_store(out + k, transform_lanes(vec_load(in + k) * vec_load(factors + k)));
    }
    size_t distance = LANES;
    for (; 4 * distance <= size; distance *= 4) {
        transform_fours(out, size, distance);
    }
    for (size_t k = 0; distance < size && k < distance; k += LANES) {
        const vec first = vec_load(out + k);
        const vec second = vec_load(out + distance + k);
        vec_store(out + k, first + second);
        vec_store(out + distance + k, first - second);
    }
}

static inline void multiply_values(float *out, const float *in, const float *factors,
                                   size_t count) {
    for (size_t k = 0; k < count; k += LANES) {
        vec_store_some(out + k, count - k,
                       vec_load_some(in + k, count - k, 0) *
                           vec_load_some(factors + k, count - k, 0));
    }
}

static void hadamard(float *out, const float *in, const float *factors, size_t depth) {
    const size_t size = mlpc_hadamard_size(depth);
    const size_t rest = depth - size;
    if (size < LANES) {
        mlpc_kernels_reference.hadamard(out, in, factors, depth);
        return;
    }
    transform(out, in, factors, size);
    multiply_values(out + size, in + size, factors + size, rest);
    multiply_values(out, out, factors + depth, rest > 0 ? rest : depth);
    if (rest > 0) {
        transform(out + rest, out + rest, factors + depth + rest, size);
    }
}

static void encode_int8(float *out, const float *in, size_t depth) {
    const float rounder = 0x1.8p23F;
    const float largest = mlpc_floats_magnitude(in, depth);
    const float inverse = largest >= MLPC_SMALLEST_ENCODED ? INT8_MAX / largest : 0;
    const size_t blocks = mlpc_step_blocks(depth);
    float *sums = out + mlpc_block_sums_index(depth);
    for (size_t block = 0, k = 0; block < blocks; block++) {
        vec sum = vec_splat(0);
        UNROLLED
        for (size_t index = 0; index < MLPC_STEP_BLOCK / LANES; index++, k += LANES) {
            const vec values = k < depth ? vec_load_some(in + k, depth - k, 0) : vec_splat(0);
            const vec shifted = values * inverse + rounder;
            vec_store_low_bytes((char *)out + k, (vec_int)shifted);
            sum += rounder - shifted;
        }
        const int32_t whole = isfinite(largest) ? (int32_t)vec_sum(sum) : 0;
        memcpy(sums + block, &whole, sizeof whole);
    }
    sums[blocks] = isfinite(largest) ? largest / INT8_MAX : NAN;
}

#endif
