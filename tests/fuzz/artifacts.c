/* What we store: a cache through lookups, a capture through `fit`, a fit through `pack`, and
 * what a killed run leaves. */
#include <libdeflate.h>

#include "fit/fit.h"
#include "formats/capture/layer_file.h"
#include "kernels/choice.h"
#include "pack/pack.h"
#include "runtime/table.h"
#include "tests/fuzz/fuzz.h"
#include "verify/verify.h"

enum { ROWS = 24 };

static void free_workspace(void *workspace) {
    mlpc_workspace_free(workspace);
}

static mlpc_status look_up(mlpc_pool *pool, const mlpc_table *table, mlpc_error *error) {
    const size_t count = ROWS * mlpc_table_width(table);
    float *inputs = MLPC_NEW(pool, float, count);
    float *outputs = MLPC_NEW(pool, float, count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    mlpc_random random = {0};
    for (size_t index = 0; index < count; index++) {
        inputs[index] = (float)mlpc_random_below(&random, 200) / 100 - 1;
    }
    mlpc_modality modalities[ROWS];
    for (size_t row = 0; row < ROWS; row++) {
        modalities[row] = (mlpc_modality)(row % 3);
    }
    mlpc_workspace *workspace;
    MLPC_TRY(mlpc_workspace_create(table, &workspace, error));
    mlpc_pool_adopt(pool, workspace, free_workspace);
    for (int layer = 0; layer < mlpc_table_layer_count(table); layer++) {
        bool hit[ROWS];
        MLPC_TRY(
            mlpc_lookup(table, workspace, layer, inputs, modalities, ROWS, outputs, hit, error));
        for (size_t row = 0; row < ROWS; row++) {
            REQUIRE(!hit[row] || modalities[row] != MLPC_MODALITY_NONE);
        }
    }
    return MLPC_OK;
}

static mlpc_status replay(mlpc_pool *pool, const char *folder, mlpc_error *error) {
    const char *capture = mlpc_pool_format(pool, "%s/capture", folder);
    mlpc_verify_options options = MLPC_VERIFY_DEFAULTS;
    options.run.cache = mlpc_pool_format(pool, "%s/cache", folder);
    options.replay = (mlpc_names){&capture, 1};
    options.workload.model.threads = 1;
    options.workload.model.device = MLPC_DEVICE_CPU;
    return mlpc_verify(&options, NULL, MLPC_NEW(pool, mlpc_verify_result, 1), error);
}

mlpc_status fuzz_cache(mlpc_pool *pool, fuzz_input input, mlpc_error *error) {
    const char *cache = mlpc_pool_format(pool, "%s/cache", input.folder);
    mlpc_table *table;
    MLPC_TRY(mlpc_table_open_in(pool, cache, NULL, NULL, &table, error));
    MLPC_TRY(look_up(pool, table, error));
    mlpc_drafts drafts;
    MLPC_TRY(mlpc_drafts_open(pool, cache, &table->config, &drafts, error));
    for (size_t index = 0; index < drafts.count; index++) {
        size_t first;
        const size_t count = mlpc_drafts_find(&drafts, drafts.contexts[index], &first);
        REQUIRE(first <= index && index < first + count && count <= MLPC_DRAFT_SUCCESSORS);
    }
    return replay(pool, input.folder, error);
}

static mlpc_status fit(mlpc_pool *pool, const char *folder, mlpc_error *error) {
    const char *capture = mlpc_pool_format(pool, "%s/capture", folder);
    const mlpc_fit_options options = {.captures = {&capture, 1},
                                      .regions = 2,
                                      .rank = 2,
                                      .threads = 1,
                                      .device = MLPC_DEVICE_CPU,
                                      .output = "output"};
    return mlpc_fit_capture(&options, NULL, MLPC_NEW(pool, mlpc_fit_outline, 1), error);
}

static mlpc_status pack(mlpc_pool *pool, const char *folder, mlpc_error *error) {
    const char *fitted = mlpc_pool_format(pool, "%s/fit", folder);
    mlpc_pack_options options = MLPC_PACK_DEFAULTS;
    options.fits = (mlpc_names){&fitted, 1};
    options.tau = 0.3;
    options.no_certificate = true;
    options.threads = 1;
    options.output = "output";
    MLPC_TRY(mlpc_pack_settle(&options, error));
    MLPC_TRY(mlpc_pack(&options, NULL, MLPC_NEW(pool, mlpc_pack_result, 1), error));
    /* Whatever it writes must open. */
    mlpc_table *table;
    if (mlpc_table_open_in(pool, "output", NULL, NULL, &table, error) != MLPC_OK) {
        fuzz_fail(error->message);
    }
    return look_up(pool, table, error);
}

static mlpc_status open_journal(mlpc_pool *pool, mlpc_output **output, mlpc_journal **journal,
                                mlpc_error *error) {
    MLPC_TRY(mlpc_output_begin(pool, "output", "marker", "an output", output, error));
    return mlpc_journal_open(pool, *output, (mlpc_rerun){0}, MLPC_NOTHING_STANDS,
                             &(mlpc_digest){"job"}, NULL, journal, error);
}

/* Gives the record its checksum, and has a later run find it. */
static mlpc_status recall(mlpc_pool *pool, mlpc_text record, mlpc_error *error) {
    mlpc_output *output;
    mlpc_journal *journal;
    MLPC_TRY(open_journal(pool, &output, &journal, error));
    mlpc_journal_keep(journal, true);
    mlpc_writer writer;
    MLPC_TRY(mlpc_writer_open(&writer, mlpc_path_join(output->unfinished.text, "units/unit").text,
                              error));
    const uint32_t crc = libdeflate_crc32(0, record.bytes, record.size);
    mlpc_writer_put(&writer, record.bytes, record.size);
    mlpc_writer_put(&writer, &crc, sizeof crc);
    MLPC_TRY(mlpc_writer_close(&writer, error));
    mlpc_pool_clear(pool);
    MLPC_TRY(open_journal(pool, &output, &journal, error));
    const mlpc_saved state = mlpc_journal_restore(journal, "unit");
    MLPC_FAIL_IF(state.bytes == NULL, error, MLPC_ERROR_CORRUPT, "the record is dropped");
    REQUIRE(memcmp(state.bytes, record.bytes + sizeof state.size, state.size) == 0);
    return MLPC_OK;
}

mlpc_status fuzz_stages(mlpc_pool *pool, fuzz_input input, mlpc_error *error) {
    mlpc_path_remove("output", NULL);
    mlpc_path_remove("output.mlpc-partial", NULL);
    if (strcmp(input.name, "record") == 0) {
        return recall(pool, input.content, error);
    }
    if (strcmp(input.name, "frames") == 0) {
        mlpc_layer_file *file;
        MLPC_TRY(mlpc_layer_file_create(pool, "output", 1, &file, error));
        return mlpc_layer_file_salvage(pool, file, input.name, (mlpc_saved){0}, error);
    }
    if (strstr(input.name, "/capture/") == NULL) {
        return pack(pool, input.folder, error);
    }
    MLPC_TRY(fit(pool, input.folder, error));
    return replay(pool, input.folder, error);
}
