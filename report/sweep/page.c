/* A sweep as one page, with no script and nothing to fetch. */
#include <math.h>

#include "base/size.h"
#include "report/chart.h"
#include "report/sweep/sweep.h"

static void put_summary(const mlpc_sweep *sweep, mlpc_buffer *html) {
    mlpc_buffer_format(html, "<p class=note>");
    mlpc_html_text(html, sweep->fit.origin.model);
    mlpc_buffer_format(
        html,
        ", on %zu held-out documents (%zu positions), with %d threads of %s. Hits and "
        "KL are taken at %s positions, with all layers on.</p>\n"
        "<div class=card><p><b>Recommended.</b> %s</p><pre>",
        sweep->documents, sweep->positions, sweep->backend->threads,
        sweep->backend->is_host ? sweep->backend->kernels->name : sweep->backend->name,
        sweep->scores_all ? "all" : "generated", mlpc_sweep_advice(sweep).text);
    MLPC_SCOPED_BUFFER commands = {0};
    mlpc_sweep_commands(sweep, &commands);
    html->failed |= commands.failed;
    mlpc_html_text(html, commands.failed ? "" : commands.data);
    mlpc_buffer_format(html, "</pre></div>\n");
}

static void add_point(mlpc_series *series, double x, double y, const mlpc_setting *setting) {
    mlpc_point *point = &series->points[series->count++];
    *point = (mlpc_point){.x = x, .y = y};
    snprintf(point->label, sizeof point->label, "%.63s", mlpc_setting_name(setting).text);
}

static double kl_of(const mlpc_setting *setting) {
    return setting->metrics.comparison.kl;
}

static double bytes_of(const mlpc_setting *setting) {
    return (double)setting->bytes;
}

static double speedup_of(const mlpc_setting *setting) {
    return setting->speedup.overall;
}

/* A line over τ for each budget, of a figure against the hits. */
static void begin_chart(mlpc_chart *chart, const mlpc_sweep *sweep, const char *title,
                        mlpc_chart_axis y, double (*figure)(const mlpc_setting *)) {
    chart->title = title;
    chart->x = (mlpc_chart_axis){"Hits", MLPC_SCALE_PERCENT};
    chart->y = y;
    chart->count = 0;
    const mlpc_setting *setting = sweep->settings;
    for (size_t budget = 0; budget < sweep->budget_count; budget++) {
        const mlpc_path name =
            mlpc_path_format("%s a layer", mlpc_size_format(sweep->budgets[budget]).text);
        mlpc_series *series =
            mlpc_chart_add(chart, name.text, (sweep->budget_count - 1 - budget) % 4, false);
        for (size_t tau = 0; tau < sweep->tau_count; tau++, setting++) {
            add_point(series, setting->metrics.hit_rate, figure(setting), setting);
        }
    }
}

static void put_charts(const mlpc_sweep *sweep, mlpc_chart *chart, mlpc_buffer *html) {
    static const char *const stand_ins[MLPC_STAND_IN_COUNT] = {"Skip the MLP", "Region mean",
                                                               "One affine map"};
    const mlpc_setting *plain = sweep->settings + mlpc_sweep_table_count(sweep);
    const mlpc_setting *largest = mlpc_sweep_largest(sweep);
    mlpc_buffer_format(html, "<div class=grid>");
    begin_chart(chart, sweep, "What hits cost",
                (mlpc_chart_axis){"KL, nats a token", MLPC_SCALE_LOG}, kl_of);
    for (size_t index = 0; index < MLPC_STAND_IN_COUNT; index++) {
        mlpc_series *series = mlpc_chart_add(chart, stand_ins[index], 3 + index, true);
        for (const mlpc_setting *each = largest; each < largest + sweep->tau_count; each++) {
            add_point(series, each->stand_in_hit_rate, each->stand_in_kls[index], each);
        }
    }
    for (const mlpc_setting *other = plain; isnan(other->tau); other++) {
        if (mlpc_is_quantised(other) && !other->exact) {
            add_point(mlpc_chart_add(chart, mlpc_setting_name(other).text, 6, true), NAN,
                      kl_of(other), other);
        }
    }
    add_point(mlpc_chart_add(chart, "Your target", 7, true), NAN, sweep->options.max_kl, plain);
    mlpc_chart_draw(chart, html);

    begin_chart(chart, sweep, "What they save",
                (mlpc_chart_axis){"Decoding speed over plain BF16", MLPC_SCALE_RATIO}, speedup_of);
    for (const mlpc_setting *other = plain + 1; isnan(other->tau); other++) {
        add_point(mlpc_chart_add(chart, mlpc_setting_name(other).text,
                                 other->exact ? 5 - mlpc_is_quantised(other) : 6, true),
                  NAN, speedup_of(other), other);
    }
    mlpc_chart_draw(chart, html);

    begin_chart(chart, sweep, "What they take", (mlpc_chart_axis){"", MLPC_SCALE_BYTES}, bytes_of);
    mlpc_chart_draw(chart, html);
    mlpc_buffer_format(
        html, "</div>\n<p class=note>Each solid line runs from the smallest τ to the largest. The "
              "three baselines answer the very calls that the largest tables hit. "
              "<code>pack --max-kl</code> gives each layer its own τ, which gets more hits for a "
              "KL.</p>\n");
}

