/* A sweep as text, JSON and CSV. */
#include <math.h>

#include "base/size.h"
#include "formats/stamp.h"
#include "report/sweep/sweep.h"

mlpc_path mlpc_setting_name(const mlpc_setting *setting) {
    const char *label = mlpc_weight_types[setting->weights].label;
    if (isnan(setting->tau)) {
        return mlpc_path_format("%s weights%s", label, setting->exact ? ", --exact" : "");
    }
    const mlpc_path table =
        mlpc_path_format("τ %g, %s", setting->tau, mlpc_size_format(setting->budget).text);
    return mlpc_is_quantised(setting) ? mlpc_path_format("%s, %s weights", table.text, label)
                                      : table;
}

mlpc_path mlpc_sweep_advice(const mlpc_sweep *sweep) {
    const mlpc_setting *best = sweep->recommended;
    if (isnan(best->tau) && !mlpc_is_quantised(best) && !best->exact) {
        return mlpc_path_format(
            "Run the model as it is: nothing within a KL of %g was clearly faster.",
            sweep->options.max_kl);
    }
    return mlpc_path_format(
        "%s: it decodes %.2f times as fast as plain BF16, at a KL of %.2g. Nothing "
        "within %g was clearly faster%s.",
        mlpc_setting_name(best).text, best->speedup.overall, best->metrics.comparison.kl,
        sweep->options.max_kl, isnan(best->tau) ? ", so no predictors are needed" : "");
}

static void put_flag(mlpc_buffer *text, const char *flag, const char *value) {
    if (value != NULL) {
        mlpc_buffer_format(text, " %s", flag);
        mlpc_put_shell_word(text, value);
    }
}

static void put_budget(mlpc_buffer *text, size_t budget) {
    const bool is_whole = budget % (1 << 20) == 0;
    mlpc_buffer_format(text, " --budget %zu%s", is_whole ? budget >> 20 : budget,
                       is_whole ? "MiB" : "B");
}

/* Without predictors a cache is still where the drafts and the prompt settings live, so a small one
 * is packed. */
void mlpc_sweep_commands(const mlpc_sweep *sweep, mlpc_buffer *text) {
    const mlpc_setting *best = sweep->recommended;
    const mlpc_pack_options *options = &sweep->options;
    const char *weights = mlpc_is_quantised(best) ? mlpc_weight_types[best->weights].name : NULL;
    mlpc_buffer_format(text, "mlp-cache pack");
    for (size_t index = 0; index < options->fits.count; index++) {
        mlpc_put_shell_word(text, options->fits.items[index]);
    }
    if (isnan(best->tau)) {
        put_budget(text, sweep->budgets[0]);
        mlpc_buffer_format(text, " --layers %zu --no-certificate",
                           mlpc_layers_end(&sweep->layers) - 1);
    } else {
        mlpc_buffer_format(text, " --tau %.15g", best->tau);
        put_budget(text, best->budget);
        if (options->violation_target != ((mlpc_pack_options)MLPC_PACK_DEFAULTS).violation_target) {
            mlpc_buffer_format(text, " --violation-target %.15g", options->violation_target);
        }
        put_flag(text, "--layers", options->layers);
        put_flag(text, "-m", options->model.name);
        put_flag(text, "--revision", options->model.revision);
        put_flag(text, "--weights", weights);
    }
    mlpc_buffer_format(text, " -o recommended\nmlp-cache run --cache recommended");
    put_flag(text, "-m", options->model.name);
    put_flag(text, "--revision", options->model.revision);
    put_flag(text, "--weights", weights);
    mlpc_buffer_format(text, "%s --question 'Your question'\n",
                       best->exact        ? " --exact"
                       : isnan(best->tau) ? " --layers none"
                                          : "");
}

typedef struct column {
    const char *key;
    double value;
} column;

enum { COLUMNS = 11 };

static void list_columns(const mlpc_setting *setting, column *columns) {
    const mlpc_eval_metrics *metrics = &setting->metrics;
    const column all[COLUMNS] = {
        {"tau", setting->tau},
        {"budget", isnan(setting->tau) ? NAN : (double)setting->budget},
        {"table_bytes", (double)setting->bytes},
        {"scored_hit_rate", metrics->hit_rate},
        {"violation_rate", mlpc_violation_rate(mlpc_tally_total(&metrics->tally))},
        {"kl", metrics->comparison.kl},
        {"kl_standard_error", metrics->comparison.kl_standard_error},
        {"top1_agreement", metrics->comparison.top1_agreement},
        {"same_answer_rate", metrics->comparison.same_answer_rate},
        {"perplexity_ratio", metrics->comparison.perplexity_ratio},
        {"decode_speedup", setting->speedup.overall},
    };
    memcpy(columns, all, sizeof all);
}

