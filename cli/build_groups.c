/* A build with only a few layers' captures on disk at a time. The held-out documents are run last,
 * when the table is whole, so they take neither room nor passes from the others. */
#include "cli/build.h"
#include "collect/groups.h"
#include "fit/source.h"

typedef struct job {
    mlpc_build *build;
    const mlpc_fitter *fitter;
    mlpc_packing *packing;
    mlpc_fit *kept; /* NULL if each layer is packed at once */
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
    return work->kept != NULL ? MLPC_OK
                              : mlpc_packing_add(pool, work->packing, layer, &fitted, error);
}

static mlpc_status build_layers(mlpc_pool *pool, job *work, const mlpc_capture *capture,
                                mlpc_error *error) {
    const mlpc_progress *progress = work->build->progress;
    mlpc_fit_source source;
    MLPC_TRY(mlpc_fit_source_select(pool, capture, 1, 0, &source, error));
    mlpc_fit_source_advise(&source, work->build->fitted.parts->fit_rows == 0 ? progress : NULL);
    if (work->kept != NULL) {
        const mlpc_fit_shape shape = mlpc_fit_source_shape(&source, 0);
        work->kept->rank = mlpc_fit_totals_of(work->fitter, &shape).rank;
    }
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

static mlpc_status pack_kept_layers(mlpc_pool *pool, const job *work, const mlpc_capture *capture,
                                    mlpc_error *error) {
    mlpc_fit *fit = work->kept;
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
        MLPC_TRY(
            mlpc_packing_finish(pool, work->packing, &capture->origin, &capture->corpus, error));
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

mlpc_status mlpc_build_in_groups(mlpc_build *build, const mlpc_build_size *size,
                                 mlpc_packing *packing, const char *folder, const char *fit_folder,
                                 mlpc_error *error) {
    mlpc_fit kept = {.folder = fit_folder};
    job work = {build, &size->fitter, packing,
                mlpc_pack_needs_all_layers(&build->pack) ? &kept : NULL, false};
    const size_t room = size->capture_room;
    mlpc_packing_announce(packing, size->shape.layer_count);
    MLPC_TRY(mlpc_collect_groups(&build->collector, MLPC_FITTED_SPLITS, folder, room, build_group,
                                 &work, error));
    MLPC_TRY(mlpc_collect_groups(&build->collector, MLPC_HELD_OUT_SPLITS, folder, room,
                                 replay_group, &work, error));
    mlpc_verify_apply_gates(&build->verify, &build->verified);
    return MLPC_OK;
}
