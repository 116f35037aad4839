#include "collect/groups.h"

#include "base/size.h"

/* The passes after the first. */
typedef struct schedule {
    mlpc_layers remaining;
    size_t group; /* the layers that each records */
    bool keeps_residuals;
    size_t next_layer; /* the first that the next one runs */
} schedule;

/* Where the residuals do not fit beside a layer, each pass starts from the first layer again. */
static schedule plan_rereading(mlpc_layers remaining, size_t room, size_t layer_bytes,
                               size_t residual_bytes) {
    const bool keeps_residuals =
        mlpc_layers_count(&remaining) > room / layer_bytes && residual_bytes + layer_bytes <= room;
    const size_t group = (room - (keeps_residuals ? residual_bytes : 0)) / layer_bytes;
    return (schedule){remaining, mlpc_max(group, 1), keeps_residuals, 0};
}

static mlpc_layers take_first(mlpc_layers *layers, size_t count) {
    mlpc_layers taken = {0};
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS && count > 0; layer++) {
        taken.has[layer] = layers->has[layer];
        count -= layers->has[layer];
        layers->has[layer] = false;
    }
    return taken;
}

/* Sets the pass's layers; false if none remain. */
static bool next_group(schedule *plan, mlpc_pass *pass) {
    pass->first_layer = plan->next_layer;
    pass->layers = take_first(&plan->remaining, plan->group);
    plan->next_layer = plan->keeps_residuals ? mlpc_layers_end(&pass->layers) : 0;
    return mlpc_layers_count(&pass->layers) > 0;
}

typedef struct grouping {
    mlpc_collector *collector;
    mlpc_group_user user;
    void *context;
    mlpc_layers remaining;
    size_t rows;
} grouping;

static mlpc_status use_pass(mlpc_pool *pool, grouping *work, const mlpc_pass *pass,
                            mlpc_error *error) {
    mlpc_capture capture;
    MLPC_TRY(mlpc_collector_run(pool, work->collector, pass, &capture, error));
    MLPC_TRY(work->user(work->context, &capture, error));
    work->rows = capture.rows.count;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (capture.layers.has[layer]) {
            work->remaining.has[layer] = false;
            MLPC_TRY(mlpc_path_remove(mlpc_capture_layer_path(pass->folder, layer).text, error));
        }
    }
    return MLPC_OK;
}

static mlpc_status run_pass(grouping *work, const mlpc_pass *pass, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = use_pass(&pool, work, pass, error);
    mlpc_pool_clear(&pool);
    return status;
}

static mlpc_status reread(mlpc_pool *pool, grouping *work, mlpc_pass pass, mlpc_error *error) {
    const size_t width = work->collector->origin.width;
    const size_t fed_rows = mlpc_collector_reread_rows(work->collector, pass.splits);
    schedule plan =
        plan_rereading(work->remaining, pass.room, mlpc_capture_layer_bytes(work->rows, width),
                       mlpc_residuals_bytes(fed_rows, width));
    if (plan.keeps_residuals) {
        MLPC_TRY(mlpc_residuals_create(pool, pass.folder, width, &pass.residuals, error));
    }
    pass.rereads = true;
    pass.room = SIZE_MAX; /* the schedule has made sure of it */
    while (next_group(&plan, &pass)) {
        mlpc_progress_note(work->collector->progress,
                           "reading the documents again for layers %s, from layer %zu",
                           mlpc_layers_format(&pass.layers).text, pass.first_layer);
        MLPC_TRY(run_pass(work, &pass, error));
    }
    return MLPC_OK;
}

mlpc_status mlpc_collect_groups(mlpc_collector *collector, const mlpc_pass *first,
                                mlpc_group_user user, void *context, mlpc_error *error) {
    /* A run that was stopped may have left the files of layers that it had used. */
    for (size_t layer = 0; mlpc_layers_count(&first->layers) > 0 && layer < MLPC_MAX_LAYERS;
         layer++) {
        if (collector->layers.has[layer] && !first->layers.has[layer]) {
            MLPC_TRY(mlpc_path_remove(mlpc_capture_layer_path(first->folder, layer).text, error));
        }
    }
    grouping work = {collector, user, context, first->layers, 0};
    MLPC_TRY(run_pass(&work, first, error));
    mlpc_pool pool = {0};
    const mlpc_status status = reread(&pool, &work, *first, error);
    mlpc_pool_clear(&pool);
    return status;
}

size_t mlpc_groups_estimate_reruns(const mlpc_collector *collector, mlpc_splits splits,
                                   size_t fed_rows, size_t room) {
    const size_t width = collector->origin.width;
    const size_t layer_bytes =
        mlpc_capture_layer_bytes(mlpc_collector_rows(collector, splits), width);
    mlpc_layers layers = collector->layers;
    const size_t count = mlpc_layers_count(&layers);
    const size_t kept = (size_t)((double)room / (MLPC_USUAL_COMPRESSION * (double)layer_bytes));
    schedule plan = plan_rereading(take_first(&layers, count - mlpc_min(kept, count)), room,
                                   layer_bytes, mlpc_residuals_bytes(fed_rows, width));
    size_t reruns = 0;
    for (mlpc_pass pass; next_group(&plan, &pass);) {
        reruns += mlpc_layers_end(&pass.layers) - pass.first_layer;
    }
    return reruns;
}
