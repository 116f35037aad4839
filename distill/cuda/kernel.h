#ifndef MLPC_DISTILL_CUDA_KERNEL_H
#define MLPC_DISTILL_CUDA_KERNEL_H

#include "kernels/cuda/jobs.h"

/* A block for each group of the mlpc_step that lies at copy.from. */
MLPC_KERNEL(mlpc_kernel_train);

#endif
