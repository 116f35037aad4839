/* What nvcc gives a kernel, for a C compiler. It is included before each kernel's source. */
#ifndef MLPC_TESTS_STAND_IN_DEVICE_CODE_H
#define MLPC_TESTS_STAND_IN_DEVICE_CODE_H

#include <string.h>

#include "base/dtype.h"
#include "cuda_runtime_api.h"

extern dim3 threadIdx;
extern dim3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

/* A `place` is the call's file and line. */
void stand_in_barrier(const char *place);
float stand_in_shuffle(unsigned lanes, float value, int distance, const char *place);
void stand_in_mma_bf16(float *sums, const uint32_t *a, const uint32_t *b, const char *place);
void stand_in_mma_int8(int32_t *sums, const uint32_t *a, const uint32_t *b, const char *place);

typedef struct uint2 {
    _Alignas(8) unsigned x;
    unsigned y;
} uint2;

typedef struct uint4 {
    _Alignas(16) unsigned x;
    unsigned y;
    unsigned z;
    unsigned w;
} uint4;

/* Blocks run one after another. */
static inline unsigned atomicInc(unsigned *counter, unsigned limit) {
    const unsigned old = *counter;
    *counter = old >= limit ? 0 : old + 1;
    return old;
}

/* These and the two products stand for kernels/cuda/device/ptx.cuh. */

static inline unsigned recomputed(unsigned value) {
    return value;
}

static inline uint32_t pack_bf16(float low, float high) {
    return mlpc_bf16_round(low) | (uint32_t)mlpc_bf16_round(high) << 16;
}

static inline uint16_t round_to_f16(float value) {
    uint16_t half;
    mlpc_floats_round_f16(&half, &value, 1);
    return half;
}

static inline float widen_f16(uint16_t half) {
    float value;
    mlpc_floats_widen(&value, &half, MLPC_F16, 0, 1);
    return value;
}

#define mma_bf16(sums, a, b) stand_in_mma_bf16(sums, a, b, STAND_IN_PLACE(__LINE__))
#define mma_int8(sums, a, b) stand_in_mma_int8(sums, a, b, STAND_IN_PLACE(__LINE__))

#define STAND_IN_QUOTE(line) #line
#define STAND_IN_PLACE(line) __FILE__ ":" STAND_IN_QUOTE(line)

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's */
#define __device__
#define __shared__
#define __align__(bytes) _Alignas(bytes)
#define __ldcs(address) (*(address))
#define __threadfence() (void)0
#define __forceinline__ inline
#define __syncthreads() stand_in_barrier(STAND_IN_PLACE(__LINE__))
#define __shfl_xor_sync(lanes, value, distance)                                                    \
    stand_in_shuffle(lanes, value, distance, STAND_IN_PLACE(__LINE__))

static inline float __uint_as_float(unsigned bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline unsigned __float_as_uint(float value) {
    unsigned bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}
/* NOLINTEND(bugprone-reserved-identifier) */

#endif
