/* bench: the speed of the original model, the cached one and --exact, on the user's own prompts. */
#include "cli/commands.h"
#include "report/bench/benchmark.h"
#include "runtime/run_plan.h"

enum { DEFAULT_DOCUMENTS = 48, DEFAULT_ROUNDS = 5 };

typedef struct bench_options {
    mlpc_run_options run;
    size_t rounds;
    mlpc_workload_options workload;
} bench_options;

static mlpc_status parse(mlpc_command *command, bench_options *options, mlpc_error *error) {
    mlpc_workload_options *workload = &options->workload;
    mlpc_add_run_flags(command, &options->run, &workload->model);
    mlpc_add_decoding_flags(command, &options->run, "also time exact drafting");
    const mlpc_flag flags[] = {
        MLPC_RANGE_FLAG(WHOLE, "--batch", "N", &workload->batch, 1, MLPC_BATCH_LOGITS,
                        "answer N documents at a time (default 1)"),
        MLPC_RANGE_FLAG(WHOLE, "--rounds", "N", &options->rounds, 1, MLPC_MAX_ROUNDS,
                        "cut the documents into N parts, for the spread (default 5)"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_workload_flags(command, workload);
    mlpc_add_sampling_flags(command, &workload->sampling);
    workload->batch = 1;
    mlpc_add_memory_flag(command);
    mlpc_add_dry_run_flag(command);
    MLPC_TRY(mlpc_command_parse(command, error));
    workload->model.memory = command->limits.memory;
    if (workload->source.limit == 0) {
        workload->source.limit = mlpc_round_up(DEFAULT_DOCUMENTS, workload->batch);
    }
    workload->model.threads = command->threads;
    workload->source.answers = MLPC_ANSWERS_GENERATE;
    workload->source.continue_raw = true;
    return MLPC_OK;
}

mlpc_status mlpc_bench_command(mlpc_command *command, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    bench_options options = {.rounds = DEFAULT_ROUNDS, .workload = MLPC_WORKLOAD_DEFAULTS};
    mlpc_benchmark *benchmark = MLPC_NEW(pool, mlpc_benchmark, 1);
    MLPC_TRY(parse(command, &options, error));
    MLPC_TRY(mlpc_pool_check(pool, error));
    benchmark->rounds = options.rounds;
    MLPC_TRY(mlpc_benchmark_open(pool, benchmark, &options.run, &options.workload,
                                 command->progress, error));
    mlpc_forecast forecast = {0};
    if (command->dry_run || command->limits.memory > 0) {
        MLPC_TRY(mlpc_benchmark_check_memory(benchmark, &forecast.memory, error));
    }
    if (command->dry_run) {
        MLPC_TRY(mlpc_benchmark_estimate(benchmark, &forecast.seconds, error));
        mlpc_forecast_report(&forecast, command);
        return MLPC_OK;
    }
    MLPC_TRY(mlpc_benchmark_run(benchmark, command->progress, error));
    mlpc_benchmark_report(benchmark, command->report);
    const mlpc_bench_variant *last = &benchmark->variants[benchmark->variant_count - 1];
    if (last->is_exact && last->same_answers < benchmark->prompts->count) {
        mlpc_command_fail_check(
            command, "--exact changed an answer, which is a fault in mlp-cache; please report it");
    }
    return MLPC_OK;
}
