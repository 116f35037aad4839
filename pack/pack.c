#include "pack/pack.h"

#include "base/size.h"
#include "engine/workload.h"
#include "pack/packing.h"
#include "pack/planner.h"
#include "pack/sizing.h"
#include "verify/eval_set.h"

typedef struct job {
    mlpc_fit fit;
    mlpc_layers layers;
    mlpc_pack_shape shape;
    mlpc_forecast forecast; /* without the time */
} job;

static mlpc_status prepare(mlpc_pool *pool, const mlpc_pack_options *options, job *work,
                           mlpc_error *error) {
    MLPC_TRY(mlpc_fit_open_all(pool, options->fits, &work->fit, error));
    MLPC_TRY(mlpc_layers_select(options->layers, &work->fit.outline.layers, "the fit",
                                &work->layers, error));
    MLPC_FAIL_IF(mlpc_layers_count(&work->layers) == 0, error, MLPC_ERROR_USAGE,
                 "--layers none leaves nothing to pack; name some layers");
    work->shape = mlpc_pack_shape_of_fit(&work->fit, &work->layers);
    work->forecast =
        (mlpc_forecast){.memory = mlpc_memory_baseline(mlpc_thread_count(options->threads)) +
                                  mlpc_pack_memory(options, &work->shape),
                        .disk = mlpc_pack_disk_bytes(options, &work->shape)};
    return MLPC_OK;
}

static mlpc_status check_memory(const mlpc_pack_options *options, const job *work,
                                mlpc_error *error) {
    return mlpc_allowance_check(
        mlpc_memory_allowance(options->memory), work->forecast.memory,
        mlpc_pack_needs_all_layers(options) ? "packing the layers together" : "packing a layer",
        options->is_default_kl ? "give --tau, which packs them one by one"
                               : "fit again with a lower --max-rows or --rank",
        error);
}

static mlpc_status check_limits(const mlpc_pack_options *options, const job *work,
                                mlpc_error *error) {
    MLPC_TRY(mlpc_pack_check_output(options, &work->shape, error));
    return check_memory(options, work, error);
}

mlpc_status mlpc_pack_open_fit(mlpc_pool *pool, const mlpc_pack_options *options, mlpc_fit *fit,
                               mlpc_layers *layers, mlpc_error *error) {
    job work;
    MLPC_TRY(prepare(pool, options, &work, error));
    *fit = work.fit;
    *layers = work.layers;
    MLPC_TRY(mlpc_budget_check(options->budget, work.shape.parts, work.shape.regions,
                               work.shape.width, error));
    return check_memory(options, &work, error);
}

/* Packing would find it out too, but only layer by layer. */
static mlpc_status check_routers(const job *work, const mlpc_destination *destination,
                                 mlpc_error *error) {
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        for (mlpc_part part = 0; work->layers.has[layer] && part < MLPC_PART_COUNT; part++) {
            const mlpc_digest *ours = mlpc_fit_router_hash(&work->fit, layer, part);
            MLPC_TRY(ours != NULL
                         ? mlpc_destination_check_router(destination, layer, part, ours, error)
                         : MLPC_OK);
        }
    }
    return MLPC_OK;
}

static mlpc_status pack_layer(mlpc_pool *pool, const job *work, mlpc_packing *packing, size_t layer,
                              mlpc_error *error) {
    mlpc_memory_release();
    mlpc_fit_layer fitted = {.part_count = mlpc_fit_part_count(&work->fit.outline)};
    for (mlpc_part part = 0; part < fitted.part_count; part++) {
        MLPC_TRY(mlpc_fit_open_part(pool, &work->fit, layer, part, &fitted.parts[part], error));
    }
    return mlpc_packing_add(pool, packing, layer, &fitted, &work->fit.outline, error);
}

static mlpc_status pack_layers(job *work, mlpc_packing *packing, const mlpc_progress *progress,
                               mlpc_error *error) {
    const size_t total = work->shape.layer_count;
    size_t done = 0;
    mlpc_progress_update(progress, "pack", "layers", done, total);
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (work->layers.has[layer]) {
            mlpc_pool pool = {0};
            const mlpc_status status = mlpc_packing_restore(packing, layer, &work->fit.outline)
                                           ? MLPC_OK
                                           : pack_layer(&pool, work, packing, layer, error);
            mlpc_pool_clear(&pool);
            MLPC_TRY(status);
            mlpc_progress_update(progress, "pack", "layers", ++done, total);
        }
    }
    return MLPC_OK;
}

static mlpc_status fill(mlpc_pool *pool, job *work, mlpc_packing *packing, mlpc_error *error) {
    MLPC_TRY(check_routers(work, &packing->destination, error));
    mlpc_packing_announce(packing, work->shape.layer_count);
    MLPC_TRY(mlpc_pack_needs_all_layers(packing->options)
                 ? mlpc_packing_add_all(packing, &work->fit, &work->layers, error)
                 : pack_layers(work, packing, packing->progress, error));
    return mlpc_packing_finish(pool, packing, &work->fit.origin, &work->fit.corpus, error);
}

