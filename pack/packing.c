#include "pack/packing.h"

#include "base/size.h"
#include "model/workload.h"
#include "pack/certify.h"
#include "pack/ngrams.h"
#include "pack/search.h"
#include "pack/sizing.h"

mlpc_status mlpc_packer_create(const mlpc_pack_options *options, mlpc_packer *packer,
                               mlpc_error *error) {
    *packer = (mlpc_packer){.algebra = mlpc_algebra_blas(),
                            .tau = options->tau,
                            .violation_target = options->violation_target,
                            .budget = options->budget};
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
    *packing = (mlpc_packing){
        .options = options, .config = &result->config, .progress = progress, .result = result};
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
    return mlpc_packing_record(packing, layer, outline, error);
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

static mlpc_status search(mlpc_pool *scratch, mlpc_packing *packing, const mlpc_workshop *workshop,
                          const mlpc_model *model, saved_search *own, mlpc_error *error) {
    const mlpc_pack_options *options = packing->options;
    /* The job does not tell fits for different budgets apart. */
    const mlpc_path unit =
        mlpc_path_format("search_%zu_%zu", workshop->fit->regions, workshop->fit->rank);
    mlpc_saved saved = mlpc_journal_recall(packing->journal, unit.text);
    if (mlpc_saved_take(&saved, own, sizeof *own)) {
        return MLPC_OK;
    }
    MLPC_TRY(mlpc_search(scratch, workshop, model, options->max_kl, options->max_foreign_kl,
                         packing->progress, &own->recipe, &own->found, error));
    return mlpc_journal_record(packing->journal, unit.text, own, sizeof *own, error);
}

static mlpc_status add_all(mlpc_pool *scratch, mlpc_packing *packing, const mlpc_fit *fit,
                           const mlpc_layers *layers, mlpc_error *error) {
    const mlpc_pack_options *options = packing->options;
    const mlpc_progress *progress = packing->progress;
    mlpc_model *model = NULL;
    if (!isnan(options->max_kl)) {
        MLPC_TRY(mlpc_workload_load_model(scratch, &options->model, &fit->origin, progress, &model,
                                          error));
        MLPC_TRY(mlpc_pack_check_judging(options, fit, layers, model, 0, error));
    }
    mlpc_workshop workshop;
    MLPC_TRY(
        mlpc_workshop_open(scratch, fit, layers, &packing->packer, progress, &workshop, error));
    saved_search own = {.recipe = mlpc_recipe_of(&packing->packer, options->tau)};
    own.recipe.total_budget = options->total_budget;
    MLPC_TRY(model != NULL ? search(scratch, packing, &workshop, model, &own, error) : MLPC_OK);
    mlpc_packed packed;
    MLPC_TRY(mlpc_workshop_pack(scratch, &workshop, &own.recipe, &packed, error));
    packing->config->search = own.found.record;
    packing->config->skips_prompt = own.recipe.skips_prompt;
    packing->config->enabled = packed.table->config.enabled;
    if (model != NULL && mlpc_layers_count(&packing->config->enabled) == 0) {
        packing->result->shortfall = explain_no_layers(options->max_kl, own.found.nearest_kl);
    } else if (own.found.record.foreign_kl > options->max_foreign_kl) {
        packing->result->shortfall =
            mlpc_path_format("--max-foreign-kl %g: the search came no nearer than %.2g; give a "
                             "lower --tau or --max-kl",
                             options->max_foreign_kl, own.found.record.foreign_kl);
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

static mlpc_status certify_staged(mlpc_pool *pool, mlpc_packing *packing, const mlpc_corpus *corpus,
                                  mlpc_error *error) {
    const mlpc_pack_options *options = packing->options;
    mlpc_table_config *config = packing->config;
    mlpc_model *model;
    mlpc_table *table;
    mlpc_path shortfall;
    MLPC_TRY(mlpc_workload_load_model(pool, &options->model, &config->origin, packing->progress,
                                      &model, error));
    MLPC_TRY(mlpc_table_open_in(pool, packing->destination.output->staging.text, config->name, NULL,
                                &table, error));
    MLPC_TRY(mlpc_certify(pool, model, table, corpus, (mlpc_claim){options->alpha, options->delta},
                          packing->progress, &shortfall, error));
    config->certificate = table->config.certificate;
    config->gate_shift = table->config.gate_shift;
    if (packing->result->shortfall.text[0] == '\0') {
        packing->result->shortfall = shortfall;
    }
    return MLPC_OK;
}

/* Unless the user asked for it, a certificate is worth neither a download nor a failure. */
static mlpc_status certify(mlpc_packing *packing, const mlpc_corpus *corpus, mlpc_error *error) {
    const mlpc_pack_options *options = packing->options;
    mlpc_table_config *config = packing->config;
    const bool is_demanded = !isnan(options->alpha) || options->model.name != NULL;
    if (!is_demanded && !mlpc_hub_is_local(config->origin.model, config->origin.revision)) {
        config->certificate.lack = MLPC_MODEL_WAS_ABSENT;
        return MLPC_OK;
    }
    mlpc_pool pool = {0};
    mlpc_error failure;
    const mlpc_status status = certify_staged(&pool, packing, corpus, &failure);
    mlpc_pool_clear(&pool);
    MLPC_FAIL_IF(status != MLPC_OK && is_demanded, error, status, "%s", failure.message);
    if (status != MLPC_OK) {
        config->certificate.lack = MLPC_MODEL_FAILED;
        mlpc_progress_note(packing->progress, "no certificate: %s", failure.message);
    }
    return MLPC_OK;
}

mlpc_status mlpc_packing_finish(mlpc_pool *scratch, mlpc_packing *packing,
                                const mlpc_origin *origin, const mlpc_corpus *corpus,
                                mlpc_error *error) {
    const char *staging = packing->destination.output->staging.text;
    mlpc_table_config *config = packing->config;
    config->origin = *origin;
    config->origin.job = packing->job;
    config->certificate.lack = "it was packed with --no-certificate";
    mlpc_memory_release();
    if (!packing->options->no_drafts) {
        MLPC_TRY(mlpc_pack_drafts(staging, corpus, config, &packing->result->drafts, error));
    }
    /* The keys tell `verify` which documents the build has seen; the tokens stay out. */
    mlpc_corpus keys;
    MLPC_TRY(mlpc_corpus_strip(scratch, corpus, &keys, error));
    MLPC_TRY(mlpc_corpus_write(mlpc_path_join(staging, config->name).text, &keys, error));
    MLPC_TRY(mlpc_config_write(staging, config, error));
    if (!packing->options->no_certificate) {
        MLPC_TRY(certify(packing, corpus, error));
        MLPC_TRY(mlpc_config_write(staging, config, error));
    }
    return mlpc_destination_commit(scratch, &packing->destination, packing->packer.threads, error);
}
