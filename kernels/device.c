#include "kernels/device.h"

#include <dlfcn.h>
#include <stdlib.h>

#define LIBRARY "libmlpcache-cuda.so"

/* Nothing is ever closed, since CUDA does not survive being unloaded. */
static mlpc_status open_library(const char **path, void **library, mlpc_error *error) {
    *path = getenv("MLP_CACHE_CUDA_LIBRARY");
    if (*path == NULL || **path == '\0') {
        /* Asked first, since the backend brings a gigabyte of libraries with it. */
        MLPC_FAIL_IF(dlopen("libcuda.so.1", RTLD_LAZY) == NULL, error, MLPC_ERROR_DEVICE,
                     "no NVIDIA driver is installed");
        *path = LIBRARY;
    }
    *library = dlopen(*path, RTLD_NOW);
    MLPC_FAIL_IF(*library == NULL, error, MLPC_ERROR_DEVICE,
                 "the CUDA backend does not load (%s); `make` builds it where it finds nvcc",
                 dlerror());
    return MLPC_OK;
}

mlpc_status mlpc_cuda_backend_create(mlpc_pool *pool, const mlpc_kernels *kernels, int threads,
                                     mlpc_backend **backend, mlpc_error *error) {
    const char *path;
    void *library;
    MLPC_TRY(open_library(&path, &library, error));
    const mlpc_device_library *found = dlsym(library, "mlpc_cuda_library");
    MLPC_FAIL_IF(found == NULL || strcmp(found->version, MLPC_VERSION) != 0 ||
                     found->backend_bytes != sizeof(mlpc_backend),
                 error, MLPC_ERROR_DEVICE,
                 "%s is not the CUDA backend of this release (" MLPC_VERSION "); build it again",
                 path);
    return found->create(pool, kernels, threads, backend, error);
}

const void *mlpc_cuda_symbol(const char *name) {
    const char *path;
    void *library;
    return open_library(&path, &library, NULL) == MLPC_OK ? dlsym(library, name) : NULL;
}