void mlpc_sweep_csv(const mlpc_sweep *sweep, mlpc_buffer *csv) {
    column columns[COLUMNS];
    list_columns(sweep->settings, columns);
    for (size_t index = 0; index < COLUMNS; index++) {
        mlpc_buffer_format(csv, "%s,", columns[index].key);
    }
    mlpc_buffer_format(csv, "weights,exact,recommended\n");
    for (const mlpc_setting *each = sweep->settings; each < sweep->settings + sweep->setting_count;
         each++) {
        list_columns(each, columns);
        for (size_t index = 0; index < COLUMNS; index++) {
            if (!isnan(columns[index].value)) {
                mlpc_buffer_format(csv, "%.15g", columns[index].value);
            }
            mlpc_buffer_format(csv, ",");
        }
        mlpc_buffer_format(csv, "%s,%d,%d\n", mlpc_weight_types[each->weights].name, each->exact,
                           each == sweep->recommended);
    }
}

static void put_table_details(const mlpc_sweep *sweep, const mlpc_setting *setting, cJSON *object) {
    const mlpc_tally *tally = &setting->metrics.tally;
    cJSON *layers = mlpc_json_put_array(object, "layers");
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (sweep->layers.has[layer]) {
            mlpc_tally_put_layer(tally, layer, mlpc_json_put_object(layers, NULL));
        }
    }
    cJSON *bins = mlpc_json_put_array(object, "error_histogram");
    for (size_t bin = 0; bin < MLPC_ERROR_BINS; bin++) {
        mlpc_json_put_size(bins, NULL, tally->error_bins[bin]);
    }
    if (!isnan(setting->stand_in_hit_rate)) {
        cJSON *baselines = mlpc_json_put_object(object, "baselines");
        mlpc_json_put_number(baselines, "scored_hit_rate", setting->stand_in_hit_rate);
        for (size_t index = 0; index < MLPC_STAND_IN_COUNT; index++) {
            mlpc_json_put_number(baselines, mlpc_stand_in_keys[index],
                                 setting->stand_in_kls[index]);
        }
    }
}

static void report_setting(const mlpc_sweep *sweep, const mlpc_setting *setting,
                           mlpc_report report) {
    column columns[COLUMNS];
    list_columns(setting, columns);
    for (size_t index = 0; index < COLUMNS; index++) {
        mlpc_json_put_number(report.json, columns[index].key, columns[index].value);
    }
    mlpc_json_put_string(report.json, "weights", mlpc_weight_types[setting->weights].name);
    mlpc_json_put_bool(report.json, "exact", setting->exact);
    mlpc_range_put(report.json, "decode_speedup_range", setting->speedup);
    mlpc_tally_report(&setting->metrics.tally, (mlpc_report){report.json, NULL});
    if (!isnan(setting->tau)) {
        put_table_details(sweep, setting, report.json);
    }
    mlpc_buffer_format(report.text, "%6.1f%%  %8.5f  %10s  %8.2f  %s\n",
                       100 * setting->metrics.hit_rate, setting->metrics.comparison.kl,
                       mlpc_size_format(setting->bytes).text, setting->speedup.overall,
                       mlpc_setting_name(setting).text);
}

void mlpc_sweep_report(const mlpc_sweep *sweep, mlpc_report report) {
    mlpc_origin_put(report.json, &sweep->fit.origin);
    mlpc_json_put_number(report.json, "max_kl", sweep->options.max_kl);
    mlpc_json_put_size(report.json, "documents", sweep->documents);
    mlpc_json_put_size(report.json, "positions", sweep->positions);
    mlpc_json_put_size(report.json, "threads", (size_t)sweep->backend->threads);
    mlpc_json_put_string(report.json, "device", sweep->backend->name);
    mlpc_json_put_string(report.json, "isa", sweep->backend->kernels->name);
    mlpc_buffer_format(
        report.text,
        "On %zu held-out documents:\n   hits        KL        size  speed-up  setting\n",
        sweep->documents);
    cJSON *settings = mlpc_json_put_array(report.json, "settings");
    for (size_t index = 0; index < sweep->setting_count; index++) {
        report_setting(sweep, &sweep->settings[index],
                       (mlpc_report){mlpc_json_put_object(settings, NULL), report.text});
    }
    mlpc_buffer_format(report.text, "\n%s\n\n", mlpc_sweep_advice(sweep).text);
    const size_t start = report.text->size;
    mlpc_sweep_commands(sweep, report.text);
    cJSON *advice = mlpc_json_put_object(report.json, "recommendation");
    mlpc_json_put_size(advice, "setting", (size_t)(sweep->recommended - sweep->settings));
    mlpc_json_put_string(advice, "reason", mlpc_sweep_advice(sweep).text);
    mlpc_json_put_string(advice, "commands",
                         report.text->failed ? NULL : report.text->data + start);
}
