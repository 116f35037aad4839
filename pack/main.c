#include "engine/workload.h"
#include "pack/pack.h"

static mlpc_status body(mlpc_command *command, mlpc_error *error) {
    mlpc_pack_options options = MLPC_PACK_DEFAULTS;
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXTS, "", "FIT", &options.fits,
                  "the folder that `fit` wrote, or several of different layers"),
        MLPC_FLAG(TEXT, "--layers", "LIST", &options.layers, "such as 2,4-29 (default: all)"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_pack_add_flags(command, &options);
    mlpc_add_model_flags(command, &options.model);
    mlpc_add_rerun_flags(command, &options.output, &options.rerun);
    mlpc_add_limit_flags(command);
    mlpc_add_dry_run_flag(command);
    MLPC_TRY(mlpc_command_parse(command, error));
    MLPC_TRY(mlpc_pack_settle(&options, error));
    options.threads = options.model.threads = command->threads;
    options.memory = options.model.memory = command->limits.memory;
    if (command->dry_run) {
        mlpc_forecast forecast;
        MLPC_TRY(mlpc_pack_forecast(&options, &forecast, error));
        mlpc_forecast_report(&forecast, command);
        return MLPC_OK;
    }
    mlpc_pack_result *result = MLPC_NEW(&command->pool, mlpc_pack_result, 1);
    MLPC_TRY(mlpc_pool_check(&command->pool, error));
    MLPC_TRY(mlpc_pack(&options, command->progress, result, error));
    mlpc_pack_report(result, true, command->report);
    mlpc_pack_report_shortfall(result, command);
    mlpc_pack_advise_on_sharing(options.output, command->report.text);
    return MLPC_OK;
}

int main(int argc, char **argv) {
    return mlpc_command_main("pack FIT... -o CACHE [flags]\n\n"
                             "Adds a table set to a cache: ranks under the byte budget, and a gate "
                             "for τ.",
                             argv + (argc > 0), body);
}
