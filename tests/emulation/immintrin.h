/* Stands in for the compiler's header, so that the sources of kernels/avx512 also build on SIMDe's
 * plain C versions of the intrinsics, under other names, and are tested on any x86 processor. */
#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <math.h>
#include <simde/x86/avx512.h>

#include "base/dtype.h"

/* SIMDe's FMA rounds twice, and its version 0.7 lacks or misnames the others. */
#undef _mm512_fmadd_ps
#undef _mm512_madd_epi16
#undef _mm512_cvtepi32_ps
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_dpbusd_epi32

static inline __m512 _mm512_fmadd_ps(__m512 left, __m512 right, __m512 addend) {
    for (int lane = 0; lane < 16; lane++) {
        addend[lane] = fmaf(left[lane], right[lane], addend[lane]);
    }
    return addend;
}

static inline __m512 _mm512_cvtph_ps(__m256i halves) {
    __m512 values;
    mlpc_floats_widen((float *)&values, &halves, MLPC_F16, 0, 16);
    return values;
}

static inline __m256i _mm512_cvtps_ph(__m512 values, int rounding) {
    uint16_t halves[16];
    __m256i result;
    mlpc_floats_round_f16(halves, (const float *)&values, 16);
    memcpy(&result, halves, sizeof result);
    return result;
}

static inline __m512i _mm512_dpbusd_epi32(__m512i addend, __m512i left, __m512i right) {
    int32_t sums[16];
    memcpy(sums, &addend, sizeof sums);
    for (int at = 0; at < 64; at++) {
        sums[at / 4] += ((const uint8_t *)&left)[at] * ((const int8_t *)&right)[at];
    }
    memcpy(&addend, sums, sizeof sums);
    return addend;
}

#define LANES_OF(type) type __attribute__((vector_size(16 * sizeof(type))))
#define CONVERT(values, from, to) __builtin_convertvector((LANES_OF(from))(values), LANES_OF(to))
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_cvtepi32_ps(values) CONVERT(values, int32_t, float)
#define _mm512_cvtepi8_epi32(values) (__m512i) CONVERT(values, int8_t, int32_t)
#define _mm512_cvtepu16_epi32(values) (__m512i) CONVERT(values, uint16_t, int32_t)
#define _mm512_cvtepi32_epi8(values) (__m128i) CONVERT(values, int32_t, int8_t)

#define mlpc_kernels_avx512 emulated_avx512
#define mlpc_kernels_avx512_vnni emulated_avx512_vnni
#define mlpc_kernels_avx512_bf16 emulated_avx512_bf16
#define mlpc_avx512_vnni_multiply emulated_vnni_multiply
#define mlpc_avx512_vnni_multiply_low_bit emulated_vnni_multiply_low_bit
#define mlpc_avx512_bf16_encode emulated_bf16_encode
#define mlpc_avx512_bf16_multiply emulated_bf16_multiply
#define mlpc_avx512_bf16_multiply_sparse emulated_bf16_multiply_sparse
