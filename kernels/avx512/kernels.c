/* The vector kernels on AVX-512F: 32 registers of 16 floats. */
#include "kernels/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

typedef __m512 vec;
enum { LANES = 16, TILE_ROWS = 6 };

/* At most 24 sums, which leaves room for operands. */
#define TILE_PANELS(rows) 4

static inline vec vec_splat(float value) {
    return _mm512_set1_ps(value);
}

static inline vec vec_fma(vec left, vec right, vec addend) {
    return _mm512_fmadd_ps(left, right, addend);
}

static inline vec vec_max(vec left, vec right) {
    return _mm512_max_ps(left, right);
}

static inline vec vec_min(vec left, vec right) {
    return _mm512_min_ps(left, right);
}

static inline vec vec_load_i8(const int8_t *values) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)values)));
}

#include "kernels/simd/kernels.h"

const mlpc_kernels mlpc_kernels_avx512 = SIMD_KERNELS("avx512");
#endif
