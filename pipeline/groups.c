/* A build with only a few layers' captures on disk at a time. The held-out documents are run last,
 * when the table is whole, so they take neither room nor passes from the others. */
#include "collect/groups.h"
#include "fit/source.h"
#include "pipeline/build.h"

typedef struct job {
    mlpc_build *build;
    const mlpc_fitter *fitter;
    mlpc_packing *packing;
    mlpc_fit *kept; /* NULL if each layer is packed at once */
    mlpc_journal *kept_journal;
    bool committed;
} job;

static mlpc_status build_layer(mlpc_pool *pool, job *work, const mlpc_fit_source *source,
                               size_t layer, mlpc_error *error) {
    mlpc_fit_layer fitted = {.part_count = source->part_count};
    for (mlpc_part part = 0; part < fitted.part_count; part++) {
        MLPC_TRY(mlpc_fit_source_part(pool, source, work->fitter, layer, part, &fitted.parts[part],
                                      &work->build->fitted, error));
        if (work->kept != NULL) {
            MLPC_TRY(
                mlpc_fit_write_part(work->kept->folder, layer, part, &fitted.parts[part], error));
        }
    }
    const mlpc_fit_outline *outline = &work->build->fitted;
    return work->kept != NULL
               ? mlpc_fit_record_layer(work->kept_journal, outline, layer, error)
               : mlpc_packing_add(pool, work->packing, layer, &fitted, outline, error);
}

static mlpc_status build_layers(mlpc_pool *pool, job *work, const mlpc_capture *capture,
                                mlpc_error *error) {
    const mlpc_progress *progress = work->build->progress;
    mlpc_fit_source source;
    MLPC_TRY(mlpc_fit_source_select(pool, capture, 1, 0, &source, error));
    mlpc_fit_source_advise(&source, work->build->fitted.parts->fit_rows == 0 ? progress : NULL);
    const size_t total = mlpc_layers_count(&capture->layers);
    size_t done = 0;
    mlpc_progress_update(progress, "fit and pack", "layers", done, total);
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (capture->layers.has[layer]) {
            mlpc_pool scratch = {0};
            const mlpc_status status = build_layer(&scratch, work, &source, layer, error);
            mlpc_pool_clear(&scratch);
            MLPC_TRY(status);
            mlpc_progress_update(progress, "fit and pack", "layers", ++done, total);
        }
    }
    return MLPC_OK;
}

/* From the outline, since an earlier run may have fitted every layer. */
static mlpc_fit_totals fit_totals(const job *work) {
    mlpc_fit_shape shape = {.width = work->build->collector.origin.width};
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        shape.fit_rows[part] = work->build->fitted.parts[part].fit_rows;
    }
    return mlpc_fit_totals_of(work->fitter, &shape);
}

static mlpc_status pack_kept_layers(mlpc_pool *pool, const job *work, const mlpc_capture *capture,
                                    mlpc_error *error) {
    mlpc_fit *fit = work->kept;
    const mlpc_fit_totals totals = fit_totals(work);
    fit->rank = totals.rank;
    fit->regions = totals.regions;
    fit->origin = capture->origin;
    fit->corpus = capture->corpus;
    fit->outline = work->build->fitted;

    MLPC_TRY(mlpc_fit_write_index(fit, work->fitter->threads, error));
    MLPC_TRY(mlpc_fit_open(pool, fit->folder, fit, error));
    return mlpc_packing_add_all(work->packing, fit, &fit->outline.layers, error);
}

/* The first group comes with the last answers, which the table's config vouches for. It also counts
 * the calls of the layers that are not cached. */
static mlpc_status replay_layers(mlpc_pool *pool, job *work, const mlpc_capture *capture,
                                 mlpc_error *error) {
    mlpc_build *build = work->build;
    mlpc_layers layers = capture->layers;
    if (!work->committed) {
        work->committed = true;
        if (work->kept != NULL) {
            MLPC_TRY(pack_kept_layers(pool, work, capture, error));
        }
        mlpc_origin origin = capture->origin;
        origin.capture_job = origin.job;
        origin.fit_rank = fit_totals(work).rank;
        MLPC_TRY(mlpc_packing_finish(pool, work->packing, &origin, &capture->corpus, error));
        MLPC_TRY(mlpc_verify_files(&build->verify, build->progress, &build->verified, error));
        for (size_t layer = 0; layer < capture->origin.layer_count; layer++) {
            layers.has[layer] |= !build->packed.layers.has[layer];
        }
    }
    return build->verified.failure_count > 0
               ? MLPC_OK
               : mlpc_verify_replay(&build->verify, capture, &layers, build->progress,
                                    &build->verified, error);
}

static mlpc_status build_group(void *context, const mlpc_capture *capture, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = build_layers(&pool, context, capture, error);
    mlpc_pool_clear(&pool);
    return status;
}

static mlpc_status replay_group(void *context, const mlpc_capture *capture, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = replay_layers(&pool, context, capture, error);
    mlpc_pool_clear(&pool);
    return status;
}

static mlpc_layers layers_left(job *work) {
    mlpc_fit_outline *outline = &work->build->fitted;
    memset(outline, 0, sizeof *outline);
    mlpc_layers left = work->build->collector.layers;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        left.has[layer] =
            left.has[layer] &&
            !(work->kept != NULL ? mlpc_fit_restore_layer(work->kept_journal, layer, outline)
                                 : mlpc_packing_restore(work->packing, layer, outline));
    }
    return left;
}

mlpc_status mlpc_build_in_groups(mlpc_pool *claims, mlpc_build *build, const mlpc_build_size *size,
                                 mlpc_packing *packing, mlpc_output *capture, mlpc_output *fit,
                                 mlpc_error *error) {
    mlpc_collector *collector = &build->collector;
    mlpc_fit kept = {.origin = collector->origin, .outline.layers = collector->layers};
    job work = {.build = build,
                .fitter = &size->fitter,
                .packing = packing,
                .kept = mlpc_pack_needs_all_layers(&build->pack) ? &kept : NULL};
    mlpc_pass pass = {
        .splits = MLPC_FITTED_SPLITS, .room = size->capture_room, .saves = size->saves_passes};
    MLPC_TRY(mlpc_collector_open_journal(claims, collector, capture, true, &pass.journal, error));
    MLPC_TRY(mlpc_fit_job(&build->fit, &kept.origin.job, error));
    MLPC_TRY(mlpc_fit_open_journal(claims, &build->fit, &kept, fit, MLPC_NOTHING_STANDS,
                                   build->progress, &work.kept_journal, error));
    kept.folder = fit->staging.text;
    pass.folder = capture->staging.text;
    pass.layers = layers_left(&work);
    mlpc_packing_announce(packing, size->shape.layer_count);
    MLPC_TRY(mlpc_collect_groups(collector, &pass, build_group, &work, error));
    pass.splits = MLPC_HELD_OUT_SPLITS;
    pass.layers = collector->layers;
    MLPC_TRY(mlpc_collect_groups(collector, &pass, replay_group, &work, error));
    mlpc_verify_apply_gates(&build->verify, &build->verified);
    mlpc_journal_keep(pass.journal, false);
    mlpc_journal_keep(work.kept_journal, false);
    return MLPC_OK;
}
