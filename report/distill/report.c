/* A conversion's figures as JSON, as text, and as a page that holds that text and charts of it. */

#include <math.h>

#include "formats/stamp.h"
#include "report/chart.h"
#include "report/distill/trials.h"

static const char *const STAGE_KEYS[MLPC_STAGE_COUNT] = {"original", "zeroed", "stage_a", "stage_b",
                                                         "stage_b_without_engram"};
static const char *const STAGE_NAMES[MLPC_STAGE_COUNT] = {
    "original", "attention removed", "after Stage A", "after Stage B", "that, without Engram"};
static const char *const SIDES[] = {"original", "converted"};

static void put_stages(const char *key, const char *title, const mlpc_judgement *stages,
                       const mlpc_windows *windows, bool has_engram, mlpc_report report) {
    if (windows->count == 0) {
        mlpc_json_put_string(report.json, key, NULL);
        return;
    }
    cJSON *object = mlpc_json_put_object(report.json, key);
    mlpc_json_put_size(object, "tokens", windows->rows);
    mlpc_buffer_format(report.text, "\n   loss       KL  on %zu tokens of %s\n", windows->rows,
                       title);
    for (mlpc_stage stage = 0; stage < MLPC_STAGE_COUNT; stage++) {
        const bool is_idle = stage == MLPC_STAGE_B_WITHOUT_ENGRAM && !has_engram;
        const mlpc_judgement *own = &stages[is_idle ? MLPC_STAGE_B : stage];
        cJSON *entry = mlpc_json_put_object(object, STAGE_KEYS[stage]);
        mlpc_json_put_number(entry, "loss", own->loss);
        mlpc_json_put_number(entry, "kl", own->kl);
        if (!is_idle) {
            mlpc_buffer_format(report.text, "%7.3f  %7.4f  %s\n", own->loss, own->kl,
                               STAGE_NAMES[stage]);
        }
    }
}

/* The text lists those that get more than the rest. */
static void put_heads(const mlpc_distillation *done, mlpc_report report) {
    const bool is_pure = done->options->is_pure;
    cJSON *heads = mlpc_json_put_array(report.json, "heads");
    for (size_t rank = 0; done->are_heads_ranked && rank < done->head_count; rank++) {
        const mlpc_head_effect *head = &done->heads[rank];
        cJSON *entry = mlpc_json_put_object(heads, NULL);
        mlpc_json_put_size(entry, "layer", head->layer);
        mlpc_json_put_number(entry, "head", is_pure ? NAN : (double)head->head);
        mlpc_json_put_number(entry, "kl", head->kl);
        mlpc_json_put_number(entry, "recall_kl", head->recall_kl);
        mlpc_json_put_bool(entry, "stays", head->stays);
        mlpc_json_put_size(entry, "store", head->store);
        if (head->stays || head->store > done->heads[done->head_count - 1].store) {
            mlpc_buffer_format(
                report.text, "%s%7zu  %4s  %24.4f  %9.4f  %5s\n",
                rank == 0 ? "\n  layer  head  KL without its far pairs  on recall  store\n" : "",
                head->layer, is_pure ? "all" : mlpc_path_format("%zu", head->head).text, head->kl,
                head->recall_kl, head->stays ? "all" : mlpc_path_format("%zu", head->store).text);
        }
    }
}

