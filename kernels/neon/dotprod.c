/* Low-bit products on the dot-product instructions of Armv8.2. */
#include "kernels/kernels.h"

#ifdef __aarch64__
#include "kernels/neon/operations.h"

/* Levels below 64 are int8 too, so the signed instruction serves. */
static inline vec_int vec_dot_u8(vec_int levels, vec_int in, vec_int next_levels, vec_int next_in,
                                 vec_int addend) {
    return vdotq_s32(vdotq_s32(addend, (int8x16_t)levels, (int8x16_t)in), (int8x16_t)next_levels,
                     (int8x16_t)next_in);
}

#include "kernels/simd/low_bit.h"

void mlpc_neon_dotprod_multiply_low_bit(const mlpc_product *product) {
    multiply_low_bit(product);
}
#endif
