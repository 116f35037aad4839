/* What --device comes to. */
#ifndef MLPC_KERNELS_CHOICE_H
#define MLPC_KERNELS_CHOICE_H

#include "base/progress.h"
#include "kernels/backend.h"

typedef enum mlpc_device_choice {
    MLPC_DEVICE_AUTO,
    MLPC_DEVICE_CPU,
    MLPC_DEVICE_CUDA
} mlpc_device_choice;

#define MLPC_DEVICE_FLAG(target)                                                                   \
    MLPC_FLAG(CHOICE, "--device", "auto|cpu|cuda", target,                                         \
              "where to compute (default auto: on a GPU, if there is one that works)")

/* Gives a GPU's backend that has agreed with the CPU, or NULL for the CPU. What `auto` came to is
 * told once in a process. Call it from one thread at a time. */
mlpc_status mlpc_device_open(mlpc_pool *pool, mlpc_device_choice choice,
                             const mlpc_kernels *kernels, size_t threads,
                             const mlpc_progress *progress, mlpc_backend **device,
                             mlpc_error *error);

#endif
