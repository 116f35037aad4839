#include "runtime/watch.h"

#include <math.h>

#include "base/statistics.h"

/* The calls of one document are not independent, so a test alone would cry wolf. A figure must be
 * off by this factor too. */
static const double DRIFT_FACTOR = 2;
static const double FALSE_ALARMS = 0.001;
/* One unusual answer has about as few hits as foreign traffic. */
enum { LEAST_POSITIONS = 200 };

static bool wants_share(void *context, size_t layer, const mlpc_row *row) {
    (void)layer, (void)row;
    mlpc_watch *watch = context;
    return mlpc_random_uniform(&watch->random) < watch->share;
}

mlpc_auditor mlpc_watch_auditor(mlpc_watch *watch) {
    return (mlpc_auditor){wants_share, watch};
}

/* Over the calls of text that the table may answer. */
typedef struct expectation {
    mlpc_counts live;
    size_t positions;
    double hit_rate;
    double violation_rate;
} expectation;

static expectation expect(const mlpc_table *table, const mlpc_tally *tally) {
    expectation result = {0};
    mlpc_counts tune = {0};
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        const mlpc_open_part *text = mlpc_table_part_at(table, layer, MLPC_OTHER);
        if (text != NULL) {
            /* The tune rows have a shared prefix once, and live prompts have it each time. */
            const mlpc_counts live =
                table->config.origin.settings.raw && !table->config.skips_prompt
                    ? mlpc_tally_of_layer(tally, layer)
                    : tally->counts[layer][MLPC_KIND_GENERATED];
            result.live = mlpc_counts_add(result.live, live);
            result.positions = live.calls;
            tune.calls += text->content.record.tune_rows;
            tune.hits += text->content.record.tune_hits;
        }
        if (mlpc_table_can_hit(table, layer)) {
            result.violation_rate =
                fmax(result.violation_rate, table->layers[layer]->manifest.violation_target);
        }
    }
    result.hit_rate = mlpc_hit_rate(tune);
    const mlpc_certificate *certificate = &table->config.certificate;
    if (certificate->lack == NULL && table->config.gate_shift < 0 &&
        mlpc_has_certified_layers(table)) {
        result.hit_rate = mlpc_ratio(certificate->hits, certificate->documents);
        result.violation_rate = certificate->alpha;
    }
    return result;
}

void mlpc_watch_check(mlpc_watch *watch, const mlpc_table *table, const mlpc_tally *tally,
                      const mlpc_progress *progress) {
    const expectation expected = expect(table, tally);
    const mlpc_counts total = mlpc_tally_total(tally);
    if (!watch->violations_drifted &&
        mlpc_rate_lower_bound(total.violations, total.audited, FALSE_ALARMS) >
            DRIFT_FACTOR * expected.violation_rate) {
        watch->violations_drifted = true;
        mlpc_progress_note(progress,
                           "the traffic has drifted: %s of %zu audited hits have an error above τ, "
                           "where up to %s were expected; use --exact, or collect it and fit again",
                           mlpc_percent(mlpc_violation_rate(total)).text, total.audited,
                           mlpc_percent(expected.violation_rate).text);
    }
    if (!watch->hits_drifted && expected.positions >= LEAST_POSITIONS &&
        DRIFT_FACTOR * mlpc_hit_rate(expected.live) < expected.hit_rate) {
        watch->hits_drifted = true;
        mlpc_progress_note(progress,
                           "the traffic has drifted: %s of the calls hit, where %s were expected; "
                           "collect it and fit again",
                           mlpc_percent(mlpc_hit_rate(expected.live)).text,
                           mlpc_percent(expected.hit_rate).text);
    }
}

void mlpc_watch_report(const mlpc_watch *watch, const mlpc_tally *tally, mlpc_report report) {
    const mlpc_counts total = mlpc_tally_total(tally);
    const bool drifted = watch->violations_drifted || watch->hits_drifted;
    cJSON *object = mlpc_json_put_object(report.json, "audit");
    mlpc_json_put_size(object, "audited", total.audited);
    mlpc_json_put_size(object, "violations", total.violations);
    mlpc_json_put_number(object, "violation_rate", mlpc_violation_rate(total));
    mlpc_json_put_bool(object, "drifted", drifted);
    mlpc_buffer_format(report.text, "Audit: %zu of %zu rechecked hits have an error above τ%s\n",
                       total.violations, total.audited, drifted ? "; the traffic has drifted" : "");
}
