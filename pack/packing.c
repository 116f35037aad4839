#include "pack/packing.h"

#include "base/size.h"
#include "engine/workload.h"
#include "pack/search.h"
#include "pack/sizing.h"
#include "verify/eval_set.h"

mlpc_status mlpc_packer_create(const mlpc_pack_options *options, mlpc_packer *packer,
                               mlpc_error *error) {
    *packer = (mlpc_packer){.algebra = mlpc_algebra_blas(),
                            .tau = options->tau,
                            .violation_target = options->violation_target,
                            .budget = options->budget,
                            .usual_budget = options->budget};
    MLPC_TRY(mlpc_blas_admit(mlpc_thread_count(options->threads), &packer->threads, error));
    return mlpc_kernels_select(&packer->kernels, error);
}

mlpc_status mlpc_packing_begin(mlpc_pool *pool, const mlpc_pack_options *options,
                               const mlpc_progress *progress, mlpc_pack_result *result,
                               mlpc_packing *packing, mlpc_error *error) {
    memset(result, 0, sizeof *result);
    result->table = mlpc_pack_table_name(options);
    result->config.name = result->table.text;
    result->config.budget = options->budget;
    result->config.total_budget = options->total_budget;
    *packing = (mlpc_packing){.options = options,
                              .config = &result->config,
                              .progress = progress,
                              .result = result,
                              .model_pool = mlpc_pool_child(pool),
                              .fitted = MLPC_NEW(pool, mlpc_layer_outline, MLPC_MAX_LAYERS)};
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_packer_create(options, &packing->packer, error));
    return mlpc_destination_claim(pool, options->output, result->table.text,
                                  mlpc_rerun_allows_finished(options->rerun), &packing->destination,
                                  error);
}

void mlpc_packing_announce(const mlpc_packing *packing, size_t layer_count) {
    const mlpc_table_config *config = packing->config;
    const size_t most = mlpc_size_multiply(layer_count, config->budget);
    const bool is_shared = config->total_budget > 0 && config->total_budget < most;
    mlpc_progress_note(packing->progress, "%s will take at most %s in total: %s %s %zu layers",
                       config->name, mlpc_size_format(is_shared ? config->total_budget : most).text,
                       is_shared ? "that is" : mlpc_size_format(config->budget).text,
                       is_shared ? "shared among" : "for each of", layer_count);
}

static mlpc_status write_layer(mlpc_packing *packing, mlpc_table_layer *content,
                               mlpc_error *error) {
    const size_t layer = content->manifest.layer;
    MLPC_TRY(mlpc_table_layer_write(packing->destination.output->staging.text, packing->config,
                                    content, error));
    packing->result->layers.has[layer] = true;
    packing->result->manifests[layer] = content->manifest;
    for (mlpc_part part = 0; part < mlpc_manifest_part_count(&content->manifest); part++) {
        MLPC_TRY(mlpc_destination_check_router(&packing->destination, layer, part,
                                               &content->parts[part].record.router_hash, error));
    }
    return MLPC_OK;
}

mlpc_status mlpc_packing_add(mlpc_pool *scratch, mlpc_packing *packing, size_t layer,
                             const mlpc_fit_layer *fitted, const mlpc_fit_outline *outline,
                             mlpc_error *error) {
    mlpc_table_layer content;
    MLPC_TRY(mlpc_pack_layer(scratch, &packing->packer, fitted, &content, error));
    content.manifest.layer = layer;
    packing->config->enabled.has[layer] = true;
    MLPC_TRY(write_layer(packing, &content, error));
    packing->fitted[layer] = mlpc_fit_outline_layer(outline, layer);
    return mlpc_packing_record(packing, layer, error);
}

static bool demands_model(const mlpc_pack_options *options) {
    return options->fastest || !isnan(options->alpha) || options->model.name != NULL;
}

