/* What nvcc gives a kernel, for a C compiler. It is included before each kernel's source. */
#ifndef MLPC_TESTS_STAND_IN_DEVICE_CODE_H
#define MLPC_TESTS_STAND_IN_DEVICE_CODE_H

#include <string.h>

#include "cuda_runtime_api.h"

extern dim3 threadIdx;
extern dim3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

/* A `place` is the call's file and line. */
void stand_in_barrier(const char *place);
float stand_in_shuffle(unsigned lanes, float value, int distance, const char *place);

#define STAND_IN_QUOTE(line) #line
#define STAND_IN_PLACE(line) __FILE__ ":" STAND_IN_QUOTE(line)

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's */
#define __device__
#define __shared__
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
