/* Reads the rows and the state of grouped-query attention. */
#ifndef MLPC_KERNELS_CUDA_DEVICE_HEADS_CUH
#define MLPC_KERNELS_CUDA_DEVICE_HEADS_CUH

#include "kernels/cuda/device/block.cuh"

#define LARGEST_F16 65504.0F

HELPER size_t qkv_floats(const mlpc_cuda_heads *shape) {
    return (shape->heads + 2 * shape->kv_heads) * shape->size;
}

HELPER size_t token_values(const mlpc_cuda_heads *shape) {
    return 2 * shape->kv_heads * shape->size;
}

/* The query heads that share a head of keys. */
HELPER unsigned sharers(const mlpc_cuda_heads *shape) {
    return (unsigned)shape->heads / (unsigned)shape->kv_heads;
}

HELPER size_t first_seen(const mlpc_cuda_heads *shape, size_t position) {
    return shape->window > 0 && position >= shape->window ? position + 1 - shape->window : 0;
}

HELPER float state_value(const void *state, bool is_f16, size_t index) {
    return is_f16 ? widen_f16(((const uint16_t *)state)[index]) : ((const float *)state)[index];
}

HELPER void put_state_value(void *state, bool is_f16, size_t index, float value) {
    if (is_f16) {
        ((uint16_t *)state)[index] =
            round_to_f16(fabsf(value) > LARGEST_F16 ? copysignf(LARGEST_F16, value) : value);
    } else {
        ((float *)state)[index] = value;
    }
}

#endif
