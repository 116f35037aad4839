#include "runtime/exact.h"

enum { FROM_ALL, FROM_TABLE, FROM_TEXT };

void mlpc_exact_add_flags(mlpc_command *command, mlpc_exact_options *options, const char *help) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(SWITCH, "--exact", NULL, &options->is_on, help),
        MLPC_FLAG(CHOICE, "--draft-from", "all|table|text", &options->source,
                  "for --exact: the cache's n-grams, the text so far, or both (default)"),
    };
    MLPC_ADD_FLAGS(command, flags);
}

mlpc_status mlpc_exact_check(const mlpc_exact_options *options, mlpc_error *error) {
    MLPC_FAIL_IF(!options->is_on && options->source != FROM_ALL, error, MLPC_ERROR_USAGE,
                 "--draft-from chooses the drafts of --exact; give that too");
    return MLPC_OK;
}

mlpc_status mlpc_exact_open(mlpc_command *command, const mlpc_exact_options *options,
                            const char *cache, const mlpc_table_config *config,
                            mlpc_draft_options *sources, mlpc_error *error) {
    MLPC_FAIL_IF(options->source == FROM_TABLE && (config == NULL || !config->has_drafts), error,
                 MLPC_ERROR_USAGE,
                 "--draft-from table: there is no draft table; give a --cache that was packed "
                 "without --no-drafts");
    mlpc_drafts *drafts = MLPC_NEW(&command->pool, mlpc_drafts, 1);
    MLPC_TRY(mlpc_pool_check(&command->pool, error));
    *sources = (mlpc_draft_options){drafts, options->source == FROM_TABLE};
    if (config == NULL || options->source == FROM_TEXT) {
        return MLPC_OK;
    }
    if (!config->has_drafts) {
        mlpc_progress_note(command->progress,
                           "%s has no drafts, so --exact drafts from the text alone", config->name);
    }
    return mlpc_drafts_open(&command->pool, cache, config, drafts, error);
}
