/* What kernels/simd asks of an instruction set, on AArch64's NEON: 32 registers of 4 floats. */
#ifndef MLPC_KERNELS_NEON_OPERATIONS_H
#define MLPC_KERNELS_NEON_OPERATIONS_H

#include <arm_neon.h>
#include <string.h>

#include "kernels/kernels.h"

typedef float32x4_t vec;
typedef int32x4_t vec_int;
enum { LANES = 4, TILE_ROWS = 5, LOW_BIT_ROWS = 6 };

/* At most 20 sums, which leaves room for operands. */
#define TILE_PANELS(rows) ((rows) <= 2 ? 2 : 1)

static inline vec vec_splat(float value) {
    return vdupq_n_f32(value);
}

static inline vec vec_fma(vec left, vec right, vec addend) {
    return vfmaq_f32(addend, left, right);
}

/* Not FMAX or FMAXNM: neither gives its right operand whenever one is NaN. */
static inline vec vec_max(vec left, vec right) {
    return vbslq_f32(vcgtq_f32(left, right), left, right);
}

static inline vec vec_min(vec left, vec right) {
    return vbslq_f32(vcltq_f32(left, right), left, right);
}

static inline bool vec_any_at_least(vec values, float least) {
    return vmaxvq_u32(vcgeq_f32(values, vec_splat(least))) != 0;
}

/* The instruction picks bytes, so each lane's number becomes those of its four. */
static inline vec vec_permute(vec values, vec_int lanes) {
    return (vec)vqtbl1q_u8((uint8x16_t)values, (uint8x16_t)(lanes * 0x04040404 + 0x03020100));
}

static inline void vec_store_low_bytes(void *out, vec_int values) {
    const int16x4_t halves = vmovn_s32(values);
    const int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));
    memcpy(out, &bytes, LANES);
}

static inline void vec_store_f16(void *out, vec values) {
    vst1_u8(out, (uint8x8_t)vcvt_f16_f32(values));
}

static inline vec vec_load_f16(const void *values) {
    return vcvt_f32_f16((float16x4_t)vld1_u8(values));
}

static inline vec_int vec_widen_i8(const int8_t *values) {
    int32_t quad;
    memcpy(&quad, values, sizeof quad);
    return vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)vdup_n_s32(quad))));
}

static inline vec vec_load_bf16(const mlpc_bf16 *values) {
    return (vec)vshll_n_u16((uint16x4_t)vld1_u8((const uint8_t *)values), 16);
}

static inline vec_int vec_load_i8_pairs(const int8_t *values) {
    return (vec_int)vmovl_s8(vld1_s8(values));
}

static inline vec_int vec_splat_pair(int32_t pair) {
    return vdupq_n_s32(pair);
}

static inline vec_int vec_dot_i16(vec_int left, vec_int right, vec_int addend) {
    const int16x8_t first = (int16x8_t)left;
    const int16x8_t second = (int16x8_t)right;
    return addend + vpaddq_s32(vmull_s16(vget_low_s16(first), vget_low_s16(second)),
                               vmull_high_s16(first, second));
}

static inline vec vec_from_int(vec_int values) {
    return vcvtq_f32_s32(values);
}

/* The product of dotprod.c. */
void mlpc_neon_dotprod_multiply_low_bit(const mlpc_product *product);

#endif
