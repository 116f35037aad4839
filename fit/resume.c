/* What a fit's journal holds: a unit for each layer. */
#include "fit/fit.h"

mlpc_status mlpc_fit_job(const mlpc_fit_options *options, mlpc_digest *job, mlpc_error *error) {
    const size_t flags[] = {options->regions, options->rank, options->max_rows, options->seed};
    mlpc_hasher hasher = mlpc_hasher_begin_after(job);
    MLPC_HASH_VALUE(&hasher, flags);
    return mlpc_hasher_end(&hasher, job, error);
}

mlpc_status mlpc_fit_open_journal(mlpc_pool *pool, const mlpc_fit_options *options,
                                  const mlpc_fit *fit, mlpc_output *output, mlpc_standing standing,
                                  const mlpc_progress *progress, mlpc_journal **journal,
                                  mlpc_error *error) {
    mlpc_hasher hasher = mlpc_hasher_begin_after(&fit->origin.job);
    MLPC_HASH_VALUE(&hasher, options->budget);
    MLPC_HASH_VALUE(&hasher, options->near_regions);
    MLPC_HASH_VALUE(&hasher, fit->outline.layers);
    mlpc_digest job;
    MLPC_TRY(mlpc_hasher_end(&hasher, &job, error));
    return mlpc_journal_open(pool, output, options->rerun, standing, &job, progress, journal,
                             error);
}

mlpc_status mlpc_fit_record_layer(mlpc_journal *journal, const mlpc_fit_outline *outline,
                                  size_t layer, mlpc_error *error) {
    const mlpc_layer_outline own = mlpc_fit_outline_layer(outline, layer);
    return mlpc_journal_record(journal, mlpc_layer_unit(layer).text, &own, sizeof own, error);
}

bool mlpc_fit_restore_layer(const mlpc_journal *journal, size_t layer, mlpc_fit_outline *outline) {
    mlpc_saved saved = mlpc_journal_restore(journal, mlpc_layer_unit(layer).text);
    mlpc_layer_outline own;
    const bool is_done = mlpc_saved_take(&saved, &own, sizeof own);
    if (is_done) {
        mlpc_fit_outline_add(outline, layer, &own);
    }
    return is_done;
}
