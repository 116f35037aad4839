/* The NEON tables. They differ only in their low-bit products. */
#include "kernels/kernels.h"

#ifdef __aarch64__
#include "kernels/neon/operations.h"

/* Levels below 64 are int8 too, and four of their products fit in 16 bits. */
static inline vec_int vec_dot_u8(vec_int levels, vec_int in, vec_int next_levels, vec_int next_in,
                                 vec_int addend) {
    const int16x8_t low =
        vmlal_s8(vmull_s8(vget_low_s8((int8x16_t)levels), vget_low_s8((int8x16_t)in)),
                 vget_low_s8((int8x16_t)next_levels), vget_low_s8((int8x16_t)next_in));
    const int16x8_t high = vmlal_high_s8(vmull_high_s8((int8x16_t)levels, (int8x16_t)in),
                                         (int8x16_t)next_levels, (int8x16_t)next_in);
    return vpadalq_s16(addend, vpaddq_s16(low, high));
}

#include "kernels/simd/kernels.h"

const mlpc_kernels mlpc_kernels_neon = SIMD_KERNELS(
    "neon", NULL, multiply_bf16, multiply_sparse_bf16, multiply_int8, multiply_low_bit);
const mlpc_kernels mlpc_kernels_neon_dotprod =
    SIMD_KERNELS("neon-dotprod", NULL, multiply_bf16, multiply_sparse_bf16, multiply_int8,
                 mlpc_neon_dotprod_multiply_low_bit);
#endif
