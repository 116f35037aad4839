#include "verify/verify.h"

static mlpc_status body(mlpc_command *command, mlpc_error *error) {
    mlpc_verify_options options = MLPC_VERIFY_DEFAULTS;
    options.workload.sampling = MLPC_SAMPLING_NOT_GIVEN;
    mlpc_add_run_flags(command, &options.run, &options.workload.model);
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXTS, "--replay", "CAPTURE", &options.replay,
                  "look up this capture's held-out rows; needs no model; repeatable"),
        MLPC_RANGE_FLAG(NUMBER, "--max-kl", "X", &options.max_kl, 0, 1e6,
                        "fail if the mean KL divergence is higher"),
        MLPC_FLAG(TEXT, "--baseline", "FILE.json", &options.baseline,
                  "fail if a layer is worse than in this output of verify --json"),
        MLPC_RANGE_FLAG(NUMBER, "--hit-tolerance", "RATE", &options.hit_tolerance, 0, 1,
                        "how far below the baseline's a hit rate may be (default 0.02)"),
        MLPC_RANGE_FLAG(NUMBER, "--violation-tolerance", "RATE", &options.violation_tolerance, 0, 1,
                        "how far above it a violation rate may be (default 0.02)"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_verify_add_flags(command, &options);
    mlpc_add_workload_flags(command, &options.workload);
    mlpc_add_sampling_flags(command, &options.workload.sampling);
    mlpc_add_batch_flags(command, &options.workload);
    mlpc_add_limit_flags(command);
    MLPC_TRY(mlpc_command_parse(command, error));
    options.workload.model.threads = command->threads;
    options.workload.model.memory = command->limits.memory;
    mlpc_verify_result *result = MLPC_NEW(&command->pool, mlpc_verify_result, 1);
    MLPC_TRY(mlpc_pool_check(&command->pool, error));
    MLPC_TRY(mlpc_verify(&options, command->progress, result, error));
    mlpc_verify_report(result, true, command, command->report);
    return MLPC_OK;
}

int main(int argc, char **argv) {
    return mlpc_command_main(
        "verify --cache CACHE [--replay CAPTURE | -f FILE] [flags]\n\n"
        "Checks every file of a cache. With --replay it also measures hits and "
        "violations\non recorded rows; with -f, the whole cached model against "
        "the original.",
        argv + (argc > 0), body);
}
