/* download: adds one table set of a hub repository to a cache. */
#include "pipeline/download.h"

#include <stdlib.h>

#include "base/size.h"
#include "cli/commands.h"

static mlpc_status parse(mlpc_command *command, mlpc_table_download *work, mlpc_error *error) {
    mlpc_mirror *mirror = &work->mirror;
    *mirror = (mlpc_mirror){.repository = getenv("MLP_CACHE_REPO"), .revision = "main"};
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXT, "--repo", "OWNER/NAME", &mirror->repository,
                  "the hub repository (default: $MLP_CACHE_REPO)"),
        MLPC_FLAG(TEXT, "--revision", "REVISION", &mirror->revision,
                  "its branch, tag or commit (default main)"),
        MLPC_FLAG(BYTES, "--budget", "SIZE", &work->budget,
                  "take the table set that was packed with this budget; 1 means 1 GiB"),
        MLPC_FLAG(TEXT, "--table", "NAME", &work->table,
                  "take the table set of this name (default: the only one)"),
        MLPC_FLAG(SWITCH, "--resume", NULL, &work->resume,
                  "succeed if the cache has this very table already"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_output_flags(command, &work->output, &work->force);
    MLPC_TRY(mlpc_command_parse(command, error));
    work->pool = &command->pool;
    work->threads = command->threads;
    mirror->progress = command->progress;
    MLPC_FAIL_IF(mirror->repository == NULL || mirror->repository[0] == '\0', error,
                 MLPC_ERROR_USAGE, "no repository; give --repo OWNER/NAME, or set MLP_CACHE_REPO");
    /* The value is not repeated, since it may be a URL with a token in it. */
    MLPC_FAIL_IF(!mlpc_hub_is_repository(mirror->repository), error, MLPC_ERROR_USAGE,
                 "--repo is not a hub name; give it in the form OWNER/NAME");
    MLPC_FAIL_IF(!mlpc_hub_is_relative(mirror->revision), error, MLPC_ERROR_USAGE,
                 "--revision %.200s: give a branch, a tag or a commit", mirror->revision);
    return MLPC_OK;
}

static void report(const mlpc_table_download *work, mlpc_report report) {
    const mlpc_mirror *mirror = &work->mirror;
    mlpc_json_put_string(report.json, "repo", mirror->repository);
    mlpc_json_put_string(report.json, "revision", mirror->revision);
    mlpc_json_put_string(report.json, "table", work->config.name);
    mlpc_json_put_size(report.json, "table_bytes", work->table_bytes);
    mlpc_json_put_size(report.json, "fetched_bytes", mirror->fetched_bytes);
    mlpc_json_put_bool(report.json, "has_drafts", work->config.has_drafts);
    mlpc_buffer_format(report.text, "%s now holds %s of %s at %s, %s drafts; %s were fetched.\n",
                       work->output, work->config.name, mirror->repository, mirror->revision,
                       work->config.has_drafts ? "with its" : "without",
                       mlpc_size_format(mirror->fetched_bytes).text);
}

mlpc_status mlpc_download_command(mlpc_command *command, mlpc_error *error) {
    mlpc_table_download *work = MLPC_NEW(&command->pool, mlpc_table_download, 1);
    MLPC_TRY(mlpc_pool_check(&command->pool, error));
    MLPC_TRY(parse(command, work, error));
    MLPC_TRY(mlpc_download_table(work, error));
    report(work, command->report);
    return MLPC_OK;
}
