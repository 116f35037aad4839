/* The instructions that C has no words for. tests/stand_in/ has the same functions in C. */
#ifndef MLPC_KERNELS_CUDA_DEVICE_PTX_CUH
#define MLPC_KERNELS_CUDA_DEVICE_PTX_CUH

/* Keeps the compiler from holding what follows from `value` in registers until its next use. */
HELPER unsigned recomputed(unsigned value) {
    asm volatile("" : "+r"(value));
    return value;
}

/* To the nearest, ties to even. */
HELPER uint32_t pack_bf16(float low, float high) {
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

HELPER uint16_t round_to_f16(float value) {
    uint16_t half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

HELPER float widen_f16(uint16_t half) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

/* sums [16, 8] += a [16, k] × b [8, k]ᵀ on the tensor cores, by a whole warp. Lane 4g + t has
 *   a[0] and a[2] of row g, and a[1] and a[3] of row g + 8;
 *   b[0] and b[1] of row g, where b[0] meets a[0] and a[1], and b[1] meets the others;
 *   the sums (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1).
 * A word of lane t meets only words of lanes t. It holds two BF16 values, or four INT8 ones. */
HELPER void mma_bf16(float *sums, const uint32_t *a, const uint32_t *b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

HELPER void mma_int8(int32_t *sums, const uint32_t *a, const uint32_t *b) {
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

#endif
