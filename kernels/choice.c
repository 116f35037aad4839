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
} metrics;

/* On a backend of its own, since matrices live as long as their backend. */
static mlpc_status check_device(mlpc_pool *pool, mlpc_error *error) {
    mlpc_parity parity = {.sizes = &mlpc_parity_small};
    MLPC_TRY(mlpc_cuda_backend_create(pool, &mlpc_kernels_reference, 1, &parity.device, error));
    snprintf(metrics.name, sizeof metrics.name, "%s", parity.device->name);
    MLPC_TRY(mlpc_cpu_backend_create(pool, &mlpc_kernels_reference, 1, &parity.host, error));
    const mlpc_parity_case *const lists[] = {mlpc_row_cases, mlpc_product_cases, mlpc_mixer_cases,
                                             mlpc_fitting_cases, mlpc_solver_cases};
    for (size_t list = 0; list < MLPC_COUNT(lists); list++) {
        MLPC_TRY(mlpc_parity_check(&parity, lists[list], error));
    }
    return MLPC_OK;
}

mlpc_status mlpc_device_open(mlpc_pool *pool, mlpc_device_choice choice,
                             const mlpc_kernels *kernels, size_t threads,
                             const mlpc_progress *progress, mlpc_backend **device,
                             mlpc_error *error) {
    *device = NULL;
    if (choice == MLPC_DEVICE_CPU) {
        return MLPC_OK;
    }
    if (!metrics.is_known) {
        mlpc_pool scratch = {0};
        metrics.failure.status = check_device(&scratch, &metrics.failure);
        metrics.is_known = true;
        mlpc_pool_clear(&scratch);
    }
    const bool works = metrics.failure.status == MLPC_OK;
    MLPC_FAIL_IF(!works && choice == MLPC_DEVICE_CUDA, error, metrics.failure.status,
                 "--device cuda: %s%s", metrics.failure.message,
                 metrics.failure.status == MLPC_ERROR_MEMORY ? "" : "; --device cpu needs no GPU");
    if (choice == MLPC_DEVICE_AUTO && !metrics.is_told && progress != NULL) {
        mlpc_progress_note(progress, "using %s%s", works ? metrics.name : "the CPU: ",
                           works ? "" : metrics.failure.message);
        metrics.is_told = true;
    }
    return works
               ? mlpc_cuda_backend_create(pool, kernels, mlpc_thread_count(threads), device, error)
               : MLPC_OK;
}
