/* Operations that read the same at every vector width. */
#ifndef MLPC_KERNELS_SIMD_VECTOR_H
#define MLPC_KERNELS_SIMD_VECTOR_H

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/size.h"

/* For functions whose sizes are constants at each call, so that their arrays become registers. */
#define SPECIALISED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

typedef uint32_t vec_bits __attribute__((vector_size(sizeof(vec))));
typedef float four_floats __attribute__((vector_size(4 * sizeof(float))));

/* Into the second-level cache only: it can wait on more lines than the first. */
SPECIALISED void fetch_for_later(const void *address) {
    __builtin_prefetch(address, 0, 2);
}

static inline vec vec_load(const void *values) {
    vec result;
    memcpy(&result, values, sizeof result);
    return result;
}

static inline vec vec_load_i8(const int8_t *values) {
    return vec_from_int(vec_widen_i8(values));
}

static inline void vec_store(float *out, vec values) {
    memcpy(out, &values, sizeof values);
}

/* These touch only the `left` values that remain in an array, if those are fewer than a vector. */
static inline vec vec_load_some(const float *values, size_t left, float filler) {
    if (left >= LANES) {
        return vec_load(values);
    }
    float lanes[LANES];
    vec_store(lanes, vec_splat(filler));
    memcpy(lanes, values, left * sizeof(float));
    return vec_load(lanes);
}

static inline void vec_store_some(float *out, size_t left, vec values) {
    if (left >= LANES) {
        vec_store(out, values);
        return;
    }
    float lanes[LANES];
    vec_store(lanes, values);
    memcpy(out, lanes, left * sizeof(float));
}

static inline float vec_sum(vec values) {
    four_floats quads[LANES / 4];
    memcpy(quads, &values, sizeof quads);
    UNROLLED
    for (size_t index = 1; index < LANES / 4; index++) {
        quads[0] += quads[index];
    }
    return (quads[0][0] + quads[0][2]) + (quads[0][1] + quads[0][3]);
}

/* exp(x) = 2^n × exp(r), with n the nearest integer to x / ln 2 and Taylor's series for r.
 * The result is 0 below -87.7, stops growing at 88, and is NaN for NaN. */
static inline vec vec_exp(vec x) {
    const float ln2_high = 0.693359375F; /* short, so that n × ln2_high is exact */
    const float ln2_low = -2.12194440e-4F;
    const float rounder = 0x1.8p23F + 127; /* leaves n + 127 in the low bits of a sum */
    x = vec_min(vec_splat(88), vec_max(vec_splat(-88), x));
    const vec shifted = vec_fma(x, vec_splat((float)M_LOG2E), vec_splat(rounder));
    const vec n = shifted - rounder;
    const vec r = vec_fma(n, vec_splat(-ln2_low), vec_fma(n, vec_splat(-ln2_high), x));
    static const float terms[] = {1 / 720.F, 1 / 120.F, 1 / 24.F, 1 / 6.F, 0.5F, 1, 1};
    vec series = vec_splat(terms[0]);
    UNROLLED
    for (size_t term = 1; term < MLPC_COUNT(terms); term++) {
        series = vec_fma(series, r, vec_splat(terms[term]));
    }
    return series * (vec)((vec_bits)shifted << 23);
}

#endif
