/* The vector kernels on AVX2, FMA and F16C: 16 registers of 8 floats. */
#include "kernels/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

typedef __m256 vec;
/* Not __m256i: its lanes are 64 bits wide, and GCC copies every sum that it has to convert. */
typedef int32_t vec_int __attribute__((vector_size(sizeof(vec))));
enum { LANES = 8, TILE_ROWS = 5, LOW_BIT_ROWS = 4 };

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

static inline bool vec_any_at_least(vec values, float least) {
    return _mm256_movemask_ps(_mm256_cmp_ps(values, vec_splat(least), _CMP_GE_OQ)) != 0;
}

static inline vec vec_permute(vec values, vec_int lanes) {
    return _mm256_permutevar8x32_ps(values, (__m256i)lanes);
}

static inline void vec_store_low_bytes(void *out, vec_int values) {
    const __m256i quads = _mm256_shuffle_epi8((__m256i)values, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64(
        out, _mm_unpacklo_epi32(_mm256_castsi256_si128(quads), _mm256_extracti128_si256(quads, 1)));
}

static inline void vec_store_f16(void *out, vec values) {
    _mm_storeu_si128(out, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

static inline vec vec_load_f16(const void *values) {
    return _mm256_cvtph_ps(_mm_loadu_si128(values));
}

static inline vec_int vec_widen_i8(const int8_t *values) {
    return (vec_int)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)values));
}

static inline vec vec_load_bf16(const mlpc_bf16 *values) {
    return (vec)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)values)), 16);
}

static inline vec_int vec_load_i8_pairs(const int8_t *values) {
    return (vec_int)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)values));
}

static inline vec_int vec_splat_pair(int32_t pair) {
    return (vec_int)_mm256_set1_epi32(pair);
}

static inline vec_int vec_dot_i16(vec_int left, vec_int right, vec_int addend) {
    return (vec_int)_mm256_madd_epi16((__m256i)left, (__m256i)right) + addend;
}

static inline vec_int vec_dot_u8(vec_int levels, vec_int in, vec_int next_levels, vec_int next_in,
                                 vec_int addend) {
    const __m256i pairs =
        _mm256_add_epi16(_mm256_maddubs_epi16((__m256i)levels, (__m256i)in),
                         _mm256_maddubs_epi16((__m256i)next_levels, (__m256i)next_in));
    return vec_dot_i16((vec_int)pairs, (vec_int)_mm256_set1_epi16(1), addend);
}

static inline vec vec_from_int(vec_int values) {
    return _mm256_cvtepi32_ps((__m256i)values);
}

#include "kernels/simd/kernels.h"

const mlpc_kernels mlpc_kernels_avx2 = SIMD_KERNELS(
    "avx2", NULL, multiply_bf16, multiply_sparse_bf16, multiply_int8, multiply_low_bit);
#endif
