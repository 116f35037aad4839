/* inspect: describes an artifact from its index files, without reading its bulk. */
#include <stdlib.h>

#include "base/size.h"
#include "cli/commands.h"
#include "fit/fit.h"
#include "formats/capture.h"
#include "formats/stamp.h"
#include "pack/pack.h"

static void describe_origin(mlpc_pool *pool, const mlpc_origin *origin, mlpc_report report) {
    const mlpc_prompt_settings *settings = &origin->settings;
    mlpc_origin_put(report.json, origin);
    mlpc_buffer_format(report.text,
                       "Model: %s%s%.12s (%zu layers of width %zu, fingerprint %.12s)\n",
                       origin->model, origin->revision != NULL ? " at " : "",
                       origin->revision != NULL ? origin->revision : "", origin->layer_count,
                       origin->width, origin->fingerprint.hex);
    if (settings->raw) {
        mlpc_buffer_format(report.text, "Prompts: running text\n");
        return;
    }
    /* Quoted as JSON, so that the user's text cannot pass for ours or drive the terminal. */
    const cJSON *system = mlpc_json_get(mlpc_json_get(report.json, "prompt"), "system");
    const char *quoted = system != NULL ? mlpc_json_print(pool, system, false) : NULL;
    mlpc_buffer_format(report.text, "Prompts: answers of up to %zu tokens; system prompt %s\n",
                       settings->max_new_tokens, quoted != NULL ? quoted : "not set");
}

static void describe_counts(const char *key, const char *label, const size_t *counts,
                            mlpc_report report) {
    cJSON *object = mlpc_json_put_object(report.json, key);
    mlpc_buffer_format(report.text, "%s:", label);
    for (mlpc_split split = 0; split < MLPC_SPLIT_COUNT; split++) {
        mlpc_json_put_size(object, mlpc_split_name(split), counts[split]);
        mlpc_buffer_format(report.text, "%s %zu %s", split > 0 ? "," : "", counts[split],
                           mlpc_split_name(split));
    }
    mlpc_buffer_format(report.text, "\n");
}

static void describe_documents(const mlpc_corpus *corpus, mlpc_report report) {
    size_t counts[MLPC_SPLIT_COUNT] = {0};
    for (size_t document = 0; document < corpus->count; document++) {
        counts[corpus->splits[document]]++;
    }
    describe_counts("documents", "Distinct documents", counts, report);
}

static void describe_kind(const char *kind, const char *path, mlpc_report report) {
    mlpc_json_put_string(report.json, "kind", kind);
    mlpc_buffer_format(report.text, "%s: a %s\n", path, kind);
}

static mlpc_status inspect_capture(mlpc_pool *pool, const char *folder, mlpc_report report,
                                   mlpc_error *error) {
    mlpc_capture capture;
    MLPC_TRY(mlpc_capture_open(pool, folder, &capture, error));
    describe_kind("capture", folder, report);
    describe_origin(pool, &capture.origin, report);
    describe_documents(&capture.corpus, report);
    size_t counts[MLPC_SPLIT_COUNT] = {0};
    size_t generated = 0;
    size_t images = 0;
    for (size_t row = 0; row < capture.rows.count; row++) {
        counts[capture.corpus.splits[capture.rows.documents[row]]]++;
        generated += capture.rows.kinds[row] == MLPC_KIND_GENERATED;
        images += capture.rows.kinds[row] == MLPC_KIND_IMAGE;
    }
    describe_counts("rows_by_split", "Rows", counts, report);
    mlpc_json_put_size(report.json, "rows", capture.rows.count);
    mlpc_json_put_size(report.json, "generated_rows", generated);
    mlpc_json_put_size(report.json, "vision_rows", images);
    mlpc_layers_put(report.json, "layers", &capture.layers);
    mlpc_buffer_format(
        report.text,
        "Layers %s hold %zu rows each, of which %zu are generated and %zu of images.\n",
        mlpc_layers_format(&capture.layers).text, capture.rows.count, generated, images);
    return MLPC_OK;
}

static mlpc_status inspect_fit(mlpc_pool *pool, const char *folder, mlpc_report report,
                               mlpc_error *error) {
    mlpc_fit fit;
    MLPC_TRY(mlpc_fit_open(pool, folder, &fit, error));
    describe_kind("fit", folder, report);
    describe_origin(pool, &fit.origin, report);
    describe_documents(&fit.corpus, report);
    mlpc_fit_report(&fit.outline, report);
    return MLPC_OK;
}

