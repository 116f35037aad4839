/* What the kernels share: a thread's place, wide loads, and reductions in a fixed order.
 *
 * Device code keeps to what C11 and CUDA C++ have in common, so that the tests can compile it for
 * the host. Blocks are one-dimensional, and hold whole warps. */
#ifndef MLPC_KERNELS_CUDA_DEVICE_BLOCK_CUH
#define MLPC_KERNELS_CUDA_DEVICE_BLOCK_CUH

#include <math.h>
#include <stdalign.h>

#include "kernels/cuda/jobs.h"

#define HELPER static __device__ __forceinline__
#define ALL_LANES 0xffffffffU

#ifdef __CUDACC__
#define UNROLLED _Pragma("unroll")
#define UNROLLED_BY_FOUR _Pragma("unroll 4")
#define UNROLLED_BY_SIXTEEN _Pragma("unroll 16")
#include "kernels/cuda/device/ptx.cuh"
#else
#define UNROLLED
#define UNROLLED_BY_FOUR
#define UNROLLED_BY_SIXTEEN
#endif

/* The threads of a block, or of the grid, share out the indices below `count`. */
#define EACH_IN_BLOCK(index, count)                                                                \
    for (size_t index = threadIdx.x; (index) < (count); (index) += blockDim.x)
#define EACH_IN_GRID(index, count)                                                                 \
    for (size_t index = (size_t)blockIdx.x * blockDim.x + threadIdx.x; (index) < (count);          \
         (index) += (size_t)gridDim.x * blockDim.x)
#define EACH_IN_WARP(index, count)                                                                 \
    for (size_t index = lane(); (index) < (count); (index) += MLPC_WARP)

#define EACH_OF_WARPS(index, count)                                                                \
    for (size_t index = warp(); (index) < (count); (index) += warps())

extern __shared__ __align__(16) float mlpc_shared_floats[];

HELPER size_t lesser(size_t left, size_t right) {
    return left < right ? left : right;
}

HELPER size_t divided_up(size_t count, size_t unit) {
    return (count + unit - 1) / unit;
}

/* What the launch asked for, past the reductions' own. */
HELPER float *shared_floats(void) {
    return mlpc_shared_floats + MLPC_REDUCTION_FLOATS;
}

HELPER unsigned lane(void) {
    return threadIdx.x % MLPC_WARP;
}

HELPER unsigned warp(void) {
    return threadIdx.x / MLPC_WARP;
}

HELPER unsigned warps(void) {
    return blockDim.x / MLPC_WARP;
}

typedef struct quad {
    alignas(16) float at[4];
} quad;

/* values[first] to values[first + 3], with zeros from `count` on. `first` is a multiple of four. */
HELPER quad load_quad(const float *values, size_t first, size_t count) {
    if ((uintptr_t)values % sizeof(quad) == 0 && first + 4 <= count) {
        return *(const quad *)(values + first);
    }
    quad result;
    UNROLLED
    for (unsigned index = 0; index < 4; index++) {
        result.at[index] = first + index < count ? values[first + index] : 0;
    }
    return result;
}

/* In a plain loop each load waits for the one before it. So a thread takes AHEAD of its indices at
 * once, of which those past the end read the last value again. */
enum { AHEAD = 8 };

#define EACH_BATCH_IN_BLOCK(first, count)                                                          \
    for (size_t first = threadIdx.x; (first) < (count); (first) += (size_t)AHEAD * blockDim.x)
// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a variable
#define EACH_TURN(turn)                                                                            \
    UNROLLED                                                                                       \
    for (unsigned turn = 0; turn < AHEAD; turn++)
// NOLINTEND(bugprone-macro-parentheses)

HELPER size_t index_at(size_t first, unsigned turn) {
    return first + (size_t)turn * blockDim.x;
}

HELPER void load_batch(float *batch, const float *values, size_t first, size_t count) {
    EACH_TURN(turn) {
        batch[turn] = values[lesser(index_at(first, turn), count - 1)];
    }
}

HELPER float add_dot(float sum, quad left, quad right) {
    UNROLLED
    for (unsigned index = 0; index < 4; index++) {
        sum = fmaf(left.at[index], right.at[index], sum);
    }
    return sum;
}

/* A signed byte, by way of a float's mantissa, since conversions run at an eighth of the rate. */
HELPER float byte_of(uint32_t word, unsigned index) {
    return __uint_as_float(0x4b000000U | ((word ^ 0x80808080U) >> (8 * index) & 0xffU)) -
           (0x1p23F + 128);
}

HELPER uint16_t round_to_bf16(float value) {
    return (uint16_t)pack_bf16(value, 0);
}

HELPER float widen_bf16(uint32_t bits) {
    return __uint_as_float(bits << 16);
}

/* Every thread of the warp, or of the block, must call these, and all get the same result. */

HELPER float warp_sum(float value) {
    UNROLLED
    for (int distance = MLPC_WARP / 2; distance > 0; distance /= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    }
    return value;
}

HELPER float warp_max(float value) {
    UNROLLED
    for (int distance = MLPC_WARP / 2; distance > 0; distance /= 2) {
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

/* Gives each lane the value of the warp with its number, or `none`. */
HELPER float across_warps(float value, float none) {
    if (lane() == 0) {
        mlpc_shared_floats[warp()] = value;
    }
    __syncthreads(); /* all have written */
    value = lane() < warps() ? mlpc_shared_floats[lane()] : none;
    __syncthreads(); /* all have read */
    return value;
}

/* These four are barriers too. */

HELPER float block_sum(float value) {
    return warp_sum(across_warps(warp_sum(value), 0));
}

HELPER float block_max(float value) {
    return warp_max(across_warps(warp_max(value), -INFINITY));
}

/* The lowest index among the threads with the highest score. A float holds it up to 2^24. */
HELPER size_t block_argmax(float score, size_t index) {
    const float best = block_max(score);
    return (size_t)-block_max(score == best ? -(float)index : -INFINITY);
}

/* Whether this block is the last of `count` to come here, and so may read what the others wrote.
 * `arrivals` begins and ends as 0. */
HELPER bool arrives_last(unsigned *arrivals, size_t count) {
    bool is_last = count == 1;
    __syncthreads(); /* for other blocks: this one's writes are done */
    if (threadIdx.x == 0 && count > 1) {
        __threadfence();
        is_last = atomicInc(arrivals, (unsigned)count - 1) == count - 1;
        __threadfence();
    }
    return warp_max(across_warps(is_last ? 1.0F : 0.0F, 0)) != 0;
}

HELPER float inverse_rms(float squares, size_t count, double epsilon) {
    return 1 / sqrtf(squares / (float)count + (float)epsilon);
}

HELPER float sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

#endif
