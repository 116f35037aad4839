/* pack's flags and report, which `build` and `inspect` share. */
#include "base/size.h"
#include "pack/pack.h"
#include "runtime/tally.h"

void mlpc_pack_add_flags(mlpc_command *command, mlpc_pack_options *options) {
    const mlpc_flag flags[] = {
        MLPC_RANGE_FLAG(NUMBER, "--tau", "T", &options->tau, 1e-12, 1e6,
                        "the error budget of one call (default 0.001)"),
        MLPC_FLAG(BYTES, "--budget", "SIZE", &options->budget,
                  "the most bytes for each layer; 1 means 1 GiB (default 32MiB)"),
        MLPC_RANGE_FLAG(NUMBER, "--violation-target", "RATE", &options->violation_target, 0, 1,
                        "the share of hits whose error may exceed τ (default 0.05)"),
        MLPC_FLAG(TEXT, "--table", "NAME", &options->table,
                  "the table set's name (default: by the budget, such as cache_32mib)"),
        MLPC_FLAG(SWITCH, "--no-drafts", NULL, &options->no_drafts,
                  "leave out the n-grams for --exact, which hold the answers' text"),
    };
    MLPC_ADD_FLAGS(command, flags);
}

static void describe_layer(const mlpc_manifest *manifest, mlpc_buffer *text) {
    mlpc_buffer_format(
        text, "%5zu  %8g  %4zu of %-4zu  %9.1f  %10s  %6s  %10s\n", manifest->layer, manifest->tau,
        manifest->predictors, manifest->regions,
        (double)manifest->directions / (double)mlpc_max(manifest->predictors, 1),
        mlpc_size_format(mlpc_manifest_bytes(manifest)).text,
        mlpc_percent(mlpc_ratio(manifest->tune_hits, manifest->tune_rows)).text,
        mlpc_percent(mlpc_ratio(manifest->tune_violations, manifest->tune_hits)).text);
}

static void describe_drafts(const mlpc_drafts_manifest *drafts, mlpc_report report) {
    if (drafts->entries == 0) {
        mlpc_json_put_string(report.json, "drafts", NULL);
        mlpc_buffer_format(report.text, "Drafts for --exact: none.\n");
        return;
    }
    mlpc_drafts_manifest_put(mlpc_json_put_object(report.json, "drafts"), drafts);
    mlpc_buffer_format(report.text, "Drafts for --exact: %zu n-grams of %zu tokens, in %s.\n",
                       drafts->entries, drafts->positions, mlpc_size_format(drafts->bytes).text);
}

void mlpc_pack_report(const mlpc_pack_result *result, bool by_layer, mlpc_report report) {
    mlpc_json_put_string(report.json, "table", result->table.text);
    cJSON *layers = mlpc_json_put_array(report.json, "layers");
    size_t bytes = 0;
    size_t rows = 0;
    size_t hits = 0;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        const mlpc_manifest *manifest = &result->manifests[layer];
        if (result->layers.has[layer]) {
            cJSON *entry = mlpc_json_put_object(layers, NULL);
            mlpc_manifest_put(entry, manifest);
            mlpc_json_put_size(entry, "bytes", mlpc_manifest_bytes(manifest));
            bytes += mlpc_manifest_bytes(manifest);
            rows += manifest->tune_rows;
            hits += manifest->tune_hits;
        }
    }
    mlpc_json_put_size(report.json, "table_bytes", bytes);
    mlpc_buffer_format(
        report.text, "Table %s: %s in total for layers %s; it hits on %s of the tune rows.\n",
        result->table.text, mlpc_size_format(bytes).text, mlpc_layers_format(&result->layers).text,
        mlpc_percent(mlpc_ratio(hits, rows)).text);
    if (hits == 0) {
        mlpc_buffer_format(report.text, "No call can be predicted within τ: try more documents, a "
                                        "narrower workload or a larger --tau.\n");
    }
    describe_drafts(&result->drafts, report);
    if (by_layer) {
        mlpc_buffer_format(
            report.text,
            "layer       tau    predictors  mean rank        size    hits  violations\n");
    }
    for (size_t layer = 0; by_layer && layer < MLPC_MAX_LAYERS; layer++) {
        if (result->layers.has[layer]) {
            describe_layer(&result->manifests[layer], report.text);
        }
    }
}
