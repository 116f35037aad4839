#include "runtime/tally.h"

#include <math.h>

void mlpc_counts_save(mlpc_counts *counts, double share) {
    counts->saved += rint(share * 0x1p20) * 0x1p-20;
}

mlpc_counts mlpc_counts_add(mlpc_counts left, mlpc_counts right) {
    return (mlpc_counts){left.calls + right.calls,     left.hits + right.hits,
                         left.audited + right.audited, left.violations + right.violations,
                         left.errors + right.errors,   left.partial_hits + right.partial_hits,
                         left.saved + right.saved};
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

double mlpc_work_saved(mlpc_counts counts) {
    return counts.saved * mlpc_ratio(1, counts.calls);
}

static double partial_hit_rate(mlpc_counts counts) {
    return mlpc_ratio(counts.partial_hits, counts.calls);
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

typedef struct figures {
    mlpc_figure_text of[MLPC_GROUP_COUNT];
} figures;

/* For the first `count` groups. */
static figures put_figures(const mlpc_tally *tally, cJSON *json, const char *key,
                           double (*figure)(mlpc_counts), mlpc_group count) {
    figures shown = {0};
    cJSON *object = mlpc_json_put_object(json, key);
    for (mlpc_group group = 0; group < count; group++) {
        const double value = figure(mlpc_tally_of_group(tally, group));
        mlpc_json_put_number(object, GROUPS[group].name, value);
        shown.of[group] = mlpc_percent(value);
    }
    return shown;
}

void mlpc_tally_report(const mlpc_tally *tally, mlpc_report report) {
    const figures hits =
        put_figures(tally, report.json, "hit_rate", mlpc_hit_rate, MLPC_GROUP_COUNT);
    const figures partial =
        put_figures(tally, report.json, "partial_hit_rate", partial_hit_rate, MLPC_GROUP_VISION);
    const figures saved =
        put_figures(tally, report.json, "work_saved", mlpc_work_saved, MLPC_GROUP_VISION);
    const mlpc_counts total = mlpc_tally_total(tally);
    if (total.calls > 0) {
        mlpc_buffer_format(report.text, "Hit rate: %s of %zu MLP calls (prompt %s, generated %s)\n",
                           hits.of[MLPC_GROUP_COMBINED].text, total.calls,
                           hits.of[MLPC_GROUP_PROMPT].text, hits.of[MLPC_GROUP_GENERATED].text);
    }
    if (mlpc_tally_of_kind(tally, MLPC_KIND_IMAGE).calls > 0) {
        mlpc_buffer_format(report.text, "By router: Vision %s, Other %s\n",
                           hits.of[MLPC_GROUP_VISION].text, hits.of[MLPC_GROUP_OTHER].text);
    }
    if (total.partial_hits > 0) {
        mlpc_buffer_format(report.text, "Partial hits: %s (prompt %s, generated %s)\n",
                           partial.of[MLPC_GROUP_COMBINED].text, partial.of[MLPC_GROUP_PROMPT].text,
                           partial.of[MLPC_GROUP_GENERATED].text);
    }
    if (!isnan(mlpc_work_saved(total))) {
        mlpc_buffer_format(report.text,
                           "Work saved: %s of the MLPs' multiply-adds (prompt %s, generated %s)\n",
                           saved.of[MLPC_GROUP_COMBINED].text, saved.of[MLPC_GROUP_PROMPT].text,
                           saved.of[MLPC_GROUP_GENERATED].text);
    }
}
