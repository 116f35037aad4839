/* pack's flags and report, which `build` and `inspect` share. */
#include "base/size.h"
#include "formats/stamp.h"
#include "pack/pack.h"
#include "pack/planner.h"
#include "runtime/watch.h"

void mlpc_pack_add_flags(mlpc_command *command, mlpc_pack_options *options) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(SWITCH, "--fastest", NULL, &options->fastest,
                  "also calibrate low-bit weights, and store the fastest plan within --max-kl"),
        MLPC_RANGE_FLAG(NUMBER, "--tau", "T", &options->tau, 1e-12, 1e6,
                        "one error budget for every call, in place of --max-kl; with it, a cap"),
        MLPC_RANGE_FLAG(
            NUMBER, "--max-kl", "X", &options->max_kl, 1e-9, 1e6,
            "search for the most hits within this mean KL (default 0.01, without --tau)"),
        MLPC_RANGE_FLAG(
            NUMBER, "--max-foreign-kl", "X", &options->max_foreign_kl, 1e-12, 1e6,
            "and within this one on foreign text (default: 0.5 × --max-kl; for a plan, 0.8 ×)"),
        MLPC_FLAG(CHOICE, "--partial", "auto|on|off", &options->partial,
                  "whether misses in known regions skip part of the MLP (default: with a search)"),
        MLPC_FLAG(BYTES, "--budget", "SIZE", &options->budget,
                  "the most bytes for each layer; 1 means 1 GiB (default 32MiB)"),
        MLPC_FLAG(BYTES, "--total-budget", "SIZE", &options->total_budget,
                  "the most bytes for all layers, shared out where they buy the most hits"),
        MLPC_RANGE_FLAG(NUMBER, "--alpha", "RATE", &options->alpha, 1e-6, 1,
                        "tighten the gates until this rate of violations can be certified"),
        MLPC_RANGE_FLAG(NUMBER, "--delta", "P", &options->delta, 1e-12, 0.5,
                        "the chance that the certificate is false (default 0.05)"),
        MLPC_FLAG(SWITCH, "--no-certificate", NULL, &options->no_certificate,
                  "leave out the certificate"),
        MLPC_RANGE_FLAG(NUMBER, "--violation-target", "RATE", &options->violation_target, 0, 1,
                        "the share of hits whose error may exceed τ (default 0.05)"),
        MLPC_FLAG(TEXT, "--table", "NAME", &options->table,
                  "the table set's name (default: by the budget, such as cache_32mib)"),
        MLPC_FLAG(SWITCH, "--no-drafts", NULL, &options->no_drafts,
                  "leave out the n-grams that draft tokens"),
        MLPC_RANGE_FLAG(
            WHOLE, "--draft-documents", "N", &options->draft_documents, 1, 0x1p32,
            "keep only n-grams that N documents wrote (default 2); 1 keeps whole answers"),
    };
    MLPC_ADD_FLAGS(command, flags);
}

/* The size, which is the whole layer's, stands in its first row. */
static void describe_layer(const mlpc_manifest *manifest, mlpc_buffer *text) {
    for (mlpc_part part = 0; part < mlpc_manifest_part_count(manifest); part++) {
        const mlpc_part_record *record = &manifest->parts[part];
        const bool is_first = part == MLPC_OTHER;
        mlpc_buffer_format(
            text, "%6s  %8.3g  %4zu of %-4zu  %9.1f  %10s  %6s  %10s\n",
            is_first ? mlpc_path_format("%zu", manifest->layer).text : "Vision", record->tau,
            record->predictors, record->regions,
            (double)record->directions / (double)mlpc_max(record->predictors, 1),
            is_first ? mlpc_size_format(mlpc_manifest_bytes(manifest)).text : "",
            mlpc_percent(mlpc_ratio(record->tune_hits, record->tune_rows)).text,
            mlpc_percent(mlpc_ratio(record->tune_violations, record->tune_hits)).text);
    }
}

