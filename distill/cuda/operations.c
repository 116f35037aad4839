/* Training's operations on a GPU. They are linked into the CUDA backend's library. */
#include "distill/operations.h"

#include "distill/cuda/kernel.h"
#include "kernels/cuda/gpu.h"

static void matmul(mlpc_backend *backend, mlpc_operand out, mlpc_batch shape, float keep,
                   mlpc_operand left, mlpc_operand right, size_t depth) {
    mlpc_gpu_gemm((mlpc_gpu *)backend, out, shape, keep, left, right, depth);
}

static void run(mlpc_backend *backend, const mlpc_step *step) {
    mlpc_gpu *gpu = (mlpc_gpu *)backend;
    mlpc_copy_job job = {0};
    mlpc_step *taped = mlpc_gpu_tape(gpu, sizeof *step, &job.from);
    if (taped != NULL) {
        *taped = *step;
        /* These take a chunk's rows one by one, so each column gets a thread. */
        const bool is_chunk =
            step->kind >= MLPC_STEP_CHUNK_INPUTS && step->kind <= MLPC_STEP_CHUNK_BACK;
        const size_t items = is_chunk ? 4 * step->width : step->width;
        MLPC_LAUNCH(gpu, mlpc_kernel_train, mlpc_grid_of_rows(step->groups, items), job);
    }
}

__attribute__((visibility("default")))
const mlpc_training_operations mlpc_cuda_training = {sizeof(mlpc_step), matmul, run};
