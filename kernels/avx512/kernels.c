/* The AVX-512 tables. They differ only in their products. */
#include "kernels/kernels.h"

#ifdef __x86_64__
#include "kernels/avx512/operations.h"

static inline vec_int vec_dot_i16(vec_int left, vec_int right, vec_int addend) {
    return (vec_int)_mm512_madd_epi16((__m512i)left, (__m512i)right) + addend;
}

static inline vec_int vec_dot_u8(vec_int levels, vec_int in, vec_int next_levels, vec_int next_in,
                                 vec_int addend) {
    const __m512i pairs =
        _mm512_add_epi16(_mm512_maddubs_epi16((__m512i)levels, (__m512i)in),
                         _mm512_maddubs_epi16((__m512i)next_levels, (__m512i)next_in));
    return vec_dot_i16((vec_int)pairs, (vec_int)_mm512_set1_epi16(1), addend);
}

#include "kernels/simd/kernels.h"

const mlpc_kernels mlpc_kernels_avx512 = SIMD_KERNELS(
    "avx512", NULL, multiply_bf16, multiply_sparse_bf16, multiply_int8, multiply_low_bit);
const mlpc_kernels mlpc_kernels_avx512_vnni =
    SIMD_KERNELS("avx512-vnni", NULL, multiply_bf16, multiply_sparse_bf16,
                 mlpc_avx512_vnni_multiply, mlpc_avx512_vnni_multiply_low_bit);
const mlpc_kernels mlpc_kernels_avx512_bf16 = SIMD_KERNELS(
    "avx512-bf16", mlpc_avx512_bf16_encode, mlpc_avx512_bf16_multiply,
    mlpc_avx512_bf16_multiply_sparse, mlpc_avx512_vnni_multiply, mlpc_avx512_vnni_multiply_low_bit);
#endif
