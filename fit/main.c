#include "fit/fit.h"
#include "kernels/choice.h"

static mlpc_status body(mlpc_command *command, mlpc_error *error) {
    mlpc_fit_options options = MLPC_FIT_DEFAULTS;
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXTS, "", "CAPTURE...", &options.captures, "the folders that `collect` wrote"),
        MLPC_FLAG(TEXT, "--layers", "LIST", &options.layers, "such as 2,4-29 (default: all)"),
        MLPC_RANGE_FLAG(WHOLE, "--max-rows", "N", &options.max_rows, 1, UINT32_MAX,
                        "the most rows to fit and tune each layer on (default: all)"),
        MLPC_FLAG(BYTES, "--budget", "SIZE", &options.budget,
                  "suit the regions and the rank to this budget for each layer (default: any)"),
        MLPC_DEVICE_FLAG(&options.device),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_fit_add_flags(command, &options);
    mlpc_add_seed_flag(command, &options.seed);
    mlpc_add_rerun_flags(command, &options.output, &options.rerun);
    mlpc_add_limit_flags(command);
    mlpc_add_dry_run_flag(command);
    MLPC_TRY(mlpc_command_parse(command, error));
    options.threads = command->threads;
    options.limits = command->limits;
    options.device_memory = command->limits.memory;
    if (command->dry_run) {
        mlpc_forecast forecast;
        MLPC_TRY(mlpc_fit_forecast(&options, &forecast, error));
        mlpc_forecast_report(&forecast, command);
        return MLPC_OK;
    }
    mlpc_fit_outline result;
    MLPC_TRY(mlpc_fit_capture(&options, command->progress, &result, error));
    mlpc_fit_report(&result, command->report);
    return MLPC_OK;
}

int main(int argc, char **argv) {
    return mlpc_command_main("fit CAPTURE... -o FIT [flags]\n\n"
                             "Fits each layer's router and predictors. One fit serves every τ and "
                             "budget.",
                             argv + (argc > 0), body);
}
