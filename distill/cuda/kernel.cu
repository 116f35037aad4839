#include "distill/cuda/kernel.h"

#include "kernels/cuda/device/block.cuh"

#define STEP HELPER
#define SHARE EACH_IN_BLOCK
#define SHARE_SUM(index, count, sum) EACH_IN_BLOCK(index, count)
#define SHARE_MAX SHARE_SUM
#define EACH_LINE EACH_IN_BLOCK
#define TOTAL block_sum
#define HIGHEST block_max
#define BARRIER __syncthreads
#define IS_LEADER (threadIdx.x == 0)
#define exponential expf

#include "distill/steps/all.h"

MLPC_KERNEL(mlpc_kernel_train) {
    run_group((const mlpc_step *)jobs.copy.from, blockIdx.x);
}
