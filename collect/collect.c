#include "collect/collect.h"

#include "base/output.h"
#include "collect/row_times.h"

mlpc_status mlpc_collector_check_disk(const mlpc_collector *collector, mlpc_error *error) {
    const mlpc_collect_options *options = collector->options;
    return mlpc_allowance_check(mlpc_output_allowance(options->scratch, options->output),
                                mlpc_collector_capture_bytes(collector), "the capture",
                                "give a lower --max-rows or fewer --layers; `build` needs room for "
                                "only one layer",
                                error);
}

static mlpc_status find_standing(mlpc_collector *collector, const mlpc_output *output,
                                 mlpc_standing *standing, mlpc_error *error) {
    const mlpc_rerun rerun = collector->options->rerun;
    if (!mlpc_standing_is_open(output->occupied, rerun, standing)) {
        return MLPC_OK;
    }
    mlpc_capture *old = MLPC_NEW(collector->pool, mlpc_capture, 1);
    MLPC_TRY(mlpc_pool_check(collector->pool, error));
    mlpc_status status = mlpc_capture_open(collector->pool, output->path, old, error);
    status = status == MLPC_OK ? mlpc_capture_check_layers(old, error) : status;
    if (status == MLPC_OK && mlpc_digest_equal(&old->origin.job, &collector->origin.job) &&
        memcmp(&old->layers, &collector->layers, sizeof old->layers) == 0 &&
        old->shard.index == collector->shard.index && old->shard.count == collector->shard.count) {
        *standing = MLPC_RESULT_STANDS;
        collector->finished = old;
    }
    return mlpc_rerun_excuses(rerun, status);
}

mlpc_status mlpc_collector_open_journal(mlpc_pool *pool, mlpc_collector *collector,
                                        mlpc_output *output, bool fresh, mlpc_journal **journal,
                                        mlpc_error *error) {
    mlpc_standing standing = MLPC_NOTHING_STANDS;
    MLPC_TRY(fresh ? MLPC_OK : find_standing(collector, output, &standing, error));
    mlpc_hasher hasher = mlpc_hasher_begin_after(&collector->origin.job);
    MLPC_HASH_VALUE(&hasher, collector->layers);
    MLPC_HASH_VALUE(&hasher, collector->shard);
    mlpc_digest job;
    MLPC_TRY(mlpc_hasher_end(&hasher, &job, error));
    MLPC_TRY(mlpc_journal_open(pool, output, collector->options->rerun, standing, &job,
                               collector->progress, journal, error));
    collector->finished = *journal == NULL ? collector->finished : NULL;
    return MLPC_OK;
}

mlpc_status mlpc_collector_write(mlpc_pool *pool, mlpc_collector *collector, mlpc_output *output,
                                 mlpc_journal *journal, mlpc_error *error) {
    const mlpc_collect_options *options = collector->options;
    const size_t needed =
        mlpc_collector_capture_bytes(collector) + 2 * mlpc_collector_checkpoint_bytes(collector);
    const mlpc_pass pass = {
        .splits = MLPC_ALL_SPLITS,
        .folder = output->staging.text,
        .layers = collector->layers,
        .room = SIZE_MAX,
        .journal = journal,
        .saves = needed <= mlpc_output_allowance(options->scratch, options->output).bytes};
    mlpc_capture capture;
    MLPC_TRY(mlpc_collector_run(pool, collector, &pass, &capture, error));
    MLPC_TRY(mlpc_capture_write_index(&capture, error));
    return mlpc_output_commit(output, mlpc_capture_files, error);
}

mlpc_status mlpc_collect_claim(mlpc_pool *pool, const mlpc_collect_options *options,
                               mlpc_output **output, mlpc_error *error) {
    MLPC_TRY(
        mlpc_output_begin(pool, options->output, MLPC_CAPTURE_MARKER, "a capture", output, error));
    return mlpc_output_check_free(*output, mlpc_rerun_allows_finished(options->rerun), error);
}

static mlpc_status collect(mlpc_pool *pool, const mlpc_collect_options *options,
                           const mlpc_progress *progress, mlpc_collect_result *result,
                           mlpc_error *error) {
    mlpc_output *output;
    MLPC_TRY(mlpc_collect_claim(pool, options, &output, error));
    mlpc_collector collector;
    MLPC_TRY(mlpc_collector_open(pool, options, progress, &collector, error));
    mlpc_journal *journal;
    MLPC_TRY(mlpc_collector_open_journal(pool, &collector, output, false, &journal, error));
    if (journal != NULL) {
        MLPC_TRY(mlpc_collector_check_disk(&collector, error));
        MLPC_TRY(mlpc_collector_write(pool, &collector, output, journal, error));
    }
    mlpc_collector_summarise(&collector, result);
    return MLPC_OK;
}

mlpc_status mlpc_collect(const mlpc_collect_options *options, const mlpc_progress *progress,
                         mlpc_collect_result *result, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = collect(&pool, options, progress, result, error);
    mlpc_pool_clear(&pool);
    return status;
}

static mlpc_status predict(mlpc_pool *pool, const mlpc_collect_options *options,
                           const mlpc_progress *progress, mlpc_forecast *forecast, size_t *rows,
                           mlpc_error *error) {
    mlpc_collector collector;
    MLPC_TRY(mlpc_collector_open(pool, options, progress, &collector, error));
    MLPC_TRY(mlpc_collector_check_disk(&collector, error));
    mlpc_row_times times;
    MLPC_TRY(mlpc_row_times_measure(&collector, &times, error));
    *rows = mlpc_collector_rows(&collector, MLPC_ALL_SPLITS);
    *forecast = (mlpc_forecast){collector.peak_memory, mlpc_collector_capture_bytes(&collector),
                                mlpc_row_times_seconds(&collector, &times)};
    return MLPC_OK;
}

mlpc_status mlpc_collect_forecast(const mlpc_collect_options *options,
                                  const mlpc_progress *progress, mlpc_forecast *forecast,
                                  size_t *rows, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = predict(&pool, options, progress, forecast, rows, error);
    mlpc_pool_clear(&pool);
    return status;
}
