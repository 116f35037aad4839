/* probe: an early verdict. A few layers are fitted on a quarter, a half and all of a small sample,
 * and the hits are carried on to the size of the whole workload. */
#include <math.h>

#include "base/size.h"
#include "cli/build.h"
#include "cli/commands.h"
#include "fit/source.h"
#include "formats/stamp.h"
#include "pack/packing.h"
#include "pack/payoff.h"
#include "pack/search.h"
#include "verify/jury.h"

enum { SAMPLE_ROWS = 32000, SAMPLE_DOCUMENTS = 100, PROBED_LAYERS = 4, SIZES = 3 };

static const double HELPFUL_GAIN = 0.02;

typedef struct prober {
    mlpc_collect_options collect;
    mlpc_pack_options pack;
    mlpc_collector collector;
    mlpc_capture capture;
    mlpc_fitter fitter;
    mlpc_packer packer;
    mlpc_fit fit; /* of the sample's text; its layers stay in memory */
    const mlpc_model *model;
    mlpc_recipe recipe;
    bool is_for_kl; /* else for one τ */
    bool scores_all;
    size_t fit_rows[SIZES];
    mlpc_counts counts[SIZES];
} prober;

static mlpc_status parse(mlpc_command *command, prober *self, mlpc_error *error) {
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
    return mlpc_pack_settle(&self->pack, error);
}

/* From the middle of equal stretches of the model. */
static mlpc_layers spread_layers(size_t count) {
    mlpc_layers layers = {0};
    for (size_t index = 0; index < PROBED_LAYERS; index++) {
        layers.has[(2 * index + 1) * count / ((size_t)2 * PROBED_LAYERS)] = true;
    }
    return layers;
}

static mlpc_status collect_sample(mlpc_command *command, prober *self, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    mlpc_collector *collector = &self->collector;
    mlpc_pass pass = {.splits = MLPC_FITTED_SPLITS, .room = SIZE_MAX};
    const mlpc_fit_shape shape = mlpc_build_shape(collector);
    pass.layers = self->collect.layers != NULL ? collector->layers
                                               : spread_layers(collector->origin.layer_count);
    /* The model and every layer's predictors stay in memory, to be run together. */
    const size_t held =
        collector->peak_memory +
        mlpc_layers_count(&pass.layers) * (mlpc_fit_totals_of(&self->fitter, &shape).result_bytes +
                                           mlpc_samples_bytes(shape.tune_rows, shape.width));
    size_t peak;
    MLPC_TRY(mlpc_fit_limit(&self->fitter, &shape, shape.capture_rows, held,
                            mlpc_memory_allowance(command->limits.memory), &peak, error));
    MLPC_TRY(mlpc_folder_temporary(pool, command->limits.scratch_dir, &pass.folder, error));
    const size_t bytes = mlpc_layers_count(&pass.layers) *
                         mlpc_capture_layer_bytes(mlpc_collector_rows(collector, pass.splits),
                                                  collector->origin.width);
    MLPC_TRY(mlpc_allowance_check(mlpc_disk_allowance(command->limits.scratch, pass.folder, 0, 0),
                                  bytes, "the sample", "give a lower --max-rows", error));
    return mlpc_collector_run(pool, collector, &pass, &self->capture, error);
}

/* As `build` would, and on all of the sample. A smaller one has much the same KL at the same τ. */
static mlpc_status choose_taus(prober *self, const mlpc_workshop *workshop,
                               const mlpc_progress *progress, mlpc_error *error) {
    const mlpc_pack_options *options = &self->pack;
    mlpc_error failure;
    const mlpc_status data =
        isnan(options->max_kl) ? MLPC_OK : mlpc_search_check_data(&self->fit, &failure);
    MLPC_FAIL_IF(data != MLPC_OK && !options->is_default_kl, error, data, "%s", failure.message);
    self->is_for_kl = !isnan(options->max_kl) && data == MLPC_OK;
    self->scores_all = workshop->promptless->fit.tune.count == 0;
    self->recipe =
        mlpc_recipe_of(&self->packer, data == MLPC_OK ? options->tau : MLPC_FALLBACK_TAU);
    self->recipe.skips_prompt = !self->scores_all;
    if (!self->is_for_kl) {
        return MLPC_OK;
    }
    mlpc_pool pool = {0};
    const mlpc_status status = mlpc_search_estimate(&pool, workshop, self->model, options->max_kl,
                                                    progress, &self->recipe, error);
    mlpc_pool_clear(&pool);
    return status;
}

