#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "kernels/kernels.h"

enum { MAX_TABLES = 5 };

/* The tables that this CPU runs. Each needs all that the one before it does. */
static size_t list_runnable(const mlpc_kernels **tables) {
    size_t count = 0;
    tables[count++] = &mlpc_kernels_reference;
#ifdef __x86_64__
    const struct {
        const mlpc_kernels *table;
        bool runs;
    } wider[] = {
        {&mlpc_kernels_avx2, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")},
        {&mlpc_kernels_avx512,
         __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw")},
        {&mlpc_kernels_avx512_vnni, __builtin_cpu_supports("avx512vnni") != 0},
        {&mlpc_kernels_avx512_bf16, __builtin_cpu_supports("avx512bf16") != 0},
    };
    for (size_t index = 0; index < MLPC_COUNT(wider) && wider[index].runs; index++) {
        tables[count++] = wider[index].table;
    }
#elif defined(__aarch64__)
    tables[count++] = &mlpc_kernels_neon;
    if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) {
        tables[count++] = &mlpc_kernels_neon_dotprod;
    }
#endif
    return count;
}

const mlpc_kernels *mlpc_kernels_named(const char *name) {
    const mlpc_kernels *tables[MAX_TABLES];
    const size_t count = list_runnable(tables);
    for (size_t index = 0; index < count; index++) {
        if (strcmp(tables[index]->name, name) == 0) {
            return tables[index];
        }
    }
    return NULL;
}

static const mlpc_kernels *fastest(void) {
    const mlpc_kernels *tables[MAX_TABLES];
    const mlpc_kernels *widest = tables[list_runnable(tables) - 1];
#ifdef __x86_64__
    /* Only AMD's BF16 product outruns two FMAs, so elsewhere its rounding would buy nothing. */
    if (widest == &mlpc_kernels_avx512_bf16 && !__builtin_cpu_is("amd")) {
        return &mlpc_kernels_avx512_vnni;
    }
#endif
    return widest;
}

mlpc_status mlpc_kernels_select(const mlpc_kernels **kernels, mlpc_error *error) {
    const char *forced = getenv("MLP_CACHE_ISA");
    *kernels = forced == NULL || forced[0] == '\0' ? fastest() : mlpc_kernels_named(forced);
    if (*kernels != NULL) {
        return MLPC_OK;
    }
    mlpc_error_set(error, MLPC_ERROR_USAGE,
                   "MLP_CACHE_ISA=%s: is not a path that this CPU runs; unset it or choose from",
                   forced);
    const mlpc_kernels *tables[MAX_TABLES];
    const size_t count = list_runnable(tables);
    for (size_t index = 0; index < count; index++) {
        mlpc_error_append(error, "%s %s", index > 0 ? "," : "", tables[index]->name);
    }
    return MLPC_ERROR_USAGE;
}
