#include "base/dtype.h"

#include <math.h>

#include "base/size.h"

enum { BLOCK = 256 };

mlpc_dtype_facts mlpc_dtype_describe(mlpc_dtype dtype) {
    static const mlpc_dtype_facts facts[MLPC_DTYPE_COUNT] = {
        [MLPC_DTYPE_OTHER] = {"an unsupported type", "", 0},
        [MLPC_BF16] = {"BF16", "", 2},
        [MLPC_F16] = {"F16", "<f2", 2},
        [MLPC_F32] = {"F32", "<f4", 4},
        [MLPC_I8] = {"I8", "|i1", 1},
        [MLPC_U8] = {"U8", "|u1", 1},
        [MLPC_U16] = {"U16", "<u2", 2},
        [MLPC_I32] = {"I32", "<i4", 4},
        [MLPC_U32] = {"U32", "<u4", 4},
        [MLPC_U64] = {"U64", "<u8", 8},
    };
    return facts[dtype];
}

static uint16_t load_half(const char *bytes, size_t index) {
    uint16_t bits;
    memcpy(&bits, bytes + index * sizeof bits, sizeof bits);
    return bits;
}

/* Moving the bits into place leaves the exponent biased by 15, not 127; one multiplication mends
 * that, for subnormal values too. */
static float widen_f16(uint16_t half) {
    const uint32_t magnitude = (uint32_t)(half & 0x7fffU) << 13;
    const uint32_t special = (half & 0x7c00U) == 0x7c00U ? 0x7f800000U : 0;
    const uint32_t bits = (uint32_t)(half & 0x8000U) << 16 | magnitude | special;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value * 0x1p112F;
}

void mlpc_floats_widen(float *out, const void *values, mlpc_dtype dtype, size_t first,
                       size_t count) {
    const char *bytes = (const char *)values + first * mlpc_dtype_describe(dtype).size;
    if (dtype == MLPC_F32) {
        memcpy(out, bytes, count * sizeof *out);
        return;
    }
    if (dtype == MLPC_BF16) {
#pragma omp simd
        for (size_t index = 0; index < count; index++) {
            out[index] = mlpc_bf16_widen(load_half(bytes, index));
        }
        return;
    }
#pragma omp simd
    for (size_t index = 0; index < count; index++) {
        out[index] = widen_f16(load_half(bytes, index));
    }
}

void mlpc_floats_round(mlpc_bf16 *out, const void *values, mlpc_dtype dtype, size_t first,
                       size_t count) {
    if (dtype == MLPC_BF16) {
        memcpy(out, (const char *)values + first * sizeof *out, count * sizeof *out);
        return;
    }
    for (size_t done = 0; done < count; done += BLOCK) {
        float wide[BLOCK];
        const size_t size = mlpc_min(BLOCK, count - done);
        mlpc_floats_widen(wide, values, dtype, first + done, size);
#pragma omp simd
        for (size_t index = 0; index < size; index++) {
            out[done + index] = mlpc_bf16_round(wide[index]);
        }
    }
}

/* A sum with 0.5 is rounded to F16's subnormal steps, and has their number in its low bits. */
void mlpc_floats_round_f16(uint16_t *out, const float *values, size_t count) {
#pragma omp simd
    for (size_t index = 0; index < count; index++) {
        const union {
            float value;
            int32_t bits;
        } whole = {values[index]}, tiny = {fabsf(values[index]) + 0.5F};
        const int32_t magnitude = whole.bits & INT32_MAX;
        const int32_t normal = (magnitude - (112 << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
        const int32_t finite = magnitude < 113 << 23 ? tiny.bits - (126 << 23)
                               : normal < 0x7bff     ? normal
                                                     : 0x7bff;
        out[index] =
            (uint16_t)((magnitude > 0x7f800000 ? 0x7e00 : finite) | (whole.bits < 0 ? 0x8000 : 0));
    }
}

size_t mlpc_floats_find_beyond(const float *values, size_t count, float limit) {
    /* The usual answer is "none", which a loop with no exit finds several times faster. */
    int any = 0;
#pragma omp simd reduction(| : any)
    for (size_t index = 0; index < count; index++) {
        any |= !(fabsf(values[index]) <= limit);
    }
    size_t index = any ? 0 : count;
    while (index < count && fabsf(values[index]) <= limit) {
        index++;
    }
    return index;
}