static void put_settings(const mlpc_sweep *sweep, mlpc_buffer *html) {
    mlpc_buffer_format(html,
                       "<h2>Settings</h2><div class=scroll><table "
                       "class=list><tr><th>Setting<th>Speed<span> (range)</span><th>KL<th>Hits"
                       "<th>Same next token<th>Violations<th>Size</tr>\n");
    for (const mlpc_setting *each = sweep->settings; each < sweep->settings + sweep->setting_count;
         each++) {
        const mlpc_eval_metrics *metrics = &each->metrics;
        mlpc_buffer_format(html, "<tr%s><td>%s<td>",
                           each == sweep->recommended ? " class=best" : "",
                           mlpc_setting_name(each).text);
        if (!isnan(each->speedup.overall)) {
            mlpc_buffer_format(html, "%.2f×<span> (%.2f to %.2f)</span>", each->speedup.overall,
                               each->speedup.lowest, each->speedup.highest);
        }
        const bool has_hits = mlpc_tally_total(&metrics->tally).hits > 0;
        mlpc_buffer_format(
            html, "<td>%.4f<td>%s<td>%s<td>%s<td>%s</tr>\n", kl_of(each),
            isnan(each->tau) ? "" : mlpc_percent(metrics->hit_rate).text,
            mlpc_percent(metrics->comparison.top1_agreement).text,
            has_hits ? mlpc_percent(mlpc_violation_rate(mlpc_tally_total(&metrics->tally))).text
                     : "",
            isnan(each->tau) ? "" : mlpc_size_format(each->bytes).text);
    }
    mlpc_buffer_format(html, "</table></div>\n");
}

static void put_layer_map(const mlpc_sweep *sweep, mlpc_buffer *html) {
    const mlpc_setting *largest = mlpc_sweep_largest(sweep);
    mlpc_buffer_format(html,
                       "<h2>Hits by layer</h2><p class=note>In percent, at %s a layer.</p>"
                       "<div class=scroll><table class=map><tr><th>τ",
                       mlpc_size_format(largest->budget).text);
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (sweep->layers.has[layer]) {
            mlpc_buffer_format(html, "<th>%zu", layer);
        }
    }
    for (const mlpc_setting *each = largest; each < largest + sweep->tau_count; each++) {
        const mlpc_tally *tally = &each->metrics.tally;
        mlpc_buffer_format(html, "</tr>\n<tr><th>%g", each->tau);
        for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
            if (sweep->layers.has[layer]) {
                const double rate =
                    mlpc_hit_rate(sweep->scores_all ? mlpc_tally_of_layer(tally, layer)
                                                    : tally->counts[layer][MLPC_KIND_GENERATED]);
                mlpc_buffer_format(html, "<td style='background:rgba(47,126,216,%.2f)'>%.0f",
                                   0.75 * rate * rate, 100 * rate);
            }
        }
    }
    mlpc_buffer_format(html, "</tr></table></div>\n");
}

