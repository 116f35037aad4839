#include "collect/collect.h"

#include "base/output.h"
#include "collect/pace.h"

mlpc_status mlpc_collector_check_disk(const mlpc_collector *collector, mlpc_error *error) {
    const mlpc_collect_options *options = collector->options;
    return mlpc_allowance_check(mlpc_disk_allowance(options->scratch, options->output, 0),
                                mlpc_collector_capture_bytes(collector), "the capture",
                                "give a lower --max-rows or fewer --layers; `build` needs room for "
                                "only one layer",
                                error);
}

mlpc_status mlpc_collector_write(mlpc_pool *pool, mlpc_collector *collector, mlpc_output *output,
                                 mlpc_error *error) {
    const mlpc_pass pass = {.splits = MLPC_ALL_SPLITS,
                            .folder = output->staging.text,
                            .layers = collector->layers,
                            .room = SIZE_MAX};
    mlpc_capture capture;
    MLPC_TRY(mlpc_collector_run(pool, collector, &pass, &capture, error));
    MLPC_TRY(mlpc_capture_write_index(&capture, error));
    return mlpc_output_commit(output, mlpc_capture_files, error);
}

mlpc_status mlpc_collect_claim(mlpc_pool *pool, const mlpc_collect_options *options,
                               mlpc_output **output, mlpc_error *error) {
    MLPC_TRY(
        mlpc_output_begin(pool, options->output, MLPC_CAPTURE_MARKER, "a capture", output, error));
    return mlpc_output_check_free(*output, options->force, error);
}

static mlpc_status collect(mlpc_pool *pool, const mlpc_collect_options *options,
                           const mlpc_progress *progress, mlpc_collect_result *result,
                           mlpc_error *error) {
    mlpc_output *output;
    MLPC_TRY(mlpc_collect_claim(pool, options, &output, error));
    mlpc_collector collector;
    MLPC_TRY(mlpc_collector_open(pool, options, progress, &collector, error));
    MLPC_TRY(mlpc_collector_check_disk(&collector, error));
    MLPC_TRY(mlpc_collector_write(pool, &collector, output, error));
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
    mlpc_pace pace;
    MLPC_TRY(mlpc_pace_measure(&collector, &pace, error));
    *rows = mlpc_collector_rows(&collector, MLPC_ALL_SPLITS);
    *forecast = (mlpc_forecast){collector.peak_memory, mlpc_collector_capture_bytes(&collector),
                                mlpc_pace_seconds(&collector, &pace)};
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
