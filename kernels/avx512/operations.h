/* What kernels/simd asks of an instruction set, on AVX-512 F and BW: 32 registers of 16 floats. */
#ifndef MLPC_KERNELS_AVX512_OPERATIONS_H
#define MLPC_KERNELS_AVX512_OPERATIONS_H

#include <immintrin.h>

#include "kernels/kernels.h"

typedef __m512 vec;
/* Not __m512i: its lanes are 64 bits wide, and GCC copies every sum that it has to convert. */
typedef int32_t vec_int __attribute__((vector_size(sizeof(vec))));
enum { LANES = 16, TILE_ROWS = 6, LOW_BIT_ROWS = 8 };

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

static inline bool vec_any_at_least(vec values, float least) {
    return _mm512_cmp_ps_mask(values, vec_splat(least), _CMP_GE_OQ) != 0;
}

static inline vec vec_permute(vec values, vec_int lanes) {
    return _mm512_permutexvar_ps((__m512i)lanes, values);
}

static inline void vec_store_low_bytes(void *out, vec_int values) {
    _mm_storeu_si128(out, _mm512_cvtepi32_epi8((__m512i)values));
}

static inline void vec_store_f16(void *out, vec values) {
    _mm256_storeu_si256(out, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

static inline vec vec_load_f16(const void *values) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(values));
}

static inline vec_int vec_widen_i8(const int8_t *values) {
    return (vec_int)_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)values));
}

static inline vec vec_load_bf16(const mlpc_bf16 *values) {
    return (vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)values)),
                                  16);
}

static inline vec_int vec_load_i8_pairs(const int8_t *values) {
    return (vec_int)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)values));
}

static inline vec_int vec_splat_pair(int32_t pair) {
    return (vec_int)_mm512_set1_epi32(pair);
}

static inline vec vec_from_int(vec_int values) {
    return _mm512_cvtepi32_ps((__m512i)values);
}

/* The products of extensions.c. */
void mlpc_avx512_vnni_multiply(const mlpc_product *product);
void mlpc_avx512_vnni_multiply_low_bit(const mlpc_product *product);
void mlpc_avx512_bf16_encode(float *out, const float *in, size_t depth);
void mlpc_avx512_bf16_multiply(const mlpc_product *product);
void mlpc_avx512_bf16_multiply_sparse(const mlpc_sparse_product *product);

#endif
