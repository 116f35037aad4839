/* build's options: the stages' flags, and a preset that may name several tables. */
#include <string.h>

#include "base/size.h"
#include "pipeline/build.h"

/* Every table is checked. With --table, only the one of that name is kept. */
static mlpc_status list_tables(mlpc_command *command, const char *path, const cJSON *list,
                               mlpc_flag_range pack_flags, mlpc_build *build, mlpc_error *error) {
    const mlpc_pack_options shared = build->pack;
    for (const cJSON *entry = list->child; entry != NULL; entry = entry->next) {
        MLPC_FAIL_IF(!cJSON_IsObject(entry), error, MLPC_ERROR_INPUT,
                     "%s: one of its \"tables\" is not an object of pack's flags", path);
        build->pack = shared;
        MLPC_TRY(mlpc_preset_apply(command, path, entry, pack_flags, error));
        MLPC_TRY(mlpc_pack_settle(&build->pack, error));
        mlpc_pack_options own = build->pack;
        own.table = cJSON_GetStringValue(mlpc_json_get(entry, "table"));
        const mlpc_path name = mlpc_pack_table_name(&own);
        for (size_t index = 0; index < build->table_count; index++) {
            MLPC_FAIL_IF(strcmp(name.text, mlpc_pack_table_name(&build->tables[index]).text) == 0,
                         error, MLPC_ERROR_INPUT,
                         "%s: has two tables named %s; give each its own \"table\"", path,
                         name.text);
        }
        if (shared.table == NULL || strcmp(shared.table, name.text) == 0) {
            build->tables[build->table_count++] = build->pack;
        }
    }
    MLPC_FAIL_IF(build->table_count == 0, error, MLPC_ERROR_USAGE,
                 "%s: has no table %s; choose one of its \"tables\", or leave out --table", path,
                 shared.table);
    return MLPC_OK;
}

mlpc_flag_range mlpc_build_add_stage_flags(mlpc_command *command, mlpc_build *build) {
    build->collect = (mlpc_collect_options)MLPC_COLLECT_DEFAULTS;
    build->fit = (mlpc_fit_options)MLPC_FIT_DEFAULTS;
    build->pack = (mlpc_pack_options)MLPC_PACK_DEFAULTS;
    build->verify = (mlpc_verify_options)MLPC_VERIFY_DEFAULTS;
    mlpc_collect_add_flags(command, &build->collect);
    mlpc_fit_add_flags(command, &build->fit);
    const size_t first = mlpc_command_flag_count(command);
    mlpc_pack_add_flags(command, &build->pack);
    return (mlpc_flag_range){first, mlpc_command_flag_count(command)};
}

mlpc_status mlpc_build_parse(mlpc_command *command, mlpc_build *build, mlpc_error *error) {
    const mlpc_flag_range pack_flags = mlpc_build_add_stage_flags(command, build);
    mlpc_verify_add_flags(command, &build->verify);
    const mlpc_flag_range stage_flags = {0, mlpc_command_flag_count(command)};
    const char *path = NULL;
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXT, "--config", "FILE", &path,
                  "a preset of these flags, which may name several tables"),
        MLPC_FLAG(TEXT, "--keep", "FOLDER", &build->keep,
                  "leave the capture and the fit in this folder"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_rerun_flags(command, &build->pack.output, &build->pack.rerun);
    mlpc_add_limit_flags(command);
    mlpc_add_dry_run_flag(command);
    MLPC_TRY(mlpc_command_parse(command, error));
    MLPC_FAIL_IF(build->pack.output == NULL, error, MLPC_ERROR_USAGE, "no output; give -o FOLDER");
    build->limits = command->limits;
    build->threads = command->threads;
    build->progress = command->progress;

    cJSON *preset = NULL;
    if (path != NULL) {
        /* A preset's revision belongs to its own model. */
        mlpc_model_options *model = &build->collect.workload.model;
        const mlpc_model_options given = *model;
        MLPC_TRY(mlpc_preset_read(command, path, &preset, error));
        MLPC_TRY(mlpc_preset_apply(command, path, preset, stage_flags, error));
        const char *own = cJSON_GetStringValue(mlpc_json_get(preset, "model"));
        if (given.name != NULL && own != NULL && strcmp(given.name, own) != 0) {
            model->revision = given.revision;
        }
    }
    const cJSON *list = mlpc_json_get(preset, MLPC_PRESET_TABLES);
    MLPC_FAIL_IF(
        list != NULL && (!cJSON_IsArray(list) || list->child == NULL), error, MLPC_ERROR_INPUT,
        "%s: its \"tables\" is not a list of tables; give one or more, or leave it out", path);
    build->tables =
        MLPC_NEW(&command->pool, mlpc_pack_options, (size_t)cJSON_GetArraySize(list) + 1);
    MLPC_TRY(mlpc_pool_check(&command->pool, error));
    if (list != NULL) {
        return list_tables(command, path, list, pack_flags, build, error);
    }
    build->tables[build->table_count++] = build->pack;
    return mlpc_pack_settle(build->tables, error);
}
