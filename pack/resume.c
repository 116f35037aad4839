/* What a table set's journal holds, a unit for each layer, and how a finished set is known. */
#include "pack/packing.h"

typedef struct saved_layer {
    mlpc_layer_outline fitted;
    mlpc_manifest manifest;
    mlpc_digest manifest_hash;
} saved_layer;

mlpc_status mlpc_pack_result_read(mlpc_pool *pool, const char *cache, const char *table,
                                  mlpc_pack_result *result, mlpc_error *error) {
    memset(result, 0, sizeof *result);
    mlpc_table_config *config = &result->config;
    MLPC_TRY(mlpc_config_read(pool, cache, table, config, error));
    result->table = mlpc_path_format("%s", config->name);
    result->layers = config->stored;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (result->layers.has[layer]) {
            MLPC_TRY(mlpc_manifest_open(cache, config, layer, &result->manifests[layer], error));
        }
    }
    const mlpc_plan *plan;
    MLPC_TRY(mlpc_plan_open(pool, cache, config, &plan, error));
    result->plan = plan != NULL ? plan->summary : result->plan;
    return mlpc_drafts_manifest_open(pool, cache, config, &result->drafts, error);
}

static mlpc_status hash_job(const mlpc_packing *packing, const mlpc_digest *fit_job,
                            mlpc_digest *job, mlpc_error *error) {
    const mlpc_pack_options *options = packing->options;
    const double targets[] = {options->tau,   options->max_kl, options->max_foreign_kl,
                              options->alpha, options->delta,  options->violation_target};
    const size_t choices[] = {options->budget, options->total_budget, options->no_certificate,
                              options->no_drafts ? 0 : options->draft_documents,
                              (size_t)options->model.weights};
    mlpc_hasher hasher = mlpc_hasher_begin_after(fit_job);
    for (size_t index = 0; index < MLPC_COUNT(targets); index++) {
        /* NaN has many forms. */
        const double target = isnan(targets[index]) ? -1 : targets[index];
        MLPC_HASH_VALUE(&hasher, target);
    }
    MLPC_HASH_VALUE(&hasher, choices);
    MLPC_HASH_VALUE(&hasher, options->partial);
    if (options->fastest) {
        MLPC_HASH_VALUE(&hasher, options->plan_kl);
        MLPC_HASH_VALUE(&hasher, options->plan_foreign_kl);
    }
    /* The origin has the rank of the first folder alone. */
    for (const mlpc_fit *each = packing->fit; each != NULL; each = each->next) {
        if (each->origin.fit_rank != packing->fit->origin.fit_rank) {
            MLPC_HASH_VALUE(&hasher, each->origin.fit_rank);
            MLPC_HASH_VALUE(&hasher, each->outline.layers);
        }
    }
    return mlpc_hasher_end(&hasher, job, error);
}

/* -m is no part of the job, but with --force it certifies a table that was packed without one. */
static bool awaits_model(const mlpc_pack_options *options, const mlpc_table_config *config) {
    const char *lack = config->certificate.lack;
    return options->rerun.force && options->model.name != NULL && lack != NULL &&
           (strcmp(lack, MLPC_MODEL_WAS_ABSENT) == 0 || strcmp(lack, MLPC_MODEL_FAILED) == 0);
}

/* The default KL is the same job as a named one, but may have given way to a τ. */
static bool lacks_search(const mlpc_pack_options *options, const mlpc_table_config *config) {
    return !isnan(options->max_kl) && !options->is_default_kl && !(config->search.max_kl > 0);
}

/* The job does not tell fits for different budgets apart: they differ in routers or in rank. */
static bool is_made_of(const mlpc_fit *fit, const mlpc_pack_result *old) {
    const size_t rank = old->config.origin.fit_rank;
    bool is_same = fit == NULL || rank == 0 || rank == fit->origin.fit_rank;
    for (size_t layer = 0; fit != NULL && layer < MLPC_MAX_LAYERS; layer++) {
        for (mlpc_part part = 0; old->layers.has[layer] && part < MLPC_PART_COUNT; part++) {
            const mlpc_digest *ours = mlpc_fit_router_hash(fit, layer, part);
            const mlpc_part_record *theirs = &old->manifests[layer].parts[part];
            is_same &= ours == NULL || theirs->regions == 0 ||
                       mlpc_digest_equal(ours, &theirs->router_hash);
        }
    }
    return is_same;
}

