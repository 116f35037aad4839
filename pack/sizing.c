#include "pack/sizing.h"

#include "base/output.h"
#include "base/size.h"
#include "model/footprint.h"
#include "pack/core.h"
#include "pack/ngrams.h"

enum {
    /* Beside a trial and a gate row: a scored row, and the room to sort it. */
    ROW_BYTES = 64,
    /* A worth and an upgrade for each step of the ladder, and the room to sort those. */
    REGION_BYTES = 96 * MLPC_LADDER_STEPS,
    /* A thread's buffers, for each unit of width and each region. */
    THREAD_FLOATS = 256,
    FILE_BYTES = 64 << 10,
    /* An n-gram is a context, a token and two counts. Counting holds it twice, and sorts it. */
    NGRAM_BYTES = 20,
    COUNTING_COPIES = 5,
};

mlpc_pack_shape mlpc_pack_shape_of(const mlpc_fitter *fitter, const mlpc_fit_shape *shape) {
    const mlpc_fit_totals totals = mlpc_fit_totals_of(fitter, shape);
    return (mlpc_pack_shape){.width = shape->width,
                             .layer_count = shape->layer_count,
                             .parts = totals.parts,
                             .regions = totals.regions,
                             .rank = totals.rank,
                             .tune_rows = shape->tune_rows,
                             .predictor_bytes = totals.result_bytes,
                             .documents = shape->documents,
                             .tokens = shape->tokens,
                             .image_bytes = shape->image_bytes};
}

static size_t router_bytes(size_t parts, size_t regions, size_t width) {
    return (parts * width + regions) * (MLPC_ROUTER_DIMENSIONS + 2 * sizeof(float));
}

static size_t predictor_bytes(const mlpc_fit_summary *summary, size_t width) {
    return router_bytes(1, summary->regions, width) +
           summary->fitted * mlpc_predictor_cost(width, 1, 1) +
           summary->directions * (2 * width + MLPC_TRAIT_COUNT * sizeof(float));
}

mlpc_pack_shape mlpc_pack_shape_of_fit(const mlpc_fit *fit, const mlpc_layers *layers) {
    const mlpc_part_outline *parts = fit->outline.parts;
    mlpc_pack_shape shape = {.width = fit->origin.width,
                             .layer_count = mlpc_layers_count(layers),
                             .parts = mlpc_fit_part_count(&fit->outline),
                             .rank = mlpc_min(fit->rank, fit->origin.width),
                             .tune_rows =
                                 parts[MLPC_OTHER].tune_rows + parts[MLPC_VISION].tune_rows,
                             .documents = fit->corpus.count,
                             .tokens = fit->corpus.token_count,
                             .image_bytes = mlpc_corpus_image_bytes(&fit->corpus)};
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        size_t regions = 0;
        size_t bytes = 0;
        for (size_t part = 0; layers->has[layer] && part < shape.parts; part++) {
            regions += parts[part].summaries[layer].regions;
            bytes += predictor_bytes(&parts[part].summaries[layer], shape.width);
        }
        shape.regions = mlpc_max(shape.regions, regions);
        shape.predictor_bytes = mlpc_max(shape.predictor_bytes, bytes);
    }
    return shape;
}

static size_t drafts_bytes(const mlpc_pack_options *options, const mlpc_pack_shape *shape) {
    const size_t entries = MLPC_DRAFT_ORDERS * mlpc_min(shape->tokens, MLPC_NGRAM_LIMITS.entries);
    return options->no_drafts ? 0 : entries * NGRAM_BYTES;
}

static size_t table_layer_bytes(const mlpc_pack_options *options, const mlpc_pack_shape *shape) {
    return mlpc_min(options->budget, shape->predictor_bytes +
                                         mlpc_anchors_cost(shape->regions, shape->width) +
                                         shape->parts * mlpc_part_overhead(shape->regions));
}

size_t mlpc_pack_disk_bytes(const mlpc_pack_options *options, const mlpc_pack_shape *shape) {
    const size_t layers = shape->layer_count * table_layer_bytes(options, shape);
    return (options->total_budget > 0 ? mlpc_min(layers, options->total_budget) : layers) +
           shape->layer_count *
               (router_bytes(shape->parts, shape->regions, shape->width) + FILE_BYTES) +
           mlpc_corpus_bytes(shape->documents, 0) + drafts_bytes(options, shape) + FILE_BYTES;
}

mlpc_status mlpc_pack_check_output(const mlpc_pack_options *options, const mlpc_pack_shape *shape,
                                   mlpc_error *error) {
    if (options->total_budget > 0) {
        MLPC_TRY(mlpc_total_budget_check(options->total_budget, shape->layer_count * shape->parts,
                                         shape->regions, shape->width, error));
    }
    MLPC_TRY(mlpc_budget_check(options->budget, shape->parts, shape->regions, shape->width, error));
    return mlpc_allowance_check(mlpc_output_allowance(0, options->output),
                                mlpc_pack_disk_bytes(options, shape), "the table",
                                "give a lower --budget or fewer --layers", error);
}

