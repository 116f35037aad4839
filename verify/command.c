/* verify's flags and report, which `build` shares. */
#include "base/size.h"
#include "formats/stamp.h"
#include "verify/verify.h"

void mlpc_verify_add_flags(mlpc_command *command, mlpc_verify_options *options) {
    const mlpc_flag flags[] = {
        MLPC_RANGE_FLAG(NUMBER, "--min-hit-rate", "RATE", &options->min_hit_rate, 0, 1,
                        "fail if the combined hit rate is lower"),
        MLPC_RANGE_FLAG(NUMBER, "--max-violation-rate", "RATE", &options->max_violation_rate, 0, 1,
                        "fail if a larger share of hits has an error above τ"),
    };
    MLPC_ADD_FLAGS(command, flags);
}

static void report_layers(const mlpc_verify_result *result, bool as_text, mlpc_report report) {
    cJSON *layers = mlpc_json_put_array(report.json, "layers");
    if (as_text) {
        mlpc_buffer_format(report.text, "layer        size    hits    violations\n");
    }
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (!result->layers.has[layer]) {
            continue;
        }
        const mlpc_counts counts = mlpc_tally_of_layer(&result->tally, layer);
        cJSON *entry = mlpc_json_put_object(layers, NULL);
        mlpc_tally_put_layer(&result->tally, layer, entry);
        mlpc_json_put_size(entry, "bytes", result->layer_bytes[layer]);
        if (as_text) {
            mlpc_buffer_format(report.text, "%5zu  %10s  %6s  %12s\n", layer,
                               mlpc_size_format(result->layer_bytes[layer]).text,
                               mlpc_percent(mlpc_hit_rate(counts)).text,
                               mlpc_percent(mlpc_violation_rate(counts)).text);
        }
    }
}

static void report_comparison(const mlpc_verify_result *result, mlpc_report report) {
    const mlpc_comparison *comparison = &result->comparison;
    mlpc_plan_in_use_report(&result->plan, report);
    mlpc_json_put_bool(report.json, "certified", result->certified);
    mlpc_sampling_put(mlpc_json_put_object(report.json, "sampling"), &result->sampling);
    mlpc_json_put_size(report.json, "documents", comparison->documents);
    mlpc_json_put_size(report.json, "seen_in_build", result->seen_in_build);
    mlpc_json_put_size(report.json, "dropped", result->dropped);
    mlpc_json_put_size(report.json, "positions", comparison->positions);
    mlpc_json_put_number(report.json, "kl", comparison->kl);
    mlpc_json_put_number(report.json, "kl_standard_error", comparison->kl_standard_error);
    mlpc_json_put_number(report.json, "top1_agreement", comparison->top1_agreement);
    mlpc_json_put_number(report.json, "same_answer_rate", comparison->same_answer_rate);
    mlpc_json_put_number(report.json, "perplexity_ratio", comparison->perplexity_ratio);
    mlpc_buffer_format(report.text,
                       "Documents: %zu compared, %zu left out as seen in the build, %zu dropped\n",
                       comparison->documents, result->seen_in_build, result->dropped);
    if (result->sampling.temperature > 0) {
        mlpc_buffer_format(report.text, "Answers were sampled at a temperature of %g\n",
                           result->sampling.temperature);
    }
    if (comparison->positions == 0) {
        mlpc_buffer_format(report.text, "Quality: nothing measured\n");
        return;
    }
    mlpc_buffer_format(report.text, "KL: %.4f", comparison->kl);
    if (!isnan(comparison->kl_standard_error)) {
        mlpc_buffer_format(report.text, " ± %.4f", comparison->kl_standard_error);
    }
    mlpc_buffer_format(report.text, " nats a token, over %zu positions\n", comparison->positions);
    if (!isnan(comparison->perplexity_ratio)) {
        mlpc_buffer_format(report.text, "Perplexity: %+.2f%%\n",
                           100 * (comparison->perplexity_ratio - 1));
    }
    mlpc_buffer_format(report.text, "Same next token: %s; same whole answer: %s\n",
                       mlpc_percent(comparison->top1_agreement).text,
                       mlpc_percent(comparison->same_answer_rate).text);
}

static void report_failures(const mlpc_verify_result *result, mlpc_command *command,
                            mlpc_report report) {
    cJSON *failures = mlpc_json_put_array(report.json, "failures");
    const size_t kept = mlpc_min(result->failure_count, MLPC_MAX_FAILURES);
    for (size_t index = 0; index < kept; index++) {
        mlpc_json_put_string(failures, NULL, result->failures[index].message);
        mlpc_command_fail_check(command, result->failures[index].message);
    }
    if (kept > 0) {
        mlpc_buffer_format(report.text, "FAILED: %zu of the checks.\n", result->failure_count);
    } else {
        mlpc_buffer_format(report.text, "OK: all %zu files are intact (%s of tables).\n",
                           result->files, mlpc_size_format(result->table_bytes).text);
    }
}

void mlpc_verify_report(const mlpc_verify_result *result, bool by_layer, mlpc_command *command,
                        mlpc_report report) {
    const mlpc_counts total = mlpc_tally_total(&result->tally);
    mlpc_json_put_bool(report.json, "ok", result->failure_count == 0);
    mlpc_json_put_number(
        report.json, "table_bytes",
        result->table_bytes == 0 && result->failure_count > 0 ? NAN : (double)result->table_bytes);
    report_layers(result, by_layer && total.hits > 0, report);
    const bool is_idle = result->plan.is_stored && !result->plan.has_predictors;
    mlpc_tally_report(&result->tally, (mlpc_report){report.json, is_idle ? NULL : report.text});
    mlpc_json_put_number(report.json, "violation_rate", mlpc_violation_rate(total));
    if (total.audited > 0) {
        mlpc_buffer_format(report.text, "Violations: %s of hits have an error above τ\n",
                           mlpc_percent(mlpc_violation_rate(total)).text);
    }
    if (result->compares) {
        report_comparison(result, report);
    }
    report_failures(result, command, report);
}
