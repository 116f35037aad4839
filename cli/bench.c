/* bench: the speed of the original model, the cached one and --exact, on the user's own prompts. */
#include "cli/commands.h"
#include "report/bench/benchmark.h"
#include "runtime/cache_setup.h"

enum { DEFAULT_DOCUMENTS = 48, DEFAULT_ROUNDS = 5 };

typedef struct bench_options {
    mlpc_cache_setup setup; /* without --exact, since the table is timed beside the drafts */
    mlpc_exact_options exact;
    size_t rounds;
    mlpc_workload_options workload;
} bench_options;

static mlpc_status parse(mlpc_command *command, bench_options *options, mlpc_error *error) {
    mlpc_workload_options *workload = &options->workload;
    mlpc_cache_setup *setup = &options->setup;
    mlpc_add_table_flags(command, &setup->cache, &setup->table_name, &setup->layers);
    mlpc_exact_add_flags(command, &options->exact, "also time exact drafting");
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
    MLPC_TRY(mlpc_command_parse(command, error));
    MLPC_TRY(mlpc_exact_check(&options->exact, error));
    if (workload->source.limit == 0) {
        workload->source.limit = mlpc_round_up(DEFAULT_DOCUMENTS, workload->batch);
    }
    workload->model.threads = command->threads;
    workload->source.answers = MLPC_ANSWERS_GENERATE;
    workload->source.continue_raw = true;
    return mlpc_cache_setup_open(command, setup, error);
}

static mlpc_status enter_exact(mlpc_command *command, const bench_options *options,
                               mlpc_benchmark *benchmark, const mlpc_generation *generation,
                               const mlpc_table *table, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    mlpc_proposer *proposer = MLPC_NEW(pool, mlpc_proposer, 1);
    mlpc_draft_options sources;
    MLPC_TRY(mlpc_exact_open(command, &options->exact, options->setup.cache,
                             table != NULL ? &table->config : NULL, &sources, error));
    MLPC_TRY(mlpc_ngram_proposer_create(pool, generation->model, sources, &benchmark->drafts,
                                        proposer, error));
    return mlpc_benchmark_enter(pool, benchmark, "exact", generation, NULL, proposer, error);
}

mlpc_status mlpc_bench_command(mlpc_command *command, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    bench_options options = {.rounds = DEFAULT_ROUNDS, .workload = MLPC_WORKLOAD_DEFAULTS};
    mlpc_benchmark *benchmark = MLPC_NEW(pool, mlpc_benchmark, 1);
    mlpc_workload *workload = MLPC_NEW(pool, mlpc_workload, 1);
    MLPC_TRY(parse(command, &options, error));
    mlpc_table *table = options.setup.table;
    MLPC_TRY(mlpc_workload_open(pool, &options.workload, options.setup.origin, command->progress,
                                workload, error));
    benchmark->model = workload->model;
    benchmark->prompts = &workload->prompts;
    benchmark->batch = options.workload.batch;
    benchmark->rounds = options.rounds;
    MLPC_TRY(mlpc_benchmark_enter(pool, benchmark, "original", &workload->generation, NULL, NULL,
                                  error));
    if (table != NULL) {
        MLPC_TRY(mlpc_table_warm(table, error));
        MLPC_TRY(mlpc_benchmark_enter(pool, benchmark, "cached", &workload->generation, table, NULL,
                                      error));
    }
    if (options.exact.is_on) {
        MLPC_TRY(enter_exact(command, &options, benchmark, &workload->generation, table, error));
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