static void put_training(const mlpc_distillation *done, mlpc_report report) {
    const mlpc_history *history = &done->history;
    const mlpc_conversion *conversion = &done->network.conversion;
    const bool has_engram = mlpc_layers_count(&conversion->engram_layers) > 0;
    mlpc_json_put_size(report.json, "window", conversion->window);
    mlpc_layers_put(report.json, "engram_layers", &conversion->engram_layers);
    mlpc_json_put_size(report.json, "steps", history->step);
    mlpc_json_put_size(report.json, "training_tokens", done->training.rows);
    mlpc_json_put_number(report.json, "tokens_per_s", (double)history->tokens / history->seconds);
    mlpc_buffer_format(report.text,
                       "Converted layers %s, %s exact memory%s%s, in %zu steps on %zu tokens.\n\n"
                       "  layer  NMSE before Stage A   after\n",
                       mlpc_layers_format(&conversion->layers).text,
                       conversion->window > 0 ? "with an" : "without",
                       has_engram ? " and with Engram after layers " : "",
                       has_engram ? mlpc_layers_format(&conversion->engram_layers).text : "",
                       history->step, done->training.rows);
    cJSON *layers = mlpc_json_put_array(report.json, "layers");
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        const double *errors = history->layer_errors[layer];
        if (conversion->layers.has[layer]) {
            cJSON *entry = mlpc_json_put_object(layers, NULL);
            mlpc_json_put_size(entry, "layer", layer);
            mlpc_json_put_number(entry, "first_nmse", errors[0]);
            mlpc_json_put_number(entry, "nmse", errors[1]);
            mlpc_buffer_format(report.text, "%7zu  %19.4f  %6.4f\n", layer, errors[0], errors[1]);
        }
    }
    put_heads(done, report);
    cJSON *curve = mlpc_json_put_array(report.json, "training_loss");
    for (size_t point = 0; point < MLPC_CURVE_POINTS; point++) {
        if (history->curve_steps[point] > 0) {
            mlpc_json_put_number(curve, NULL,
                                 history->curve[point] / (double)history->curve_steps[point]);
        }
    }
    put_stages("held_out", "held-out text", history->held_out, &done->held_out, has_engram, report);
    put_stages("foreign", "foreign text", history->foreign, &done->foreign, has_engram, report);
}

static void put_trials(const mlpc_trials *trials, mlpc_report report) {
    if (trials->task_set.count > 0) {
        mlpc_buffer_format(report.text, "\n");
        mlpc_scores_report(trials->task_set.scores, trials->task_set.count, SIDES[1], report);
    }
    cJSON *recall = mlpc_json_put_array(report.json, "recall");
    for (size_t index = 0; index < trials->distance_count; index++) {
        const mlpc_trial_point *point = &trials->distances[index];
        cJSON *entry = mlpc_json_put_object(recall, NULL);
        mlpc_json_put_size(entry, "distance", point->tokens);
        mlpc_json_put_number(entry, SIDES[0], point->recall[0]);
        mlpc_json_put_number(entry, SIDES[1], point->recall[1]);
        mlpc_buffer_format(report.text, "%s%8zu  %16s  %9s\n",
                           index == 0 ? "\ndistance  recall: original  converted\n" : "",
                           point->tokens, mlpc_percent(point->recall[0]).text,
                           mlpc_percent(point->recall[1]).text);
    }
    cJSON *contexts = mlpc_json_put_array(report.json, "contexts");
    for (size_t index = 0; index < trials->context_count; index++) {
        const mlpc_trial_point *point = &trials->contexts[index];
        cJSON *entry = mlpc_json_put_object(contexts, NULL);
        mlpc_json_put_size(entry, "tokens", point->tokens);
        mlpc_buffer_format(report.text, "%s%8zu",
                           index == 0 ? "\n context  a token and the state: original, converted\n"
                                      : "",
                           point->tokens);
        for (size_t side = 0; side < 2; side++) {
            cJSON *own = mlpc_json_put_object(entry, SIDES[side]);
            mlpc_json_put_number(own, "seconds_per_token", point->seconds[side]);
            mlpc_json_put_size(own, "state_bytes", point->bytes[side]);
            mlpc_buffer_format(report.text, "  %6.2f ms %10s", 1000 * point->seconds[side],
                               mlpc_size_format(point->bytes[side]).text);
        }
        mlpc_buffer_format(report.text, "\n");
    }
}

static void add_point(mlpc_series *series, double x, double y) {
    mlpc_point *point = &series->points[series->count++];
    *point = (mlpc_point){.x = x, .y = y};
    snprintf(point->label, sizeof point->label, "%.3g at %.4g", y, x);
}

