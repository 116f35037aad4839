#include <stdlib.h>
#include <string.h>

#include "kernels/kernels.h"

const mlpc_kernels *mlpc_kernels_named(const char *name) {
#ifdef __x86_64__
    if (strcmp(name, "avx512") == 0 && __builtin_cpu_supports("avx512f")) {
        return &mlpc_kernels_avx512;
    }
    if (strcmp(name, "avx2") == 0 && __builtin_cpu_supports("avx2") &&
        __builtin_cpu_supports("fma")) {
        return &mlpc_kernels_avx2;
    }
#endif
    return strcmp(name, "scalar") == 0 ? &mlpc_kernels_reference : NULL;
}

static const mlpc_kernels *fastest(void) {
    const mlpc_kernels *kernels = mlpc_kernels_named("avx512");
    if (kernels == NULL) {
        kernels = mlpc_kernels_named("avx2");
    }
    return kernels != NULL ? kernels : &mlpc_kernels_reference;
}

mlpc_status mlpc_kernels_select(const mlpc_kernels **kernels, mlpc_error *error) {
    const char *forced = getenv("MLP_CACHE_ISA");
    *kernels = forced == NULL || forced[0] == '\0' ? fastest() : mlpc_kernels_named(forced);
    MLPC_FAIL_IF(*kernels == NULL, error, MLPC_ERROR_USAGE,
                 "MLP_CACHE_ISA=%s: the paths are scalar, avx2 and avx512, and this CPU runs those "
                 "up to %s; unset it or choose another",
                 forced, fastest()->name);
    return MLPC_OK;
}