mlpc_status mlpc_packing_forgo_model(mlpc_packing *packing, bool demands, const char *lost,
                                     mlpc_status status, const mlpc_error *failure,
                                     mlpc_error *error) {
    MLPC_FAIL_IF(demands || demands_model(packing->options), error, status, "%s", failure->message);
    packing->config->certificate.lack = MLPC_MODEL_FAILED;
    mlpc_progress_note(packing->progress, "no %s: %s", lost, failure->message);
    return MLPC_OK;
}

mlpc_status mlpc_packing_load_model(mlpc_packing *packing, const mlpc_origin *origin, bool demands,
                                    mlpc_error *error) {
    const mlpc_pack_options *options = packing->options;
    const char **lack = &packing->config->certificate.lack;
    if (packing->model != NULL || *lack != NULL) {
        return MLPC_OK;
    }
    if (!demands && !demands_model(options) &&
        !mlpc_hub_is_local(origin->model, origin->revision)) {
        *lack = MLPC_MODEL_WAS_ABSENT;
        mlpc_progress_note(packing->progress,
                           "no " MLPC_MODEL_RUNS ": %s is not on this machine; give -m",
                           origin->model);
        return MLPC_OK;
    }
    mlpc_model *model;
    mlpc_error failure;
    const mlpc_status status = mlpc_workload_load_model(
        packing->model_pool, &options->model, origin, packing->progress, &model, &failure);
    if (status == MLPC_OK) {
        packing->model = model;
        return MLPC_OK;
    }
    mlpc_pool_clear(packing->model_pool);
    return mlpc_packing_forgo_model(packing, demands, MLPC_MODEL_RUNS, status, &failure, error);
}

static mlpc_path explain_no_layers(double max_kl, double nearest_kl) {
    return isnan(nearest_kl)
               ? mlpc_path_format(
                     "--max-kl %g: no layer hits often enough to pay for its router, so "
                     "none is enabled; collect more documents, or use --exact",
                     max_kl)
               : mlpc_path_format("--max-kl %g: no layer pays within it, so none is enabled; the "
                                  "nearest target is --max-kl %.2g",
                                  max_kl, 1.1 * nearest_kl);
}

typedef struct saved_search {
    mlpc_recipe recipe;
    mlpc_search_result found;
} saved_search;

static mlpc_status search(mlpc_pool *scratch, mlpc_packing *packing,
                          const mlpc_table_builder *builder, saved_search *own, mlpc_error *error) {
    const mlpc_pack_options *options = packing->options;
    /* The job does not tell fits for different budgets apart. */
    const mlpc_path unit =
        mlpc_path_format("search_%zu_%zu", builder->fit->regions, builder->fit->rank);
    mlpc_saved saved = mlpc_journal_restore(packing->journal, unit.text);
    if (mlpc_saved_take(&saved, own, sizeof *own)) {
        return MLPC_OK;
    }
    MLPC_TRY(mlpc_search(scratch, builder, packing->model, options->max_kl, options->max_foreign_kl,
                         packing->progress, &own->recipe, &own->found, error));
    return mlpc_journal_record(packing->journal, unit.text, own, sizeof *own, error);
}

/* A search that was asked for must be made. The default one gives way to a τ. */
static mlpc_status prepare_search(mlpc_packing *packing, const mlpc_fit *fit,
                                  const mlpc_layers *layers, bool *searches, mlpc_error *error) {
    const mlpc_pack_options *options = packing->options;
    *searches = false;
    if (isnan(options->max_kl)) {
        return MLPC_OK;
    }
    mlpc_error failure;
    const mlpc_status data = mlpc_search_check_data(fit, &failure);
    MLPC_FAIL_IF(data != MLPC_OK &&
                     (!options->is_default_kl || options->fastest || mlpc_is_system_failure(data)),
                 error, data, "%s", failure.message);
    MLPC_TRY(data == MLPC_OK
                 ? mlpc_packing_load_model(packing, &fit->origin, !options->is_default_kl, error)
                 : MLPC_OK);
    *searches = packing->model != NULL;
    if (!*searches) {
        mlpc_progress_note(packing->progress, "packing at --tau %g in place of a KL of %g%s%s",
                           MLPC_FALLBACK_TAU, options->max_kl, data != MLPC_OK ? ": " : "",
                           data != MLPC_OK ? failure.message : "");
        return MLPC_OK;
    }
    return mlpc_pack_check_judging(options, fit, layers, packing->model, 0, error);
}