static void put_histogram(const mlpc_setting *setting, mlpc_buffer *html) {
    enum { BAR = 9, MARGIN = 14, TALLEST = 80, DECADE = BAR * MLPC_BINS_PER_DECADE };
    const size_t *bins = setting->metrics.tally.error_bins;
    size_t most = 1;
    for (size_t bin = 0; bin < MLPC_ERROR_BINS; bin++) {
        most = mlpc_max(most, bins[bin]);
    }
    mlpc_buffer_format(html,
                       "<figure><figcaption>τ %g</figcaption><svg viewBox='0 0 %d %d' role=img "
                       "aria-label='Errors of hits'><g class=c0>",
                       setting->tau, BAR * MLPC_ERROR_BINS + 2 * MARGIN, TALLEST + 18);
    for (size_t bin = 0; bin < MLPC_ERROR_BINS; bin++) {
        const double height = TALLEST * (double)bins[bin] / (double)most;
        mlpc_buffer_format(html,
                           "<rect x=%zu y=%.1f width=%d height=%.1f><title>%zu hits</title></rect>",
                           MARGIN + bin * BAR, TALLEST - height, BAR - 1, height, bins[bin]);
    }
    mlpc_buffer_format(
        html, "</g><path class=rule d='M%d %dh%d'/><g class='c4 dashed'><path d='M%.1f 0V%d'/></g>",
        MARGIN, TALLEST, BAR * MLPC_ERROR_BINS,
        MARGIN + DECADE * (log10(setting->tau) - MLPC_LOWEST_DECADE), TALLEST);
    for (int decade = 1; decade * MLPC_BINS_PER_DECADE <= MLPC_ERROR_BINS; decade += 2) {
        mlpc_buffer_format(html, "<text x=%d y=%d text-anchor=middle>%g</text>",
                           MARGIN + decade * DECADE, TALLEST + 14,
                           pow(10, decade + MLPC_LOWEST_DECADE));
    }
    mlpc_buffer_format(html, "</svg></figure>\n");
}

static void put_answer(const char *title, const char *common, const char *rest, mlpc_buffer *html) {
    mlpc_buffer_format(html, "<p><span class=note>%s</span>\n", title);
    mlpc_html_text(html, common);
    mlpc_buffer_format(html, "<mark>");
    mlpc_html_text(html, rest);
    mlpc_buffer_format(html, "</mark></p>");
}

static void put_examples(const mlpc_sweep *sweep, mlpc_buffer *html) {
    mlpc_buffer_format(html, "<h2>Where answers differ</h2><p class=note>With %s. %s</p>\n",
                       mlpc_setting_name(sweep->shown).text,
                       sweep->example_count > 0 ? "Marked from the first token that changes."
                                                : "None of those that were tried changed.");
    for (const mlpc_example *each = sweep->examples; each < sweep->examples + sweep->example_count;
         each++) {
        mlpc_buffer_format(html, "<div class='grid example'><p><span class=note>Prompt</span>\n");
        mlpc_html_text(html, each->prompt);
        mlpc_buffer_format(html, "</p>");
        put_answer("Original", each->common, each->original, html);
        put_answer("Cached", each->common, each->cached, html);
        mlpc_buffer_format(html, "</div>\n");
    }
}

void mlpc_sweep_page(const mlpc_sweep *sweep, mlpc_buffer *html) {
    mlpc_chart chart;
    mlpc_html_begin(html, "mlp-cache sweep");
    put_summary(sweep, html);
    put_charts(sweep, &chart, html);
    put_settings(sweep, html);
    put_layer_map(sweep, html);
    mlpc_buffer_format(
        html, "<h2>Errors of hits</h2><p class=note>Those past the dashed line are violations.</p>"
              "<div class='grid small'>");
    for (size_t index = 0; index < sweep->tau_count; index++) {
        put_histogram(&mlpc_sweep_largest(sweep)[index], html);
    }
    mlpc_buffer_format(html, "</div>\n");
    put_examples(sweep, html);
    mlpc_buffer_format(html, "</body></html>\n");
}
