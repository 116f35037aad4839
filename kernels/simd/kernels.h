/* Every vector kernel, written once for any width. An instruction set's file defines the type
 * `vec`, LANES, TILE_ROWS (5 or 6), TILE_PANELS(rows), vec_splat, vec_fma, vec_load_i8, and vec_max
 * and vec_min (which give their right operand if either is NaN), and then includes this. */
#ifndef MLPC_KERNELS_SIMD_KERNELS_H
#define MLPC_KERNELS_SIMD_KERNELS_H

#include "kernels/simd/int8.h"
#include "kernels/simd/multiply.h"

static float dot(const float *left, const float *right, size_t count) {
    vec sum = vec_splat(0);
    for (size_t index = 0; index < count; index += LANES) {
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
    for (size_t index = 0; index < count; index += LANES) {
        lanes = vec_max(vec_load_some(values + index, count - index, -INFINITY), lanes);
    }
    float largest = -INFINITY;
    UNROLLED
    for (size_t lane = 0; lane < LANES; lane++) {
        largest = lanes[lane] > largest ? lanes[lane] : largest;
    }
    return largest;
}

static size_t argmax(const float *values, size_t count) {
    const float largest = maximum(values, count);
    size_t index = 0;
    while (largest > -INFINITY && values[index] != largest) {
        index++;
    }
    return index;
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

#define SIMD_KERNELS(isa)                                                                          \
    {                                                                                              \
        .name = (isa), .multiply_bf16 = multiply_bf16, .multiply_f32 = multiply_f32,               \
        .project_i8 = project_i8, .expand_i8 = expand_i8, .dot = dot,                              \
        .squared_distance = squared_distance, .add_scaled = add_scaled, .argmax = argmax,          \
        .rms_norm = rms_norm, .swiglu = swiglu, .softmax = softmax,                                \
    }

#endif
