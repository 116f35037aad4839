/* The part of cuSOLVER that the backend calls. */
#ifndef MLPC_TESTS_STAND_IN_CUSOLVER_DN_H
#define MLPC_TESTS_STAND_IN_CUSOLVER_DN_H

#include <stdint.h>

#include "cublas_v2.h"

typedef enum {
    CUSOLVER_STATUS_SUCCESS = 0,
    CUSOLVER_STATUS_ALLOC_FAILED = 2,
    CUSOLVER_STATUS_EXECUTION_FAILED = 6,
} cusolverStatus_t;
typedef enum { CUSOLVER_EIG_MODE_VECTOR = 1 } cusolverEigMode_t;

typedef struct stand_in_solver *cusolverDnHandle_t;
typedef struct stand_in_settings *cusolverDnParams_t;

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle);
cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle);
cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream);
cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t *settings);
cusolverStatus_t cusolverDnDestroyParams(cusolverDnParams_t settings);

cusolverStatus_t cusolverDnSpotrfBatched(cusolverDnHandle_t handle, cublasFillMode_t fill, int n,
                                         float *matrices[], int lda, int *infos, int count);

/* What the four calls for eigenvectors begin with. */
#define STAND_IN_SPECTRA                                                                           \
    cusolverDnHandle_t handle, cusolverDnParams_t settings, cusolverEigMode_t mode,                \
        cublasFillMode_t fill, int64_t n, cudaDataType a_type, void *a, int64_t lda,               \
        cudaDataType w_type, void *w, cudaDataType compute

cusolverStatus_t cusolverDnXsyevd_bufferSize(STAND_IN_SPECTRA, size_t *device_bytes,
                                             size_t *host_bytes);
cusolverStatus_t cusolverDnXsyevBatched_bufferSize(STAND_IN_SPECTRA, size_t *device_bytes,
                                                   size_t *host_bytes, int64_t count);
cusolverStatus_t cusolverDnXsyevd(STAND_IN_SPECTRA, void *device, size_t device_bytes, void *host,
                                  size_t host_bytes, int *info);
cusolverStatus_t cusolverDnXsyevBatched(STAND_IN_SPECTRA, void *device, size_t device_bytes,
                                        void *host, size_t host_bytes, int *infos, int64_t count);

#endif
