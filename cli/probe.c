/* probe: whether a table will pay. */
#include "pipeline/probe.h"

#include "cli/commands.h"
#include "collect/collect.h"
#include "formats/stamp.h"
#include "pack/payoff.h"

enum { SAMPLE_ROWS = 32000, SAMPLE_DOCUMENTS = 100 };

static const double HELPFUL_GAIN = 0.02;

static mlpc_status parse(mlpc_command *command, mlpc_probe_options *self, mlpc_error *error) {
    self->collect = (mlpc_collect_options)MLPC_COLLECT_DEFAULTS;
    self->collect.max_rows = SAMPLE_ROWS;
    self->collect.least_documents = SAMPLE_DOCUMENTS;
    self->pack = (mlpc_pack_options)MLPC_PACK_DEFAULTS;
    mlpc_collect_add_flags(command, &self->collect);
    const mlpc_flag flags[] = {
        MLPC_RANGE_FLAG(NUMBER, "--tau", "T", &self->pack.tau, 1e-12, 1e6, "as for build"),
        MLPC_RANGE_FLAG(NUMBER, "--max-kl", "X", &self->pack.max_kl, 1e-9, 1e6,
                        "as for build (default 0.01, without --tau)"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_limit_flags(command);
    MLPC_TRY(mlpc_command_parse(command, error));
    self->collect.workload.model.threads = command->threads;
    self->collect.workload.model.memory = command->limits.memory;
    self->limits = command->limits;
    return mlpc_pack_settle(&self->pack, error);
}

static void put_point(cJSON *object, mlpc_probe_point point) {
    mlpc_json_put_size(object, "fit_rows", point.fit_rows);
    mlpc_json_put_number(object, "hit_rate", point.hit_rate);
}

static void report_sample(const mlpc_probe_result *found, mlpc_report report) {
    mlpc_layers_put(report.json, "layers", &found->layers);
    mlpc_json_put_number(report.json, "tau", found->tau);
    mlpc_json_put_number(report.json, "max_kl", found->max_kl);
    mlpc_json_put_size(report.json, "distinct_documents", found->distinct_documents);
    mlpc_json_put_size(report.json, "sampled_documents", found->sampled_documents);
    const mlpc_path quality = isnan(found->max_kl) ? mlpc_path_format("τ = %g", found->tau)
                                                   : mlpc_path_format("a KL of %g", found->max_kl);
    mlpc_buffer_format(report.text, "On %zu of %zu distinct documents, layers %s and %s, hits%s:\n",
                       found->sampled_documents, found->distinct_documents,
                       mlpc_layers_format(&found->layers).text, quality.text,
                       found->scores_all ? "" : " at generated positions");
    cJSON *list = mlpc_json_put_array(report.json, "curve");
    for (size_t size = 0; size < MLPC_PROBE_SIZES; size++) {
        const mlpc_probe_point point = found->curve[size];
        put_point(mlpc_json_put_object(list, NULL), point);
        mlpc_buffer_format(report.text, "  %6s from %zu rows\n", mlpc_percent(point.hit_rate).text,
                           point.fit_rows);
    }
}

static void report_projection(const mlpc_probe_result *found, mlpc_report report) {
    const bool pays = mlpc_pays(found->decode_speedup);
    const bool more_helps = found->gain_from_doubling >= HELPFUL_GAIN;
    cJSON *projected = mlpc_json_put_object(report.json, "projected");
    put_point(projected, found->projected);
    mlpc_json_put_number(projected, "decode_speedup", found->decode_speedup);
    mlpc_json_put_number(projected, "gain_from_doubling", found->gain_from_doubling);
    mlpc_json_put_bool(report.json, "pays", pays);
    mlpc_json_put_bool(report.json, "more_data_helps", more_helps);
    mlpc_buffer_format(
        report.text,
        "Projected for all of them: about %.0f%% from %zu rows, for decoding %.1f times as fast.\n"
        "%s\n%s: twice as many would add about %.0f points of hits.\n",
        100 * found->projected.hit_rate, found->projected.fit_rows, found->decode_speedup,
        pays ? "A table should pay; `mlp-cache build` makes one." : MLPC_UNLIKELY_TO_PAY,
        more_helps ? "More documents would help" : "More documents would help little",
        100 * found->gain_from_doubling);
}

mlpc_status mlpc_probe_command(mlpc_command *command, mlpc_error *error) {
    mlpc_probe_options options;
    mlpc_probe_result found;
    MLPC_TRY(parse(command, &options, error));
    MLPC_TRY(mlpc_probe(&command->pool, &options, command->progress, &found, error));
    report_sample(&found, command->report);
    report_projection(&found, command->report);
    return MLPC_OK;
}
