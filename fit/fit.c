#include "fit/fit.h"

#include <string.h>

#include "fit/source.h"

typedef struct job {
    mlpc_fit_source source;
    mlpc_fitter fitter;
    mlpc_fit_shape shape;
    mlpc_forecast forecast; /* without the time */
    mlpc_fit fit;
    mlpc_journal *journal;
} job;

static mlpc_status check_limits(const mlpc_fit_options *options, job *work, mlpc_error *error) {
    const mlpc_fit_shape *shape = &work->shape;
    const size_t held = mlpc_memory_baseline(work->fitter.threads);
    MLPC_TRY(mlpc_fit_limit(&work->fitter, shape, mlpc_fit_shape_rows(shape), held,
                            mlpc_memory_allowance(options->limits.memory), &work->forecast.memory,
                            error));
    work->forecast.disk = mlpc_fit_disk_bytes(&work->fitter, shape);
    return mlpc_allowance_check(mlpc_output_allowance(options->limits.scratch, options->output),
                                work->forecast.disk, "the fit",
                                "give a lower --max-rows or --rank, or fewer --layers", error);
}

static mlpc_status open_captures(mlpc_pool *pool, const mlpc_fit_options *options,
                                 const mlpc_progress *progress, mlpc_fit_source *source,
                                 mlpc_error *error) {
    const mlpc_names *folders = &options->captures;
    MLPC_FAIL_IF(folders->count == 0, error, MLPC_ERROR_USAGE,
                 "no capture; give the folder that `mlp-cache collect` wrote");
    mlpc_capture *captures = MLPC_NEW(pool, mlpc_capture, folders->count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < folders->count; index++) {
        MLPC_TRY(mlpc_capture_open(pool, folders->items[index], &captures[index], error));
    }
    MLPC_TRY(mlpc_shards_arrange(captures, folders->count, progress, error));
    return mlpc_fit_source_select(pool, captures, folders->count, options->max_rows, source, error);
}

static mlpc_status prepare(mlpc_pool *pool, const mlpc_fit_options *options,
                           const mlpc_progress *progress, job *work, mlpc_error *error) {
    MLPC_TRY(open_captures(pool, options, progress, &work->source, error));
    const mlpc_union *all = &work->source.all;
    mlpc_fit *fit = &work->fit;
    MLPC_FAIL_IF(mlpc_layers_count(&all->layers) == 0, error, MLPC_ERROR_INPUT,
                 "%s: shares no layer with the other captures; collect them with the same --layers",
                 all->captures->folder);
    MLPC_TRY(mlpc_layers_select(options->layers, &all->layers,
                                all->count > 1 ? "one of the captures" : "the capture",
                                &fit->outline.layers, error));
    MLPC_FAIL_IF(mlpc_layers_count(&fit->outline.layers) == 0, error, MLPC_ERROR_USAGE,
                 "--layers none leaves nothing to fit; name some layers");
    MLPC_TRY(mlpc_fitter_create(pool, options, progress, &work->fitter, error));
    work->shape = mlpc_fit_source_shape(&work->source, mlpc_layers_count(&fit->outline.layers));
    fit->origin = all->origin;
    const mlpc_fit_totals totals = mlpc_fit_totals_of(&work->fitter, &work->shape);
    fit->rank = totals.rank;
    fit->regions = totals.regions;
    fit->seed = options->seed;
    fit->corpus = all->corpus;
    return mlpc_fit_job(options, &fit->origin.job, error);
}

static mlpc_status fit_layer(job *work, size_t layer, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    for (mlpc_part part = 0; part < work->source.part_count; part++) {
        mlpc_fit_part content;
        MLPC_TRY(mlpc_fit_source_part(&pool, &work->source, &work->fitter, layer, part, &content,
                                      &work->fit.outline, error));
        MLPC_TRY(mlpc_fit_write_part(work->fit.folder, layer, part, &content, error));
    }
    return mlpc_fit_record_layer(work->journal, &work->fit.outline, layer, error);
}

