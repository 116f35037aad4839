/* The ways of running a model that `bench` compares. */
#include "report/bench/benchmark.h"

static mlpc_status enter(mlpc_pool *pool, mlpc_benchmark *benchmark, const char *name,
                         const mlpc_run_plan *plan, mlpc_generation generation,
                         const mlpc_progress *progress, mlpc_error *error) {
    mlpc_bench_variant *variant = &benchmark->variants[benchmark->variant_count];
    mlpc_table *table;
    MLPC_TRY(mlpc_run_plan_table(pool, plan, &table, error));
    MLPC_TRY(table != NULL ? mlpc_table_warm(table, error) : MLPC_OK);
    MLPC_TRY(mlpc_run_plan_proposer(pool, plan, generation.model, progress, &variant->drafts,
                                    &generation.proposer, error));
    benchmark->table_bytes += table != NULL ? mlpc_table_payload_bytes(table) : 0;
    variant->is_exact = plan->options.is_exact;
    variant->plan = mlpc_run_plan_in_use(plan, generation.model);
    return mlpc_benchmark_enter(
        pool, benchmark, name, &generation,
        (mlpc_attach_options){table, NULL, mlpc_run_lookup_mode(&plan->options)},
        generation.proposer, error);
}

mlpc_status mlpc_benchmark_open(mlpc_pool *pool, mlpc_benchmark *benchmark,
                                const mlpc_run_options *run, const mlpc_workload_options *workload,
                                const mlpc_progress *progress, mlpc_error *error) {
    mlpc_run_plan *cached = MLPC_NEW(pool, mlpc_run_plan, 1);
    mlpc_run_plan *exact = MLPC_NEW(pool, mlpc_run_plan, 1);
    mlpc_workload *opened = MLPC_NEW(pool, mlpc_workload, 1);
    mlpc_model *original = MLPC_NEW(pool, mlpc_model, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    /* With --exact, --draft-from is about its drafts. */
    mlpc_run_options own = *run;
    own.is_exact = false;
    own.draft_source = run->is_exact ? 0 : run->draft_source;
    MLPC_TRY(mlpc_run_plan_open(pool, &own, &workload->model, cached, error));
    mlpc_workload_options first = *workload;
    first.model = cached->original;
    if (run->is_exact) {
        own = (mlpc_run_options){run->cache, run->table, .is_exact = true,
                                 .draft_source = run->draft_source};
        MLPC_TRY(mlpc_run_plan_open(pool, &own, &cached->original, exact, error));
        first.model = exact->model;
    }
    MLPC_TRY(mlpc_workload_open(pool, &first, cached->origin, progress, opened, error));
    /* --exact differs from the original in its shortlist alone, so they share their weights. */
    *original = *opened->model;
    original->shortlist.estimate = NULL;
    benchmark->model = original;
    benchmark->prompts = &opened->prompts;
    benchmark->batch = workload->batch;
    mlpc_generation plain = opened->generation;
    plain.model = original;
    MLPC_TRY(run->is_exact ? mlpc_session_create(pool, original, &plain.session, error) : MLPC_OK);
    MLPC_TRY(enter(pool, benchmark, "original", &(mlpc_run_plan){0}, plain, progress, error));

    mlpc_generation variant;
    MLPC_TRY(mlpc_run_plan_variant(pool, cached, &plain, &variant, error));
    if (run->cache != NULL || variant.model != original || cached->uses_drafts) {
        MLPC_TRY(enter(pool, benchmark, "cached", cached, variant, progress, error));
    }
    return run->is_exact
               ? enter(pool, benchmark, "exact", exact, opened->generation, progress, error)
               : MLPC_OK;
}
