#include "collect/collect.h"

static mlpc_status body(mlpc_command *command, mlpc_error *error) {
    mlpc_collect_options options = {.workload = MLPC_WORKLOAD_DEFAULTS};
    mlpc_collect_add_flags(command, &options);
    mlpc_add_output_flags(command, &options.output, &options.force);
    MLPC_TRY(mlpc_command_parse(command, error));
    options.workload.model.threads = command->threads;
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