static mlpc_status probe_size(mlpc_pool *pool, prober *self, const mlpc_fit_source *source,
                              size_t size, const mlpc_progress *progress, mlpc_error *error) {
    mlpc_fit_outline *outline = MLPC_NEW(pool, mlpc_fit_outline, 1);
    mlpc_workshop workshop;
    MLPC_TRY(mlpc_workshop_begin(pool, &self->fit, &self->capture.layers, &self->packer, &workshop,
                                 error));
    for (size_t index = 0; index < workshop.count; index++) {
        mlpc_fit_part fitted;
        MLPC_TRY(mlpc_fit_source_part(pool, source, &self->fitter, workshop.slots[index].layer,
                                      MLPC_OTHER, &fitted, outline, error));
        MLPC_TRY(mlpc_workshop_try(pool, &workshop, index, &fitted, error));
        mlpc_progress_update(progress, "probe", "fits",
                             (SIZES - 1 - size) * workshop.count + index + 1,
                             SIZES * workshop.count);
    }
    MLPC_TRY(size == SIZES - 1 ? choose_taus(self, &workshop, progress, error) : MLPC_OK);
    mlpc_packed packed;
    MLPC_TRY(mlpc_workshop_pack(pool, &workshop, &self->recipe, &packed, error));
    for (size_t index = 0; index < workshop.count; index++) {
        const mlpc_part_record *record =
            &packed.contents[workshop.slots[index].layer].parts->record;
        self->counts[size].calls += record->tune_rows;
        self->counts[size].hits += record->tune_hits;
    }
    return MLPC_OK;
}

/* Whole documents are left out, as they would be from a smaller workload. The tune rows stay. */
static mlpc_status probe_sizes(mlpc_command *command, prober *self, mlpc_error *error) {
    mlpc_fit_source source;
    MLPC_TRY(mlpc_fit_source_select(&command->pool, &self->capture, 1, 0, &source, error));
    mlpc_generation generation;
    MLPC_TRY(mlpc_collector_load(&command->pool, &self->collector, &generation, error));
    self->model = generation.model;
    self->fit.folder = "the sample";
    self->fit.origin = self->capture.origin;
    self->fit.corpus = self->capture.corpus;
    for (size_t size = SIZES; size-- > 0;) {
        mlpc_fit_source_keep_every(&source, (size_t)1 << (SIZES - 1 - size));
        self->fit_rows[size] = source.fit_rows[MLPC_OTHER].count;
        mlpc_pool scratch = {0};
        const mlpc_status status =
            probe_size(&scratch, self, &source, size, command->progress, error);
        mlpc_pool_clear(&scratch);
        MLPC_TRY(status);
    }
    return MLPC_OK;
}

/* The fit rows that `build` would get from all the documents. */
static double whole_fit_rows(const prober *self) {
    const mlpc_draw *draw = &self->collector.draw;
    const mlpc_collect_options usual = MLPC_COLLECT_DEFAULTS;
    size_t sampled = 0;
    for (size_t document = 0; document < draw->shares[MLPC_SPLIT_FIT].end; document++) {
        sampled +=
            self->collector.transcripts[document].length > 0 ? draw->takes[document].count : 0;
    }
    size_t all = 0;
    for (size_t split = 0; split < MLPC_SPLIT_COUNT; split++) {
        all += draw->shares[split].available;
    }
    return (double)self->fit_rows[SIZES - 1] *
           mlpc_ratio(draw->shares[MLPC_SPLIT_FIT].available, sampled) *
           fmin(mlpc_ratio(usual.max_rows, all), 1);
}

/* Each doubling of the rows turns about the same share of the misses into hits. */
static double hit_rate_after(const prober *self, double doublings) {
    const double first = mlpc_hit_rate(self->counts[0]);
    const double last = mlpc_hit_rate(self->counts[SIZES - 1]);
    const double kept = last > first ? pow((1 - last) / (1 - first), 1.0 / (SIZES - 1)) : 1;
    return 1 - (1 - last) * pow(kept, doublings);
}

/* The geometric mean over the layers. */
static double mean_tau(const prober *self) {
    const size_t count = mlpc_layers_count(&self->capture.layers);
    double sum = 0;
    for (size_t index = 0; index < count; index++) {
        sum += log(self->recipe.taus[index]);
    }
    return self->is_for_kl ? exp(sum / (double)count) : self->recipe.taus[0];
}

