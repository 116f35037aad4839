#include <math.h>

#include "report/bench/benchmark.h"

static const char *const PHASE_KEYS[MLPC_PHASE_COUNT] = {"prefill", "decode"};
static const char *const PHASE_TITLES[MLPC_PHASE_COUNT] = {"Prefill", "Decode"};
static const char *const PART_KEYS[MLPC_LAP_COUNT] = {"attention", "mlp",  "router",
                                                      "predictor", "head", "drafts"};

void mlpc_range_put(cJSON *parent, const char *key, mlpc_range figure) {
    cJSON *object = mlpc_json_put_object(parent, key);
    mlpc_json_put_number(object, "overall", figure.overall);
    mlpc_json_put_number(object, "lowest", figure.lowest);
    mlpc_json_put_number(object, "highest", figure.highest);
}

static void report_phase(const mlpc_benchmark *benchmark, const mlpc_bench_variant *variant,
                         mlpc_phase phase, mlpc_report report) {
    const mlpc_timing total = mlpc_benchmark_total(benchmark, variant, phase);
    const mlpc_range ratio = mlpc_benchmark_speed(benchmark, variant, benchmark->variants, phase);
    const double bandwidth = total.tokens > 0 ? total.bytes / total.seconds : NAN;
    cJSON *object = mlpc_json_put_object(report.json, PHASE_KEYS[phase]);
    mlpc_json_put_size(object, "tokens", total.tokens);
    mlpc_range_put(object, "tokens_per_s", mlpc_benchmark_speed(benchmark, variant, NULL, phase));
    mlpc_range_put(object, "speedup", ratio);
    if (phase == MLPC_DECODE) {
        mlpc_json_put_number(object, "bytes_per_s", bandwidth);
    }
    cJSON *parts = mlpc_json_put_object(object, "seconds_per_token");
    if (total.tokens == 0) {
        mlpc_buffer_format(report.text, "  %-9s not measured\n", variant->name);
    } else {
        mlpc_buffer_format(report.text, "  %-9s %8.1f  %5.2f (%4.2f to %4.2f)", variant->name,
                           mlpc_benchmark_speed(benchmark, variant, NULL, phase).overall,
                           ratio.overall, ratio.lowest, ratio.highest);
    }
    for (size_t part = 0; part < MLPC_LAP_COUNT; part++) {
        const bool is_timed = benchmark->model->backend->is_host;
        const double seconds =
            is_timed ? total.part_seconds[part] * mlpc_ratio(1, total.tokens) : NAN;
        mlpc_json_put_number(parts, PART_KEYS[part], seconds);
        if (total.tokens > 0) {
            mlpc_buffer_format(report.text, " %9s%s",
                               is_timed ? mlpc_path_format("%.0f", 1e6 * seconds).text : "-",
                               part + 1 == MLPC_LAP_COUNT ? "\n" : "");
        }
    }
}

static void report_details(const mlpc_benchmark *benchmark, const mlpc_bench_variant *variant,
                           mlpc_report report) {
    const mlpc_timing decode = mlpc_benchmark_total(benchmark, variant, MLPC_DECODE);
    mlpc_json_put_number(report.json, "same_answer_rate",
                         mlpc_ratio(variant->same_answers, benchmark->prompts->count));
    if (variant == benchmark->variants) {
        mlpc_buffer_format(report.text, "\nMemory can be read at %.1f GB a second.\n",
                           benchmark->bandwidth / 1e9);
    }
    mlpc_buffer_format(report.text, "\n%s: decoding uses %s of that", variant->name,
                       mlpc_percent(decode.bytes / decode.seconds / benchmark->bandwidth).text);
    if (variant == benchmark->variants) {
        mlpc_buffer_format(report.text, ".\n");
        return;
    }
    mlpc_buffer_format(report.text, "; %zu of %zu answers are the original's.\n",
                       variant->same_answers, benchmark->prompts->count);
    mlpc_plan_in_use_report(&variant->plan, report);
    if (strcmp(variant->plan.drafts, "none") != 0) {
        mlpc_draft_tally_report(&variant->drafts, report);
    }
    if (!variant->is_exact) {
        const bool is_idle = variant->plan.is_stored && !variant->plan.has_predictors;
        mlpc_tally_report(&variant->tally,
                          (mlpc_report){report.json, is_idle ? NULL : report.text});
    }
}

static void report_conditions(const mlpc_benchmark *benchmark, mlpc_report report) {
    const mlpc_backend *backend = benchmark->model->backend;
    const char *weights = mlpc_weights_name(&benchmark->model->choices);
    mlpc_json_put_size(report.json, "documents", benchmark->prompts->count);
    mlpc_json_put_size(report.json, "batch", benchmark->batch);
    mlpc_json_put_size(report.json, "rounds", benchmark->rounds);
    mlpc_json_put_size(report.json, "threads", (size_t)backend->threads);
    mlpc_json_put_string(report.json, "isa", backend->kernels->name);
    mlpc_json_put_string(report.json, "device", backend->name);
    mlpc_json_put_string(report.json, "weights", weights);
    mlpc_json_put_number(report.json, "memory_bytes_per_s", benchmark->bandwidth);
    mlpc_buffer_format(
        report.text, "%zu documents, %zu at a time, in %zu rounds; %d threads, %s, %s weights\n",
        benchmark->prompts->count, benchmark->batch, benchmark->rounds, backend->threads,
        backend->is_host ? backend->kernels->name : backend->name, weights);
}

void mlpc_benchmark_report(const mlpc_benchmark *benchmark, mlpc_report report) {
    report_conditions(benchmark, report);
    const mlpc_bench_variant *second = &benchmark->variants[benchmark->variant_count > 1];
    mlpc_plan_in_use_report(&second->plan, (mlpc_report){report.json, NULL});
    mlpc_report sections[MLPC_MAX_VARIANTS];
    for (size_t index = 0; index < benchmark->variant_count; index++) {
        sections[index] = (mlpc_report){
            mlpc_json_put_object(report.json, benchmark->variants[index].name), report.text};
    }
    for (mlpc_phase phase = 0; phase < MLPC_PHASE_COUNT; phase++) {
        mlpc_buffer_format(report.text, "\n%44s%s\n%-11s tokens/s  speed-up (by round) ", "",
                           "microseconds a token in", PHASE_TITLES[phase]);
        for (size_t part = 0; part < MLPC_LAP_COUNT; part++) {
            mlpc_buffer_format(report.text, " %9s", PART_KEYS[part]);
        }
        mlpc_buffer_format(report.text, "\n");
        for (size_t index = 0; index < benchmark->variant_count; index++) {
            report_phase(benchmark, &benchmark->variants[index], phase, sections[index]);
        }
    }
    for (size_t index = 0; index < benchmark->variant_count; index++) {
        report_details(benchmark, &benchmark->variants[index], sections[index]);
    }
}
