#include "verify/verify.h"
#include "base/parallel.h"
#include "verify/steps.h"

static mlpc_status check_usage(const mlpc_verify_options *options, bool compares,
                               mlpc_error *error) {
    MLPC_FAIL_IF(options->run.cache == NULL, error, MLPC_ERROR_USAGE,
                 "no cache; give --cache FOLDER");
    MLPC_FAIL_IF(compares && options->replay.count > 0, error, MLPC_ERROR_USAGE,
                 "--replay and -f are two different measurements; give one");
    MLPC_FAIL_IF(!compares && !isnan(options->max_kl), error, MLPC_ERROR_USAGE,
                 "--max-kl needs documents to measure on; give -f FILE");
    MLPC_FAIL_IF(!compares && options->replay.count == 0 &&
                     (!isnan(options->min_hit_rate) || !isnan(options->max_violation_rate) ||
                      options->baseline != NULL),
                 error, MLPC_ERROR_USAGE,
                 "a gate needs a measurement; give -f FILE or --replay CAPTURE");
    return mlpc_prompt_source_check(&options->workload.source, error);
}

static void note_sizes(const mlpc_table *table, bool by_layer, mlpc_verify_result *result) {
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (table->layers[layer] != NULL) {
            result->layers.has[layer] = by_layer;
            result->layer_bytes[layer] = mlpc_manifest_bytes(&table->layers[layer]->manifest);
            result->table_bytes += result->layer_bytes[layer];
        }
    }
}

/* A gate with nothing measured fails: it cannot vouch for the table. */
static void apply_gate(const char *flag, double limit, bool is_minimum, const char *figure,
                       double value, mlpc_verify_result *result) {
    if (isnan(limit) || (is_minimum ? value >= limit : value <= limit)) {
        return;
    }
    mlpc_error failure;
    if (isnan(value)) {
        mlpc_error_set(&failure, MLPC_OK, "%s %g: nothing was measured for %s", flag, limit,
                       figure);
    } else {
        mlpc_error_set(&failure, MLPC_OK, "%s %g: %s is %.4g", flag, limit, figure, value);
    }
    mlpc_verify_add_failure(result, &failure);
}

void mlpc_verify_apply_gates(const mlpc_verify_options *options, mlpc_verify_result *result) {
    const mlpc_counts total = mlpc_tally_total(&result->tally);
    apply_gate("--min-hit-rate", options->min_hit_rate, true, "hit_rate.combined",
               mlpc_hit_rate(total), result);
    apply_gate("--max-violation-rate", options->max_violation_rate, false, "violation_rate",
               mlpc_violation_rate(total), result);
    apply_gate("--max-kl", options->max_kl, false, "kl", result->comparison.kl, result);
    if (options->baseline != NULL) {
        mlpc_baseline_check(options, result);
    }
}

static mlpc_status compare(mlpc_pool *pool, const mlpc_verify_options *options,
                           const mlpc_table *table, const mlpc_progress *progress,
                           mlpc_verify_result *result, mlpc_error *error) {
    mlpc_key_set seen;
    MLPC_TRY(mlpc_built_keys(pool, options->run.cache, table->config.name, MLPC_SPLIT_COUNT, &seen,
                             error));
    mlpc_run_plan *plan = MLPC_NEW(pool, mlpc_run_plan, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_run_plan_open(pool, &options->run, &options->workload.model, plan, error));
    mlpc_workload_options original = options->workload;
    original.model = plan->original;
    mlpc_workload workload;
    MLPC_TRY(mlpc_workload_open(pool, &original, plan->origin, progress, &workload, error));
    mlpc_generation variant;
    workload.generation.progress = progress;
    MLPC_TRY(mlpc_run_plan_variant(pool, plan, &workload.generation, &variant, error));
    result->plan = mlpc_run_plan_in_use(plan, variant.model);
    return mlpc_compare(pool, plan->uses_predictors ? table : NULL, &workload, variant, &seen,
                        progress, result, error);
}

