#include "runtime/watch.h"

#include <math.h>
#include <string.h>

#include "base/statistics.h"

/* The calls of one document are not independent, so a test alone would cry wolf. A figure must be
 * off by this factor too. */
static const double DRIFT_FACTOR = 2;
static const double FALSE_ALARMS = 0.001;
/* One unusual answer has about as few hits as foreign traffic. */
enum { LEAST_POSITIONS = 200 };
/* A window is the latest answers that have this many tokens, and enough trials for a test. */
enum { WINDOW_TOKENS = 800, WINDOW_TRIALS = 96 };

static bool wants_share(void *context, size_t layer, const mlpc_row *row) {
    (void)layer, (void)row;
    mlpc_watch *watch = context;
    return mlpc_random_uniform(&watch->random) < watch->share;
}

mlpc_auditor mlpc_watch_auditor(mlpc_watch *watch) {
    return (mlpc_auditor){.wants = wants_share, .context = watch};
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
        result.hit_rate = mlpc_ratio(certificate->hits, certificate->calls);
        result.violation_rate = certificate->alpha;
    }
    return result;
}

static mlpc_watch_totals since(mlpc_watch_totals now, mlpc_watch_totals then) {
    return (mlpc_watch_totals){now.tokens - then.tokens, now.trials - then.trials,
                               now.events - then.events};
}

static bool fills(mlpc_watch_totals span, size_t steps) {
    return span.tokens >= steps * WINDOW_TOKENS / MLPC_WINDOW_STEPS &&
           span.trials >= steps * WINDOW_TRIALS / MLPC_WINDOW_STEPS;
}

/* Returns the counts in the window, which are all that there are until it is full. */
static mlpc_watch_totals slide(mlpc_drift *drift, mlpc_watch_totals now) {
    size_t start = 0;
    while (start < MLPC_WINDOW_STEPS &&
           !fills(since(now, drift->earlier[start]), MLPC_WINDOW_STEPS)) {
        start++;
    }
    const mlpc_watch_totals window = since(now, drift->earlier[start]);
    if (fills(since(now, drift->earlier[0]), 1)) {
        memmove(drift->earlier + 1, drift->earlier, MLPC_WINDOW_STEPS * sizeof now);
        drift->earlier[0] = now;
    }
    return window;
}

/* True the first time that it is present. */
static bool update(mlpc_drift *drift, bool is_present) {
    const bool is_new = is_present && !drift->was_seen;
    drift->is_present = is_present;
    drift->was_seen |= is_present;
    return is_new;
}

void mlpc_watch_check(mlpc_watch *watch, const mlpc_table *table, const mlpc_tally *tally,
                      const mlpc_progress *progress) {
    const expectation expected = expect(table, tally);
    const mlpc_counts total = mlpc_tally_total(tally);
    const mlpc_watch_totals audits =
        slide(&watch->violations, (mlpc_watch_totals){mlpc_tally_of_layer(tally, 0).calls,
                                                      total.audited, total.violations});
    if (update(&watch->violations,
               mlpc_rate_lower_bound(audits.events, audits.trials, FALSE_ALARMS) >
                   DRIFT_FACTOR * expected.violation_rate)) {
        mlpc_progress_note(
            progress,
            "the traffic has drifted: %s of the last %zu audited hits have an error above τ, "
            "where up to %s were expected; use --exact, or collect it and fit again",
            mlpc_percent(mlpc_ratio(audits.events, audits.trials)).text, audits.trials,
            mlpc_percent(expected.violation_rate).text);
    }
    const mlpc_watch_totals calls =
        slide(&watch->hits,
              (mlpc_watch_totals){expected.positions, expected.live.calls, expected.live.hits});
    const double hit_rate = mlpc_ratio(calls.events, calls.trials);
    if (update(&watch->hits,
               calls.tokens >= LEAST_POSITIONS && DRIFT_FACTOR * hit_rate < expected.hit_rate)) {
        mlpc_progress_note(progress,
                           "the traffic has drifted: %s of the calls hit in the last %zu tokens, "
                           "where %s were expected; "
                           "collect it and fit again",
                           mlpc_percent(hit_rate).text, calls.tokens,
                           mlpc_percent(expected.hit_rate).text);
    }
}

void mlpc_watch_report(const mlpc_watch *watch, const mlpc_tally *tally, mlpc_report report) {
    const mlpc_counts total = mlpc_tally_total(tally);
    const bool drifted = watch->violations.was_seen || watch->hits.was_seen;
    cJSON *object = mlpc_json_put_object(report.json, "audit");
    mlpc_json_put_size(object, "audited", total.audited);
    mlpc_json_put_size(object, "violations", total.violations);
    mlpc_json_put_number(object, "violation_rate", mlpc_violation_rate(total));
    mlpc_json_put_bool(object, "drifted", drifted);
    mlpc_buffer_format(report.text, "Audit: %zu of %zu rechecked hits have an error above τ%s\n",
                       total.violations, total.audited, drifted ? "; the traffic has drifted" : "");
}
