#include <stdio.h>

#include "base/parallel.h"
#include "base/progress.h"
#include "bench/gpu/check.h"
#include "distill/parity.h"
#include "kernels/device.h"
#include "runtime/parity.h"

static const mlpc_parity_sizes QWEN_9B = {
    .width = 4096,
    .mlp_width = 12288,
    .rows = 69,
    .context = 5000,
    .attention = {.heads = 16, .kv_heads = 4, .head_size = 256, .rotary_pairs = 32},
    .delta = {.key_heads = 16, .value_heads = 32, .key_size = 128, .value_size = 128, .taps = 4},
    .regions = 37,
    .rank = 128};

static const check_plan FULL = {.sizes = &QWEN_9B,
                                .layers = 32,
                                .vocabulary = 248320,
                                .prompt_tokens = 4096,
                                .decoded_tokens = 48,
                                .rounds = 5,
                                .table_regions = 1024,
                                .fit_rows = 300000,
                                .fit_budget = (size_t)1 << 30};
/* It has more layers than a token has patience. */
static const check_plan SMALL = {.sizes = &mlpc_parity_small,
                                 .layers = 10,
                                 .vocabulary = 50,
                                 .prompt_tokens = 70,
                                 .decoded_tokens = 1,
                                 .rounds = 1,
                                 .table_regions = 8,
                                 .fit_rows = 400};

static void report(const mlpc_parity_case *which, double difference) {
    printf("  %-36s %8.1e  (limit %.0e)%s\n", which->name, difference, which->limit,
           difference <= which->limit ? "" : "  DIFFERS");
}

static mlpc_status check_parity(mlpc_pool *pool, mlpc_backend *device, const check_plan *plan,
                                mlpc_error *error) {
    const mlpc_parity_case *const lists[] = {
        mlpc_row_cases,      mlpc_product_cases,       mlpc_mixer_cases,
        mlpc_fitting_cases,  mlpc_solver_cases,        mlpc_lookup_cases,
        mlpc_training_cases, mlpc_large_product_cases, mlpc_large_solver_cases};
    const size_t count = MLPC_COUNT(lists) - (plan == &FULL ? 0 : 2);
    mlpc_parity parity = {.device = device, .sizes = plan->sizes, .report = report};
    MLPC_TRY(mlpc_cpu_backend_create(pool, &mlpc_kernels_reference, 0, &parity.host, error));
    printf("%s against the reference kernels, at a width of %zu:\n", device->name,
           plan->sizes->width);
    mlpc_status status = MLPC_OK;
    for (size_t list = 0; list < count; list++) {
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

static mlpc_status time_all(check_plan plan, mlpc_error *error) {
    static const mlpc_weight_type TYPES[] = {MLPC_WEIGHTS_BF16, MLPC_WEIGHTS_INT8,
                                             MLPC_WEIGHTS_INT5};
    MLPC_TRY(run(time_fit, &plan, error));
    for (size_t index = 0; index < MLPC_COUNT(TYPES); index++) {
        plan.weights = TYPES[index];
        MLPC_TRY(run(time_decoding, &plan, error));
    }
    return MLPC_OK;
}

static mlpc_status check(char **flags, mlpc_error *error) {
    const check_plan *plan = &FULL;
    bool is_timed = true;
    for (; *flags != NULL; flags++) {
        plan = strcmp(*flags, "--small") == 0 ? &SMALL : plan;
        is_timed &= strcmp(*flags, "--parity") != 0;
        MLPC_FAIL_IF(
            strcmp(*flags, "--small") != 0 && strcmp(*flags, "--parity") != 0, error,
            MLPC_ERROR_USAGE,
            "%s: give --small for toy shapes in place of the 9B model's, or --parity for no "
            "timings",
            *flags);
    }
    MLPC_TRY(run(check_parity, &SMALL, error));
    MLPC_TRY(plan == &FULL ? run(check_parity, &FULL, error) : MLPC_OK);
    return is_timed ? time_all(*plan, error) : MLPC_OK;
}

int main(int argc, char **argv) {
    const double began = mlpc_seconds();
    mlpc_error error;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (check(argv + (argc > 0), &error) != MLPC_OK) {
        fprintf(stderr, "gpu-check: %s\n", error.message);
        return 1;
    }
    printf("Passed in %.0f s.\n", mlpc_seconds() - began);
    return 0;
}