mlpc_status mlpc_packing_run(mlpc_packing *packing, mlpc_error *error) {
    mlpc_pool pool = {0};
    job work;
    mlpc_status status = prepare(&pool, packing->options, &work, error);
    status = status == MLPC_OK ? check_limits(packing->options, &work, error) : status;
    status = status == MLPC_OK ? fill(&pool, &work, packing, error) : status;
    mlpc_pool_clear(&pool);
    return status;
}

static mlpc_status pack(mlpc_pool *pool, const mlpc_pack_options *options,
                        const mlpc_progress *progress, mlpc_pack_result *result,
                        mlpc_error *error) {
    job work;
    MLPC_TRY(prepare(pool, options, &work, error));
    mlpc_packing packing;
    MLPC_TRY(mlpc_packing_begin(pool, options, progress, result, &packing, error));
    packing.fit = &work.fit;
    /* A finished table needs no room. Any other refusal must not cost another job's journal. */
    const bool may_be_finished = packing.destination.replaces && options->rerun.resume;
    mlpc_error refusal;
    const mlpc_status limits = check_limits(options, &work, &refusal);
    if (limits == MLPC_OK || may_be_finished) {
        MLPC_TRY(
            mlpc_packing_open_journal(pool, &packing, &work.fit.origin.job, &work.layers, error));
        if (packing.journal == NULL) {
            return MLPC_OK;
        }
    }
    MLPC_FAIL_IF(limits != MLPC_OK, error, limits, "%s", refusal.message);
    return fill(pool, &work, &packing, error);
}

mlpc_status mlpc_pack(const mlpc_pack_options *options, const mlpc_progress *progress,
                      mlpc_pack_result *result, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = pack(&pool, options, progress, result, error);
    mlpc_pool_clear(&pool);
    return status;
}

/* A model that is not here is not downloaded for a forecast, and one that cannot run takes no time.
 */
static mlpc_status add_model_time(mlpc_pool *pool, const mlpc_pack_options *options,
                                  const job *work, mlpc_forecast *forecast, mlpc_error *error) {
    const mlpc_fit *fit = &work->fit;
    const mlpc_model_options *named = &options->model;
    mlpc_model *model;
    if (!(named->name != NULL ? mlpc_hub_is_local(named->name, named->revision)
                              : mlpc_hub_is_local(fit->origin.model, fit->origin.revision)) ||
        mlpc_workload_load_model(pool, named, &fit->origin, NULL, &model, NULL) != MLPC_OK) {
        return MLPC_OK;
    }
    mlpc_passages tune;
    MLPC_TRY(mlpc_passages_of_split(pool, &fit->corpus, MLPC_SPLIT_TUNE, &tune, error));
    const mlpc_prompts documents = {.items = MLPC_NEW(pool, mlpc_prompt, tune.count),
                                    .count = tune.count};
    mlpc_generation generation;
    MLPC_TRY(mlpc_generation_create(pool, model, &(mlpc_sampling)MLPC_SAMPLING_DEFAULTS, 0,
                                    &generation, error));
    for (size_t index = 0; index < tune.count; index++) {
        documents.items[index] = mlpc_passage_prompt(&tune.items[index], tune.items[index].read);
        /* The tower does not run again, so only the text before an image is timed. */
        const uint8_t *kinds = tune.items[index].kinds;
        const uint8_t *image = memchr(kinds, MLPC_KIND_IMAGE, tune.items[index].read);
        documents.items[index].length =
            image != NULL ? mlpc_max((size_t)(image - kinds), 1) : tune.items[index].read;
    }
    mlpc_row_times times = {0};
    MLPC_TRY(tune.count > 0 ? mlpc_row_times_of(pool, generation, &documents, &times, error)
                            : MLPC_OK);
    const mlpc_row_counts rows =
        mlpc_count_corpus_rows(&fit->corpus, mlpc_scores_all(&fit->origin, &fit->corpus));
    forecast->seconds +=
        mlpc_pack_model_seconds(options, &work->shape, rows, model->layer_count, &times);
    if (options->fastest) {
        const mlpc_model_sizes sizes = mlpc_model_sizes_of(model);
        const mlpc_planning_cost cost = mlpc_planning_cost_of(&sizes, fit->corpus.token_count);
        forecast->seconds += cost.rows * (double)model->layer_count * times.write;
        forecast->disk += cost.disk;
        forecast->memory =
            mlpc_max(forecast->memory, mlpc_memory_baseline(model->backend->threads) + cost.memory);
    }
    return MLPC_OK;
}

static mlpc_status predict(mlpc_pool *pool, const mlpc_pack_options *options,
                           mlpc_forecast *forecast, mlpc_error *error) {
    job work;
    MLPC_TRY(prepare(pool, options, &work, error));
    MLPC_TRY(check_limits(options, &work, error));
    mlpc_speed speed;
    MLPC_TRY(mlpc_speed_measure(mlpc_thread_count(options->threads), &speed, error));
    *forecast = work.forecast;
    forecast->seconds = mlpc_pack_seconds(options, &work.shape, &speed);
    return add_model_time(pool, options, &work, forecast, error);
}

mlpc_status mlpc_pack_forecast(const mlpc_pack_options *options, mlpc_forecast *forecast,
                               mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = predict(&pool, options, forecast, error);
    mlpc_pool_clear(&pool);
    return status;
}