/* Only a target that the user named fails the command. */
static void report_search(mlpc_packing *packing, const mlpc_search_result *found) {
    const mlpc_pack_options *options = packing->options;
    mlpc_path *shortfall = &packing->result->shortfall;
    if (mlpc_layers_count(&packing->config->enabled) == 0) {
        *shortfall = explain_no_layers(options->max_kl, found->nearest_kl);
        if (options->is_default_kl) {
            mlpc_progress_note(packing->progress, "%s", shortfall->text);
            *shortfall = (mlpc_path){""};
        }
    } else if (found->record.foreign_kl > options->max_foreign_kl) {
        *shortfall = mlpc_path_format("--max-foreign-kl %g: the search came no nearer than %.2g; "
                                      "give a lower --tau or --max-kl",
                                      options->max_foreign_kl, found->record.foreign_kl);
    }
}

/* They add error to nearly every call, so unless the user asks they need a search to measure it.
 * Without answers, no row would get one. */
static bool wants_partial_hits(const mlpc_pack_options *options, const mlpc_fit *fit,
                               bool searches) {
    const bool has_rows = fit->origin.settings.raw || !mlpc_scores_all(&fit->origin, &fit->corpus);
    return options->partial == MLPC_PARTIAL_ON ||
           (options->partial == MLPC_PARTIAL_AUTO && searches && has_rows);
}

static mlpc_status add_all(mlpc_pool *scratch, mlpc_packing *packing, const mlpc_fit *fit,
                           const mlpc_layers *layers, mlpc_error *error) {
    const mlpc_pack_options *options = packing->options;
    const mlpc_progress *progress = packing->progress;
    bool searches;
    MLPC_TRY(prepare_search(packing, fit, layers, &searches, error));
    mlpc_packer packer = packing->packer;
    if (options->total_budget > 0) {
        packer.usual_budget = mlpc_min(
            packer.budget, mlpc_divide_up(options->total_budget, mlpc_layers_count(layers)));
    }
    mlpc_table_builder builder;
    MLPC_TRY(mlpc_table_builder_open(scratch, fit, layers, &packer, progress, &builder, error));
    const double tau = options->is_default_kl && !searches ? MLPC_FALLBACK_TAU : options->tau;
    saved_search own = {.recipe = mlpc_recipe_of(&packing->packer, tau)};
    own.recipe.has_partial_hits = wants_partial_hits(options, fit, searches);
    own.recipe.total_budget = options->total_budget;
    MLPC_TRY(searches ? search(scratch, packing, &builder, &own, error) : MLPC_OK);
    mlpc_packed packed;
    MLPC_TRY(mlpc_table_builder_pack(scratch, &builder, &own.recipe, &packed, error));
    packing->config->search = own.found.record;
    packing->config->skips_prompt = own.recipe.skips_prompt;
    packing->config->enabled = packed.table->config.enabled;
    if (searches) {
        report_search(packing, &own.found);
    }
    for (size_t layer = 0, done = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (layers->has[layer]) {
            MLPC_TRY(write_layer(packing, &packed.contents[layer], error));
            mlpc_progress_update(progress, "pack", "layers", ++done, mlpc_layers_count(layers));
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_packing_add_all(mlpc_packing *packing, const mlpc_fit *fit,
                                 const mlpc_layers *layers, mlpc_error *error) {
    mlpc_pool scratch = {0};
    const mlpc_status status = add_all(&scratch, packing, fit, layers, error);
    mlpc_pool_clear(&scratch);
    return status;
}
