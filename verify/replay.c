/* Recorded rows through the runtime, each layer alone: no model is needed. */
#include "base/parallel.h"
#include "base/size.h"
#include "runtime/query.h"
#include "verify/steps.h"
#include "verify/verify.h"

enum { BLOCK_ROWS = 256 };

typedef mlpc_counts block_counts[MLPC_KIND_COUNT];

typedef struct replaying {
    const char *cache;
    mlpc_table_config config;
    mlpc_layers cached;
    int threads;
    mlpc_table *table; /* with the layer at hand alone, so that no other stays mapped */
    mlpc_capture capture;
    mlpc_selection selection;
    size_t layer;
    mlpc_samples samples;
    block_counts *counts;
} replaying;

static mlpc_status replay_block(void *context, size_t block, mlpc_pool *scratch,
                                mlpc_error *error) {
    const replaying *work = context;
    const mlpc_samples *samples = &work->samples;
    float *predicted = MLPC_NEW(scratch, float, samples->width);
    float *actual = MLPC_NEW(scratch, float, samples->width);
    mlpc_workspace *workspace;
    MLPC_TRY(mlpc_workspace_create_in(scratch, work->table, &workspace, error));
    const size_t end = mlpc_min((block + 1) * BLOCK_ROWS, samples->count);
    for (size_t index = block * BLOCK_ROWS; index < end; index++) {
        const size_t row = work->selection.rows[index];
        const mlpc_kind kind = work->capture.rows.kinds[row];
        const mlpc_open_part *part =
            mlpc_table_part_at(work->table, work->layer, mlpc_part_of(kind));
        if (part == NULL || mlpc_modality_at(work->table, work->capture.rows.positions[row],
                                             kind) == MLPC_MODALITY_NONE) {
            continue;
        }
        mlpc_counts *counts = &work->counts[block][kind];
        mlpc_query query = {0};
        mlpc_sample_input(predicted, samples, index);
        mlpc_queries_route(part, workspace, predicted, &query, 1);
        MLPC_TRY(mlpc_queries_answer(part, workspace, predicted, predicted, &query,
                                     query.is_candidate, error));
        /* NaN if the capture does not say how large the MLP is. */
        mlpc_counts_save(counts, query.hit - mlpc_ratio(mlpc_query_multiply_adds(part, &query),
                                                        work->capture.origin.mlp_weights));
        if (query.hit) {
            mlpc_sample_output(actual, samples, index);
            counts->hits++;
            mlpc_audit_hit(work->table, work->layer, kind, predicted, actual,
                           samples->state_energies[index], counts);
        }
    }
    return MLPC_OK;
}

static mlpc_status replay_layer(mlpc_pool *pool, replaying *work, mlpc_counts *counts,
                                mlpc_error *error) {
    for (size_t index = 0; index < work->selection.count; index++) {
        counts[work->capture.rows.kinds[work->selection.rows[index]]].calls++;
    }
    if (!work->cached.has[work->layer]) {
        return MLPC_OK;
    }
    MLPC_FAIL_IF(!work->capture.layers.has[work->layer], error, MLPC_ERROR_INPUT,
                 "%s: lacks layer %zu, which the table has; give --layers, from %s",
                 work->capture.folder, work->layer, mlpc_layers_format(&work->capture.layers).text);
    MLPC_TRY(mlpc_table_open_in(pool, work->cache, work->config.name,
                                mlpc_path_format("%zu", work->layer).text, &work->table, error));
    const size_t blocks = mlpc_divide_up(work->selection.count, BLOCK_ROWS);
    work->counts = MLPC_NEW(pool, block_counts, blocks);
    MLPC_TRY(mlpc_capture_read(pool, &work->selection, 1, work->layer, work->threads,
                               &work->samples, error));
    MLPC_TRY(mlpc_parallel(work->threads, blocks, replay_block, work, error));
    for (size_t block = 0; block < blocks; block++) {
        for (size_t kind = 0; kind < MLPC_KIND_COUNT; kind++) {
            counts[kind] = mlpc_counts_add(counts[kind], work->counts[block][kind]);
        }
    }
    return MLPC_OK;
}