size_t mlpc_pack_memory(const mlpc_pack_options *options, const mlpc_pack_shape *shape) {
    const size_t row_bytes =
        sizeof(mlpc_tune_row) + sizeof(mlpc_gate_row) + shape->rank * sizeof(float) + ROW_BYTES;
    const size_t threads = (size_t)mlpc_thread_count(options->threads);
    const size_t kept =
        shape->predictor_bytes + mlpc_anchors_cost(shape->regions, shape->width) +
        shape->tune_rows * row_bytes +
        shape->regions * (REGION_BYTES + 2 * shape->rank * MLPC_TRAIT_COUNT * sizeof(float));
    /* Together, each layer also has its generated rows' trials apart. One layer at a time has its
     * predictors twice, while they are narrowed. */
    const size_t layer =
        (mlpc_pack_needs_all_layers(options)
             ? shape->layer_count * (kept + shape->tune_rows * sizeof(mlpc_tune_row))
             : kept) +
        shape->predictor_bytes + mlpc_samples_bytes(shape->tune_rows, shape->width) +
        threads * THREAD_FLOATS * (shape->width + shape->regions) * sizeof(float);
    const size_t drafts = COUNTING_COPIES * drafts_bytes(options, shape);
    return mlpc_max(layer, drafts) + mlpc_corpus_bytes(shape->documents, shape->tokens) +
           shape->image_bytes;
}

mlpc_status mlpc_pack_check_judging(const mlpc_pack_options *options, const mlpc_fit *fit,
                                    const mlpc_layers *layers, const mlpc_model *model, size_t more,
                                    mlpc_error *error) {
    /* Two evaluation sets with two sessions and sequences each, and the foreign one's; or one, and
     * two engines. */
    enum { SESSIONS = 5, SEQUENCES = 4, JUDGED_POSITIONS = 20000 };
    size_t longest = 0;
    for (size_t document = 0; document < fit->corpus.count; document++) {
        longest = mlpc_max(longest, fit->corpus.lengths[document]);
    }
    const size_t positions = mlpc_min(fit->corpus.token_count, JUDGED_POSITIONS + 2 * longest);
    const mlpc_pack_shape shape = mlpc_pack_shape_of_fit(fit, layers);
    const size_t needed =
        mlpc_memory_baseline(model->backend->threads) + more + mlpc_pack_memory(options, &shape) +
        SESSIONS * mlpc_session_bytes(model->vocabulary, model->width) +
        SEQUENCES * mlpc_sequence_bytes(model, longest) + positions * model->width * sizeof(float);
    return mlpc_allowance_check(model->memory, needed, "holding the model and every layer's fit",
                                "give --tau in place of a KL, or fewer --layers, or fit again with "
                                "a lower --max-rows or --rank",
                                error);
}

/* A router and a control file are each held as read and as laid out for lookups. */
size_t mlpc_pack_control_bytes(const mlpc_pack_shape *shape) {
    const size_t control =
        shape->regions * (sizeof(mlpc_predictor) + shape->rank * MLPC_TRAIT_COUNT * sizeof(float));
    return shape->layer_count * 2 *
           (control + mlpc_anchors_cost(shape->regions, shape->width) +
            router_bytes(shape->parts, shape->regions, shape->width) + FILE_BYTES);
}

/* A tune row reads its predictor from memory, at a fraction of a large product's speed. The fit is
 * hashed once, and the table is written and then hashed twice. */
double mlpc_pack_seconds(const mlpc_pack_options *options, const mlpc_pack_shape *shape,
                         const mlpc_speed *speed) {
    static const double efficiency = 0.25;
    const size_t flops =
        shape->tune_rows * (4 * shape->rank * shape->width +
                            2 * (shape->width + shape->regions) * MLPC_ROUTER_DIMENSIONS);
    const size_t bytes = shape->predictor_bytes +
                         mlpc_samples_bytes(shape->tune_rows, shape->width) +
                         3 * table_layer_bytes(options, shape);
    return (double)shape->layer_count *
           ((double)flops / (efficiency * speed->flops * mlpc_thread_count(options->threads)) +
            (double)bytes / speed->hashed_bytes);
}

double mlpc_pack_model_seconds(const mlpc_pack_options *options, const mlpc_pack_shape *shape,
                               mlpc_row_counts corpus, size_t layers, const mlpc_row_times *times) {
    const mlpc_model_runs runs = {.searches = !isnan(options->max_kl),
                                  .certifies = !options->no_certificate,
                                  .walks = !isnan(options->alpha),
                                  .routers = shape->layer_count * shape->parts};
    /* A pass has one document's rows, which are about as many as a batch of answers. */
    const double row = (double)layers * times->write;
    return row > 0 ? row * mlpc_expected_cost(corpus, times->head / row, runs) : 0;
}
