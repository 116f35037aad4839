/* What a build will take, and whether it must go through the layers in groups. */
#include "base/size.h"
#include "collect/groups.h"
#include "collect/row_times.h"
#include "fit/source.h"
#include "pack/planner.h"
#include "pack/sizing.h"
#include "pipeline/build.h"

/* Which rows are drawn is not known yet, so each part may have all of its kind. */
static void bound_fit_rows(const mlpc_draw *draw, size_t *rows) {
    const mlpc_share *share = &draw->shares[MLPC_SPLIT_FIT];
    size_t spanned = 0;
    size_t images = 0;
    for (size_t document = 0; document < share->end; document++) {
        const mlpc_prompt *prompt = &draw->prompts[document];
        spanned += draw->takes[document].span;
        for (size_t position = draw->takes[document].first; position < prompt->length; position++) {
            images += prompt->kinds[position] == MLPC_KIND_IMAGE;
        }
    }
    rows[MLPC_OTHER] = mlpc_max(mlpc_min(share->quota, spanned - images), 1);
    rows[MLPC_VISION] = mlpc_min(share->quota, images);
}

mlpc_fit_shape mlpc_build_shape(const mlpc_collector *collector) {
    mlpc_fit_shape shape = {.width = collector->origin.width,
                            .layer_count = mlpc_layers_count(&collector->layers),
                            .tune_rows = collector->draw.shares[MLPC_SPLIT_TUNE].quota,
                            .capture_rows = mlpc_collector_rows(collector, MLPC_ALL_SPLITS),
                            .documents = collector->draw.count,
                            .tokens = mlpc_collector_tokens(collector),
                            .image_bytes = mlpc_collector_image_bytes(collector)};
    bound_fit_rows(&collector->draw, shape.fit_rows);
    return shape;
}

/* Between passes, with the rows' order and what the stages before have left in the libraries. */
static size_t held_bytes(const mlpc_build *build, const mlpc_fit_shape *shape) {
    const size_t selections = shape->fit_rows[MLPC_VISION] > 0 ? 5 : 3;
    return build->collector.resting_memory +
           selections * shape->capture_rows * MLPC_SELECTION_ROW_BYTES;
}

static mlpc_planning_cost planning_cost(const mlpc_build *build, const mlpc_pack_options *pack) {
    return pack->fastest ? mlpc_planning_cost_of(&build->collector.model_sizes,
                                                 mlpc_collector_tokens(&build->collector))
                         : (mlpc_planning_cost){0};
}

static mlpc_status measure_memory(const mlpc_build *build, const mlpc_pack_options *pack,
                                  const mlpc_pack_shape *table, mlpc_build_size *size,
                                  mlpc_error *error) {
    const mlpc_collector *collector = &build->collector;
    const mlpc_fit_shape *shape = &size->shape;
    const mlpc_allowance memory = mlpc_memory_allowance(build->limits.memory);
    const size_t held = held_bytes(build, shape);
    size_t fitting;
    MLPC_TRY(
        mlpc_fit_limit(&size->fitter, shape, shape->capture_rows, held, memory, &fitting, error));
    /* In groups, a layer is packed from the fitter's own memory. */
    const size_t packing = mlpc_pack_memory(pack, table) - table->predictor_bytes +
                           mlpc_fit_totals_of(&size->fitter, shape).peak_bytes;
    const size_t replaying =
        mlpc_pack_control_bytes(table) + mlpc_min(pack->budget, table->predictor_bytes) +
        mlpc_capture_read_memory(mlpc_collector_rows(collector, MLPC_HELD_OUT_SPLITS), shape->width,
                                 collector->threads);
    const size_t later =
        (isnan(pack->max_kl) ? held : held + collector->peak_memory) + mlpc_max(packing, replaying);
    /* Calibration and a certificate that were not asked for give way to the limit. */
    const size_t certifying = mlpc_min(collector->peak_memory + size->table_bytes, memory.bytes);
    const size_t peak =
        mlpc_max(mlpc_max(collector->peak_memory, certifying), mlpc_max(fitting, later));
    const size_t planning =
        pack->fastest ? collector->peak_memory + planning_cost(build, pack).memory : 0;
    size->forecast.memory = mlpc_max(size->forecast.memory, mlpc_max(peak, planning));
    MLPC_TRY(
        mlpc_allowance_check(memory, planning, "making the plan", "leave out --fastest", error));
    return mlpc_allowance_check(memory, later, "packing and verifying a layer",
                                pack->is_default_kl
                                    ? "give --tau, which needs only one layer at a time"
                                    : "give a lower --max-rows or --rank",
                                error);
}

size_t mlpc_build_stored_bytes(const mlpc_build *build) {
    const char *capture = build->capture_folder.text;
    const char *fit = build->fit_folder.text;
    return mlpc_folder_bytes(capture) + mlpc_output_unfinished_bytes(capture) +
           mlpc_folder_bytes(fit) + mlpc_output_unfinished_bytes(fit);
}

