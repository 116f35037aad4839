#include "fit/fit.h"

#include "base/output.h"
#include "fit/core.h"
#include "formats/capture.h"

/* Below these a predictor, or a gate, cannot be fitted at all. */
enum { MIN_FIT_ROWS = 32, MIN_TUNE_ROWS = 16 };
/* Below this, few workloads get many hits. */
enum { SCANT_FIT_ROWS = 10000 };

typedef struct job {
    mlpc_capture capture;
    mlpc_selection fit_rows;
    mlpc_selection tune_rows;
    mlpc_fitter fitter;
    mlpc_fit fit;
} job;

static mlpc_status select_split(mlpc_pool *pool, const mlpc_capture *capture, mlpc_split split,
                                size_t needed, mlpc_selection *selection, mlpc_error *error) {
    const mlpc_corpus *corpus = &capture->corpus;
    bool *wanted = MLPC_NEW(pool, bool, corpus->count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t documents = 0;
    for (size_t document = 0; document < corpus->count; document++) {
        wanted[document] = corpus->splits[document] == split;
        documents += wanted[document];
    }
    MLPC_TRY(
        mlpc_capture_select(pool, capture, wanted, MLPC_FIRST_CACHED_POSITION, selection, error));
    MLPC_FAIL_IF(
        selection->count < needed, error, MLPC_ERROR_INPUT,
        "%s: too little data: have %zu %s rows, need %zu (%zu of its %zu distinct documents "
        "fell in that split); collect more documents with -f or a larger --limit",
        capture->folder, selection->count, mlpc_split_name(split), needed, documents,
        corpus->count);
    return MLPC_OK;
}

static mlpc_status prepare(mlpc_pool *pool, const mlpc_fit_options *options, job *work,
                           mlpc_error *error) {
    mlpc_fit *fit = &work->fit;
    MLPC_TRY(mlpc_layers_select(options->layers, &work->capture.layers, "the capture",
                                &fit->outline.layers, error));
    MLPC_FAIL_IF(mlpc_layers_count(&fit->outline.layers) == 0, error, MLPC_ERROR_USAGE,
                 "--layers none leaves nothing to fit; name some layers");
    MLPC_TRY(
        select_split(pool, &work->capture, MLPC_SPLIT_FIT, MIN_FIT_ROWS, &work->fit_rows, error));
    MLPC_TRY(select_split(pool, &work->capture, MLPC_SPLIT_TUNE, MIN_TUNE_ROWS, &work->tune_rows,
                          error));
    work->fitter = (mlpc_fitter){.algebra = mlpc_algebra_blas(),
                                 .threads = mlpc_thread_count(options->threads),
                                 .regions = options->regions,
                                 .rank = options->rank};
    MLPC_TRY(mlpc_kernels_select(&work->fitter.kernels, error));
    fit->origin = work->capture.origin;
    fit->rank = mlpc_plan_fit(&work->fitter, work->fit_rows.count, fit->origin.width).rank;
    fit->seed = options->seed;
    fit->outline.fit_rows = work->fit_rows.count;
    fit->outline.tune_rows = work->tune_rows.count;
    fit->corpus = work->capture.corpus;
    return MLPC_OK;
}

static mlpc_status fit_layer(mlpc_pool *pool, job *work, size_t layer, mlpc_error *error) {
    mlpc_samples samples;
    mlpc_fit_layer content;
    MLPC_TRY(mlpc_capture_read(pool, &work->capture, layer, &work->fit_rows, &samples, error));
    MLPC_TRY(
        mlpc_capture_read(pool, &work->capture, layer, &work->tune_rows, &content.tune, error));
    /* A layer's result does not depend on which others are fitted. */
    work->fitter.seed = mlpc_key_extend(mlpc_key_extend(0, work->fit.seed), layer);
    MLPC_TRY(mlpc_fit_samples(pool, &work->fitter, &samples, &content,
                              &work->fit.outline.summaries[layer], error));
    return mlpc_fit_write_layer(work->fit.folder, layer, &content, error);
}

static mlpc_status fit_layers(job *work, const mlpc_progress *progress, mlpc_error *error) {
    const size_t total = mlpc_layers_count(&work->fit.outline.layers);
    size_t done = 0;
    mlpc_progress_update(progress, "fit", "layers", done, total);
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (work->fit.outline.layers.has[layer]) {
            mlpc_pool pool = {0};
            const mlpc_status status = fit_layer(&pool, work, layer, error);
            mlpc_pool_clear(&pool);
            MLPC_TRY(status);
            mlpc_progress_update(progress, "fit", "layers", ++done, total);
        }
    }
    return MLPC_OK;
}

static mlpc_status fit_capture(mlpc_pool *pool, const mlpc_fit_options *options,
                               const mlpc_progress *progress, mlpc_fit_outline *result,
                               mlpc_error *error) {
    job work = {0};
    MLPC_FAIL_IF(options->capture == NULL, error, MLPC_ERROR_USAGE,
                 "no capture; give the folder that `mlp-cache collect` wrote");
    MLPC_TRY(mlpc_capture_open(pool, options->capture, &work.capture, error));
    MLPC_TRY(prepare(pool, options, &work, error));
    mlpc_output *output;
    MLPC_TRY(mlpc_output_begin(pool, options->output, MLPC_FIT_MARKER, "a fit", &output, error));
    MLPC_TRY(mlpc_output_check_free(output, options->force, error));
    if (work.fit.outline.fit_rows < SCANT_FIT_ROWS) {
        mlpc_progress_note(progress,
                           "only %zu rows to fit on, so expect few hits; tables pay from about %d",
                           work.fit.outline.fit_rows, SCANT_FIT_ROWS);
    }
    work.fit.folder = output->staging.text;
    MLPC_TRY(fit_layers(&work, progress, error));
    MLPC_TRY(mlpc_fit_write_index(&work.fit, work.fitter.threads, error));
    *result = work.fit.outline;
    return mlpc_output_commit(output, mlpc_fit_files, error);
}

mlpc_status mlpc_fit_capture(const mlpc_fit_options *options, const mlpc_progress *progress,
                             mlpc_fit_outline *result, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = fit_capture(&pool, options, progress, result, error);
    mlpc_pool_clear(&pool);
    return status;
}
