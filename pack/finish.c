/* The last steps of a table set, once all its layers are staged. */
#include "pack/calibrate.h"
#include "pack/certify.h"
#include "pack/ngrams.h"
#include "pack/packing.h"
#include "pack/payoff.h"
#include "pack/planner.h"
#include "pack/search.h"

static mlpc_status open_staged(mlpc_pool *pool, const mlpc_packing *packing, mlpc_table **table,
                               mlpc_error *error) {
    const mlpc_table_config *config = packing->config;
    mlpc_table_layer *contents = MLPC_NEW(pool, mlpc_table_layer, MLPC_MAX_LAYERS);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (config->enabled.has[layer]) {
            MLPC_TRY(mlpc_table_layer_open(pool, packing->destination.output->staging.text, config,
                                           layer, &contents[layer], error));
            for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
                contents[layer].parts[part].record.tuning =
                    packing->result->manifests[layer].parts[part].tuning;
            }
        }
    }
    return mlpc_table_assemble(pool, config, contents, table, error);
}

/* The journal learns of each layer's new files at once, so a kill costs one layer at most. */
static mlpc_status store_gates(mlpc_packing *packing, const mlpc_table *table, size_t layer,
                               mlpc_error *error) {
    mlpc_manifest *manifest = &packing->result->manifests[layer];
    const float *thresholds[MLPC_PART_COUNT] = {NULL};
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        const mlpc_open_part *open = mlpc_table_part_at(table, layer, part);
        if (open != NULL) {
            manifest->parts[part] = open->content.record;
            thresholds[part] = &open->packed_threshold;
        }
    }
    MLPC_TRY(mlpc_table_layer_set_gates(packing->destination.output->staging.text, packing->config,
                                        manifest, thresholds, error));
    return packing->recorded.has[layer] ? mlpc_packing_record(packing, layer, error) : MLPC_OK;
}

static mlpc_status certify(mlpc_pool *pool, mlpc_packing *packing, mlpc_table *table,
                           const mlpc_corpus *corpus, mlpc_error *error) {
    const mlpc_pack_options *options = packing->options;
    mlpc_pack_result *result = packing->result;
    const mlpc_claim claim = {options->alpha, options->delta, options->violation_target};
    mlpc_certify_result found;
    mlpc_error failure;
    const mlpc_status status = mlpc_certify(pool, packing->model, table, corpus, claim,
                                            packing->progress, &found, &failure);
    if (status != MLPC_OK) {
        return mlpc_packing_forgo_model(packing, false, "certificate", status, &failure, error);
    }
    result->lack = found.lack;
    result->config.gate_shift = table->config.gate_shift;
    result->config.certificate = table->config.certificate;
    if (table->config.certificate.lack != NULL) {
        result->config.certificate.lack = result->lack.text;
    }
    if (result->shortfall.text[0] == '\0') {
        result->shortfall = found.shortfall;
    }
    return MLPC_OK;
}

static void judge_payoff(const mlpc_packing *packing) {
    mlpc_counts tune = {0};
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        const mlpc_part_record *text = packing->result->manifests[layer].parts;
        tune.calls += text->tune_rows;
        tune.hits += text->tune_hits;
    }
    const double speedup = mlpc_decode_speedup(packing->model, mlpc_hit_rate(tune));
    if (tune.hits > 0 && !mlpc_pays(speedup)) {
        mlpc_progress_note(packing->progress,
                           "expect decoding %.2f times as fast. " MLPC_UNLIKELY_TO_PAY, speedup);
    }
}

static mlpc_status run_model(mlpc_pool *pool, mlpc_packing *packing, const mlpc_corpus *corpus,
                             mlpc_error *error) {
    const mlpc_pack_options *options = packing->options;
    mlpc_search_record *search = &packing->config->search;
    const bool has_searched = search->max_kl > 0;
    mlpc_table *table;
    MLPC_TRY(open_staged(pool, packing, &table, error));
    /* A τ that the search chose may rise to its cap. The user's own stays. */
    mlpc_error failure;
    const mlpc_status status =
        mlpc_calibrate(packing->model, table, corpus, has_searched ? options->tau : 0,
                       packing->progress, &failure);
    if (status != MLPC_OK) {
        return mlpc_packing_forgo_model(packing, has_searched, MLPC_MODEL_RUNS, status, &failure,
                                        error);
    }
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        MLPC_TRY(mlpc_table_can_hit(table, layer) ? store_gates(packing, table, layer, error)
                                                  : MLPC_OK);
    }
    if (!options->fastest) {
        judge_payoff(packing);
    }
    MLPC_TRY(options->no_certificate ? MLPC_OK : certify(pool, packing, table, corpus, error));
    return has_searched ? mlpc_search_confirm(pool, packing->model, table, corpus,
                                              packing->progress, search, error)
                        : MLPC_OK;
}

/* A certificate holds for one set of weights, so a table that the plan uses gets one for those. */
static mlpc_status make_plan(mlpc_packing *packing, const mlpc_corpus *corpus, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_table *table;
    MLPC_TRY(open_staged(&pool, packing, &table, error));
    const mlpc_planning job = {packing->options, packing->destination.output->staging.text,
                               packing->config,  table,
                               corpus,           packing->progress};
    mlpc_plan_summary *summary = &packing->result->plan;
    mlpc_status status = mlpc_make_plan(&pool, &job, summary, &packing->model, error);
    if (status == MLPC_OK && summary->uses[MLPC_PLAN_PREDICTORS] &&
        !packing->options->no_certificate) {
        status = certify(&pool, packing, table, corpus, error);
    }
    packing->model = NULL;
    return status;
}

mlpc_status mlpc_packing_finish(mlpc_pool *scratch, mlpc_packing *packing,
                                const mlpc_origin *origin, const mlpc_corpus *corpus,
                                mlpc_error *error) {
    const char *staging = packing->destination.output->staging.text;
    mlpc_table_config *config = packing->config;
    config->origin = *origin;
    config->origin.job = packing->job;
    mlpc_memory_release();
    MLPC_TRY(mlpc_packing_load_model(packing, origin, false, error));
    const mlpc_status status =
        packing->model != NULL ? run_model(packing->model_pool, packing, corpus, error) : MLPC_OK;
    mlpc_pool_clear(packing->model_pool);
    packing->model = NULL;
    MLPC_TRY(status);
    if (packing->options->no_certificate) {
        config->certificate.lack = "it was packed with --no-certificate";
    }
    mlpc_memory_release();
    if (!packing->options->no_drafts) {
        MLPC_TRY(mlpc_pack_drafts(staging, corpus, packing->options->draft_documents, config,
                                  &packing->result->drafts, error));
    }
    MLPC_TRY(packing->options->fastest ? make_plan(packing, corpus, error) : MLPC_OK);
    /* The keys tell `verify` which documents the build has seen; the tokens stay out. */
    mlpc_corpus keys;
    MLPC_TRY(mlpc_corpus_strip(scratch, corpus, &keys, error));
    MLPC_TRY(mlpc_corpus_write(mlpc_path_join(staging, config->name).text, &keys, error));
    MLPC_TRY(mlpc_config_write(staging, config, error));
    return mlpc_destination_commit(scratch, &packing->destination, packing->packer.threads, error);
}
