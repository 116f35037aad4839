/* --baseline: each layer's hits and violations against those of an earlier run. */
#include "documents/source.h"
#include "verify/steps.h"

static double get_rate(mlpc_json_reader *reader, const cJSON *entry, const char *key) {
    return mlpc_json_get(entry, key) != NULL ? mlpc_json_number(reader, entry, key, 0, 1) : NAN;
}

/* By way of the documents' reader, since a shell may have saved it as UTF-16. */
static mlpc_status read_baseline(mlpc_pool *pool, const char *path, bool compares,
                                 mlpc_baseline *baseline, mlpc_error *error) {
    mlpc_cursor text;
    cJSON *whole;
    MLPC_TRY(mlpc_settings_open(pool, path, &text, error));
    MLPC_TRY(mlpc_json_parse(pool, path, mlpc_cursor_here(&text), mlpc_cursor_left(&text), &whole,
                             error));
    const cJSON *root =
        mlpc_json_get(whole, "verify") != NULL ? mlpc_json_get(whole, "verify") : whole;
    MLPC_FAIL_IF(mlpc_json_get(mlpc_json_get(root, "hit_rate"), "combined") == NULL, error,
                 MLPC_ERROR_INPUT,
                 "%s: holds no measured hit rates; save the output of `verify --json` with -f or "
                 "--replay",
                 path);
    MLPC_FAIL_IF((mlpc_json_get(root, "documents") != NULL) != compares, error, MLPC_ERROR_USAGE,
                 "%s: was measured with %s, whose figures differ; measure both in the same way",
                 path, compares ? "--replay" : "-f");
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        baseline->hit_rates[layer] = baseline->violation_rates[layer] = NAN;
    }
    mlpc_json_reader reader = {path, error, MLPC_OK};
    const cJSON *layers = mlpc_json_array(&reader, root, "layers");
    const cJSON *entry;
    cJSON_ArrayForEach(entry, layers) {
        const size_t layer = mlpc_json_size(&reader, entry, "layer", 0, MLPC_MAX_LAYERS - 1);
        baseline->hit_rates[layer] = get_rate(&reader, entry, "hit_rate");
        baseline->violation_rates[layer] = get_rate(&reader, entry, "violation_rate");
    }
    return reader.status;
}

mlpc_status mlpc_baseline_read(const char *path, bool compares, mlpc_baseline *baseline,
                               mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = read_baseline(&pool, path, compares, baseline, error);
    mlpc_pool_clear(&pool);
    return status;
}

/* The layers in which one figure got worse. */
typedef struct regression {
    const char *what;
    double tolerance;
    mlpc_layers layers;
    size_t worst;
    double before;
    double after;
} regression;

static void compare_layer(regression *found, size_t layer, double before, double after,
                          double worsening) {
    if (worsening > found->tolerance) {
        found->layers.has[layer] = true;
        if (worsening > fabs(found->after - found->before)) {
            found->worst = layer;
            found->before = before;
            found->after = after;
        }
    }
}

static void add_failure(const regression *found, const char *path, mlpc_verify_result *result) {
    if (mlpc_layers_count(&found->layers) > 0) {
        mlpc_error failure;
        mlpc_error_set(&failure, MLPC_OK,
                       "--baseline %s: %s by more than %g in layers %s; most in layer %zu, from "
                       "%.4f to %.4f",
                       path, found->what, found->tolerance, mlpc_layers_format(&found->layers).text,
                       found->worst, found->before, found->after);
        mlpc_verify_add_failure(result, &failure);
    }
}

/* A layer with nothing measured has no hits, and one with no hits has no violations: fmax turns
 * their NaN into 0. A figure that the baseline lacks cannot have got worse. */
void mlpc_baseline_check(const mlpc_verify_options *options, mlpc_verify_result *result) {
    if (mlpc_tally_total(&result->tally).calls == 0) {
        mlpc_error failure;
        mlpc_error_set(&failure, MLPC_OK, "--baseline %s: nothing was measured to compare with it",
                       options->baseline);
        mlpc_verify_add_failure(result, &failure);
        return;
    }
    /* Rates come back from JSON with rounding. */
    const double slack = 1e-12;
    regression hits = {.what = "hit_rate fell", .tolerance = options->hit_tolerance + slack};
    regression violations = {.what = "violation_rate rose",
                             .tolerance = options->violation_tolerance + slack};
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        const mlpc_counts counts = mlpc_tally_of_layer(&result->tally, layer);
        double before = result->baseline.hit_rates[layer];
        double after = fmax(mlpc_hit_rate(counts), 0);
        compare_layer(&hits, layer, before, after, before - after);
        before = result->baseline.violation_rates[layer];
        after = fmax(mlpc_violation_rate(counts), 0);
        compare_layer(&violations, layer, before, after, after - before);
    }
    add_failure(&hits, options->baseline, result);
    add_failure(&violations, options->baseline, result);
}
