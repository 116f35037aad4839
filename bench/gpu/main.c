#include <stdio.h>

#include "base/parallel.h"
#include "base/progress.h"
#include "bench/gpu/check.h"
#include "kernels/device.h"
#include "runtime/parity.h"

static const mlpc_parity_sizes QWEN_9B = {
    .width = 4096,
    .mlp_width = 12288,
    .rows = 19,
    .attention = {.heads = 16, .kv_heads = 4, .head_size = 256, .rotary_pairs = 32},
    .delta = {.key_heads = 16, .value_heads = 32, .key_size = 128, .value_size = 128, .taps = 4},
    .regions = 37,
    .rank = 128};

static const check_plan FULL = {&QWEN_9B, 32, 248320, 256, 48, 5, 1024, 300000, (size_t)1 << 30};
static const check_plan SMALL = {&mlpc_parity_small, 4, 50, 10, 2, 1, 8, 400, 0};

static void report(const mlpc_parity_case *which, double difference) {
    printf("  %-32s %8.1e  (limit %.0e)%s\n", which->name, difference, which->limit,
           difference <= which->limit ? "" : "  DIFFERS");
}

static mlpc_status check_parity(mlpc_pool *pool, mlpc_backend *device, const check_plan *plan,
                                mlpc_error *error) {
    const mlpc_parity_case *const lists[] = {mlpc_engine_cases, mlpc_fitting_cases,
                                             mlpc_lookup_cases};
    mlpc_parity parity = {.device = device, .sizes = plan->sizes, .report = report};
    MLPC_TRY(mlpc_cpu_backend_create(pool, &mlpc_kernels_reference, 0, &parity.host, error));
    printf("%s against the reference kernels, at a width of %zu:\n", device->name,
           plan->sizes->width);
    mlpc_status status = MLPC_OK;
    for (size_t list = 0; list < MLPC_COUNT(lists); list++) {
        const mlpc_status own =
            mlpc_parity_check(&parity, lists[list], status == MLPC_OK ? error : NULL);
        status = status == MLPC_OK ? own : status;
    }
    return status;
}

/* On a backend of its own, so that each step has all of the GPU's memory. */
static mlpc_status run(check_step *step, const check_plan *plan, mlpc_error *error) {
    const mlpc_kernels *kernels;
    MLPC_TRY(mlpc_kernels_select(&kernels, error));
    mlpc_pool pool = {0};
    mlpc_backend *device;
    mlpc_status status =
        mlpc_cuda_backend_create(&pool, kernels, mlpc_thread_count(0), &device, error);
    status = status == MLPC_OK ? step(&pool, device, plan, error) : status;
    mlpc_pool_clear(&pool);
    return status;
}

static mlpc_status check(const char *mode, mlpc_error *error) {
    const bool parity_only = strcmp(mode, "--parity") == 0;
    const check_plan *plan = *mode == '\0' ? &FULL : &SMALL;
    MLPC_FAIL_IF(plan == &SMALL && !parity_only && strcmp(mode, "--small") != 0, error,
                 MLPC_ERROR_USAGE,
                 "give nothing for the 9B model's shapes, --small for toy ones, or --parity for "
                 "those without timings");
    MLPC_TRY(run(check_parity, &SMALL, error));
    MLPC_TRY(plan == &FULL ? run(check_parity, &FULL, error) : MLPC_OK);
    MLPC_TRY(parity_only ? MLPC_OK : run(time_fit, plan, error));
    return parity_only ? MLPC_OK : run(time_decoding, plan, error);
}

int main(int argc, char **argv) {
    const double began = mlpc_seconds();
    mlpc_error error;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (check(argc > 1 ? argv[1] : "", &error) != MLPC_OK) {
        fprintf(stderr, "gpu-check: %s\n", error.message);
        return 1;
    }
    printf("Passed in %.0f s.\n", mlpc_seconds() - began);
    return 0;
}
