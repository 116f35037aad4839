#include "pack/narrow.h"

static size_t list_gate_rows(const mlpc_kernels *kernels, const mlpc_fit_part *fit,
                             const mlpc_predictor *truncated, const mlpc_tune_row *trials,
                             const size_t *steps, mlpc_gate_row *rows) {
    size_t count = 0;
    for (size_t index = 0; index < fit->tune.count; index++) {
        const mlpc_tune_row *trial = &trials[index];
        const size_t region = trial->route.region;
        if (steps[region] > 0 && mlpc_predictor_supports(&truncated[region], trial->coordinates)) {
            mlpc_gate_row *row = &rows[count++];
            row->region = region;
            row->document = fit->tune.documents[index];
            row->error = trial->errors[steps[region] - 1];
            mlpc_gate_features(kernels, &truncated[region], &trial->route, trial->offset_energy,
                               trial->coordinates, row->features);
        }
    }
    return count;
}

typedef struct truncation {
    const mlpc_packer *packer;
    const mlpc_tried_part *tried;
    mlpc_predictor *predictors;
    size_t *steps;
} truncation;

static mlpc_status truncate_and_list(void *context, size_t left_out, mlpc_gate_row *rows,
                                     size_t *count, mlpc_error *error) {
    const truncation *job = context;
    const mlpc_fit_part *fit = &job->tried->fit;
    const mlpc_tune_row *trials = job->tried->trials;
    mlpc_pool scratch = {0};
    const mlpc_status status =
        mlpc_allocate(&scratch, job->packer, fit, trials, left_out, job->steps, error);
    mlpc_pool_clear(&scratch);
    MLPC_TRY(status);
    for (size_t region = 0; region < fit->router.region_count; region++) {
        const size_t steps = job->steps[region];
        job->predictors[region] = fit->predictors[region];
        job->predictors[region].rank =
            steps == 0 ? 0 : mlpc_ladder_rank(&fit->predictors[region], steps - 1);
    }
    *count = list_gate_rows(job->packer->kernels, fit, job->predictors, trials, job->steps, rows);
    return MLPC_OK;
}

mlpc_status mlpc_pack_tried(mlpc_pool *pool, const mlpc_packer *packer,
                            const mlpc_tried_part *tried, mlpc_table_part *table,
                            mlpc_error *error) {
    const mlpc_fit_part *fit = &tried->fit;
    const size_t regions = fit->router.region_count;
    *table = (mlpc_table_part){.record = {.tau = packer->tau,
                                          .budget = packer->budget,
                                          .regions = regions,
                                          .tune_rows = fit->tune.count},
                               .router = fit->router,
                               .predictors = MLPC_NEW(pool, mlpc_predictor, regions)};
    truncation job = {packer, tried, table->predictors, MLPC_NEW(pool, size_t, regions)};
    MLPC_TRY(mlpc_pool_check(pool, error));
    const mlpc_gate_source source = {truncate_and_list, &job, fit->tune.count};
    MLPC_TRY(mlpc_fit_gate(pool, packer, &source, table, error));
    /* A part with no predictors skips its router too. */
    mlpc_part_record *record = &table->record;
    const bool pays =
        (double)record->tune_hits > packer->least_hit_rate * (double)record->tune_rows;
    if (!pays) {
        record->tune_hits = record->tune_violations = 0;
        record->tuning.error = record->tuning.fitted_error = 0;
    }
    for (size_t region = 0; region < regions; region++) {
        table->predictors[region].rank *= pays;
        record->predictors += table->predictors[region].rank > 0;
    }
    return MLPC_OK;
}

mlpc_status mlpc_pack_layer(mlpc_pool *pool, const mlpc_packer *packer, const mlpc_fit_layer *fit,
                            mlpc_table_layer *table, mlpc_error *error) {
    mlpc_packer packers[MLPC_PART_COUNT];
    mlpc_tried_part tried[MLPC_PART_COUNT];
    for (mlpc_part part = 0; part < fit->part_count; part++) {
        MLPC_TRY(mlpc_narrow_and_try(pool, packer, &fit->parts[part], &tried[part], error));
        packers[part] = *packer;
    }
    if (fit->part_count > 1) {
        MLPC_TRY(mlpc_share_budget(pool, packers, tried, fit->part_count, packer->budget, error));
    }
    *table = (mlpc_table_layer){.manifest.violation_target = packer->violation_target};
    for (mlpc_part part = 0; part < fit->part_count; part++) {
        MLPC_TRY(mlpc_pack_tried(pool, &packers[part], &tried[part], &table->parts[part], error));
    }
    return MLPC_OK;
}
