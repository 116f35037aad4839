/* The vector kernels on AVX2 and FMA: 16 registers of 8 floats. */
#include "kernels/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

typedef __m256 vec;
enum { LANES = 8, TILE_ROWS = 5 };

/* Enough sums in flight to hide FMA's latency, and at most 10: with 12, no register is spare and
 * the compiler's copies cost a third of the speed. */
#define TILE_PANELS(rows) ((rows) <= 2 ? 4 / (rows) : 1)

static inline vec vec_splat(float value) {
    return _mm256_set1_ps(value);
}

static inline vec vec_fma(vec left, vec right, vec addend) {
    return _mm256_fmadd_ps(left, right, addend);
}

static inline vec vec_max(vec left, vec right) {
    return _mm256_max_ps(left, right);
}

static inline vec vec_min(vec left, vec right) {
    return _mm256_min_ps(left, right);
}

static inline vec vec_load_i8(const int8_t *values) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)values)));
}

#include "kernels/simd/kernels.h"

const mlpc_kernels mlpc_kernels_avx2 = SIMD_KERNELS("avx2");
#endif