/* With `only_layer` SIZE_MAX, all that it stores. */
static mlpc_status inspect_table(mlpc_pool *pool, const char *cache, const char *name,
                                 size_t only_layer, mlpc_report report, mlpc_error *error) {
    mlpc_pack_result *table = MLPC_NEW(pool, mlpc_pack_result, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_pack_result_read(pool, cache, name, table, error));
    const mlpc_table_config config = table->config;
    const mlpc_path folder = mlpc_path_join(cache, config.name);
    mlpc_corpus corpus;
    MLPC_TRY(mlpc_corpus_open(pool, folder.text, &corpus, error));
    for (size_t layer = 0; only_layer != SIZE_MAX && layer < MLPC_MAX_LAYERS; layer++) {
        table->layers.has[layer] &= layer == only_layer;
    }
    describe_kind("table", folder.text, report);
    describe_origin(pool, &config.origin, report);
    describe_documents(&corpus, report);
    mlpc_buffer_format(report.text, "Enabled layers: %s, with a budget of %s %s\n",
                       mlpc_layers_format(&config.enabled).text,
                       mlpc_size_format(mlpc_config_budget(&config)).text,
                       config.total_budget > 0 ? "in all" : "each");
    mlpc_pack_report(table, true, report);
    return MLPC_OK;
}

static mlpc_status inspect_cache(mlpc_pool *pool, const char *cache, const char *only_table,
                                 mlpc_report report, mlpc_error *error) {
    mlpc_names tables = {&only_table, 1};
    if (only_table == NULL) {
        MLPC_TRY(mlpc_cache_list(pool, cache, &tables, error));
    }
    describe_kind("cache", cache, report);
    cJSON *list = mlpc_json_put_array(report.json, "tables");
    for (size_t index = 0; index < tables.count; index++) {
        const mlpc_report part = {mlpc_json_put_object(list, NULL), report.text};
        mlpc_buffer_format(report.text, "\n");
        MLPC_TRY(inspect_table(pool, cache, tables.items[index], SIZE_MAX, part, error));
    }
    return MLPC_OK;
}

/* A table's folder, or one of its layers'. */
static mlpc_status inspect_inside_cache(mlpc_pool *pool, const char *path, mlpc_report report,
                                        mlpc_error *error) {
    mlpc_path table;
    if (realpath(path, table.text) == NULL) {
        return mlpc_fail_errno(error, path, "open");
    }
    mlpc_manifest manifest = {.layer = SIZE_MAX};
    if (mlpc_folder_has(path, MLPC_MANIFEST_NAME)) {
        MLPC_TRY(
            mlpc_manifest_read(mlpc_path_join(path, MLPC_MANIFEST_NAME).text, &manifest, error));
        table = mlpc_path_parent(table.text);
    }
    const mlpc_path cache = mlpc_path_parent(table.text);
    const mlpc_path name = mlpc_path_name(table.text);
    MLPC_FAIL_IF(!mlpc_folder_has(cache.text, mlpc_config_path(name.text).text), error,
                 MLPC_ERROR_INPUT,
                 "%s: is not a capture, a fit, a cache or a table in a cache; give the folder that "
                 "mlp-cache wrote",
                 path);
    return inspect_table(pool, cache.text, name.text, manifest.layer, report, error);
}

static mlpc_status inspect(mlpc_pool *pool, const char *path, const char *table, mlpc_report report,
                           mlpc_error *error) {
    if (mlpc_folder_has(path, MLPC_CACHE_MARKER) && mlpc_folder_has(path, MLPC_ROUTERS_NAME)) {
        return inspect_cache(pool, path, table, report, error);
    }
    MLPC_FAIL_IF(table != NULL, error, MLPC_ERROR_USAGE,
                 "%s: is not a cache, so --table has nothing to choose from; check the path", path);
    if (mlpc_folder_has(path, MLPC_CAPTURE_MARKER)) {
        return inspect_capture(pool, path, report, error);
    }
    if (mlpc_folder_has(path, MLPC_FIT_MARKER)) {
        return inspect_fit(pool, path, report, error);
    }
    return inspect_inside_cache(pool, path, report, error);
}

mlpc_status mlpc_inspect_command(mlpc_command *command, mlpc_error *error) {
    const char *path = NULL;
    const char *table = NULL;
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXT, "", "PATH", &path, "a capture, a fit, a cache or a table"),
        MLPC_FLAG(TEXT, "--table", "NAME", &table, "of a cache, only this table set"),
    };
    MLPC_ADD_FLAGS(command, flags);
    MLPC_TRY(mlpc_command_parse(command, error));
    MLPC_FAIL_IF(path == NULL, error, MLPC_ERROR_USAGE, "nothing to inspect; give a folder");
    MLPC_TRY(inspect(&command->pool, path, table, command->report, error));
    mlpc_buffer_format(command->report.text, MLPC_PRIVACY_NOTICE);
    return MLPC_OK;
}
