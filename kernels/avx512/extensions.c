/* Products on AVX-512's VNNI and BF16 instructions. */
#include "kernels/kernels.h"

#ifdef __x86_64__
#include "kernels/avx512/operations.h"

static inline vec_int vec_dot_i16(vec_int left, vec_int right, vec_int addend) {
    return (vec_int)_mm512_dpwssd_epi32((__m512i)addend, (__m512i)left, (__m512i)right);
}

static inline vec_int vec_dot_u8(vec_int levels, vec_int in, vec_int next_levels, vec_int next_in,
                                 vec_int addend) {
    const vec_int sum = (vec_int)_mm512_dpbusd_epi32((__m512i)addend, (__m512i)levels, (__m512i)in);
    return (vec_int)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)next_levels, (__m512i)next_in);
}

#define HAS_VEC_DOT_BF16
static inline vec vec_dot_bf16(vec_int left, vec right, vec addend) {
    return _mm512_dpbf16_ps(addend, (__m512bh)left, (__m512bh)right);
}

#include "kernels/simd/low_bit.h"
#include "kernels/simd/multiply.h"
#include "kernels/simd/sparse.h"

void mlpc_avx512_vnni_multiply(const mlpc_product *product) {
    matmul(product, MLPC_PANELS_INT8);
}

void mlpc_avx512_vnni_multiply_low_bit(const mlpc_product *product) {
    multiply_low_bit(product);
}

void mlpc_avx512_bf16_encode(float *out, const float *in, size_t depth) {
    mlpc_bf16 *values = (void *)out;
#pragma omp simd
    for (size_t k = 0; k < depth; k++) {
        values[k] = mlpc_bf16_round(in[k]);
    }
    memset(values + depth, 0, (mlpc_round_up(depth, MLPC_GROUP) - depth) * sizeof *values);
}

void mlpc_avx512_bf16_multiply(const mlpc_product *product) {
    matmul(product, MLPC_PANELS_BF16);
}

void mlpc_avx512_bf16_multiply_sparse(const mlpc_sparse_product *product) {
    multiply_sparse_bf16(product);
}
#endif
