#include "kernels/choice.h"

#include <stdio.h>

#include "base/parallel.h"
#include "kernels/device.h"
#include "kernels/parity.h"

/* All stages of a process get the same answer, so that none is built on another device. */
static struct {
    bool is_known;
    bool is_told;
    mlpc_error failure;
    char name[256];
} verdict;

/* On a backend of its own, since matrices live as long as their backend. */
static mlpc_status check_device(mlpc_pool *pool, mlpc_error *error) {
    mlpc_parity parity = {.sizes = &mlpc_parity_small};
    MLPC_TRY(mlpc_cuda_backend_create(pool, &mlpc_kernels_reference, 1, &parity.device, error));
    snprintf(verdict.name, sizeof verdict.name, "%s", parity.device->name);
    MLPC_TRY(mlpc_cpu_backend_create(pool, &mlpc_kernels_reference, 1, &parity.host, error));
    MLPC_TRY(mlpc_parity_check(&parity, mlpc_engine_cases, error));
    return mlpc_parity_check(&parity, mlpc_fitting_cases, error);
}

mlpc_status mlpc_device_open(mlpc_pool *pool, mlpc_device_choice choice,
                             const mlpc_kernels *kernels, size_t threads,
                             const mlpc_progress *progress, mlpc_backend **device,
                             mlpc_error *error) {
    *device = NULL;
    if (choice == MLPC_DEVICE_CPU) {
        return MLPC_OK;
    }
    if (!verdict.is_known) {
        mlpc_pool scratch = {0};
        verdict.failure.status = check_device(&scratch, &verdict.failure);
        verdict.is_known = true;
        mlpc_pool_clear(&scratch);
    }
    const bool works = verdict.failure.status == MLPC_OK;
    MLPC_FAIL_IF(!works && choice == MLPC_DEVICE_CUDA, error, verdict.failure.status,
                 "--device cuda: %s%s", verdict.failure.message,
                 verdict.failure.status == MLPC_ERROR_MEMORY ? "" : "; --device cpu needs no GPU");
    if (choice == MLPC_DEVICE_AUTO && !verdict.is_told && progress != NULL) {
        mlpc_progress_note(progress, "using %s%s", works ? verdict.name : "the CPU: ",
                           works ? "" : verdict.failure.message);
        verdict.is_told = true;
    }
    return works
               ? mlpc_cuda_backend_create(pool, kernels, mlpc_thread_count(threads), device, error)
               : MLPC_OK;
}