static mlpc_status select_held_out(mlpc_pool *pool, replaying *work, mlpc_error *error) {
    mlpc_key_set fitted;
    MLPC_TRY(
        mlpc_built_keys(pool, work->cache, work->config.name, MLPC_SPLIT_CERTIFY, &fitted, error));
    const mlpc_corpus *corpus = &work->capture.corpus;
    bool *wanted = MLPC_NEW(pool, bool, corpus->count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t document = 0; document < corpus->count; document++) {
        wanted[document] = !mlpc_key_set_has(&fitted, corpus->keys[document]);
    }
    return mlpc_capture_select(pool, &work->capture, wanted, 0, &work->selection, error);
}

static mlpc_status check_memory(const replaying *work, size_t limit,
                                const mlpc_verify_result *result, mlpc_error *error) {
    const size_t rows =
        mlpc_capture_read_memory(work->selection.count, work->capture.origin.width, work->threads);
    size_t payload = 0;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        payload = mlpc_max(payload, result->layer_bytes[layer]);
    }
    return mlpc_allowance_check(mlpc_memory_allowance(limit),
                                mlpc_memory_baseline(work->threads) + rows + payload,
                                "replaying a layer", "collect with a lower --max-rows", error);
}

static mlpc_status prepare(mlpc_pool *pool, const mlpc_verify_options *options, replaying *work,
                           mlpc_error *error) {
    const mlpc_table_config *config = &work->config;
    MLPC_TRY(mlpc_config_read(pool, options->run.cache, options->run.table, &work->config, error));
    work->cached = config->enabled;
    if (options->run.layers != NULL) {
        MLPC_TRY(mlpc_layers_select(options->run.layers, &config->stored, "the table",
                                    &work->cached, error));
    }
    MLPC_TRY(mlpc_origin_check_model(&config->origin, &work->capture.origin, work->capture.folder,
                                     error));
    return select_held_out(pool, work, error);
}

static mlpc_status replay(mlpc_pool *pool, const mlpc_verify_options *options, replaying *work,
                          const mlpc_layers *layers, const mlpc_progress *progress,
                          mlpc_verify_result *result, mlpc_error *error) {
    MLPC_TRY(prepare(pool, options, work, error));
    MLPC_TRY(check_memory(work, options->workload.model.memory, result, error));
    if (work->selection.count == 0) {
        mlpc_progress_note(progress,
                           "nothing measured: %s has no held-out rows; collect more documents",
                           work->capture.folder);
    }
    size_t done = 0;
    for (work->layer = 0; work->layer < MLPC_MAX_LAYERS; work->layer++) {
        if (layers->has[work->layer]) {
            mlpc_pool scratch = {0};
            const mlpc_status status =
                replay_layer(&scratch, work, result->tally.counts[work->layer], error);
            mlpc_pool_clear(&scratch);
            mlpc_memory_release();
            MLPC_TRY(status);
            mlpc_progress_update(progress, "replay", "layers", ++done, mlpc_layers_count(layers));
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_verify_replay(const mlpc_verify_options *options, const mlpc_capture *capture,
                               const mlpc_layers *layers, const mlpc_progress *progress,
                               mlpc_verify_result *result, mlpc_error *error) {
    replaying work = {.cache = options->run.cache,
                      .threads = mlpc_thread_count(options->workload.model.threads),
                      .capture = *capture};
    mlpc_pool pool = {0};
    const mlpc_status status = replay(&pool, options, &work, layers, progress, result, error);
    mlpc_pool_clear(&pool);
    return status;
}

mlpc_status mlpc_built_keys(mlpc_pool *pool, const char *cache, const char *table, mlpc_split end,
                            mlpc_key_set *keys, mlpc_error *error) {
    mlpc_corpus corpus;
    MLPC_TRY(mlpc_corpus_open(pool, mlpc_path_join(cache, table).text, &corpus, error));
    return mlpc_corpus_keys(pool, &corpus, end, keys, error);
}
