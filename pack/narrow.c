#include "pack/narrow.h"

#include <math.h>

#include "base/threads.h"

enum { LEAST_WIDE_RANK = 16 };

/* In root mean squares. The first is the best for normal values, as a direction's nearly are. */
static const float STEPS[] = {0.34F, 0.42F, 0.55F, 0.8F};

static inline int level_of(int value, float inverse_step) {
    const float shifted = (float)value * inverse_step + 8.5F;
    const float above = shifted > 0 ? shifted : 0;
    return (int)(above < 15 ? above : 15) - 8;
}

/* The levels' best scale for a step, and the energy that they then explain. */
typedef struct rounding {
    float inverse_step;
    float scale;
    float explained;
} rounding;

static rounding try_step(const int8_t *row, size_t width, float step) {
    const float inverse = 1 / step;
    int along = 0;
    int energy = 0;
#pragma omp simd reduction(+ : along, energy)
    for (size_t column = 0; column < width; column++) {
        const int level = level_of(row[column], inverse);
        along += level * row[column];
        energy += level * level;
    }
    const float scale = energy > 0 ? (float)along / (float)energy : 0;
    return (rounding){inverse, scale, scale * (float)along};
}

float mlpc_narrow_direction(int8_t *out, const int8_t *row, size_t width) {
    int energy = 0;
#pragma omp simd reduction(+ : energy)
    for (size_t column = 0; column < width; column++) {
        energy += row[column] * row[column];
    }
    /* A row with an outlier does best with none clipped. */
    const float widest = INT8_MAX / 7.0F;
    const float typical = sqrtf((float)energy / (float)width);
    rounding best = try_step(row, width, widest);
    for (size_t index = 0;
         energy > 0 && index < MLPC_COUNT(STEPS) && STEPS[index] * typical < widest; index++) {
        const rounding next = try_step(row, width, STEPS[index] * typical);
        best = next.explained > best.explained ? next : best;
    }
    for (size_t column = 0; column < width; column++) {
        ((uint8_t *)out)[mlpc_int4_byte_of(column)] |=
            (uint8_t)((level_of(row[column], best.inverse_step) & 15)
                      << mlpc_int4_shift_of(column));
    }
    return best.scale;
}

/* INT4 adds about a fortieth of a direction's energy to the error. That pays only beyond the rank
 * that the budget affords every region in INT8. */
static size_t choose_wide_rank(size_t budget, const mlpc_router *router) {
    const size_t affordable = budget / (2 * router->width * router->region_count);
    return mlpc_min(mlpc_max(affordable / 4 * 4, LEAST_WIDE_RANK), router->width);
}

/* Copies directions to zeroed storage, and multiplies their scales by what INT4 needs. */
static const int8_t *store_directions(int8_t *out, float *scales, const int8_t *rows,
                                      const mlpc_predictor *predictor) {
    const size_t width = predictor->width;
    memcpy(out, rows, mlpc_min(predictor->wide_rank, predictor->rank) * width);
    for (size_t direction = predictor->wide_rank; direction < predictor->rank; direction++) {
        scales[direction] *= mlpc_narrow_direction(
            out + mlpc_predictor_bytes_to(predictor, direction), rows + direction * width, width);
    }
    return out;
}

typedef struct narrowing {
    const mlpc_kernels *kernels;
    mlpc_predictor *predictors;
    float **storage; /* for each: three traits, and then V and U */
} narrowing;

static void narrow_predictors(void *context, mlpc_indices range) {
    const narrowing *job = context;
    for (size_t region = range.first; region < range.end; region++) {
        mlpc_predictor *predictor = &job->predictors[region];
        const size_t rank = predictor->rank;
        if (rank == 0) {
            continue;
        }
        float *v_scales = job->storage[region];
        float *u_scales = mempcpy(v_scales, predictor->traits[MLPC_V_SCALE], rank * sizeof(float));
        float *along = mempcpy(u_scales, predictor->traits[MLPC_U_SCALE], rank * sizeof(float));
        int8_t *v = (int8_t *)(along + rank);
        predictor->v = store_directions(v, v_scales, predictor->v, predictor);
        predictor->u = store_directions(v + mlpc_predictor_bytes_to(predictor, rank), u_scales,
                                        predictor->u, predictor);
        mlpc_directions_project(job->kernels, predictor, predictor->u, u_scales, predictor->mean,
                                along);
        predictor->traits[MLPC_V_SCALE] = v_scales;
        predictor->traits[MLPC_U_SCALE] = u_scales;
        predictor->traits[MLPC_MEAN_ALONG] = along;
    }
}

static mlpc_status narrow_part(mlpc_pool *pool, const mlpc_packer *packer, mlpc_fit_part *part,
                               mlpc_error *error) {
    const size_t regions = part->router.region_count;
    const size_t wide_rank = choose_wide_rank(packer->usual_budget, &part->router);
    size_t highest = 0;
    for (size_t region = 0; region < regions; region++) {
        highest = mlpc_max(highest, part->predictors[region].rank);
    }
    if (packer->usual_budget == 0 || highest <= wide_rank) {
        return MLPC_OK;
    }
    narrowing job = {packer->kernels, MLPC_NEW(pool, mlpc_predictor, regions),
                     MLPC_NEW(pool, float *, regions)};
    for (size_t region = 0; !pool->failed && region < regions; region++) {
        mlpc_predictor *predictor = &job.predictors[region];
        *predictor = part->predictors[region];
        predictor->wide_rank = wide_rank;
        job.storage[region] =
            mlpc_pool_alloc(pool, 1,
                            3 * predictor->rank * sizeof(float) +
                                2 * mlpc_predictor_bytes_to(predictor, predictor->rank));
    }
    MLPC_TRY(mlpc_pool_check(pool, error));
    mlpc_parallel_for(packer->threads, regions, narrow_predictors, &job);
    part->predictors = job.predictors;
    return MLPC_OK;
}

mlpc_status mlpc_narrow_and_try(mlpc_pool *pool, const mlpc_packer *packer,
                                const mlpc_fit_part *fitted, mlpc_tried_part *tried,
                                mlpc_error *error) {
    mlpc_tune_row *trials;
    mlpc_fit_part narrow = *fitted;
    MLPC_TRY(narrow_part(pool, packer, &narrow, error));
    MLPC_TRY(mlpc_try_predictors(pool, packer, &narrow, &trials, error));
    *tried = (mlpc_tried_part){narrow, trials};
    return MLPC_OK;
}
