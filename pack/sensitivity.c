/* A band of neighbouring layers is cached alone, and its KL is divided by its errors. Sensitivity
 * changes slowly with depth, so where the documents are too few for a band of each layer, wider
 * bands are measured and the layers between their middles are interpolated. */
#include "pack/sensitivity.h"

#include <math.h>

#include "base/size.h"
#include "pack/cost.h"

enum { LEAST_BANDS = 4, LEAST_BAND_DOCUMENTS = 4, LEAST_BAND_POSITIONS = 150, LEAST_HITS = 20 };

/* Large, so that one layer's KL stands clear of the engine's rounding. */
static const double PROBE_TAU = 0.01;

typedef struct probing {
    const mlpc_table_builder *builder;
    const mlpc_eval_set *eval_set;
    const mlpc_table *table;
    size_t parts;
    size_t layers;
    size_t bands;     /* of each part */
    size_t documents; /* for each band, unless it hardly hits */
    size_t most_documents;
    size_t used;
    mlpc_eval_metrics *metrics;
} probing;

/* The band's first layer, among the table builder's. */
static size_t band_start(const probing *work, size_t band) {
    return band * work->layers / work->bands;
}

/* NaN if the band hardly hits. */
static mlpc_status probe_band(mlpc_pool *pool, probing *work, mlpc_part part, size_t band,
                              double *sensitivity, mlpc_error *error) {
    mlpc_table alone = *work->table;
    memset(alone.layers, 0, sizeof alone.layers);
    bool can_hit = false;
    for (size_t index = band_start(work, band); index < band_start(work, band + 1); index++) {
        const size_t layer = work->builder->slots[index * work->parts].layer;
        const mlpc_open_part *open = mlpc_table_part_at(work->table, layer, part);
        if (open != NULL) {
            alone.layers[layer] = MLPC_NEW(pool, mlpc_open_layer, 1);
            MLPC_TRY(mlpc_pool_check(pool, error));
            alone.layers[layer]->parts[part] = *open;
            can_hit = true;
        }
    }
    *sensitivity = NAN;
    if (!can_hit) {
        return MLPC_OK;
    }
    /* All bands read the same documents, so that an odd one does not set a band apart. */
    mlpc_eval_part documents = {0, work->documents, alone.config.skips_prompt};
    mlpc_counts counts;
    for (;; documents.count = mlpc_min(4 * documents.count, work->most_documents)) {
        MLPC_TRY(mlpc_eval_set_measure_part(work->eval_set, &alone, &mlpc_audit_all, documents,
                                            work->metrics, error));
        work->used += documents.count;
        counts = mlpc_tally_total(&work->metrics->tally);
        if (counts.audited >= LEAST_HITS || documents.count == work->most_documents) {
            break;
        }
    }
    const mlpc_comparison *comparison = &work->metrics->comparison;
    const double ratio = comparison->kl * (double)comparison->positions / counts.errors;
    *sensitivity = counts.audited >= LEAST_HITS && isnormal(ratio) ? ratio : NAN;
    return MLPC_OK;
}

static double band_middle(const probing *work, size_t band) {
    return (double)(band_start(work, band) + band_start(work, band + 1) - 1) / 2;
}

static double interpolate(const probing *work, const double *bands, size_t index) {
    size_t band = 0;
    while (band + 1 < work->bands && band_middle(work, band + 1) <= (double)index) {
        band++;
    }
    const double past = (double)index - band_middle(work, band);
    if (past <= 0 || band + 1 == work->bands) {
        return bands[band];
    }
    return bands[band] * pow(bands[band + 1] / bands[band],
                             past / (band_middle(work, band + 1) - band_middle(work, band)));
}

static mlpc_status measure(mlpc_pool *pool, probing *work, const mlpc_progress *progress,
                           double *sensitivities, mlpc_error *error) {
    mlpc_recipe recipe = mlpc_recipe_of(&work->builder->packer, PROBE_TAU);
    recipe.violation_target = 1;
    recipe.skips_prompt = !work->eval_set->scores_all;
    const size_t count = work->parts * work->bands;
    double *bands = MLPC_NEW(pool, double, count);
    work->metrics = MLPC_NEW(pool, mlpc_eval_metrics, 1);
    mlpc_packed packed;
    MLPC_TRY(mlpc_table_builder_pack(pool, work->builder, &recipe, &packed, error));
    work->table = packed.table;
    double highest = NAN;
    for (size_t index = 0; index < count; index++) {
        MLPC_TRY(probe_band(pool, work, (mlpc_part)(index / work->bands), index % work->bands,
                            &bands[index], error));
        highest = fmax(highest, bands[index]);
        mlpc_progress_update(progress, "sensitivity", "bands of layers", index + 1, count);
    }
    /* One that could not be measured counts as the most sensitive of the others. */
    for (size_t index = 0; index < count; index++) {
        bands[index] = isnan(bands[index]) ? (isnan(highest) ? 1 : highest) : bands[index];
    }
    for (size_t index = 0; index < work->builder->count; index++) {
        sensitivities[index] =
            interpolate(work, bands + index % work->parts * work->bands, index / work->parts);
    }
    return MLPC_OK;
}

mlpc_status mlpc_measure_sensitivities(const mlpc_table_builder *builder,
                                       const mlpc_eval_set *eval_set, size_t documents,
                                       const mlpc_progress *progress, double *sensitivities,
                                       size_t *used, mlpc_error *error) {
    probing work = {builder, eval_set, .parts = mlpc_fit_part_count(&builder->fit->outline)};
    work.layers = builder->count / work.parts;
    const size_t all = eval_set->passages.count;
    const size_t each = mlpc_divide_up(eval_set->positions, all);
    const size_t most = mlpc_min(mlpc_divide_up(MLPC_SENSITIVITY_POSITIONS, each), all);
    const size_t least =
        mlpc_min(mlpc_max(mlpc_divide_up(LEAST_BAND_POSITIONS, each), LEAST_BAND_DOCUMENTS), most);
    work.bands = mlpc_min(mlpc_max(documents / (least * work.parts), LEAST_BANDS), work.layers);
    work.documents = mlpc_min(mlpc_max(documents / (work.bands * work.parts), least), most);
    work.most_documents = most;
    mlpc_pool pool = {0};
    const mlpc_status status = measure(&pool, &work, progress, sensitivities, error);
    mlpc_pool_clear(&pool);
    *used = work.used;
    return status;
}