static void report_sample(const prober *self, mlpc_report report) {
    mlpc_layers_put(report.json, "layers", &self->capture.layers);
    mlpc_json_put_number(report.json, "tau", mean_tau(self));
    mlpc_json_put_number(report.json, "max_kl", self->is_for_kl ? self->pack.max_kl : NAN);
    const mlpc_path quality = self->is_for_kl ? mlpc_path_format("a KL of %g", self->pack.max_kl)
                                              : mlpc_path_format("τ = %g", mean_tau(self));
    mlpc_json_put_size(report.json, "distinct_documents", self->collector.draw.distinct);
    mlpc_json_put_size(report.json, "sampled_documents", self->capture.corpus.count);
    mlpc_buffer_format(report.text, "On %zu of %zu distinct documents, layers %s and %s, hits%s:\n",
                       self->capture.corpus.count, self->collector.draw.distinct,
                       mlpc_layers_format(&self->capture.layers).text, quality.text,
                       self->scores_all ? "" : " at generated positions");
    cJSON *list = mlpc_json_put_array(report.json, "curve");
    for (size_t size = 0; size < SIZES; size++) {
        cJSON *point = mlpc_json_put_object(list, NULL);
        mlpc_json_put_size(point, "fit_rows", self->fit_rows[size]);
        mlpc_json_put_number(point, "hit_rate", mlpc_hit_rate(self->counts[size]));
        mlpc_buffer_format(report.text, "  %6s from %zu rows\n",
                           mlpc_percent(mlpc_hit_rate(self->counts[size])).text,
                           self->fit_rows[size]);
    }
}

static void report_verdict(const prober *self, mlpc_report report) {
    const double rows = whole_fit_rows(self);
    const double doublings = log2(rows / (double)self->fit_rows[SIZES - 1]);
    const double hit_rate = hit_rate_after(self, doublings);
    const double gain = hit_rate_after(self, doublings + 1) - hit_rate;
    const double speedup = mlpc_decode_speedup(self->model, hit_rate);
    cJSON *projected = mlpc_json_put_object(report.json, "projected");
    mlpc_json_put_size(projected, "fit_rows", (size_t)llround(rows));
    mlpc_json_put_number(projected, "hit_rate", hit_rate);
    mlpc_json_put_number(projected, "decode_speedup", speedup);
    mlpc_json_put_number(projected, "gain_from_doubling", gain);
    mlpc_json_put_bool(report.json, "pays", mlpc_pays(speedup));
    mlpc_json_put_bool(report.json, "more_data_helps", gain >= HELPFUL_GAIN);
    mlpc_buffer_format(
        report.text,
        "Projected for all of them: about %.0f%% from %.0f rows, for decoding %.1f times as fast.\n"
        "%s\n%s: twice as many would add about %.0f points of hits.\n",
        100 * hit_rate, rows, speedup,
        mlpc_pays(speedup) ? "A table should pay; `mlp-cache build` makes one."
                           : MLPC_UNLIKELY_TO_PAY,
        gain >= HELPFUL_GAIN ? "More documents would help" : "More documents would help little",
        100 * gain);
}

mlpc_status mlpc_probe_command(mlpc_command *command, mlpc_error *error) {
    prober *self = MLPC_NEW(&command->pool, prober, 1);
    MLPC_TRY(mlpc_pool_check(&command->pool, error));
    MLPC_TRY(parse(command, self, error));
    MLPC_TRY(mlpc_collector_open(&command->pool, &self->collect, command->progress,
                                 &self->collector, error));
    MLPC_TRY(mlpc_fitter_create(&command->pool,
                                &(mlpc_fit_options){.threads = command->threads,
                                                    .device = self->collect.workload.model.device,
                                                    .seed = self->collect.workload.source.seed},
                                command->progress, &self->fitter, error));
    MLPC_TRY(mlpc_packer_create(&self->pack, &self->packer, error));
    self->packer.threads = self->fitter.threads;
    self->packer.budget = SIZE_MAX;
    MLPC_TRY(collect_sample(command, self, error));
    MLPC_TRY(probe_sizes(command, self, error));
    report_sample(self, command->report);
    report_verdict(self, command->report);
    return MLPC_OK;
}
