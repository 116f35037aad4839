/* The element types of stored arrays, and conversions among the floating-point ones. */
#ifndef MLPC_BASE_DTYPE_H
#define MLPC_BASE_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef enum mlpc_dtype {
    MLPC_DTYPE_OTHER, /* one that we never read, such as BOOL or F8 */
    MLPC_BF16,
    MLPC_F16,
    MLPC_F32,
    MLPC_I8,
    MLPC_U8,
    MLPC_U16,
    MLPC_I32,
    MLPC_U32,
    MLPC_U64,
    MLPC_DTYPE_COUNT
} mlpc_dtype;

typedef struct mlpc_dtype_facts {
    const char *name;  /* as safetensors spells it */
    const char *numpy; /* as the npy format spells it; empty if NumPy has none */
    size_t size;
} mlpc_dtype_facts;

mlpc_dtype_facts mlpc_dtype_describe(mlpc_dtype dtype);

typedef uint16_t mlpc_bf16;

static inline float mlpc_bf16_widen(mlpc_bf16 value) {
    const uint32_t bits = (uint32_t)value << 16;
    float result;
    memcpy(&result, &bits, sizeof result);
    return result;
}

/* To the nearest, ties to even. A NaN stays one, though a carry would turn some into 0. */
static inline mlpc_bf16 mlpc_bf16_round(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    return (mlpc_bf16)((is_nan ? bits | 0x400000U : bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

/* `values` holds BF16, F16 or F32, at any alignment; these convert `count` of them from `first`. */
void mlpc_floats_widen(float *out, const void *values, mlpc_dtype dtype, size_t first,
                       size_t count);
void mlpc_floats_round(mlpc_bf16 *out, const void *values, mlpc_dtype dtype, size_t first,
                       size_t count);
/* To the nearest F16, ties to even. What lies beyond its range becomes its largest value. */
void mlpc_floats_round_f16(uint16_t *out, const float *values, size_t count);

/* The largest magnitude, or NaN if a value is. Inline, so that it takes its caller's vectors. */
static inline float mlpc_floats_magnitude(const float *values, size_t count) {
    int32_t largest = 0;
#pragma omp simd reduction(max : largest)
    for (size_t index = 0; index < count; index++) {
        const union {
            float value;
            int32_t bits;
        } next = {values[index]};
        largest = (next.bits & INT32_MAX) > largest ? next.bits & INT32_MAX : largest;
    }
    float result;
    memcpy(&result, &largest, sizeof result);
    return result;
}

/* The index of the first value that is NaN or beyond ±limit, or `count` if there is none. */
size_t mlpc_floats_find_beyond(const float *values, size_t count, float limit);

#endif