static mlpc_status fit_layers(job *work, const mlpc_progress *progress, mlpc_error *error) {
    const size_t total = work->shape.layer_count;
    size_t done = 0;
    mlpc_progress_update(progress, "fit", "layers", done, total);
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (work->fit.outline.layers.has[layer]) {
            MLPC_TRY(mlpc_fit_restore_layer(work->journal, layer, &work->fit.outline)
                         ? MLPC_OK
                         : fit_layer(work, layer, error));
            mlpc_progress_update(progress, "fit", "layers", ++done, total);
        }
    }
    return MLPC_OK;
}

static void note_other_prompts(const mlpc_union *all, const mlpc_progress *progress) {
    const mlpc_prompt_settings *first = &all->origin.settings;
    for (const mlpc_capture *next = all->captures + 1; next < all->captures + all->count; next++) {
        const mlpc_prompt_settings *other = &next->origin.settings;
        if (other->raw != first->raw || strcmp(other->system != NULL ? other->system : "",
                                               first->system != NULL ? first->system : "") != 0) {
            mlpc_progress_note(progress,
                               "%s: has another --system or --raw than %s, whose settings the "
                               "table will default to",
                               next->folder, all->captures->folder);
        }
    }
}

mlpc_status mlpc_fit_claim(mlpc_pool *pool, const mlpc_fit_options *options, mlpc_output **output,
                           mlpc_error *error) {
    MLPC_TRY(mlpc_output_begin(pool, options->output, MLPC_FIT_MARKER, "a fit", output, error));
    return mlpc_output_check_free(*output, mlpc_rerun_allows_finished(options->rerun), error);
}

static mlpc_status find_standing(mlpc_pool *pool, mlpc_rerun rerun, const mlpc_output *output,
                                 const mlpc_fit *fit, mlpc_fit_outline *finished,
                                 mlpc_standing *standing, mlpc_error *error) {
    if (!mlpc_standing_is_open(output->occupied, rerun, standing)) {
        return MLPC_OK;
    }
    mlpc_fit old;
    const mlpc_status status = mlpc_fit_open(pool, output->path, &old, error);
    if (status == MLPC_OK && mlpc_digest_equal(&old.origin.job, &fit->origin.job) &&
        old.rank == fit->rank && old.regions == fit->regions &&
        memcmp(&old.outline.layers, &fit->outline.layers, sizeof old.outline.layers) == 0) {
        *standing = MLPC_RESULT_STANDS;
        *finished = old.outline;
    }
    return mlpc_rerun_excuses(rerun, status);
}

mlpc_status mlpc_fit_capture(const mlpc_fit_options *options, const mlpc_progress *progress,
                             mlpc_fit_outline *result, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    job work = {0};
    MLPC_TRY(prepare(&pool, options, progress, &work, error));
    mlpc_output *output;
    MLPC_TRY(mlpc_fit_claim(&pool, options, &output, error));
    mlpc_standing standing;
    MLPC_TRY(find_standing(&pool, options->rerun, output, &work.fit, result, &standing, error));
    MLPC_TRY(mlpc_fit_open_journal(&pool, options, &work.fit, output, standing, progress,
                                   &work.journal, error));
    if (work.journal == NULL) {
        return MLPC_OK;
    }
    MLPC_TRY(check_limits(options, &work, error));
    note_other_prompts(&work.source.all, progress);
    mlpc_fit_source_advise(&work.source, progress);
    work.fit.folder = output->staging.text;
    MLPC_TRY(fit_layers(&work, progress, error));
    MLPC_TRY(mlpc_fit_write_index(&work.fit, work.fitter.threads, error));
    *result = work.fit.outline;
    MLPC_TRY(mlpc_checksums_inherit(output, mlpc_fit_files, error));
    return mlpc_output_commit(output, mlpc_fit_files, error);
}

mlpc_status mlpc_fit_forecast(const mlpc_fit_options *options, mlpc_forecast *forecast,
                              mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    job work = {0};
    MLPC_TRY(prepare(&pool, options, NULL, &work, error));
    MLPC_TRY(check_limits(options, &work, error));
    mlpc_speed speed;
    MLPC_TRY(mlpc_speed_measure(work.fitter.threads, &speed, error));
    *forecast = work.forecast;
    forecast->seconds = mlpc_fit_seconds(&work.fitter, &work.shape, &speed);
    return MLPC_OK;
}
