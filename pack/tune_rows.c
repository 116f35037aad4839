/* Runs the tune rows through the runtime's own arithmetic, at every rank on offer. */
#include "base/size.h"
#include "pack/core.h"

enum { RANK_UNIT = 4, BLOCK_ROWS = 120 };

size_t mlpc_ladder_rank(const mlpc_predictor *predictor, size_t step) {
    size_t rank = RANK_UNIT;
    for (size_t index = 0; index < step; index++) {
        rank += mlpc_max(rank / 4 / RANK_UNIT, 1) * RANK_UNIT;
    }
    return step + 1 == MLPC_LADDER_STEPS ? predictor->rank : mlpc_min(rank, predictor->rank);
}

size_t mlpc_ladder_length(const mlpc_predictor *predictor) {
    size_t length = predictor->rank > 0;
    while (length > 0 && mlpc_ladder_rank(predictor, length - 1) < predictor->rank) {
        length++;
    }
    return length;
}

typedef struct trying {
    const mlpc_kernels *kernels;
    mlpc_routing routing;
    const mlpc_fit_part *fit;
    mlpc_tune_row *trials;
} trying;

/* `floats` is [3, width]. */
static void try_ranks(const trying *job, size_t row, const float *input, float *floats) {
    mlpc_tune_row *trial = &job->trials[row];
    const mlpc_predictor *predictor = &job->fit->predictors[trial->route.region];
    const size_t width = predictor->width;
    float *actual = floats;
    float *predicted = floats + width;
    trial->offset_energy = mlpc_predictor_project(job->kernels, predictor, input,
                                                  trial->coordinates, floats + 2 * width);
    mlpc_sample_output(actual, &job->fit->tune, row);
    memcpy(predicted, predictor->mean, width * sizeof *predicted);
    for (size_t step = 0, done = 0; done < predictor->rank; step++) {
        const size_t rank = mlpc_ladder_rank(predictor, step);
        mlpc_predictor_add(job->kernels, predictor, trial->coordinates, done, rank, predicted);
        trial->errors[step] = mlpc_prediction_error(job->kernels, predicted, actual,
                                                    job->fit->tune.state_energies[row], width);
        done = rank;
    }
}

static mlpc_status try_block(void *context, size_t block, mlpc_pool *scratch, mlpc_error *error) {
    const trying *job = context;
    const size_t width = job->fit->router.width;
    const size_t first = block * BLOCK_ROWS;
    const size_t rows = mlpc_min(BLOCK_ROWS, job->fit->tune.count - first);
    float *inputs = MLPC_NEW(scratch, float, rows *width);
    float *floats = MLPC_NEW(scratch, float, mlpc_max(job->routing.scratch_floats, 3 * width));
    MLPC_TRY(mlpc_pool_check(scratch, error));
    mlpc_route routes[BLOCK_ROWS];
    mlpc_floats_widen(inputs, job->fit->tune.inputs, MLPC_BF16, first * width, rows * width);
    mlpc_route_rows(&job->routing, inputs, rows, floats, routes);
    for (size_t row = 0; row < rows; row++) {
        MLPC_FAIL_IF(routes[row].region == MLPC_NO_REGION, error, MLPC_ERROR_INPUT,
                     "tune row %zu is not finite; fit again", first + row);
        job->trials[first + row].route = routes[row];
        if (job->fit->predictors[routes[row].region].rank > 0) {
            try_ranks(job, first + row, inputs + row * width, floats);
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_try_predictors(mlpc_pool *pool, const mlpc_packer *packer,
                                const mlpc_fit_part *fit, mlpc_tune_row **trials,
                                mlpc_error *error) {
    const size_t rows = fit->tune.count;
    size_t top_rank = 0;
    for (size_t region = 0; region < fit->router.region_count; region++) {
        top_rank = mlpc_max(top_rank, fit->predictors[region].rank);
    }
    trying job = {
        .kernels = packer->kernels, .fit = fit, .trials = MLPC_NEW(pool, mlpc_tune_row, rows)};
    float *coordinates = MLPC_NEW(pool, float, rows *top_rank);
    MLPC_TRY(mlpc_routing_create(pool, packer->kernels, &fit->router, &job.routing, error));
    for (size_t row = 0; row < rows; row++) {
        job.trials[row].coordinates = coordinates + row * top_rank;
    }
    *trials = job.trials;
    return mlpc_parallel(packer->threads, mlpc_divide_up(rows, BLOCK_ROWS), try_block, &job, error);
}

mlpc_status mlpc_keep_generated(mlpc_pool *pool, const mlpc_tried_part *all,
                                mlpc_tried_part *generated, mlpc_error *error) {
    const mlpc_samples *tune = &all->fit.tune;
    mlpc_tune_row *trials = MLPC_NEW(pool, mlpc_tune_row, tune->count);
    uint32_t *documents = MLPC_NEW(pool, uint32_t, tune->count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t count = 0;
    for (size_t row = 0; row < tune->count; row++) {
        if (tune->kinds[row] == MLPC_KIND_GENERATED) {
            trials[count] = all->trials[row];
            documents[count++] = tune->documents[row];
        }
    }
    *generated = (mlpc_tried_part){all->fit, trials};
    generated->fit.tune =
        (mlpc_samples){.count = count, .width = tune->width, .documents = documents};
    return MLPC_OK;
}
