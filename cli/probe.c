/* probe: an early verdict. A few layers are fitted on a quarter, a half and all of a small sample,
 * and the hits are carried on to the size of the whole workload. */
#include <math.h>

#include "base/size.h"
#include "cli/build.h"
#include "cli/commands.h"
#include "fit/source.h"
#include "formats/stamp.h"
#include "pack/packing.h"
#include "runtime/tally.h"

enum { SAMPLE_ROWS = 32000, SAMPLE_DOCUMENTS = 100, PROBED_LAYERS = 4, SIZES = 3 };

/* Below this, --exact and INT8 weights alone are the better choice. */
static const double PAYING_SPEEDUP = 1.1;
static const double HELPFUL_GAIN = 0.02;

typedef struct prober {
    mlpc_collect_options collect;
    mlpc_pack_options pack;
    mlpc_collector collector;
    mlpc_capture capture;
    mlpc_fitter fitter;
    mlpc_packer packer;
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
    const mlpc_flag flags[] = {MLPC_RANGE_FLAG(NUMBER, "--tau", "T", &self->pack.tau, 1e-12, 1e6,
                                               "the error budget of one call (default 0.001)")};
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
    size_t peak;
    MLPC_TRY(mlpc_fit_limit(&self->fitter, &shape, shape.capture_rows, collector->resting_memory,
                            mlpc_memory_allowance(command->limits.memory), &peak, error));
    pass.layers = self->collect.layers != NULL ? collector->layers
                                               : spread_layers(collector->origin.layer_count);
    MLPC_TRY(mlpc_folder_temporary(pool, command->limits.scratch_dir, &pass.folder, error));
    const size_t bytes = mlpc_layers_count(&pass.layers) *
                         mlpc_capture_layer_bytes(mlpc_collector_rows(collector, pass.splits),
                                                  collector->origin.width);
    MLPC_TRY(mlpc_allowance_check(mlpc_disk_allowance(command->limits.scratch, pass.folder, 0, 0),
                                  bytes, "the sample", "give a lower --max-rows", error));
    return mlpc_collector_run(pool, collector, &pass, &self->capture, error);
}

static mlpc_status probe_layer(mlpc_pool *pool, prober *self, const mlpc_fit_source *source,
                               size_t layer, mlpc_counts *counts, mlpc_error *error) {
    mlpc_fit_outline *outline = MLPC_NEW(pool, mlpc_fit_outline, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    mlpc_tried_part all;
    mlpc_tried_part generated;
    mlpc_trial *trials;
    MLPC_TRY(mlpc_fit_source_part(pool, source, &self->fitter, layer, MLPC_OTHER, &all.fit, outline,
                                  error));
    MLPC_TRY(mlpc_try_predictors(pool, &self->packer, &all.fit, &trials, error));
    all.trials = trials;
    MLPC_TRY(mlpc_keep_generated(pool, &all, &generated, error));
    self->scores_all = generated.fit.tune.count == 0;
    mlpc_table_part table;
    MLPC_TRY(
        mlpc_pack_tried(pool, &self->packer, self->scores_all ? &all : &generated, &table, error));
    counts->calls += table.record.tune_rows;
    counts->hits += table.record.tune_hits;
    return MLPC_OK;
}

/* Whole documents are left out, as they would be from a smaller workload. The tune rows stay. */
static mlpc_status probe_sizes(mlpc_command *command, prober *self, mlpc_error *error) {
    const mlpc_layers *layers = &self->capture.layers;
    mlpc_fit_source source;
    MLPC_TRY(mlpc_fit_source_select(&command->pool, &self->capture, 1, 0, &source, error));
    for (size_t size = SIZES, done = 0; size-- > 0;) {
        mlpc_fit_source_keep_every(&source, (size_t)1 << (SIZES - 1 - size));
        self->fit_rows[size] = source.fit_rows[MLPC_OTHER].count;
        for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
            if (layers->has[layer]) {
                mlpc_pool scratch = {0};
                const mlpc_status status =
                    probe_layer(&scratch, self, &source, layer, &self->counts[size], error);
                mlpc_pool_clear(&scratch);
                MLPC_TRY(status);
                mlpc_progress_update(command->progress, "probe", "fits", ++done,
                                     SIZES * mlpc_layers_count(layers));
            }
        }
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

/* Decoding takes as long as its bytes take to read. */
static mlpc_status find_mlp_share(const prober *self, double *share, mlpc_error *error) {
    mlpc_pool pool = {0};
    mlpc_generation generation;
    const mlpc_status status = mlpc_collector_load(&pool, &self->collector, &generation, error);
    if (status == MLPC_OK) {
        const mlpc_model *model = generation.model;
        *share = mlpc_ratio(model->layer_count * model->mlp_bytes, model->backend->matrix_bytes);
    }
    mlpc_pool_clear(&pool);
    return status;
}

static void report_sample(const prober *self, mlpc_report report) {
    mlpc_layers_put(report.json, "layers", &self->capture.layers);
    mlpc_json_put_number(report.json, "tau", self->pack.tau);
    mlpc_json_put_size(report.json, "distinct_documents", self->collector.draw.distinct);
    mlpc_json_put_size(report.json, "sampled_documents", self->capture.corpus.count);
    mlpc_buffer_format(report.text,
                       "On %zu of %zu distinct documents, layers %s and τ = %g, hits%s:\n",
                       self->capture.corpus.count, self->collector.draw.distinct,
                       mlpc_layers_format(&self->capture.layers).text, self->pack.tau,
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

static void report_verdict(const prober *self, double mlp_share, mlpc_report report) {
    /* Routers and predictors take about this share of an MLP's time. */
    const double overhead = 0.08;
    const double rows = whole_fit_rows(self);
    const double doublings = log2(rows / (double)self->fit_rows[SIZES - 1]);
    const double hit_rate = hit_rate_after(self, doublings);
    const double gain = hit_rate_after(self, doublings + 1) - hit_rate;
    const double speedup = 1 / (1 - mlp_share * hit_rate * (1 - overhead));
    cJSON *projected = mlpc_json_put_object(report.json, "projected");
    mlpc_json_put_size(projected, "fit_rows", (size_t)llround(rows));
    mlpc_json_put_number(projected, "hit_rate", hit_rate);
    mlpc_json_put_number(projected, "decode_speedup", speedup);
    mlpc_json_put_number(projected, "gain_from_doubling", gain);
    mlpc_json_put_bool(report.json, "pays", speedup >= PAYING_SPEEDUP);
    mlpc_json_put_bool(report.json, "more_data_helps", gain >= HELPFUL_GAIN);
    mlpc_buffer_format(
        report.text,
        "Projected for all of them: about %.0f%% from %.0f rows, for decoding %.1f times as fast.\n"
        "%s\n%s: twice as many would add about %.0f points of hits.\n",
        100 * hit_rate, rows, speedup,
        speedup >= PAYING_SPEEDUP
            ? "A table should pay; `mlp-cache build` makes one."
            : "A table is unlikely to pay at this τ; try `bench --exact` and --weights int8.",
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
    double mlp_share;
    MLPC_TRY(find_mlp_share(self, &mlp_share, error));
    report_sample(self, command->report);
    report_verdict(self, mlp_share, command->report);
    return MLPC_OK;
}