static mlpc_status find_standing(mlpc_pool *pool, const mlpc_packing *packing,
                                 const mlpc_layers *layers, mlpc_pack_result *old,
                                 mlpc_standing *standing, mlpc_error *error) {
    const mlpc_destination *destination = &packing->destination;
    const mlpc_rerun rerun = packing->options->rerun;
    if (!mlpc_standing_is_open(destination->replaces, rerun, standing)) {
        return MLPC_OK;
    }
    const mlpc_status status =
        mlpc_pack_result_read(pool, destination->cache, destination->table, old, error);
    if (status == MLPC_OK && !awaits_model(packing->options, &old->config) &&
        !lacks_search(packing->options, &old->config) &&
        mlpc_digest_equal(&old->config.origin.job, &packing->job) &&
        memcmp(&old->layers, layers, sizeof *layers) == 0 && is_made_of(packing->fit, old)) {
        *standing = MLPC_RESULT_STANDS;
    }
    return mlpc_rerun_excuses(rerun, status);
}

static void copy_result(mlpc_pack_result *to, const mlpc_pack_result *from) {
    *to = *from;
    if (from->config.certificate.lack != NULL) {
        to->lack = mlpc_path_format("%s", from->config.certificate.lack);
        to->config.certificate.lack = to->lack.text;
    }
}

mlpc_status mlpc_packing_open_journal(mlpc_pool *pool, mlpc_packing *packing,
                                      const mlpc_digest *fit_job, const mlpc_layers *layers,
                                      mlpc_error *error) {
    const mlpc_destination *destination = &packing->destination;
    MLPC_TRY(hash_job(packing, fit_job, &packing->job, error));
    mlpc_standing standing;
    mlpc_pack_result *old = MLPC_NEW(pool, mlpc_pack_result, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(find_standing(pool, packing, layers, old, &standing, error));
    mlpc_hasher hasher = mlpc_hasher_begin_after(&packing->job);
    MLPC_HASH_VALUE(&hasher, *layers);
    if (packing->fit != NULL) {
        MLPC_HASH_VALUE(&hasher, packing->fit->outline);
    }
    mlpc_hasher_add(&hasher, destination->table, strlen(destination->table));
    mlpc_digest job;
    MLPC_TRY(mlpc_hasher_end(&hasher, &job, error));
    MLPC_TRY(mlpc_journal_open(pool, destination->output, packing->options->rerun, standing, &job,
                               packing->progress, &packing->journal, error));
    if (packing->journal == NULL) {
        copy_result(packing->result, old);
    }
    return MLPC_OK;
}

mlpc_status mlpc_packing_record(mlpc_packing *packing, size_t layer, mlpc_error *error) {
    packing->recorded.has[layer] = true;
    const saved_layer own = {packing->fitted[layer], packing->result->manifests[layer],
                             packing->config->manifests[layer]};
    return mlpc_journal_record(packing->journal, mlpc_layer_unit(layer).text, &own, sizeof own,
                               error);
}

bool mlpc_packing_restore(mlpc_packing *packing, size_t layer, mlpc_fit_outline *outline) {
    mlpc_saved saved = mlpc_journal_restore(packing->journal, mlpc_layer_unit(layer).text);
    const mlpc_layer_outline fitted = mlpc_fit_outline_layer(outline, layer);
    saved_layer own;
    if (!mlpc_saved_take(&saved, &own, sizeof own) ||
        (outline->layers.has[layer] && memcmp(&own.fitted, &fitted, sizeof fitted) != 0)) {
        return false;
    }
    /* The cache may have got another table since. */
    for (mlpc_part part = 0; part < mlpc_manifest_part_count(&own.manifest); part++) {
        if (mlpc_destination_check_router(&packing->destination, layer, part,
                                          &own.manifest.parts[part].router_hash, NULL) != MLPC_OK) {
            return false;
        }
    }
    mlpc_fit_outline_add(outline, layer, &own.fitted);
    packing->fitted[layer] = own.fitted;
    packing->result->layers.has[layer] = packing->recorded.has[layer] = true;
    packing->result->manifests[layer] = own.manifest;
    packing->config->enabled.has[layer] = packing->config->stored.has[layer] = true;
    packing->config->manifests[layer] = own.manifest_hash;
    return true;
}
