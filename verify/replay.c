/* Recorded rows through the runtime, each layer alone: no model is needed. */
#include "base/parallel.h"
#include "base/size.h"
#include "formats/capture.h"
#include "verify/steps.h"

enum { BLOCK_ROWS = 256 };

typedef mlpc_counts block_counts[MLPC_KIND_COUNT];

typedef struct replaying {
    const mlpc_table *table;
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
        if (work->capture.rows.positions[row] < MLPC_FIRST_CACHED_POSITION) {
            continue;
        }
        const mlpc_modality modality = mlpc_modality_of(kind);
        bool hit;
        mlpc_sample_input(predicted, samples, index);
        MLPC_TRY(mlpc_lookup(work->table, workspace, (int)work->layer, predicted, &modality, 1,
                             predicted, &hit, error));
        if (hit) {
            mlpc_sample_output(actual, samples, index);
            work->counts[block][kind].hits++;
            mlpc_audit_hit(work->table, work->layer, predicted, actual,
                           samples->state_energies[index], &work->counts[block][kind]);
        }
    }
    return MLPC_OK;
}

static mlpc_status replay_layer(mlpc_pool *pool, replaying *work, int threads, mlpc_counts *counts,
                                mlpc_error *error) {
    for (size_t index = 0; index < work->selection.count; index++) {
        counts[work->capture.rows.kinds[work->selection.rows[index]]].calls++;
    }
    if (!mlpc_table_has_layer(work->table, (int)work->layer)) {
        return MLPC_OK;
    }
    MLPC_FAIL_IF(!work->capture.layers.has[work->layer], error, MLPC_ERROR_INPUT,
                 "%s: lacks layer %zu, which the table has; give --layers, from %s",
                 work->capture.folder, work->layer, mlpc_layers_format(&work->capture.layers).text);
    const size_t blocks = mlpc_divide_up(work->selection.count, BLOCK_ROWS);
    work->counts = MLPC_NEW(pool, block_counts, blocks);
    MLPC_TRY(mlpc_capture_read(pool, &work->capture, work->layer, &work->selection, &work->samples,
                               error));
    MLPC_TRY(mlpc_parallel(threads, blocks, replay_block, work, error));
    for (size_t block = 0; block < blocks; block++) {
        for (size_t kind = 0; kind < MLPC_KIND_COUNT; kind++) {
            counts[kind] = mlpc_counts_add(counts[kind], work->counts[block][kind]);
        }
    }
    return MLPC_OK;
}

static mlpc_status select_held_out(mlpc_pool *pool, replaying *work, const mlpc_key_set *fitted,
                                   mlpc_error *error) {
    const mlpc_corpus *corpus = &work->capture.corpus;
    bool *wanted = MLPC_NEW(pool, bool, corpus->count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t document = 0; document < corpus->count; document++) {
        wanted[document] = !mlpc_key_set_has(fitted, corpus->keys[document]);
    }
    return mlpc_capture_select(pool, &work->capture, wanted, 0, &work->selection, error);
}

mlpc_status mlpc_replay(mlpc_pool *pool, const mlpc_table *table, const char *folder,
                        const mlpc_key_set *fitted, int threads, const mlpc_progress *progress,
                        mlpc_tally *tally, mlpc_error *error) {
    replaying work = {.table = table};
    MLPC_TRY(mlpc_capture_open(pool, folder, &work.capture, error));
    const mlpc_origin *origin = &table->config.origin;
    MLPC_TRY(mlpc_origin_check_model(origin, &work.capture.origin, folder, error));
    MLPC_TRY(select_held_out(pool, &work, fitted, error));
    if (work.selection.count == 0) {
        mlpc_progress_note(
            progress, "nothing measured: %s has no held-out rows; collect more documents", folder);
    }
    for (work.layer = 0; work.layer < origin->layer_count; work.layer++) {
        mlpc_pool scratch = {0};
        const mlpc_status status =
            replay_layer(&scratch, &work, threads, tally->counts[work.layer], error);
        mlpc_pool_clear(&scratch);
        MLPC_TRY(status);
        mlpc_progress_update(progress, "replay", "layers", work.layer + 1, origin->layer_count);
    }
    return MLPC_OK;
}
