/* Reads the low-bit weights of mlpc_cuda_matrix. */
#ifndef MLPC_KERNELS_CUDA_DEVICE_LOW_BIT_CUH
#define MLPC_KERNELS_CUDA_DEVICE_LOW_BIT_CUH

#include "kernels/cuda/device/block.cuh"

/* One lane's part of a tile's group, with the steps of its two columns. */
typedef struct low_bit_run {
    uint32_t top[4];
    uint32_t planes[2];
    int32_t steps[2];
} low_bit_run;

/* `group` counts through all tiles. */
HELPER low_bit_run fetch_low_bits(const mlpc_cuda_matrix *matrix, size_t group) {
    const uint32_t *words = (const uint32_t *)matrix->values + group * matrix->bits * MLPC_WARP;
    const int8_t *steps = matrix->steps + group * MLPC_TILE + lane() / 4;
    const uint4 top = __ldcs((const uint4 *)words + lane());
    low_bit_run run = {{top.x, top.y, top.z, top.w}, {0, 0}, {steps[0], steps[MLPC_TILE / 2]}};
    UNROLLED
    for (unsigned plane = 0; plane < 2; plane++) {
        if (4 + plane < matrix->bits) {
            run.planes[plane] = __ldcs(words + (size_t)(4 + plane) * MLPC_WARP + lane());
        }
    }
    return run;
}

/* As four signed bytes. */
HELPER uint32_t quad_of(const low_bit_run *run, unsigned number) {
    return (run->top[number / 2] << (number % 2 * 4) & 0xf0f0f0f0U) |
           (run->planes[0] >> number & 0x01010101U) << 3 |
           (run->planes[1] >> number & 0x01010101U) << 2;
}

#endif
