/* The AVX-512 tables. They differ only in their products. */
#include "kernels/kernels.h"

#ifdef __x86_64__
#include "kernels/avx512/operations.h"

static inline vec_int vec_dot_i16(vec_int left, vec_int right, vec_int addend) {
    return (vec_int)_mm512_madd_epi16((__m512i)left, (__m512i)right) + addend;
}

#include "kernels/simd/kernels.h"

const mlpc_kernels mlpc_kernels_avx512 = SIMD_KERNELS("avx512", NULL, multiply_bf16, multiply_int8);
const mlpc_kernels mlpc_kernels_avx512_vnni =
    SIMD_KERNELS("avx512-vnni", NULL, multiply_bf16, mlpc_avx512_vnni_multiply);
const mlpc_kernels mlpc_kernels_avx512_bf16 = SIMD_KERNELS(
    "avx512-bf16", mlpc_avx512_bf16_encode, mlpc_avx512_bf16_multiply, mlpc_avx512_vnni_multiply);
#endif
