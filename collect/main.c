#include "collect/collect.h"

static mlpc_status dry_run(mlpc_command *command, const mlpc_collect_options *options,
                           mlpc_error *error) {
    mlpc_forecast forecast;
    size_t rows;
    MLPC_TRY(mlpc_collect_forecast(options, command->progress, &forecast, &rows, error));
    mlpc_collect_report_bound(rows, command->report);
    mlpc_forecast_report(&forecast, command);
    return MLPC_OK;
}

static mlpc_status body(mlpc_command *command, mlpc_error *error) {
    mlpc_collect_options options = MLPC_COLLECT_DEFAULTS;
    mlpc_collect_add_flags(command, &options);
    const char *shard;
    mlpc_add_shard_flag(command, &shard);
    mlpc_add_rerun_flags(command, &options.output, &options.rerun);
    mlpc_add_limit_flags(command);
    mlpc_add_dry_run_flag(command);
    MLPC_TRY(mlpc_command_parse(command, error));
    MLPC_TRY(mlpc_shard_parse(shard, &options.shard, error));
    options.workload.model.threads = command->threads;
    options.workload.model.memory = command->limits.memory;
    options.scratch = command->limits.scratch;
    if (command->dry_run) {
        return dry_run(command, &options, error);
    }
    mlpc_collect_result result;
    MLPC_TRY(mlpc_collect(&options, command->progress, &result, error));
    mlpc_collect_report(&result, command->report);
    return MLPC_OK;
}

int main(int argc, char **argv) {
    return mlpc_command_main("collect -f FILE -o CAPTURE [flags]\n\n"
                             "Runs the model on your documents and stores each MLP's inputs and "
                             "outputs.",
                             argv + (argc > 0), body);
}
