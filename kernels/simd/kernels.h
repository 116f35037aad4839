/* Every vector kernel, written once for any width. An instruction set's file first defines:
 *   vec, vec_int, LANES, TILE_ROWS (5 or 6), TILE_PANELS(rows) and LOW_BIT_ROWS;
 *   vec_splat, vec_fma, and vec_max and vec_min, which give their right operand if either is NaN;
 *   vec_any_at_least, vec_permute, vec_store_f16, and vec_store_low_bytes, which stores one byte of
 * each lane; vec_load_bf16, vec_load_f16 and vec_from_int, which give floats; vec_widen_i8;
 *   vec_load_i8_pairs, vec_splat_pair and vec_dot_i16, whose lanes are pairs of int16;
 *   vec_dot_u8, which adds two dot products of four levels below 64 with four int8. */
#ifndef MLPC_KERNELS_SIMD_KERNELS_H
#define MLPC_KERNELS_SIMD_KERNELS_H

#include "kernels/simd/delta.h"
#include "kernels/simd/hadamard.h"
#include "kernels/simd/int4.h"
#include "kernels/simd/low_bit.h"
#include "kernels/simd/multiply.h"
#include "kernels/simd/sparse.h"

static void multiply_bf16(const mlpc_product *product) {
    matmul(product, MLPC_PANELS_BF16);
}

static void multiply_int8(const mlpc_product *product) {
    matmul(product, MLPC_PANELS_INT8);
}

static void multiply_f32(const mlpc_product *product) {
    matmul(product, MLPC_PANELS_F32);
}

static void multiply_f16(const mlpc_product *product) {
    matmul(product, MLPC_PANELS_F16);
}

static void encode_int16(float *out, const float *in, size_t depth) {
    typedef uint16_t halves __attribute__((vector_size(LANES * sizeof(uint16_t))));
    const float rounder = 0x1.8p23F; /* leaves the nearest integer in the low bits of a sum */
    const float largest = mlpc_floats_magnitude(in, depth);
    const float inverse = largest >= MLPC_SMALLEST_ENCODED ? INT16_MAX / largest : 0;
    for (size_t k = 0; k < mlpc_round_up(depth, MLPC_GROUP); k += LANES) {
        const vec values = k < depth ? vec_load_some(in + k, depth - k, 0) : vec_splat(0);
        const halves rounded =
            __builtin_convertvector((vec_bits)(values * inverse + rounder), halves);
        memcpy(out + k / 2, &rounded, sizeof rounded);
    }
    out[mlpc_encoded_scale_index(depth)] = isfinite(largest) ? largest / INT16_MAX : NAN;
}

static void round_f16(uint16_t *out, const float *values, size_t count) {
    const vec largest = vec_splat(65504);
    size_t index = 0;
    for (; index + LANES <= count; index += LANES) {
        vec_store_f16(out + index, vec_min(largest, vec_max(-largest, vec_load(values + index))));
    }
    if (index < count) {
        mlpc_floats_round_f16(out + index, values + index, count - index);
    }
}

static float dot(const float *left, const float *right, size_t count) {
    enum { CHAINS = 4, STEP = CHAINS * LANES };
    vec sums[CHAINS] = {0};
    size_t index = 0;
    for (; index + STEP <= count; index += STEP) {
        UNROLLED
        for (size_t chain = 0; chain < CHAINS; chain++) {
            sums[chain] = vec_fma(vec_load(left + index + chain * LANES),
                                  vec_load(right + index + chain * LANES), sums[chain]);
        }
    }
    vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; index < count; index += LANES) {
        sum = vec_fma(vec_load_some(left + index, count - index, 0),
                      vec_load_some(right + index, count - index, 0), sum);
    }
    return vec_sum(sum);
}

static float squared_distance(const float *left, const float *right, size_t count) {
    vec sum = vec_splat(0);
    for (size_t index = 0; index < count; index += LANES) {
        const vec difference = vec_load_some(left + index, count - index, 0) -
                               vec_load_some(right + index, count - index, 0);
        sum = vec_fma(difference, difference, sum);
    }
    return vec_sum(sum);
}

static void add_scaled(float *out, const float *left, float factor, const float *right,
                       size_t count) {
    for (size_t index = 0; index < count; index += LANES) {
        const size_t rest = count - index;
        vec_store_some(out + index, rest,
                       vec_fma(vec_splat(factor), vec_load_some(right + index, rest, 0),
                               vec_load_some(left + index, rest, 0)));
    }
}