static mlpc_status measure_disk(const mlpc_build *build, mlpc_build_size *size, mlpc_error *error) {
    const mlpc_collector *collector = &build->collector;
    const char *work = build->work.text;
    const bool shares_disk = mlpc_path_same_disk(work, build->pack.output);
    /* What an earlier run left is used again or removed, but for what --force is to replace. */
    const bool reuses = build->keep == NULL || build->pack.rerun.resume;
    const mlpc_allowance disk =
        mlpc_disk_allowance(build->limits.scratch, work, shares_disk ? size->table_bytes : 0,
                            reuses ? mlpc_build_stored_bytes(build) : 0);
    const size_t fit = mlpc_fit_disk_bytes(&size->fitter, &size->shape);
    const size_t capture = mlpc_collector_capture_bytes(collector);
    const size_t checkpoint = mlpc_collector_checkpoint_bytes(collector);
    const size_t whole = capture + fit;
    size->in_groups = whole > disk.bytes;
    size->forecast.disk = mlpc_min(capture + mlpc_max(fit, 2 * checkpoint), disk.bytes);
    if (build->keep != NULL) {
        return mlpc_allowance_check(disk, whole, "keeping the capture and the fit",
                                    "leave out --keep, so that layers are built in groups", error);
    }
    const size_t rows = mlpc_max(mlpc_collector_rows(collector, MLPC_FITTED_SPLITS),
                                 mlpc_collector_rows(collector, MLPC_HELD_OUT_SPLITS));
    const size_t kept = mlpc_pack_needs_all_layers(&build->pack) ? fit : 0;
    size->capture_room = size->forecast.disk - mlpc_min(kept, size->forecast.disk);
    const size_t layer = mlpc_capture_layer_bytes(rows, size->shape.width);
    /* The fitted documents' last one stays while the held-out ones are run. */
    size->saves_passes = layer + 3 * checkpoint <= size->capture_room;
    size->capture_room -= size->saves_passes ? 3 * checkpoint : 0;
    return mlpc_allowance_check(
        disk, kept + layer, kept > 0 ? "one layer's capture with the fit" : "one layer's capture",
        build->pack.is_default_kl
            ? "give --tau, which keeps no fit, or another disk with --scratch-dir"
            : "give a lower --max-rows, or another disk with --scratch-dir",
        error);
}

mlpc_status mlpc_build_measure(mlpc_pool *pool, const mlpc_build *build, mlpc_build_size *size,
                               mlpc_error *error) {
    *size = (mlpc_build_size){.shape = mlpc_build_shape(&build->collector)};
    MLPC_TRY(mlpc_fitter_create(pool, &build->fit, build->progress, &size->fitter, error));
    const mlpc_pack_shape table = mlpc_pack_shape_of(&size->fitter, &size->shape);
    for (size_t index = build->current; index < build->table_count; index++) {
        MLPC_TRY(mlpc_pack_check_output(&build->tables[index], &table, error));
        size->table_bytes += mlpc_pack_disk_bytes(&build->tables[index], &table) +
                             planning_cost(build, &build->tables[index]).disk;
    }
    MLPC_TRY(mlpc_allowance_check(mlpc_output_allowance(0, build->pack.output), size->table_bytes,
                                  "the tables", "choose one with --table", error));
    for (size_t index = build->current; index < build->table_count; index++) {
        MLPC_TRY(measure_memory(build, &build->tables[index], &table, size, error));
    }
    return measure_disk(build, size, error);
}

static double rereading_seconds(const mlpc_collector *collector, mlpc_splits splits, size_t room,
                                const mlpc_row_times *times) {
    const mlpc_fed_rows fed = mlpc_count_fed_rows(collector, splits);
    const size_t rows = fed.read + fed.written;
    return (double)(rows * mlpc_groups_estimate_reruns(collector, splits, rows, room)) *
           times->read;
}

static mlpc_row_counts count_rows(const mlpc_collector *collector) {
    const mlpc_fed_rows fed = mlpc_count_fed_rows(collector, MLPC_ALL_SPLITS);
    const mlpc_draw *draw = &collector->draw;
    const bool scores_all = fed.written + fed.logged <= fed.documents;
    const size_t rows = fed.read + fed.written;
    return (mlpc_row_counts){(double)fed.documents,
                             (double)mlpc_common_prefix(draw->prompts, draw->count), (double)rows,
                             (double)(scores_all ? rows : fed.written + fed.logged), scores_all};
}

mlpc_status mlpc_build_time(const mlpc_build *build, mlpc_build_size *size, mlpc_error *error) {
    const mlpc_collector *collector = &build->collector;
    mlpc_row_times times;
    mlpc_speed speed;
    MLPC_TRY(mlpc_row_times_measure(collector, &times, error));
    MLPC_TRY(mlpc_speed_measure(collector->threads, &speed, error));
    /* Replaying the held-out rows takes about as long as trying the tune rows. */
    const mlpc_pack_shape table = mlpc_pack_shape_of(&size->fitter, &size->shape);
    double *seconds = &size->forecast.seconds;
    *seconds = mlpc_row_times_seconds(collector, &times) +
               mlpc_fit_seconds(&size->fitter, &size->shape, &speed) +
               2 * mlpc_pack_seconds(&build->pack, &table, &speed) +
               mlpc_pack_model_seconds(&build->pack, &table, count_rows(collector),
                                       collector->origin.layer_count, &times) +
               planning_cost(build, &build->pack).rows * (double)collector->origin.layer_count *
                   times.write;
    if (size->in_groups) {
        *seconds += rereading_seconds(collector, MLPC_FITTED_SPLITS, size->capture_room, &times) +
                    rereading_seconds(collector, MLPC_HELD_OUT_SPLITS, size->capture_room, &times);
    }
    return MLPC_OK;
}
