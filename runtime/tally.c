#include "runtime/tally.h"

#include <math.h>

mlpc_counts mlpc_counts_add(mlpc_counts left, mlpc_counts right) {
    return (mlpc_counts){left.calls + right.calls, left.hits + right.hits,
                         left.audited + right.audited, left.violations + right.violations,
                         left.errors + right.errors};
}

size_t mlpc_error_bin(double error) {
    const double place = (log10(error) - MLPC_LOWEST_DECADE) * MLPC_BINS_PER_DECADE;
    return (size_t)fmax(fmin(place, MLPC_ERROR_BINS - 1), 0);
}

mlpc_counts mlpc_tally_of_layer(const mlpc_tally *tally, size_t layer) {
    mlpc_counts sum = {0};
    for (size_t kind = 0; kind < MLPC_KIND_COUNT; kind++) {
        sum = mlpc_counts_add(sum, tally->counts[layer][kind]);
    }
    return sum;
}

mlpc_counts mlpc_tally_of_kind(const mlpc_tally *tally, mlpc_kind kind) {
    mlpc_counts sum = {0};
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        sum = mlpc_counts_add(sum, tally->counts[layer][kind]);
    }
    return sum;
}

static const struct {
    const char *name;
    bool has[MLPC_KIND_COUNT];
} GROUPS[MLPC_GROUP_COUNT] = {
    {"combined", {true, true, true}},
    {"prompt", {[MLPC_KIND_PROMPT] = true, [MLPC_KIND_IMAGE] = true}},
    {"generated", {[MLPC_KIND_GENERATED] = true}},
    {"vision", {[MLPC_KIND_IMAGE] = true}},
    {"other", {[MLPC_KIND_PROMPT] = true, [MLPC_KIND_GENERATED] = true}},
};

const char *mlpc_group_name(mlpc_group group) {
    return GROUPS[group].name;
}

mlpc_counts mlpc_tally_of_group(const mlpc_tally *tally, mlpc_group group) {
    mlpc_counts sum = {0};
    for (mlpc_kind kind = 0; kind < MLPC_KIND_COUNT; kind++) {
        sum = GROUPS[group].has[kind] ? mlpc_counts_add(sum, mlpc_tally_of_kind(tally, kind)) : sum;
    }
    return sum;
}

mlpc_counts mlpc_tally_total(const mlpc_tally *tally) {
    return mlpc_tally_of_group(tally, MLPC_GROUP_COMBINED);
}

double mlpc_hit_rate(mlpc_counts counts) {
    return mlpc_ratio(counts.hits, counts.calls);
}

double mlpc_violation_rate(mlpc_counts counts) {
    return mlpc_ratio(counts.violations, counts.audited);
}

void mlpc_tally_put_layer(const mlpc_tally *tally, size_t layer, cJSON *object) {
    const mlpc_counts counts = mlpc_tally_of_layer(tally, layer);
    mlpc_json_put_size(object, "layer", layer);
    mlpc_json_put_number(object, "hit_rate", mlpc_hit_rate(counts));
    mlpc_json_put_number(object, "violation_rate", mlpc_violation_rate(counts));
}

void mlpc_tally_report(const mlpc_tally *tally, mlpc_report report) {
    mlpc_figure_text shown[MLPC_GROUP_COUNT];
    cJSON *rates = mlpc_json_put_object(report.json, "hit_rate");
    for (mlpc_group group = 0; group < MLPC_GROUP_COUNT; group++) {
        const double rate = mlpc_hit_rate(mlpc_tally_of_group(tally, group));
        mlpc_json_put_number(rates, GROUPS[group].name, rate);
        shown[group] = mlpc_percent(rate);
    }
    const size_t calls = mlpc_tally_total(tally).calls;
    if (calls > 0) {
        mlpc_buffer_format(report.text, "Hit rate: %s of %zu MLP calls (prompt %s, generated %s)\n",
                           shown[MLPC_GROUP_COMBINED].text, calls, shown[MLPC_GROUP_PROMPT].text,
                           shown[MLPC_GROUP_GENERATED].text);
    }
    if (mlpc_tally_of_kind(tally, MLPC_KIND_IMAGE).calls > 0) {
        mlpc_buffer_format(report.text, "By router: Vision %s, Other %s\n",
                           shown[MLPC_GROUP_VISION].text, shown[MLPC_GROUP_OTHER].text);
    }
}