static float maximum(const float *values, size_t count) {
    vec lanes = vec_splat(-INFINITY);
    vec others = lanes;
    size_t index = 0;
    for (; index + 2 * (size_t)LANES <= count; index += 2 * (size_t)LANES) {
        lanes = vec_max(vec_load(values + index), lanes);
        others = vec_max(vec_load(values + index + LANES), others);
    }
    for (lanes = vec_max(lanes, others); index < count; index += LANES) {
        lanes = vec_max(vec_load_some(values + index, count - index, -INFINITY), lanes);
    }
    float largest = -INFINITY;
    UNROLLED
    for (size_t lane = 0; lane < LANES; lane++) {
        largest = lanes[lane] > largest ? lanes[lane] : largest;
    }
    return largest;
}

static size_t find(const float *values, float least, size_t count) {
    size_t index = 0;
    while (index + LANES <= count && !vec_any_at_least(vec_load(values + index), least)) {
        index += LANES;
    }
    return index + mlpc_kernels_reference.find(values + index, least, count - index);
}

static size_t argmax(const float *values, size_t count) {
    const float largest = maximum(values, count);
    return largest > -INFINITY ? find(values, largest, count) : 0;
}

static void rms_norm(float *out, const float *in, const float *weights, float epsilon,
                     size_t count) {
    const float scale = 1 / sqrtf(dot(in, in, count) / (float)count + epsilon);
    for (size_t index = 0; index < count; index += LANES) {
        const size_t rest = count - index;
        vec_store_some(out + index, rest,
                       vec_load_some(in + index, rest, 0) * scale *
                           vec_load_some(weights + index, rest, 0));
    }
}

static void swiglu(float *gate, const float *up, size_t count) {
    for (size_t index = 0; index < count; index += LANES) {
        const size_t rest = count - index;
        const vec value = vec_load_some(gate + index, rest, 0);
        vec_store_some(gate + index, rest,
                       value / (1 + vec_exp(-value)) * vec_load_some(up + index, rest, 0));
    }
}

/* All but the exact GELU are a sigmoid of a cubic in x, times x or 1. That one runs once an image.
 */
static void activate(float *values, mlpc_activation activation, size_t count) {
    if (activation == MLPC_GELU) {
        mlpc_kernels_reference.activate(values, activation, count);
        return;
    }
    const float linear = -2 * sqrtf((float)M_2_PI);
    const float cubic = 0.044715F * linear;
    for (size_t index = 0; index < count; index += LANES) {
        const vec x = vec_load_some(values + index, count - index, 0);
        const vec exponent = activation == MLPC_GELU_TANH
                                 ? x * vec_fma(x * cubic, x, vec_splat(linear))
                                 : x * vec_splat(-1);
        vec_store_some(values + index, count - index,
                       (activation == MLPC_SIGMOID ? vec_splat(1) : x) / (1 + vec_exp(exponent)));
    }
}

static double softmax(float *values, float scale, size_t count) {
    /* Over a whole vocabulary, a float sum would drop the small terms. */
    enum { SUM_BLOCK = 512 };
    const float largest = maximum(values, count);
    double total = 0;
    for (size_t first = 0; first < count; first += SUM_BLOCK) {
        vec sum = vec_splat(0);
        for (size_t index = first; index < mlpc_min(count, first + SUM_BLOCK); index += LANES) {
            const size_t rest = count - index;
            const vec term =
                vec_exp((vec_load_some(values + index, rest, -INFINITY) - largest) * scale);
            vec_store_some(values + index, rest, term);
            sum += term;
        }
        total += vec_sum(sum);
    }
    const float inverse = (float)(1 / total);
    for (size_t index = 0; index < count; index += LANES) {
        const size_t rest = count - index;
        vec_store_some(values + index, rest, vec_load_some(values + index, rest, 0) * inverse);
    }
    return (double)largest * scale + log(total);
}

#define SIMD_KERNELS(isa, bf16_encode, bf16_multiply, bf16_sparse, int8_multiply,                  \
                     low_bit_multiply)                                                             \
    {                                                                                              \
        .name = (isa),                                                                             \
        .multipliers = {[MLPC_PANELS_BF16] = {bf16_encode, bf16_multiply, bf16_sparse},            \
                        [MLPC_PANELS_INT8] = {encode_int16, int8_multiply, multiply_sparse_int8},  \
                        [MLPC_PANELS_F32] = {NULL, multiply_f32},                                  \
                        [MLPC_PANELS_F16] = {NULL, multiply_f16},                                  \
                        [MLPC_PANELS_LOW_BIT] = {encode_int8, low_bit_multiply}},                  \
        .hadamard = hadamard, .project_i8 = project_i8, .expand_i8 = expand_i8,                    \
        .project_i4 = project_i4, .expand_i4 = expand_i4, .round_f16 = round_f16, .dot = dot,      \
        .squared_distance = squared_distance, .add_scaled = add_scaled, .argmax = argmax,          \
        .find = find, .rms_norm = rms_norm, .swiglu = swiglu, .activate = activate,                \
        .delta_step = delta_step, .softmax = softmax,                                              \
    }

#endif
