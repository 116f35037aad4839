/* cuSOLVER, on LAPACK. It spoils whatever the real one may spoil. */
#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cusolverDn.h"
#include "stand_in.h"

enum { LARGEST_BATCH = 32000, HOST_WORKSPACE = 64 };

struct stand_in_solver {
    cudaStream_t stream;
};

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle) {
    MAY_FAIL(CUSOLVER_STATUS_EXECUTION_FAILED);
    *handle = stand_in_new(sizeof **handle);
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
    free(handle);
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
    MAY_FAIL(CUSOLVER_STATUS_EXECUTION_FAILED);
    handle->stream = stream;
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t *settings) {
    MAY_FAIL(CUSOLVER_STATUS_EXECUTION_FAILED);
    *settings = stand_in_new(1);
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroyParams(cusolverDnParams_t settings) {
    free(settings);
    return CUSOLVER_STATUS_SUCCESS;
}

static char letter_of(cublasFillMode_t fill) {
    return fill == CUBLAS_FILL_MODE_UPPER ? 'U' : 'L';
}

cusolverStatus_t cusolverDnSpotrfBatched(cusolverDnHandle_t handle, cublasFillMode_t fill, int n,
                                         float *matrices[], int lda, int *infos, int count) {
    MAY_FAIL(CUSOLVER_STATUS_EXECUTION_FAILED);
    REQUIRE(stand_in_is_ready(handle->stream) && count > 0 && count <= LARGEST_BATCH);
    REQUIRE(stand_in_holds(matrices, (size_t)count * sizeof *matrices) &&
            stand_in_holds(infos, (size_t)count * sizeof *infos));
    if ((size_t)count > stand_in_setting("STAND_IN_MOST_BATCH", SIZE_MAX)) {
        stand_in_count.refusals++;
        return CUSOLVER_STATUS_ALLOC_FAILED;
    }
    stand_in_open_memory();
    for (int item = 0; item < count; item++) {
        float *matrix = matrices[item];
        REQUIRE(stand_in_holds_matrix(matrix, n, n, lda, sizeof *matrix));
        infos[item] = LAPACKE_spotrf_work(LAPACK_COL_MAJOR, letter_of(fill), n, matrix, lda);
        for (long long far = 1; far < n; far++) {
            for (long long near = 0; near < far; near++) {
                matrix[fill == CUBLAS_FILL_MODE_UPPER ? near * lda + far : far * lda + near] = NAN;
            }
        }
    }
    stand_in_close_memory();
    return CUSOLVER_STATUS_SUCCESS;
}

/* With workspaces of the documented sizes: a query answers in a float, too coarse for 4,096. */
static int solve(float *matrix, float *values, int n, int lda, cublasFillMode_t fill) {
    const int float_count = 1 + 70 * n + 2 * n * n;
    const int integer_count = 3 + 5 * n;
    float *floats = stand_in_new((size_t)float_count * sizeof *floats);
    int *integers = stand_in_new((size_t)integer_count * sizeof *integers);
    const int info = LAPACKE_ssyevd_work(LAPACK_COL_MAJOR, 'V', letter_of(fill), n, matrix, lda,
                                         values, floats, float_count, integers, integer_count);
    free(floats);
    free(integers);
    return info;
}

/* NOLINTBEGIN(readability-function-size): the parameters are cuSOLVER's */

#define SPECTRA handle, settings, mode, fill, n, a_type, a, lda, w_type, w, compute

/* Returns the bytes of the device's workspace. */
static size_t check_spectra(STAND_IN_SPECTRA, int64_t count) {
    REQUIRE(stand_in_is_ready(handle->stream) && settings != NULL &&
            mode == CUSOLVER_EIG_MODE_VECTOR);
    REQUIRE(fill == CUBLAS_FILL_MODE_UPPER || fill == CUBLAS_FILL_MODE_LOWER);
    REQUIRE(a_type == CUDA_R_32F && w_type == CUDA_R_32F && compute == CUDA_R_32F);
    REQUIRE(count >= 1 && count <= LARGEST_BATCH && (count == 1 || n * lda * count <= INT32_MAX));
    REQUIRE(stand_in_holds_matrix(a, n, n * count, lda, sizeof(float)) &&
            stand_in_holds_matrix(w, n, count, n, sizeof(float)));
    return (size_t)(3 * n * n * count) * sizeof(float);
}

static cusolverStatus_t decompose(STAND_IN_SPECTRA, void *device, size_t device_bytes, void *host,
                                  size_t host_bytes, int *infos, int64_t count) {
    REQUIRE(device_bytes >= check_spectra(SPECTRA, count) && stand_in_holds(device, device_bytes));
    REQUIRE(host_bytes >= HOST_WORKSPACE && stand_in_holds(infos, (size_t)count * sizeof *infos));
    memset(host, STAND_IN_GARBAGE, host_bytes);
    stand_in_open_memory();
    memset(device, STAND_IN_GARBAGE, device_bytes);
    cusolverStatus_t status = CUSOLVER_STATUS_SUCCESS;
    for (int64_t item = 0; item < count; item++) {
        float *values = (float *)w + item * n;
        infos[item] = solve((float *)a + item * n * lda, values, (int)n, (int)lda, fill);
        const size_t fault =
            values[0] <= 1e-5F * values[n - 1] ? stand_in_setting("STAND_IN_SINGULAR", 0) : 0;
        if (fault > 0) {
            memset((float *)a + item * n * lda, STAND_IN_GARBAGE,
                   (size_t)(n * lda) * sizeof(float));
            memset(values, fault == 3 ? STAND_IN_GARBAGE : 0, (size_t)n * sizeof *values);
            infos[item] = fault == 2;
            status = fault == 1 ? CUSOLVER_STATUS_EXECUTION_FAILED : status;
        }
    }
    stand_in_close_memory();
    return status;
}

cusolverStatus_t cusolverDnXsyevd_bufferSize(STAND_IN_SPECTRA, size_t *device_bytes,
                                             size_t *host_bytes) {
    MAY_FAIL(CUSOLVER_STATUS_EXECUTION_FAILED);
    *device_bytes = check_spectra(SPECTRA, 1);
    *host_bytes = HOST_WORKSPACE;
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXsyevBatched_bufferSize(STAND_IN_SPECTRA, size_t *device_bytes,
                                                   size_t *host_bytes, int64_t count) {
    MAY_FAIL(CUSOLVER_STATUS_EXECUTION_FAILED);
    *device_bytes = check_spectra(SPECTRA, count);
    *host_bytes = HOST_WORKSPACE;
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXsyevd(STAND_IN_SPECTRA, void *device, size_t device_bytes, void *host,
                                  size_t host_bytes, int *info) {
    MAY_FAIL(CUSOLVER_STATUS_EXECUTION_FAILED);
    return decompose(SPECTRA, device, device_bytes, host, host_bytes, info, 1);
}

cusolverStatus_t cusolverDnXsyevBatched(STAND_IN_SPECTRA, void *device, size_t device_bytes,
                                        void *host, size_t host_bytes, int *infos, int64_t count) {
    MAY_FAIL(CUSOLVER_STATUS_EXECUTION_FAILED);
    return decompose(SPECTRA, device, device_bytes, host, host_bytes, infos, count);
}

/* NOLINTEND(readability-function-size) */
