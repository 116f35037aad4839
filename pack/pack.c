#include "pack/pack.h"

#include "base/size.h"
#include "pack/core.h"
#include "pack/destination.h"
#include "pack/ngrams.h"

typedef struct job {
    mlpc_fit fit;
    mlpc_packer packer;
    mlpc_table_config config;
    const char *staging;
} job;

mlpc_path mlpc_pack_table_name(const mlpc_pack_options *options) {
    if (options->table != NULL) {
        return mlpc_path_format("%s", options->table);
    }
    static const char *const units[] = {"b", "kib", "mib", "gib"};
    size_t count = options->budget;
    size_t unit = 0;
    for (; count % 1024 == 0 && unit + 1 < MLPC_COUNT(units); unit++) {
        count /= 1024;
    }
    return mlpc_path_format("cache_%zu%s", count, units[unit]);
}

static mlpc_status pack_layer(mlpc_pool *pool, job *work, size_t layer, mlpc_manifest *manifest,
                              mlpc_error *error) {
    mlpc_fit_layer fitted;
    mlpc_table_layer table;
    MLPC_TRY(mlpc_fit_open_layer(pool, &work->fit, layer, &fitted, error));
    MLPC_TRY(mlpc_pack_layer(pool, &work->packer, &fitted, &table, error));
    table.manifest.layer = layer;
    MLPC_TRY(mlpc_table_layer_write(work->staging, &work->config, &table, error));
    *manifest = table.manifest;
    return MLPC_OK;
}

static mlpc_status pack_layers(job *work, const mlpc_progress *progress, mlpc_pack_result *result,
                               mlpc_error *error) {
    const size_t total = mlpc_layers_count(&result->layers);
    const size_t budget = work->packer.budget;
    mlpc_progress_note(progress, "%s will take at most %s in total: %s for each of %zu layers",
                       result->table.text, mlpc_size_format(total * budget).text,
                       mlpc_size_format(budget).text, total);
    size_t done = 0;
    mlpc_progress_update(progress, "pack", "layers", done, total);
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (result->layers.has[layer]) {
            mlpc_pool pool = {0};
            const mlpc_status status =
                pack_layer(&pool, work, layer, &result->manifests[layer], error);
            mlpc_pool_clear(&pool);
            MLPC_TRY(status);
            mlpc_progress_update(progress, "pack", "layers", ++done, total);
        }
    }
    return MLPC_OK;
}

/* The keys tell `verify` which documents the build has seen; the tokens stay out. */
static mlpc_status write_index(mlpc_pool *pool, const job *work, mlpc_error *error) {
    mlpc_corpus keys;
    MLPC_TRY(mlpc_corpus_strip(pool, &work->fit.corpus, &keys, error));
    MLPC_TRY(
        mlpc_corpus_write(mlpc_path_join(work->staging, work->config.name).text, &keys, error));
    return mlpc_config_write(work->staging, &work->config, error);
}

static mlpc_status pack(mlpc_pool *pool, const mlpc_pack_options *options,
                        const mlpc_progress *progress, mlpc_pack_result *result,
                        mlpc_error *error) {
    MLPC_FAIL_IF(options->fit == NULL, error, MLPC_ERROR_USAGE,
                 "no fit; give the folder that `mlp-cache fit` wrote");
    job work = {.packer = {.algebra = mlpc_algebra_blas(),
                           .threads = mlpc_thread_count(options->threads),
                           .tau = options->tau,
                           .violation_target = options->violation_target,
                           .budget = options->budget}};
    MLPC_TRY(mlpc_kernels_select(&work.packer.kernels, error));
    MLPC_TRY(mlpc_fit_open(pool, options->fit, &work.fit, error));
    result->table = mlpc_pack_table_name(options);
    MLPC_TRY(mlpc_layers_select(options->layers, &work.fit.outline.layers, "the fit",
                                &result->layers, error));
    MLPC_FAIL_IF(mlpc_layers_count(&result->layers) == 0, error, MLPC_ERROR_USAGE,
                 "--layers none leaves nothing to pack; name some layers");
    mlpc_destination destination;
    MLPC_TRY(mlpc_destination_claim(pool, options->output, result->table.text, options->force,
                                    &destination, error));
    MLPC_TRY(mlpc_destination_check_routers(&destination, &work.fit, &result->layers, error));

    work.staging = destination.output->staging.text;
    work.config = (mlpc_table_config){.name = result->table.text,
                                      .origin = work.fit.origin,
                                      .budget = options->budget,
                                      .enabled = result->layers};
    MLPC_TRY(pack_layers(&work, progress, result, error));
    if (!options->no_drafts) {
        MLPC_TRY(
            mlpc_pack_drafts(work.staging, &work.fit.corpus, &work.config, &result->drafts, error));
    }
    MLPC_TRY(write_index(pool, &work, error));
    return mlpc_destination_commit(&destination, work.packer.threads, error);
}

mlpc_status mlpc_pack(const mlpc_pack_options *options, const mlpc_progress *progress,
                      mlpc_pack_result *result, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = pack(&pool, options, progress, result, error);
    mlpc_pool_clear(&pool);
    return status;
}
