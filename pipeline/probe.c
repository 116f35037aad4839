#include "pipeline/probe.h"

#include <math.h>

#include "base/size.h"
#include "fit/source.h"
#include "pack/packing.h"
#include "pack/payoff.h"
#include "pack/search.h"
#include "pipeline/build.h"
#include "verify/eval_set.h"

enum { PROBED_LAYERS = 4, SIZES = MLPC_PROBE_SIZES };

typedef struct prober {
    const mlpc_probe_options *options;
    mlpc_pool *pool;
    const mlpc_progress *progress;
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

/* From the middle of equal stretches of the model. */
static mlpc_layers spread_layers(size_t count) {
    mlpc_layers layers = {0};
    for (size_t index = 0; index < PROBED_LAYERS; index++) {
        layers.has[(2 * index + 1) * count / ((size_t)2 * PROBED_LAYERS)] = true;
    }
    return layers;
}

static mlpc_status collect_sample(prober *self, mlpc_error *error) {
    mlpc_pool *pool = self->pool;
    mlpc_collector *collector = &self->collector;
    mlpc_pass pass = {.splits = MLPC_FITTED_SPLITS, .room = SIZE_MAX};
    const mlpc_fit_shape shape = mlpc_build_shape(collector);
    pass.layers = self->options->collect.layers != NULL
                      ? collector->layers
                      : spread_layers(collector->origin.layer_count);
    /* The model and every layer's predictors stay in memory, to be run together. */
    const size_t held =
        collector->peak_memory +
        mlpc_layers_count(&pass.layers) * (mlpc_fit_totals_of(&self->fitter, &shape).result_bytes +
                                           mlpc_samples_bytes(shape.tune_rows, shape.width));
    size_t peak;
    MLPC_TRY(mlpc_fit_limit(&self->fitter, &shape, shape.capture_rows, held,
                            mlpc_memory_allowance(self->options->limits.memory), &peak, error));
    MLPC_TRY(mlpc_folder_temporary(pool, self->options->limits.scratch_dir, &pass.folder, error));
    const size_t bytes = mlpc_layers_count(&pass.layers) *
                         mlpc_capture_layer_bytes(mlpc_collector_rows(collector, pass.splits),
                                                  collector->origin.width);
    MLPC_TRY(
        mlpc_allowance_check(mlpc_disk_allowance(self->options->limits.scratch, pass.folder, 0, 0),
                             bytes, "the sample", "give a lower --max-rows", error));
    return mlpc_collector_run(pool, collector, &pass, &self->capture, error);
}

/* As `build` would, and on all of the sample. A smaller one has much the same KL at the same τ. */
static mlpc_status choose_taus(prober *self, const mlpc_table_builder *builder,
                               const mlpc_progress *progress, mlpc_error *error) {
    const mlpc_pack_options *options = &self->options->pack;
    mlpc_error failure;
    const mlpc_status data =
        isnan(options->max_kl) ? MLPC_OK : mlpc_search_check_data(&self->fit, &failure);
    MLPC_FAIL_IF(data != MLPC_OK && !options->is_default_kl, error, data, "%s", failure.message);
    self->is_for_kl = !isnan(options->max_kl) && data == MLPC_OK;
    self->scores_all = builder->promptless->fit.tune.count == 0;
    self->recipe =
        mlpc_recipe_of(&self->packer, data == MLPC_OK ? options->tau : MLPC_FALLBACK_TAU);
    self->recipe.skips_prompt = !self->scores_all;
    if (!self->is_for_kl) {
        return MLPC_OK;
    }
    mlpc_pool pool = {0};
    const mlpc_status status = mlpc_search_estimate(&pool, builder, self->model, options->max_kl,
                                                    progress, &self->recipe, error);
    mlpc_pool_clear(&pool);
    return status;
}

static mlpc_status probe_size(mlpc_pool *pool, prober *self, const mlpc_fit_source *source,
                              size_t size, const mlpc_progress *progress, mlpc_error *error) {
    mlpc_fit_outline *outline = MLPC_NEW(pool, mlpc_fit_outline, 1);
    mlpc_table_builder builder;
    MLPC_TRY(mlpc_table_builder_begin(pool, &self->fit, &self->capture.layers, &self->packer,
                                      &builder, error));
    for (size_t index = 0; index < builder.count; index++) {
        mlpc_fit_part fitted;
        MLPC_TRY(mlpc_fit_source_part(pool, source, &self->fitter, builder.slots[index].layer,
                                      MLPC_OTHER, &fitted, outline, error));
        MLPC_TRY(mlpc_table_builder_try(pool, &builder, index, &fitted, error));
        mlpc_progress_update(progress, "probe", "fits",
                             (SIZES - 1 - size) * builder.count + index + 1, SIZES * builder.count);
    }
    MLPC_TRY(size == SIZES - 1 ? choose_taus(self, &builder, progress, error) : MLPC_OK);
    mlpc_packed packed;
    MLPC_TRY(mlpc_table_builder_pack(pool, &builder, &self->recipe, &packed, error));
    for (size_t index = 0; index < builder.count; index++) {
        const mlpc_part_record *record = &packed.contents[builder.slots[index].layer].parts->record;
        self->counts[size].calls += record->tune_rows;
        self->counts[size].hits += record->tune_hits;
    }
    return MLPC_OK;
}

/* Whole documents are left out, as they would be from a smaller workload. The tune rows stay. */
static mlpc_status probe_sizes(prober *self, mlpc_error *error) {
    mlpc_fit_source source;
    MLPC_TRY(mlpc_fit_source_select(self->pool, &self->capture, 1, 0, &source, error));
    mlpc_generation generation;
    MLPC_TRY(mlpc_collector_load(self->pool, &self->collector, &generation, error));
    self->model = generation.model;
    self->fit.folder = "the sample";
    self->fit.origin = self->capture.origin;
    self->fit.corpus = self->capture.corpus;
    for (size_t size = SIZES; size-- > 0;) {
        mlpc_fit_source_keep_every(&source, (size_t)1 << (SIZES - 1 - size));
        self->fit_rows[size] = source.fit_rows[MLPC_OTHER].count;
        mlpc_pool scratch = {0};
        const mlpc_status status = probe_size(&scratch, self, &source, size, self->progress, error);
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

static void summarise(const prober *self, mlpc_probe_result *result) {
    const double rows = whole_fit_rows(self);
    const double doublings = log2(rows / (double)self->fit_rows[SIZES - 1]);
    const double hit_rate = hit_rate_after(self, doublings);
    *result =
        (mlpc_probe_result){.layers = self->capture.layers,
                            .tau = mean_tau(self),
                            .max_kl = self->is_for_kl ? self->options->pack.max_kl : NAN,
                            .distinct_documents = self->collector.draw.distinct,
                            .sampled_documents = self->capture.corpus.count,
                            .scores_all = self->scores_all,
                            .projected = {(size_t)llround(rows), hit_rate},
                            .decode_speedup = mlpc_decode_speedup(self->model, hit_rate),
                            .gain_from_doubling = hit_rate_after(self, doublings + 1) - hit_rate};
    for (size_t size = 0; size < SIZES; size++) {
        result->curve[size] =
            (mlpc_probe_point){self->fit_rows[size], mlpc_hit_rate(self->counts[size])};
    }
}

mlpc_status mlpc_probe(mlpc_pool *pool, const mlpc_probe_options *options,
                       const mlpc_progress *progress, mlpc_probe_result *result,
                       mlpc_error *error) {
    prober *self = MLPC_NEW(pool, prober, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    self->options = options;
    self->pool = pool;
    self->progress = progress;
    const mlpc_workload_options *workload = &options->collect.workload;
    const mlpc_fit_options fitting = {.threads = workload->model.threads,
                                      .device = workload->model.device,
                                      .seed = workload->source.seed};
    MLPC_TRY(mlpc_collector_open(pool, &options->collect, progress, &self->collector, error));
    MLPC_TRY(mlpc_fitter_create(pool, &fitting, progress, &self->fitter, error));
    MLPC_TRY(mlpc_packer_create(&options->pack, &self->packer, error));
    self->packer.threads = self->fitter.threads;
    self->packer.budget = SIZE_MAX;
    MLPC_TRY(collect_sample(self, error));
    MLPC_TRY(probe_sizes(self, error));
    summarise(self, result);
    return MLPC_OK;
}