static mlpc_status measure(mlpc_pool *pool, const mlpc_verify_options *options,
                           const mlpc_table *table, const mlpc_progress *progress,
                           mlpc_verify_result *result, mlpc_error *error) {
    const mlpc_origin *origin = &table->config.origin;
    mlpc_model_options named = options->workload.model;
    named.weights = MLPC_WEIGHTS_BF16;
    if (result->compares) {
        return compare(pool, options, table, progress, result, error);
    }
    if (named.name != NULL || named.revision != NULL) {
        mlpc_pool own = {0};
        mlpc_model *model;
        const mlpc_status status =
            mlpc_workload_load_model(&own, &named, origin, progress, &model, error);
        mlpc_pool_clear(&own);
        MLPC_TRY(status);
    }
    const mlpc_layers all = mlpc_layers_first(origin->layer_count);
    for (size_t index = 0; index < options->replay.count; index++) {
        mlpc_capture capture;
        MLPC_TRY(mlpc_capture_open(pool, options->replay.items[index], &capture, error));
        MLPC_TRY(mlpc_verify_replay(options, &capture, &all, progress, result, error));
    }
    return MLPC_OK;
}

static mlpc_status verify(mlpc_pool *pool, const mlpc_verify_options *options,
                          const mlpc_progress *progress, mlpc_verify_result *result,
                          mlpc_error *error) {
    const mlpc_kernels *kernels; /* a wrong MLP_CACHE_ISA is no fault of the cache */
    MLPC_TRY(mlpc_kernels_select(&kernels, error));
    MLPC_TRY(check_usage(options, result->compares, error));
    if (options->baseline != NULL) {
        MLPC_TRY(mlpc_baseline_read(options->baseline, result->compares, &result->baseline, error));
    }
    MLPC_TRY(mlpc_check_cache(pool, options->run.cache,
                              mlpc_thread_count(options->workload.model.threads), progress, result,
                              error));
    if (result->failure_count > 0) {
        return MLPC_OK;
    }
    const char *wanted = options->run.table;
    mlpc_names tables = {&wanted, 1};
    if (wanted == NULL && !result->compares && options->replay.count == 0) {
        MLPC_TRY(mlpc_cache_list(pool, options->run.cache, &tables, error));
    }
    for (size_t index = 0; index < tables.count; index++) {
        mlpc_table *table;
        MLPC_TRY(mlpc_table_open_in(pool, options->run.cache, tables.items[index],
                                    options->run.layers, &table, error));
        note_sizes(table, tables.count == 1, result);
        MLPC_TRY(measure(pool, options, table, progress, result, error));
    }
    mlpc_verify_apply_gates(options, result);
    return MLPC_OK;
}

mlpc_status mlpc_verify(const mlpc_verify_options *options, const mlpc_progress *progress,
                        mlpc_verify_result *result, mlpc_error *error) {
    memset(result, 0, sizeof *result);
    result->compares =
        options->workload.source.files.count > 0 || options->workload.source.question != NULL;
    result->comparison = (mlpc_comparison){.kl = NAN,
                                           .kl_standard_error = NAN,
                                           .top1_agreement = NAN,
                                           .same_answer_rate = NAN,
                                           .perplexity_ratio = NAN};
    mlpc_pool pool = {0};
    const mlpc_status status = verify(&pool, options, progress, result, error);
    mlpc_pool_clear(&pool);
    return status;
}

mlpc_status mlpc_verify_files(const mlpc_verify_options *options, const mlpc_progress *progress,
                              mlpc_verify_result *result, mlpc_error *error) {
    mlpc_verify_options files = MLPC_VERIFY_DEFAULTS;
    files.run.cache = options->run.cache;
    files.run.table = options->run.table;
    files.workload.model.threads = options->workload.model.threads;
    return mlpc_verify(&files, progress, result, error);
}