static void describe_drafts(const mlpc_drafts_manifest *drafts, mlpc_report report) {
    if (drafts->entries == 0) {
        mlpc_json_put_string(report.json, "drafts", NULL);
        mlpc_buffer_format(report.text, "Drafts for --exact: none.\n");
        return;
    }
    mlpc_drafts_manifest_put(mlpc_json_put_object(report.json, "drafts"), drafts);
    mlpc_buffer_format(report.text, "Drafts for --exact: %zu n-grams of %zu tokens, in %s. ",
                       drafts->entries, drafts->positions, mlpc_size_format(drafts->bytes).text);
    if (drafts->least_documents > 1) {
        mlpc_buffer_format(report.text, "Each stood in %zu documents or more.\n",
                           drafts->least_documents);
    } else {
        mlpc_buffer_format(report.text, "They hold whole answers.\n");
    }
}

static void describe_findings(const mlpc_table_config *config, mlpc_report report) {
    const mlpc_search_record *search = &config->search;
    mlpc_layers_put(report.json, "enabled_layers", &config->enabled);
    mlpc_json_put_bool(report.json, "cache_prompt", !config->skips_prompt);
    mlpc_json_put_number(report.json, "gate_shift", config->gate_shift);
    mlpc_findings_put(report.json, config);
    if (search->max_kl > 0) {
        mlpc_buffer_format(report.text,
                           "For a KL of %g, it caches layers %s, %s the prompt's text.\n",
                           search->max_kl, mlpc_layers_format(&config->enabled).text,
                           config->skips_prompt ? "but not in" : "also in");
    }
    if (search->max_kl > 0 && !isnan(search->test_kl)) {
        mlpc_buffer_format(
            report.text,
            "On held-out documents: %s hits and %s of the work saved, at a KL of %.2g.\n",
            mlpc_percent(search->test_hit_rate).text, mlpc_percent(search->test_work_saved).text,
            search->test_kl);
    }
    if (search->max_kl > 0 && !isnan(search->foreign_kl)) {
        mlpc_buffer_format(report.text, "On foreign questions: a KL of %.2g.\n",
                           search->foreign_kl);
    }
    if (config->gate_shift < 0) {
        mlpc_buffer_format(
            report.text,
            "For its certificate the gates pass estimates up to %.2f of τ, so it hits "
            "less often than that.\n",
            exp(config->gate_shift));
    }
    mlpc_buffer_format(report.text, "%s\n", mlpc_certificate_sentence(&config->certificate).text);
}

void mlpc_pack_advise_on_sharing(const char *cache, mlpc_buffer *text) {
    mlpc_buffer_format(text, MLPC_PRIVACY_NOTICE
                       "To share it without its drafts:\n  hf upload OWNER/NAME");
    mlpc_put_shell_word(text, cache);
    mlpc_buffer_format(text, " . --exclude '" MLPC_DRAFTS_NAME "/*' --private\n");
}

void mlpc_pack_report_shortfall(const mlpc_pack_result *result, mlpc_command *command) {
    if (result->shortfall.text[0] != '\0') {
        mlpc_command_fail_check(command, result->shortfall.text);
    }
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
            for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
                rows += manifest->parts[part].tune_rows;
                hits += manifest->parts[part].tune_hits;
            }
        }
    }
    mlpc_json_put_size(report.json, "table_bytes", bytes);
    mlpc_buffer_format(
        report.text, "Table %s: %s in total for layers %s; it hits on %s of the tune rows.\n",
        result->table.text, mlpc_size_format(bytes).text, mlpc_layers_format(&result->layers).text,
        mlpc_percent(mlpc_ratio(hits, rows)).text);
    if (hits == 0 && result->config.search.max_kl == 0) {
        mlpc_buffer_format(report.text, "No call can be predicted within τ: try more documents, a "
                                        "narrower workload or a larger --tau.\n");
    }
    describe_findings(&result->config, report);
    describe_drafts(&result->drafts, report);
    if (result->config.has_plan) {
        mlpc_plan_report(&result->plan, report);
    } else {
        mlpc_json_put_string(report.json, "plan", NULL);
    }
    if (by_layer) {
        mlpc_buffer_format(
            report.text,
            " layer       tau    predictors  mean rank        size    hits  violations\n");
    }
    for (size_t layer = 0; by_layer && layer < MLPC_MAX_LAYERS; layer++) {
        if (result->layers.has[layer]) {
            describe_layer(&result->manifests[layer], report.text);
        }
    }
}
