/* Turns the statuses of CUDA and its libraries into ours. */
#include <stdarg.h>
#include <stdio.h>

#include "kernels/cuda/gpu.h"

bool mlpc_gpu_fail(mlpc_gpu *gpu, mlpc_status status, const char *format, ...) {
    if (mlpc_gpu_is_well(gpu)) {
        char cause[256];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(cause, sizeof cause, format, arguments);
        va_end(arguments);
        mlpc_error_set(&gpu->failure, status, "%s: %s", gpu->name, cause);
    }
    return false;
}

static bool fail_call(mlpc_gpu *gpu, bool lacks_memory, const char *call, const char *cause) {
    return lacks_memory
               ? mlpc_gpu_fail(gpu, MLPC_ERROR_MEMORY, "%s: " MLPC_DEVICE_MEMORY_MESSAGE, call)
               : mlpc_gpu_fail(gpu, MLPC_ERROR_DEVICE, "%s failed: %s", call, cause);
}

bool mlpc_gpu_check(mlpc_gpu *gpu, cudaError_t status, const char *call) {
    if (status == cudaSuccess) {
        return true;
    }
    cudaGetLastError(); /* so that others in this process do not find it */
    return fail_call(gpu, status == cudaErrorMemoryAllocation, call, cudaGetErrorString(status));
}

bool mlpc_gpu_check_blas(mlpc_gpu *gpu, cublasStatus_t status, const char *call) {
    return status == CUBLAS_STATUS_SUCCESS || fail_call(gpu, status == CUBLAS_STATUS_ALLOC_FAILED,
                                                        call, cublasGetStatusString(status));
}

bool mlpc_gpu_check_solver(mlpc_gpu *gpu, cusolverStatus_t status, const char *call) {
    char cause[32];
    snprintf(cause, sizeof cause, "status %d", (int)status);
    return status == CUSOLVER_STATUS_SUCCESS ||
           fail_call(gpu, status == CUSOLVER_STATUS_ALLOC_FAILED, call, cause);
}
