#include "pack/workshop.h"

#include "base/size.h"

static mlpc_status try_layer(mlpc_pool *pool, mlpc_workshop *workshop, size_t index,
                             mlpc_error *error) {
    mlpc_tried_layer *tried = &workshop->all[index];
    mlpc_trial *trials;
    MLPC_TRY(mlpc_fit_open_layer(pool, workshop->fit, workshop->layers[index], &tried->fit, error));
    MLPC_TRY(mlpc_try_predictors(pool, &workshop->packer, &tried->fit, &trials, error));
    tried->trials = trials;
    const mlpc_samples *tune = &tried->fit.tune;
    mlpc_mapping_evict(tune->inputs, tune->count * tune->width * sizeof *tune->inputs);
    mlpc_mapping_evict(tune->outputs, tune->count * tune->width * sizeof *tune->outputs);
    return mlpc_keep_generated(pool, tried, &workshop->generated[index], error);
}

mlpc_status mlpc_workshop_open(mlpc_pool *pool, const mlpc_fit *fit, const mlpc_layers *layers,
                               const mlpc_packer *packer, const mlpc_progress *progress,
                               mlpc_workshop *workshop, mlpc_error *error) {
    *workshop = (mlpc_workshop){.fit = fit, .packer = *packer};
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (layers->has[layer]) {
            workshop->layers[workshop->count++] = layer;
        }
    }
    workshop->all = MLPC_NEW(pool, mlpc_tried_layer, workshop->count);
    workshop->generated = MLPC_NEW(pool, mlpc_tried_layer, workshop->count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < workshop->count; index++) {
        MLPC_TRY(try_layer(pool, workshop, index, error));
        mlpc_progress_update(progress, "try", "layers", index + 1, workshop->count);
    }
    return MLPC_OK;
}

mlpc_recipe mlpc_recipe_of(const mlpc_packer *packer, double tau) {
    mlpc_recipe recipe = {.violation_target = packer->violation_target, .budget = packer->budget};
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        recipe.taus[layer] = tau;
    }
    return recipe;
}

typedef struct packing_job {
    const mlpc_workshop *workshop;
    const mlpc_tried_layer *layers;
    mlpc_packer *packers;
    mlpc_pool *pools; /* one for each layer, since a pool serves one thread */
    mlpc_table_layer *contents;
} packing_job;

static mlpc_status pack_layer(void *context, size_t index, mlpc_pool *scratch, mlpc_error *error) {
    (void)scratch;
    const packing_job *job = context;
    const size_t layer = job->workshop->layers[index];
    MLPC_TRY(mlpc_pack_tried(&job->pools[index], &job->packers[index], &job->layers[index],
                             &job->contents[layer], error));
    job->contents[layer].manifest.layer = layer;
    return MLPC_OK;
}

static void clear_pool(void *pool) {
    mlpc_pool_clear(pool);
}

static mlpc_packer packer_for(const mlpc_workshop *workshop, const mlpc_recipe *recipe,
                              size_t index) {
    mlpc_packer packer = workshop->packer;
    packer.tau = recipe->taus[workshop->layers[index]];
    packer.violation_target = recipe->violation_target;
    packer.budget = recipe->budget;
    packer.prices_error = recipe->prices_error;
    if (recipe->mlp_bytes > 0) {
        packer.least_hit_rate =
            (double)mlpc_router_bytes(&workshop->all[index].fit.router) / (double)recipe->mlp_bytes;
    }
    return packer;
}

/* Fills in what writing the layer would have. */
static size_t measure_layer(mlpc_table_layer *content) {
    mlpc_manifest *manifest = &content->manifest;
    manifest->regions = content->router.region_count;
    size_t bytes = mlpc_table_layer_overhead(manifest->regions);
    for (size_t region = 0; region < manifest->regions; region++) {
        manifest->predictors += content->predictors[region].rank > 0;
        bytes += mlpc_predictor_cost(content->router.width, content->predictors[region].rank);
    }
    return bytes;
}

mlpc_status mlpc_workshop_pack(mlpc_pool *pool, const mlpc_workshop *workshop,
                               const mlpc_recipe *recipe, mlpc_packed *packed, mlpc_error *error) {
    const size_t count = workshop->count;
    packing_job job = {workshop, recipe->skips_prompt ? workshop->generated : workshop->all,
                       MLPC_NEW(pool, mlpc_packer, count), MLPC_NEW(pool, mlpc_pool, count),
                       MLPC_NEW(pool, mlpc_table_layer, MLPC_MAX_LAYERS)};
    mlpc_table_config *config = MLPC_NEW(pool, mlpc_table_config, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < count; index++) {
        job.packers[index] = packer_for(workshop, recipe, index);
        mlpc_pool_adopt(pool, &job.pools[index], clear_pool);
    }
    MLPC_TRY(mlpc_pool_check(pool, error));
    if (recipe->total_budget > 0) {
        MLPC_TRY(
            mlpc_share_budget(pool, job.packers, job.layers, count, recipe->total_budget, error));
    }
    MLPC_TRY(mlpc_parallel(workshop->packer.threads, count, pack_layer, &job, error));

    *packed = (mlpc_packed){.contents = job.contents};
    config->origin = workshop->fit->origin;
    config->skips_prompt = recipe->skips_prompt;
    for (size_t index = 0; index < count; index++) {
        mlpc_table_layer *content = &job.contents[workshop->layers[index]];
        packed->bytes += measure_layer(content);
        config->enabled.has[workshop->layers[index]] = content->manifest.predictors > 0;
    }
    return mlpc_table_assemble(pool, config, job.contents, &packed->table, error);
}
