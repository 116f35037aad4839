/* Finds the CUDA backend, which is a library of its own, so that one binary runs everywhere. */
#ifndef MLPC_KERNELS_DEVICE_H
#define MLPC_KERNELS_DEVICE_H

#include "kernels/backend.h"

/* The library's entry. */
typedef struct mlpc_device_library {
    const char *version;
    size_t backend_bytes; /* tells builds of one version apart */
    mlpc_status (*create)(mlpc_pool *pool, const mlpc_kernels *kernels, int threads,
                          mlpc_backend **backend, mlpc_error *error);
} mlpc_device_library;

extern const mlpc_device_library mlpc_cuda_library;

/* A backend on the calling thread's current GPU, which nothing has checked yet. `pool` owns it, and
 * must stay at its address and outlast all that is allocated through it. The error gives the cause.
 */
mlpc_status mlpc_cuda_backend_create(mlpc_pool *pool, const mlpc_kernels *kernels, int threads,
                                     mlpc_backend **backend, mlpc_error *error);

/* Another symbol of the library, for what lies outside inference; or NULL. */
const void *mlpc_cuda_symbol(const char *name);

#endif
