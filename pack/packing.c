#include "pack/packing.h"

#include "base/size.h"
#include "pack/ngrams.h"

mlpc_status mlpc_packing_begin(mlpc_pool *pool, const mlpc_pack_options *options,
                               mlpc_pack_result *result, mlpc_packing *packing, mlpc_error *error) {
    memset(result, 0, sizeof *result);
    result->table = mlpc_pack_table_name(options);
    *packing = (mlpc_packing){.options = options,
                              .packer = {.algebra = mlpc_algebra_blas(),
                                         .threads = mlpc_thread_count(options->threads),
                                         .tau = options->tau,
                                         .violation_target = options->violation_target,
                                         .budget = options->budget},
                              .config = {.name = result->table.text, .budget = options->budget},
                              .result = result};
    MLPC_TRY(mlpc_kernels_select(&packing->packer.kernels, error));
    return mlpc_destination_claim(pool, options->output, result->table.text, options->force,
                                  &packing->destination, error);
}

void mlpc_packing_announce(const mlpc_packing *packing, size_t layer_count,
                           const mlpc_progress *progress) {
    const size_t budget = packing->config.budget;
    mlpc_progress_note(progress, "%s will take at most %s in total: %s for each of %zu layers",
                       packing->config.name, mlpc_size_format(layer_count * budget).text,
                       mlpc_size_format(budget).text, layer_count);
}

mlpc_status mlpc_packing_add(mlpc_pool *scratch, mlpc_packing *packing, size_t layer,
                             const mlpc_fit_layer *fitted, mlpc_error *error) {
    mlpc_table_layer table;
    MLPC_TRY(mlpc_pack_layer(scratch, &packing->packer, fitted, &table, error));
    table.manifest.layer = layer;
    MLPC_TRY(mlpc_table_layer_write(packing->destination.output->staging.text, &packing->config,
                                    &table, error));
    packing->result->layers.has[layer] = true;
    packing->result->manifests[layer] = table.manifest;
    return mlpc_destination_check_router(&packing->destination, layer, &table.manifest.router_hash,
                                         error);
}

mlpc_status mlpc_packing_finish(mlpc_pool *scratch, mlpc_packing *packing,
                                const mlpc_origin *origin, const mlpc_corpus *corpus,
                                mlpc_error *error) {
    const char *staging = packing->destination.output->staging.text;
    mlpc_table_config *config = &packing->config;
    config->origin = *origin;
    config->enabled = packing->result->layers;
    mlpc_memory_release();
    if (!packing->options->no_drafts) {
        MLPC_TRY(mlpc_pack_drafts(staging, corpus, config, &packing->result->drafts, error));
    }
    /* The keys tell `verify` which documents the build has seen; the tokens stay out. */
    mlpc_corpus keys;
    MLPC_TRY(mlpc_corpus_strip(scratch, corpus, &keys, error));
    MLPC_TRY(mlpc_corpus_write(mlpc_path_join(staging, config->name).text, &keys, error));
    MLPC_TRY(mlpc_config_write(staging, config, error));
    return mlpc_destination_commit(&packing->destination, packing->packer.threads, error);
}
