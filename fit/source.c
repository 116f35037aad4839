#include "fit/source.h"

#include "kernels/choice.h"

/* Below these a predictor, or a gate, cannot be fitted at all. */
enum { MIN_FIT_ROWS = 32, MIN_TUNE_ROWS = 16 };
/* Below this, few workloads get many hits. */
mlpc_status mlpc_fitter_create(mlpc_pool *pool, const mlpc_fit_options *options,
                               const mlpc_progress *progress, mlpc_fitter *fitter,
                               mlpc_error *error) {
    *fitter = (mlpc_fitter){.algebra = mlpc_algebra_blas(),
                            .regions = options->regions,
                            .rank = options->rank,
                            .budget = options->budget,
                            .device_memory = options->device_memory,
                            .seed = options->seed};
    memcpy(fitter->near_regions, options->near_regions, sizeof fitter->near_regions);
    MLPC_TRY(mlpc_blas_admit(mlpc_thread_count(options->threads), &fitter->threads, error));
    MLPC_TRY(mlpc_kernels_select(&fitter->kernels, error));
    return mlpc_device_open(pool, (mlpc_device_choice)options->device, fitter->kernels,
                            options->threads, progress, &fitter->device, error);
}

static void drop_unless(mlpc_selection *selection,
                        bool (*keeps)(const mlpc_selection *, size_t slot, size_t rule),
                        size_t rule) {
    size_t kept = 0;
    for (size_t slot = 0; slot < selection->count; slot++) {
        const size_t row = selection->rows[slot];
        selection->slots[row] = SIZE_MAX;
        if (keeps(selection, slot, rule)) {
            selection->slots[row] = kept;
            selection->rows[kept] = row;
            selection->documents[kept++] = selection->documents[slot];
        }
    }
    selection->count = kept;
}

static bool is_of_part(const mlpc_selection *selection, size_t slot, size_t part) {
    return mlpc_part_of(selection->capture->rows.kinds[selection->rows[slot]]) == part;
}

static bool is_on_stride(const mlpc_selection *selection, size_t slot, size_t stride) {
    return selection->documents[slot] % stride == 0 ||
           selection->documents[slot] == selection->documents[0];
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
                                mlpc_part part, mlpc_split_rows *rows, mlpc_error *error) {
    *rows = (mlpc_split_rows){MLPC_NEW(pool, mlpc_selection, all->count), 0};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < all->count; index++) {
        MLPC_TRY(select_rows(pool, &all->captures[index], all->numbers[index], split,
                             &rows->selections[index], error));
        drop_unless(&rows->selections[index], is_of_part, part);
        rows->count += rows->selections[index].count;
    }
    return MLPC_OK;
}