static void draw_training(const mlpc_distillation *done, mlpc_chart *chart, mlpc_buffer *html) {
    const mlpc_history *history = &done->history;
    *chart = (mlpc_chart){
        .title = "Stage B",
        .x = {"step", MLPC_SCALE_WHOLE},
        .y = {done->options->is_pure ? "KL + 0.1 × cross-entropy" : "KL", MLPC_SCALE_PLAIN}};
    mlpc_series *series = mlpc_chart_add(chart, "on the training text", 0, false);
    for (size_t point = 0, step = 0; point < MLPC_CURVE_POINTS; point++) {
        step += history->curve_steps[point];
        add_point(series, (double)step,
                  history->curve[point] / (double)history->curve_steps[point]);
    }
    mlpc_chart_draw(chart, html);

    *chart = (mlpc_chart){.title = "Stage A",
                          .x = {"layer", MLPC_SCALE_WHOLE},
                          .y = {"NMSE on held-out text", MLPC_SCALE_PLAIN}};
    series = mlpc_chart_add(chart, "after training", 0, false);
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS && series->count < MLPC_MAX_POINTS; layer++) {
        if (done->network.conversion.layers.has[layer]) {
            add_point(series, (double)layer, history->layer_errors[layer][1]);
        }
    }
    mlpc_chart_draw(chart, html);
}

static void draw_trials(const mlpc_trials *trials, mlpc_chart *chart, mlpc_buffer *html) {
    static const char *const titles[] = {"Recall of a planted code", "Decoding",
                                         "A sequence's state"};
    static const mlpc_chart_axis axes[] = {{"codes recalled whole", MLPC_SCALE_PERCENT},
                                           {"tokens a second", MLPC_SCALE_PLAIN},
                                           {"size", MLPC_SCALE_BYTES}};
    for (size_t kind = trials->distance_count > 0 ? 0 : 1; kind < MLPC_COUNT(titles); kind++) {
        const mlpc_trial_point *points = kind == 0 ? trials->distances : trials->contexts;
        const size_t count = kind == 0 ? trials->distance_count : trials->context_count;
        *chart = (mlpc_chart){
            .title = titles[kind],
            .x = {kind == 0 ? "tokens in between" : "tokens of context", MLPC_SCALE_LOG},
            .y = axes[kind]};
        for (size_t side = 0; side < 2; side++) {
            mlpc_series *series = mlpc_chart_add(chart, SIDES[side], 1 - side, side == 0);
            for (const mlpc_trial_point *point = points; point < points + count; point++) {
                const double figures[] = {point->recall[side], 1 / point->seconds[side],
                                          (double)point->bytes[side]};
                add_point(series, (double)point->tokens, figures[kind]);
            }
        }
        mlpc_chart_draw(chart, html);
    }
}

static void write_page(const mlpc_distillation *done, const mlpc_trials *trials, const char *text,
                       mlpc_buffer *html) {
    const mlpc_judgement *stages = done->history.held_out;
    mlpc_chart chart;
    mlpc_html_begin(html, "mlp-cache distill");
    mlpc_buffer_format(html, "<p class=note>");
    mlpc_html_text(html, mlpc_path_name(done->workload.model->location.name.text).text);
    mlpc_buffer_format(html,
                       "</p><div class=card><p>On held-out text, the converted model's KL from its "
                       "teacher is <b>%.3g</b> nats a token. With that attention simply removed it "
                       "is %.3g.</p></div>\n<div class=grid>",
                       stages[MLPC_STAGE_B].kl, stages[MLPC_STAGE_ZEROED].kl);
    draw_training(done, &chart, html);
    if (trials != NULL) {
        draw_trials(trials, &chart, html);
    }
    mlpc_buffer_format(html,
                       "</div>\n<h2>Figures</h2><div class=scroll><pre style=white-space:pre>");
    mlpc_html_text(html, text);
    mlpc_buffer_format(html, "</pre></div></body></html>\n");
}

mlpc_status mlpc_distill_report(const mlpc_distillation *done, const mlpc_trials *trials,
                                const char *folder, mlpc_report report, mlpc_error *error) {
    put_training(done, report);
    if (trials != NULL) {
        put_trials(trials, report);
    }
    MLPC_TRY(mlpc_buffer_check(report.text, error));
    MLPC_TRY(mlpc_json_write(mlpc_path_join(folder, "report.json").text, report.json, error));
    MLPC_SCOPED_BUFFER html = {0};
    write_page(done, trials, report.text->data, &html);
    MLPC_TRY(mlpc_buffer_check(&html, error));
    return mlpc_file_write(mlpc_path_join(folder, "report.html").text, html.data, html.size, error);
}
