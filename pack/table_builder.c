#include "pack/table_builder.h"

#include "base/size.h"
#include "pack/narrow.h"

mlpc_status mlpc_table_builder_begin(mlpc_pool *pool, const mlpc_fit *fit,
                                     const mlpc_layers *layers, const mlpc_packer *packer,
                                     mlpc_table_builder *builder, mlpc_error *error) {
    *builder = (mlpc_table_builder){.fit = fit, .packer = *packer};
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        for (mlpc_part part = 0; layers->has[layer] && part < mlpc_fit_part_count(&fit->outline);
             part++) {
            builder->slots[builder->count++] = (mlpc_layer_part){layer, part};
        }
    }
    builder->all = MLPC_NEW(pool, mlpc_tried_part, builder->count);
    builder->promptless = MLPC_NEW(pool, mlpc_tried_part, builder->count);
    builder->anchors = MLPC_NEW(pool, mlpc_measured_anchors, builder->count);
    return mlpc_pool_check(pool, error);
}

mlpc_status mlpc_table_builder_try(mlpc_pool *pool, mlpc_table_builder *builder, size_t index,
                                   const mlpc_fit_part *fitted, mlpc_error *error) {
    MLPC_TRY(mlpc_narrow_and_try(pool, &builder->packer, fitted, &builder->all[index], error));
    builder->promptless[index] = builder->all[index];
    if (builder->slots[index].part != MLPC_OTHER) {
        return MLPC_OK;
    }
    MLPC_TRY(mlpc_measure_anchors(pool, builder->packer.kernels, &builder->all[index],
                                  &builder->anchors[index], error));
    return mlpc_keep_generated(pool, &builder->all[index], &builder->promptless[index], error);
}

/* What is mapped, and will not be read again. */
static void evict_part(const mlpc_fit_part *fitted, bool was_narrowed) {
    const mlpc_samples *tune = &fitted->tune;
    const mlpc_predictor *first = fitted->predictors;
    const mlpc_predictor *last = first + fitted->router.region_count - 1;
    const size_t bytes = (size_t)(last->v - first->v) + last->rank * last->width;
    mlpc_mapping_evict(tune->inputs, tune->count * tune->width * sizeof *tune->inputs);
    mlpc_mapping_evict(tune->outputs, tune->count * tune->width * sizeof *tune->outputs);
    if (was_narrowed) {
        mlpc_mapping_evict(first->v, bytes);
        mlpc_mapping_evict(first->u, bytes);
    }
}

mlpc_status mlpc_table_builder_open(mlpc_pool *pool, const mlpc_fit *fit, const mlpc_layers *layers,
                                    const mlpc_packer *packer, const mlpc_progress *progress,
                                    mlpc_table_builder *builder, mlpc_error *error) {
    MLPC_TRY(mlpc_table_builder_begin(pool, fit, layers, packer, builder, error));
    for (size_t index = 0; index < builder->count; index++) {
        const mlpc_layer_part slot = builder->slots[index];
        mlpc_fit_part fitted;
        MLPC_TRY(mlpc_fit_open_part(pool, fit, slot.layer, slot.part, &fitted, error));
        MLPC_TRY(mlpc_table_builder_try(pool, builder, index, &fitted, error));
        evict_part(&fitted, builder->all[index].fit.predictors != fitted.predictors);
        mlpc_progress_update(progress, "try", "routers", index + 1, builder->count);
    }
    return MLPC_OK;
}

mlpc_recipe mlpc_recipe_of(const mlpc_packer *packer, double tau) {
    mlpc_recipe recipe = {.violation_target = packer->violation_target, .budget = packer->budget};
    for (size_t index = 0; index < MLPC_COUNT(recipe.taus); index++) {
        recipe.taus[index] = tau;
        recipe.partial_prices[index] = MLPC_PARTIAL_PRICE * tau;
    }
    return recipe;
}

typedef struct packing_job {
    const mlpc_table_builder *builder;
    const mlpc_tried_part *parts;
    mlpc_packer *packers;
    mlpc_pool **pools; /* one for each slot, since a pool serves one thread */
    mlpc_table_layer *contents;
} packing_job;

static mlpc_status pack_slot(void *context, size_t index, mlpc_pool *scratch, mlpc_error *error) {
    (void)scratch;
    const packing_job *job = context;
    const mlpc_layer_part slot = job->builder->slots[index];
    return mlpc_pack_tried(job->pools[index], &job->packers[index], &job->parts[index],
                           &job->contents[slot.layer].parts[slot.part], error);
}

