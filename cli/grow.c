/* grow: a table that keeps up with its traffic. */
#include "pipeline/grow.h"

#include <stdlib.h>

#include "cli/commands.h"

static void report_trial(mlpc_report report, const char *key, const mlpc_grow_trial *trial,
                         bool counts_drafts) {
    cJSON *object = mlpc_json_put_object(report.json, key);
    mlpc_json_put_number(object, "coverage", trial->coverage);
    mlpc_json_put_number(object, "kl", trial->kl);
    mlpc_buffer_format(report.text, "  the %s table %s %s, at a KL of %.2g\n", key,
                       counts_drafts ? "drafts" : "hits on", mlpc_percent(trial->coverage).text,
                       trial->kl);
}

mlpc_status mlpc_grow_command(mlpc_command *command, mlpc_error *error) {
    mlpc_grow_options *options = MLPC_NEW(&command->pool, mlpc_grow_options, 1);
    MLPC_TRY(mlpc_pool_check(&command->pool, error));
    MLPC_TRY(mlpc_grow_parse(command, options, error));
    options->api_key = getenv("MLP_CACHE_API_KEY");
    mlpc_grow_result result;
    MLPC_TRY(mlpc_grow(&command->pool, options, &result, error));
    const mlpc_report report = command->report;
    mlpc_json_put_bool(report.json, "replaced", result.outcome == MLPC_GROW_REPLACED);
    cJSON *documents = mlpc_json_put_object(report.json, "documents");
    mlpc_json_put_size(documents, "kept", result.kept);
    mlpc_json_put_size(documents, "added", result.added);
    mlpc_json_put_size(documents, "recent", result.recent);
    if (result.outcome == MLPC_GROW_UNNEEDED) {
        mlpc_buffer_format(report.text,
                           "Nothing to add: too few documents are new, or the table knows them.\n");
        return MLPC_OK;
    }
    mlpc_buffer_format(report.text,
                       "Added %zu documents to %zu. On %zu recent ones that neither has seen:\n",
                       result.added, result.kept, result.recent);
    report_trial(report, "old", &result.before, result.counts_drafts);
    report_trial(report, "new", &result.after, result.counts_drafts);
    if (result.outcome == MLPC_GROW_REPLACED) {
        mlpc_buffer_format(report.text, "The new table is in use, and the old one is in %s\n",
                           result.spare.text);
    } else {
        mlpc_command_fail_check(
            command,
            mlpc_path_format("the old table stays, since the new one %s; it is in %s",
                             result.outcome == MLPC_GROW_PAST_KL ? "passes the limit on the KL"
                                                                 : "is no better",
                             result.spare.text)
                .text);
    }
    return MLPC_OK;
}
