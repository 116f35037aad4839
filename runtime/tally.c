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

mlpc_counts mlpc_tally_total(const mlpc_tally *tally) {
    mlpc_counts sum = {0};
    for (mlpc_kind kind = 0; kind < MLPC_KIND_COUNT; kind++) {
        sum = mlpc_counts_add(sum, mlpc_tally_of_kind(tally, kind));
    }
    return sum;
}

double mlpc_ratio(size_t part, size_t whole) {
    return whole == 0 ? NAN : (double)part / (double)whole;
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
    const mlpc_counts text_prompt = mlpc_tally_of_kind(tally, MLPC_KIND_PROMPT);
    const mlpc_counts generated = mlpc_tally_of_kind(tally, MLPC_KIND_GENERATED);
    const mlpc_counts vision = mlpc_tally_of_kind(tally, MLPC_KIND_IMAGE);
    const mlpc_counts prompt = mlpc_counts_add(text_prompt, vision);
    const mlpc_counts other = mlpc_counts_add(text_prompt, generated);
    const mlpc_counts combined = mlpc_counts_add(prompt, generated);
    cJSON *rates = mlpc_json_put_object(report.json, "hit_rate");
    mlpc_json_put_number(rates, "combined", mlpc_hit_rate(combined));
    mlpc_json_put_number(rates, "prompt", mlpc_hit_rate(prompt));
    mlpc_json_put_number(rates, "generated", mlpc_hit_rate(generated));
    mlpc_json_put_number(rates, "vision", mlpc_hit_rate(vision));
    mlpc_json_put_number(rates, "other", mlpc_hit_rate(other));
    if (combined.calls > 0) {
        mlpc_buffer_format(report.text, "Hit rate: %s of %zu MLP calls (prompt %s, generated %s)\n",
                           mlpc_percent(mlpc_hit_rate(combined)).text, combined.calls,
                           mlpc_percent(mlpc_hit_rate(prompt)).text,
                           mlpc_percent(mlpc_hit_rate(generated)).text);
    }
    if (vision.calls > 0) {
        mlpc_buffer_format(report.text, "By router: Vision %s, Other %s\n",
                           mlpc_percent(mlpc_hit_rate(vision)).text,
                           mlpc_percent(mlpc_hit_rate(other)).text);
    }
}