static mlpc_status check_enough(const mlpc_union *all, mlpc_split split,
                                const mlpc_split_rows *rows, size_t needed, mlpc_error *error) {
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

mlpc_fit_shape mlpc_fit_source_shape(const mlpc_fit_source *source, size_t layer_count) {
    const mlpc_union *all = &source->all;
    mlpc_fit_shape shape = {.width = all->origin.width,
                            .layer_count = layer_count,
                            .capture_rows = all->rows,
                            .documents = all->corpus.count,
                            .tokens = all->corpus.token_count,
                            .image_bytes = mlpc_corpus_image_bytes(&all->corpus)};
    for (mlpc_part part = 0; part < source->part_count; part++) {
        shape.fit_rows[part] = source->fit_rows[part].count;
        shape.tune_rows += source->tune_rows[part].count;
    }
    return shape;
}

static void cap_rows(mlpc_fit_source *source, size_t max_rows) {
    const mlpc_fit_shape shape = mlpc_fit_source_shape(source, 0);
    const size_t whole = mlpc_fit_shape_rows(&shape);
    for (mlpc_part part = 0; max_rows > 0 && max_rows < whole && part < source->part_count;
         part++) {
        thin(&source->fit_rows[part], source->fit_rows[part].count * max_rows / whole);
        thin(&source->tune_rows[part], source->tune_rows[part].count * max_rows / whole);
    }
}

static bool has_enough(const mlpc_fit_source *source, mlpc_part part) {
    return source->fit_rows[part].count >= MIN_FIT_ROWS &&
           source->tune_rows[part].count >= MIN_TUNE_ROWS;
}

mlpc_status mlpc_fit_source_select(mlpc_pool *pool, const mlpc_capture *captures, size_t count,
                                   size_t max_rows, mlpc_fit_source *source, mlpc_error *error) {
    *source = (mlpc_fit_source){.part_count = 1};
    const mlpc_union *all = &source->all;
    MLPC_TRY(mlpc_union_create(pool, captures, count, &source->all, error));
    if (memchr(all->corpus.kinds, MLPC_KIND_IMAGE, all->corpus.token_count) != NULL) {
        source->part_count = MLPC_PART_COUNT;
    }
    for (mlpc_part part = 0; part < source->part_count; part++) {
        MLPC_TRY(select_split(pool, all, MLPC_SPLIT_FIT, part, &source->fit_rows[part], error));
        MLPC_TRY(select_split(pool, all, MLPC_SPLIT_TUNE, part, &source->tune_rows[part], error));
    }
    MLPC_TRY(check_enough(all, MLPC_SPLIT_FIT, &source->fit_rows[MLPC_OTHER], MIN_FIT_ROWS, error));
    MLPC_TRY(
        check_enough(all, MLPC_SPLIT_TUNE, &source->tune_rows[MLPC_OTHER], MIN_TUNE_ROWS, error));
    cap_rows(source, max_rows);
    MLPC_FAIL_IF(
        !has_enough(source, MLPC_OTHER), error, MLPC_ERROR_USAGE,
        "too little data: --max-rows %zu leaves %zu fit and %zu tune rows, need %d and %d; "
        "raise it",
        max_rows, source->fit_rows[MLPC_OTHER].count, source->tune_rows[MLPC_OTHER].count,
        MIN_FIT_ROWS, MIN_TUNE_ROWS);
    if (!has_enough(source, MLPC_VISION)) {
        source->part_count = 1;
        source->unused_image_rows =
            source->fit_rows[MLPC_VISION].count + source->tune_rows[MLPC_VISION].count;
    }
    return MLPC_OK;
}

void mlpc_fit_source_keep_every(mlpc_fit_source *source, size_t stride) {
    mlpc_split_rows *rows = &source->fit_rows[MLPC_OTHER];
    drop_unless(rows->selections, is_on_stride, stride);
    rows->count = rows->selections->count;
}

void mlpc_fit_source_advise(const mlpc_fit_source *source, const mlpc_progress *progress) {
    if (source->unused_image_rows > 0) {
        mlpc_progress_note(progress,
                           "image tokens will miss: have %zu fit and %zu tune rows of images, need "
                           "%d and %d; collect more documents with images",
                           source->fit_rows[MLPC_VISION].count,
                           source->tune_rows[MLPC_VISION].count, MIN_FIT_ROWS, MIN_TUNE_ROWS);
    }
}

static mlpc_status fit_rows(mlpc_pool *pool, const mlpc_fit_source *source, mlpc_fitter fitter,
                            size_t layer, mlpc_fit_part *content, mlpc_fit_summary *summary,
                            mlpc_error *error) {
    MLPC_SCOPED_POOL scratch = {0};
    mlpc_samples samples;
    MLPC_TRY(mlpc_capture_read(&scratch, source->fit_rows[fitter.part].selections,
                               source->all.count, layer, fitter.threads, &samples, error));
    /* A layer's result does not depend on which others are fitted. */
    fitter.seed = mlpc_key_extend(mlpc_key_extend(0, fitter.seed), layer);
    return mlpc_fit_samples(pool, &fitter, &samples, content, summary, error);
}

mlpc_status mlpc_fit_source_part(mlpc_pool *pool, const mlpc_fit_source *source,
                                 const mlpc_fitter *fitter, size_t layer, mlpc_part part,
                                 mlpc_fit_part *content, mlpc_fit_outline *outline,
                                 mlpc_error *error) {
    outline->layers.has[layer] = true;
    mlpc_part_outline *own = &outline->parts[part];
    own->fit_rows = source->fit_rows[part].count;
    own->tune_rows = source->tune_rows[part].count;
    mlpc_memory_release();
    MLPC_TRY(fit_rows(pool, source, mlpc_fitter_of(fitter, part), layer, content,
                      &own->summaries[layer], error));
    mlpc_memory_release();
    return mlpc_capture_read(pool, source->tune_rows[part].selections, source->all.count, layer,
                             fitter->threads, &content->tune, error);
}