/* What a layer's anchors take of the budgets; 0 for none. They may take a quarter. */
static size_t anchor_bytes(const mlpc_table_builder *builder, const mlpc_recipe *recipe,
                           size_t index) {
    enum { BUDGET_SHARE = 4 };
    const size_t parts = mlpc_fit_part_count(&builder->fit->outline);
    const size_t other = index / parts * parts;
    const mlpc_router *router = &builder->all[other].fit.router;
    const size_t bytes = mlpc_anchors_cost(router->region_count, router->width);
    const size_t total = recipe->total_budget > 0 ? recipe->total_budget : SIZE_MAX;
    const size_t budget = mlpc_min(recipe->budget, total / (builder->count / parts));
    const bool pays = recipe->partial_prices[other] >= builder->anchors[other].least_price;
    return recipe->has_partial_hits && pays && BUDGET_SHARE * bytes <= budget ? bytes : 0;
}

static mlpc_packer packer_for(const mlpc_table_builder *builder, const mlpc_recipe *recipe,
                              size_t index) {
    mlpc_packer packer = builder->packer;
    packer.tau = recipe->taus[index];
    packer.violation_target = recipe->violation_target;
    packer.budget = recipe->budget - anchor_bytes(builder, recipe, index);
    packer.prices_error = recipe->prices_error;
    const mlpc_layer_part slot = builder->slots[index];
    packer.avoids_rare_tokens = recipe->prices_error && slot.layer == 0 && slot.part == MLPC_OTHER;
    const bool routes_anyway = slot.part == MLPC_OTHER && anchor_bytes(builder, recipe, index) > 0;
    if (recipe->mlp_bytes > 0 && !routes_anyway) {
        packer.least_hit_rate =
            (double)mlpc_router_bytes(&builder->all[index].fit.router) / (double)recipe->mlp_bytes;
    }
    return packer;
}

static size_t part_bytes(const mlpc_table_part *content) {
    size_t bytes = mlpc_part_overhead(content->router.region_count);
    for (size_t region = 0; region < content->router.region_count; region++) {
        bytes += mlpc_predictor_cost(content->router.width, content->predictors[region].wide_rank,
                                     content->predictors[region].rank);
    }
    return bytes;
}

/* A layer's parts share its budget, and within those shares all share the total. */
static mlpc_status share_budgets(mlpc_pool *pool, const packing_job *job, const mlpc_recipe *recipe,
                                 mlpc_error *error) {
    const size_t count = job->builder->count;
    const size_t parts = mlpc_fit_part_count(&job->builder->fit->outline);
    size_t total = recipe->total_budget;
    for (size_t first = 0; first < count; first += parts) {
        total -= mlpc_min(total, anchor_bytes(job->builder, recipe, first));
        MLPC_TRY(parts > 1 ? mlpc_share_budget(pool, job->packers + first, job->parts + first,
                                               parts, job->packers[first].budget, error)
                           : MLPC_OK);
    }
    return total > 0 ? mlpc_share_budget(pool, job->packers, job->parts, count, total, error)
                     : MLPC_OK;
}

mlpc_status mlpc_table_builder_pack(mlpc_pool *pool, const mlpc_table_builder *builder,
                                    const mlpc_recipe *recipe, mlpc_packed *packed,
                                    mlpc_error *error) {
    const size_t count = builder->count;
    packing_job job = {builder, recipe->skips_prompt ? builder->promptless : builder->all,
                       MLPC_NEW(pool, mlpc_packer, count), MLPC_NEW(pool, mlpc_pool *, count),
                       MLPC_NEW(pool, mlpc_table_layer, MLPC_MAX_LAYERS)};
    mlpc_table_config *config = MLPC_NEW(pool, mlpc_table_config, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < count; index++) {
        job.packers[index] = packer_for(builder, recipe, index);
        job.pools[index] = mlpc_pool_child(pool);
    }
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(share_budgets(pool, &job, recipe, error));
    MLPC_TRY(mlpc_parallel(builder->packer.threads, count, pack_slot, &job, error));

    *packed = (mlpc_packed){.contents = job.contents};
    config->origin = builder->fit->origin;
    config->skips_prompt = recipe->skips_prompt;
    for (size_t index = 0; index < count; index++) {
        const mlpc_layer_part slot = builder->slots[index];
        mlpc_table_layer *content = &job.contents[slot.layer];
        content->manifest =
            (mlpc_manifest){.layer = slot.layer, .violation_target = recipe->violation_target};
        mlpc_table_part *part = &content->parts[slot.part];
        const size_t anchors = slot.part == MLPC_OTHER ? anchor_bytes(builder, recipe, index) : 0;
        if (anchors > 0) {
            mlpc_add_anchors(part, &builder->anchors[index].anchors, recipe->partial_prices[index]);
        }
        packed->bytes += part_bytes(part) + anchors;
        config->enabled.has[slot.layer] |= mlpc_part_is_in_use(&part->record);
    }
    return mlpc_table_assemble(pool, config, job.contents, &packed->table, error);
}
