/* fit's flags and report, which `build` and `inspect` share. */
#include "fit/fit.h"

void mlpc_fit_add_flags(mlpc_command *command, mlpc_fit_options *options) {
    const mlpc_flag flags[] = {
        MLPC_RANGE_FLAG(WHOLE, "--regions", "K", &options->regions, 1, MLPC_MAX_REGIONS,
                        "regions for each layer (default: by the rows and the budget)"),
        MLPC_RANGE_FLAG(WHOLE, "--rank", "R", &options->rank, 1, MLPC_MAX_WIDTH,
                        "the highest rank of a predictor (default: by the rows and the budget)"),
    };
    MLPC_ADD_FLAGS(command, flags);
}

static void describe_part(const mlpc_part_outline *result, const char *subject, mlpc_buffer *text) {
    mlpc_fit_summary sum = {0};
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        sum.regions += result->summaries[layer].regions;
        sum.fitted += result->summaries[layer].fitted;
        sum.directions += result->summaries[layer].directions;
        sum.stiffened += result->summaries[layer].stiffened;
    }
    mlpc_buffer_format(
        text,
        "Fitted %s on %zu rows each, keeping %zu to tune on.\n"
        "Regions: %zu in all, %zu left to the MLP, %zu with a larger ridge; mean rank %.1f.\n",
        subject, result->fit_rows, result->tune_rows, sum.regions, sum.regions - sum.fitted,
        sum.stiffened, sum.fitted == 0 ? 0 : (double)sum.directions / (double)sum.fitted);
}

void mlpc_fit_report(const mlpc_fit_outline *result, mlpc_report report) {
    mlpc_fit_outline_put(report.json, result);
    const mlpc_path layers =
        mlpc_path_format("layers %s", mlpc_layers_format(&result->layers).text);
    for (mlpc_part part = 0; part < mlpc_fit_part_count(result); part++) {
        describe_part(&result->parts[part],
                      part == MLPC_VISION ? "their Vision routers" : layers.text, report.text);
    }
}
