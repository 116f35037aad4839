#include "fit/source.h"

/* Below these a predictor, or a gate, cannot be fitted at all. */
enum { MIN_FIT_ROWS = 32, MIN_TUNE_ROWS = 16 };
/* Below this, few workloads get many hits. */
enum { SCANT_FIT_ROWS = 10000 };

mlpc_status mlpc_fitter_create(const mlpc_fit_options *options, mlpc_fitter *fitter,
                               mlpc_error *error) {
    *fitter = (mlpc_fitter){.algebra = mlpc_algebra_blas(),
                            .threads = mlpc_thread_count(options->threads),
                            .regions = options->regions,
                            .rank = options->rank,
                            .budget = options->budget,
                            .near_regions = options->near_regions,
                            .seed = options->seed};
    return mlpc_kernels_select(&fitter->kernels, error);
}

static mlpc_status select_rows(mlpc_pool *pool, const mlpc_capture *capture,
                               const uint32_t *numbers, mlpc_split split, mlpc_selection *selection,
                               mlpc_error *error) {
    bool *wanted = MLPC_NEW(pool, bool, capture->corpus.count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t document = 0; document < capture->corpus.count; document++) {
        wanted[document] =
            capture->corpus.splits[document] == split && numbers[document] != MLPC_REPEATED;
    }
    MLPC_TRY(
        mlpc_capture_select(pool, capture, wanted, MLPC_FIRST_CACHED_POSITION, selection, error));
    for (size_t slot = 0; slot < selection->count; slot++) {
        selection->documents[slot] = numbers[selection->documents[slot]];
    }
    return MLPC_OK;
}

static mlpc_status select_split(mlpc_pool *pool, const mlpc_union *all, mlpc_split split,
                                size_t needed, mlpc_split_rows *rows, mlpc_error *error) {
    *rows = (mlpc_split_rows){MLPC_NEW(pool, mlpc_selection, all->count), 0};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < all->count; index++) {
        MLPC_TRY(select_rows(pool, &all->captures[index], all->numbers[index], split,
                             &rows->selections[index], error));
        rows->count += rows->selections[index].count;
    }
    size_t documents = 0;
    for (size_t document = 0; document < all->corpus.count; document++) {
        documents += all->corpus.splits[document] == split;
    }
    MLPC_FAIL_IF(
        rows->count < needed, error, MLPC_ERROR_INPUT,
        "%s: too little data: have %zu %s rows, need %zu (%zu of its %zu distinct documents "
        "fell in that split); collect more documents with -f, or raise --limit or --max-rows",
        all->captures->folder, rows->count, mlpc_split_name(split), needed, documents,
        all->corpus.count);
    return MLPC_OK;
}

/* Each capture keeps its share. */
static void thin(mlpc_split_rows *rows, size_t count) {
    mlpc_selection *selection = rows->selections;
    for (size_t seen = 0, kept = 0; seen < rows->count; kept += selection++->count) {
        seen += selection->count;
        mlpc_selection_thin(selection, seen * count / rows->count - kept);
    }
    rows->count = count;
}

mlpc_status mlpc_fit_source_select(mlpc_pool *pool, const mlpc_capture *captures, size_t count,
                                   size_t max_rows, mlpc_fit_source *source, mlpc_error *error) {
    MLPC_TRY(mlpc_union_create(pool, captures, count, &source->all, error));
    MLPC_TRY(
        select_split(pool, &source->all, MLPC_SPLIT_FIT, MIN_FIT_ROWS, &source->fit_rows, error));
    MLPC_TRY(select_split(pool, &source->all, MLPC_SPLIT_TUNE, MIN_TUNE_ROWS, &source->tune_rows,
                          error));
    const mlpc_fit_shape all = {.fit_rows = source->fit_rows.count,
                                .tune_rows = source->tune_rows.count};
    const mlpc_fit_shape kept =
        mlpc_fit_shape_cap(all, max_rows > 0 ? max_rows : SIZE_MAX, all.fit_rows + all.tune_rows);
    MLPC_FAIL_IF(
        kept.fit_rows < MIN_FIT_ROWS || kept.tune_rows < MIN_TUNE_ROWS, error, MLPC_ERROR_USAGE,
        "too little data: --max-rows %zu leaves %zu fit and %zu tune rows, need %d and %d; "
        "raise it",
        max_rows, kept.fit_rows, kept.tune_rows, MIN_FIT_ROWS, MIN_TUNE_ROWS);
    thin(&source->fit_rows, kept.fit_rows);
    thin(&source->tune_rows, kept.tune_rows);
    return MLPC_OK;
}

void mlpc_fit_source_keep_every(mlpc_fit_source *source, size_t stride) {
    mlpc_selection *selection = source->fit_rows.selections;
    size_t kept = 0;
    for (size_t slot = 0; slot < selection->count; slot++) {
        const size_t row = selection->rows[slot];
        const uint32_t document = selection->documents[slot];
        selection->slots[row] = SIZE_MAX;
        if (document % stride == 0 || document == selection->documents[0]) {
            selection->slots[row] = kept;
            selection->rows[kept] = row;
            selection->documents[kept++] = document;
        }
    }
    source->fit_rows.count = selection->count = kept;
}

void mlpc_fit_source_advise(const mlpc_fit_source *source, const mlpc_progress *progress) {
    if (source->fit_rows.count < SCANT_FIT_ROWS) {
        mlpc_progress_note(progress,
                           "only %zu rows to fit on, so expect few hits; tables pay from about %d",
                           source->fit_rows.count, SCANT_FIT_ROWS);
    }
}

static mlpc_status fit_rows(mlpc_pool *pool, mlpc_pool *scratch, const mlpc_fit_source *source,
                            mlpc_fitter fitter, size_t layer, mlpc_fit_layer *content,
                            mlpc_fit_summary *summary, mlpc_error *error) {
    mlpc_samples samples;
    MLPC_TRY(mlpc_capture_read(scratch, source->fit_rows.selections, source->all.count, layer,
                               fitter.threads, &samples, error));
    /* A layer's result does not depend on which others are fitted. */
    fitter.seed = mlpc_key_extend(mlpc_key_extend(0, fitter.seed), layer);
    return mlpc_fit_samples(pool, &fitter, &samples, content, summary, error);
}

mlpc_status mlpc_fit_source_layer(mlpc_pool *pool, const mlpc_fit_source *source,
                                  const mlpc_fitter *fitter, size_t layer, mlpc_fit_layer *content,
                                  mlpc_fit_outline *outline, mlpc_error *error) {
    outline->layers.has[layer] = true;
    outline->fit_rows = source->fit_rows.count;
    outline->tune_rows = source->tune_rows.count;
    mlpc_memory_release();
    mlpc_pool scratch = {0};
    const mlpc_status status = fit_rows(pool, &scratch, source, *fitter, layer, content,
                                        &outline->summaries[layer], error);
    mlpc_pool_clear(&scratch);
    MLPC_TRY(status);
    mlpc_memory_release();
    return mlpc_capture_read(pool, source->tune_rows.selections, source->all.count, layer,
                             fitter->threads, &content->tune, error);
}
