/* build: the four stages in one go. */
#include "pipeline/build.h"

#include "base/size.h"
#include "cli/commands.h"

static mlpc_status dry_run(mlpc_command *command, mlpc_build *build, mlpc_error *error) {
    mlpc_build_size size;
    MLPC_TRY(mlpc_build_forecast(&command->pool, build, &size, error));
    const mlpc_report report = command->report;
    mlpc_collect_report_bound(size.shape.capture_rows, report);
    mlpc_json_put_bool(report.json, "in_groups", size.in_groups);
    mlpc_json_put_size(report.json, "table_bytes", size.table_bytes);
    mlpc_buffer_format(report.text, "Table: at most %s, besides the disk for working files\n",
                       mlpc_size_format(size.table_bytes).text);
    mlpc_forecast_report(&size.forecast, command);
    return MLPC_OK;
}

static mlpc_report section(const mlpc_command *command, cJSON *parent, const char *stage) {
    return (mlpc_report){mlpc_json_put_object(parent, stage), command->report.text};
}

/* The first table's sections stand beside those of the earlier stages. */
static bool report_table(void *context, const mlpc_build *build) {
    mlpc_command *command = context;
    cJSON *others = cJSON_GetObjectItemCaseSensitive(command->report.json, "other_tables");
    cJSON *parent = build->current == 0 ? command->report.json : mlpc_json_put_object(others, NULL);
    if (build->current == 0 && build->has_collected) {
        mlpc_collect_result collected;
        mlpc_collector_summarise(&build->collector, &collected);
        mlpc_collect_report(&collected, section(command, parent, "collect"));
        mlpc_fit_report(&build->fitted, section(command, parent, "fit"));
    }
    mlpc_pack_report_shortfall(&build->packed, command);
    mlpc_pack_report(&build->packed, false, section(command, parent, "pack"));
    if (build->current == 0) {
        mlpc_pack_advise_on_sharing(build->tables->output, command->report.text);
    }
    mlpc_buffer_format(command->report.text, "On the held-out rows, each layer alone:\n");
    mlpc_verify_report(&build->verified, false, command, section(command, parent, "verify"));
    return !command->check_failed;
}

mlpc_status mlpc_build_command(mlpc_command *command, mlpc_error *error) {
    mlpc_build *build = MLPC_NEW(&command->pool, mlpc_build, 1);
    MLPC_TRY(mlpc_pool_check(&command->pool, error));
    MLPC_TRY(mlpc_build_parse(command, build, error));
    if (command->dry_run) {
        return dry_run(command, build, error);
    }
    mlpc_json_put_array(command->report.json, "other_tables");
    MLPC_TRY(mlpc_build_run(&command->pool, build, report_table, command, error));
    mlpc_json_put_bool(command->report.json, "ok", !command->check_failed);
    return MLPC_OK;
}
