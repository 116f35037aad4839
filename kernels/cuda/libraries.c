/* Our own handles for cuBLAS and cuSOLVER, so that nobody else's math mode reaches them.
 *
 * Both are column-major, and so see each of our matrices transposed: a product's operands change
 * places, and our lower triangle is their upper one. Sizes are widths and blocks of rows, far below
 * 2^31. */
#include "kernels/cuda/gpu.h"

bool mlpc_gpu_use_blas(mlpc_gpu *gpu) {
    cublasHandle_t blas;
    if (gpu->blas == NULL && MLPC_CUBLAS(gpu, cublasCreate, &blas)) {
        gpu->blas = blas;
        (void)MLPC_CUBLAS(gpu, cublasSetStream, blas, gpu->stream);
        (void)MLPC_CUBLAS(gpu, cublasSetMathMode, blas,
                          CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    }
    return mlpc_gpu_flush(gpu);
}

bool mlpc_gpu_use_solver(mlpc_gpu *gpu) {
    cusolverDnHandle_t solver;
    cusolverDnParams_t settings;
    if (gpu->solver == NULL && MLPC_CUSOLVER(gpu, cusolverDnCreate, &solver)) {
        gpu->solver = solver;
        (void)MLPC_CUSOLVER(gpu, cusolverDnSetStream, solver, gpu->stream);
    }
    if (gpu->solver_settings == NULL && MLPC_CUSOLVER(gpu, cusolverDnCreateParams, &settings)) {
        gpu->solver_settings = settings;
    }
    return mlpc_gpu_flush(gpu);
}

static cublasOperation_t operation_of(mlpc_operand operand) {
    return operand.as == MLPC_TRANSPOSED ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/* The operands' values are of `type`. No setting can give a pedantic product TF32. */
static void gemm(mlpc_gpu *gpu, cudaDataType type, mlpc_operand out, mlpc_batch shape, float keep,
                 mlpc_operand left, mlpc_operand right, size_t depth) {
    const float one = 1;
    mlpc_gpu_use_blas(gpu);
    (void)MLPC_CUBLAS(
        gpu, cublasGemmStridedBatchedEx, gpu->blas, operation_of(right), operation_of(left),
        (int)shape.columns, (int)shape.rows, (int)depth, &one, right.values, type, (int)right.pitch,
        (long long)right.step, left.values, type, (int)left.pitch, (long long)left.step, &keep,
        (float *)out.values, CUDA_R_32F, (int)out.pitch, (long long)out.step, (int)shape.count,
        type == CUDA_R_32F ? CUBLAS_COMPUTE_32F_PEDANTIC : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

void mlpc_gpu_gemm(mlpc_gpu *gpu, mlpc_operand out, mlpc_batch shape, float keep, mlpc_operand left,
                   mlpc_operand right, size_t depth) {
    gemm(gpu, CUDA_R_32F, out, shape, keep, left, right, depth);
}

static mlpc_operand untyped(mlpc_bf16_operand of) {
    return (mlpc_operand){(const void *)of.values, of.as, of.pitch, of.step};
}

void mlpc_gpu_gemm_bf16(mlpc_gpu *gpu, mlpc_operand out, mlpc_batch shape, mlpc_bf16_operand left,
                        mlpc_bf16_operand right, size_t depth) {
    gemm(gpu, CUDA_R_16BF, out, shape, 0, untyped(left), untyped(right), depth);
}
