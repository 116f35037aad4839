/* Spends a layer's bytes where they buy the most hits. Each region's worth, as a function of its
 * bytes, is cut to its concave hull; taking the hulls' pieces from the steepest down is then
 * optimal to within the last piece. */
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "pack/core.h"

/* The gate cannot pass a row whose error is only just within τ, so a row counts half a hit at this
 * share of τ. Counting softly also keeps a few rows near τ from deciding a rank. */
static const double HALF_HIT = 0.8;
/* A direction takes 2 × width bytes to read, and an MLP about 16 × width². So this many directions
 * for each unit of width would cost all that a hit saves. */
static const double BREAK_EVEN_RANK = 8;

typedef struct upgrade {
    size_t part; /* among those that share a budget */
    size_t region;
    size_t from; /* steps */
    size_t to;
    size_t bytes;
    double worth_per_byte;
} upgrade;

/* worth[step + 1] is that of a region's predictor at that step; worth[0] that of none. */
typedef double worths[MLPC_LADDER_STEPS + 1];

static double worth_of_row(const mlpc_packer *packer, double error) {
    if (packer->prices_error) {
        return fmax(1 - error / packer->tau, 0);
    }
    const double ratio = error / (HALF_HIT * packer->tau);
    return 1 / (1 + ratio * ratio * ratio);
}

/* A first layer's input is little more than its token, and rare tokens share a few diffuse regions.
 * One that the fit never met can pass the gate there, and be taken for another. */
static mlpc_status leave_out_rare_tokens(mlpc_pool *pool, const mlpc_packer *packer,
                                         const mlpc_fit_part *fit, const mlpc_tune_row *trials,
                                         worths *worth, mlpc_error *error) {
    /* Of the energy of a region's inputs, the share that is not its centre's; and of the rows, the
     * most that may be called rare. */
    static const double DIFFUSE = 0.4;
    static const double RARE = 0.3;
    const size_t regions = fit->router.region_count;
    double *excesses = MLPC_NEW(pool, double, regions);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (const mlpc_tune_row *row = trials; row < trials + fit->tune.count; row++) {
        const mlpc_predictor *predictor = &fit->predictors[row->route.region];
        if (predictor->rank > 0) {
            const double centre =
                packer->kernels->dot(predictor->centre, predictor->centre, predictor->width);
            excesses[row->route.region] +=
                row->offset_energy - DIFFUSE * (row->offset_energy + centre);
        }
    }
    size_t rare = 0;
    for (size_t row = 0; row < fit->tune.count; row++) {
        rare += excesses[trials[row].route.region] > 0;
    }
    for (size_t region = 0; region < regions && mlpc_ratio(rare, fit->tune.count) <= RARE;
         region++) {
        if (excesses[region] > 0) {
            memset(worth[region], 0, sizeof worth[region]);
        }
    }
    return MLPC_OK;
}

static mlpc_status find_worths(mlpc_pool *pool, const mlpc_packer *packer, const mlpc_fit_part *fit,
                               const mlpc_tune_row *trials, size_t left_out, worths **result,
                               mlpc_error *error) {
    const size_t regions = fit->router.region_count;
    worths *worth = *result = MLPC_NEW(pool, worths, regions);
    size_t *lengths = MLPC_NEW(pool, size_t, regions);
    double *rows = MLPC_NEW(pool, double, regions);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t region = 0; region < regions; region++) {
        lengths[region] = mlpc_ladder_length(&fit->predictors[region]);
    }
    for (size_t row = 0; row < fit->tune.count; row++) {
        const size_t region = trials[row].route.region;
        if (left_out == MLPC_NO_FOLD || mlpc_fold_of(fit->tune.documents[row]) != left_out) {
            rows[region]++;
            for (size_t step = 0; step < lengths[region]; step++) {
                worth[region][step + 1] += worth_of_row(packer, trials[row].errors[step]);
            }
        }
    }
    for (size_t region = 0; region < regions; region++) {
        const mlpc_predictor *predictor = &fit->predictors[region];
        for (size_t step = 0; step < lengths[region]; step++) {
            worth[region][step + 1] -= rows[region] * (double)mlpc_ladder_rank(predictor, step) /
                                       (BREAK_EVEN_RANK * (double)predictor->width);
        }
    }
    return packer->avoids_rare_tokens
               ? leave_out_rare_tokens(pool, packer, fit, trials, worth, error)
               : MLPC_OK;
}

static size_t cost_of(const mlpc_predictor *predictor, size_t steps) {
    return steps == 0 ? 0
                      : mlpc_predictor_cost(predictor->width, predictor->wide_rank,
                                            mlpc_ladder_rank(predictor, steps - 1));
}

/* The steepest way up from `from` steps within `room` bytes; it gains nothing if `to` is 0. */
static upgrade best_upgrade(const mlpc_predictor *predictor, const double *worth, size_t from,
                            size_t room) {
    upgrade best = {.from = from};
    const size_t length = mlpc_ladder_length(predictor);
    for (size_t to = from + 1; to <= length; to++) {
        const size_t bytes = cost_of(predictor, to) - cost_of(predictor, from);
        const double worth_per_byte = (worth[to] - worth[from]) / (double)bytes;
        if (bytes <= room && worth_per_byte > best.worth_per_byte) {
            best =
                (upgrade){.from = from, .to = to, .bytes = bytes, .worth_per_byte = worth_per_byte};
        }
    }
    return best;
}

static int steepest_first(const void *left, const void *right) {
    const upgrade *a = left;
    const upgrade *b = right;
    if (a->worth_per_byte != b->worth_per_byte) {
        return a->worth_per_byte > b->worth_per_byte ? -1 : 1;
    }
    if (a->part != b->part) {
        return a->part < b->part ? -1 : 1;
    }
    return (a->region != b->region ? a->region < b->region : a->from < b->from) ? -1 : 1;
}

static size_t least_budget(size_t regions, size_t width) {
    return mlpc_part_overhead(regions) + mlpc_predictor_cost(width, 1, 1);
}

mlpc_status mlpc_budget_check(size_t budget, size_t parts, size_t regions, size_t width,
                              mlpc_error *error) {
    const size_t least = parts * least_budget(regions, width);
    MLPC_FAIL_IF(budget < least, error, MLPC_ERROR_USAGE,
                 "--budget %s cannot hold one predictor; give %zuB or more",
                 mlpc_size_format(budget).text, least);
    return MLPC_OK;
}

/* The pieces of every region's hull, steepest first. */
static mlpc_status list_upgrades(mlpc_pool *pool, const mlpc_packer *packer,
                                 const mlpc_fit_part *fit, const mlpc_tune_row *trials,
                                 size_t left_out, upgrade *upgrades, size_t *count,
                                 mlpc_error *error) {
    const size_t regions = fit->router.region_count;
    MLPC_TRY(mlpc_budget_check(packer->budget, 1, regions, fit->router.width, error));
    worths *worth;
    MLPC_TRY(find_worths(pool, packer, fit, trials, left_out, &worth, error));
    const size_t room = packer->budget - mlpc_part_overhead(regions);
    *count = 0;
    for (size_t region = 0; region < regions; region++) {
        const mlpc_predictor *predictor = &fit->predictors[region];
        for (upgrade next = best_upgrade(predictor, worth[region], 0, room); next.to > 0;
             next = best_upgrade(predictor, worth[region], next.to, room)) {
            next.region = region;
            upgrades[(*count)++] = next;
        }
    }
    qsort(upgrades, *count, sizeof *upgrades, steepest_first);
    return MLPC_OK;
}

mlpc_status mlpc_allocate(mlpc_pool *pool, const mlpc_packer *packer, const mlpc_fit_part *fit,
                          const mlpc_tune_row *trials, size_t left_out, size_t *steps,
                          mlpc_error *error) {
    const size_t regions = fit->router.region_count;
    upgrade *upgrades = MLPC_NEW(pool, upgrade, regions * MLPC_LADDER_STEPS);
    size_t count;
    MLPC_TRY(list_upgrades(pool, packer, fit, trials, left_out, upgrades, &count, error));
    memset(steps, 0, regions * sizeof *steps);
    size_t room = packer->budget - mlpc_part_overhead(regions);
    for (const upgrade *next = upgrades; next < upgrades + count; next++) {
        if (steps[next->region] == next->from && next->bytes <= room) {
            steps[next->region] = next->to;
            room -= next->bytes;
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_total_budget_check(size_t total, size_t parts, size_t regions, size_t width,
                                    mlpc_error *error) {
    const size_t least = parts * least_budget(regions, width);
    MLPC_FAIL_IF(
        total < least, error, MLPC_ERROR_USAGE,
        "--total-budget %s cannot hold one predictor for each of %zu routers; give %zuB or "
        "more, or fewer --layers",
        mlpc_size_format(total).text, parts, least);
    return MLPC_OK;
}

/* Each part's own allocation then takes the same pieces in the same order. */
mlpc_status mlpc_share_budget(mlpc_pool *pool, mlpc_packer *packers, const mlpc_tried_part *parts,
                              size_t count, size_t total, mlpc_error *error) {
    size_t regions = 0;
    for (size_t part = 0; part < count; part++) {
        regions = mlpc_max(regions, parts[part].fit.router.region_count);
    }
    MLPC_TRY(mlpc_total_budget_check(total, count, regions, parts->fit.router.width, error));
    upgrade *upgrades = MLPC_NEW(pool, upgrade, count * regions * MLPC_LADDER_STEPS);
    size_t *rooms = MLPC_NEW(pool, size_t, count);
    size_t listed = 0;
    for (size_t part = 0; part < count; part++) {
        const mlpc_fit_part *fit = &parts[part].fit;
        size_t more;
        MLPC_TRY(list_upgrades(pool, &packers[part], fit, parts[part].trials, MLPC_NO_FOLD,
                               upgrades + listed, &more, error));
        for (; more > 0; more--) {
            upgrades[listed++].part = part;
        }
        const size_t least = least_budget(fit->router.region_count, fit->router.width);
        rooms[part] = packers[part].budget - least;
        packers[part].budget = least;
        total -= least;
    }
    qsort(upgrades, listed, sizeof *upgrades, steepest_first);
    for (const upgrade *next = upgrades; next < upgrades + listed; next++) {
        const size_t given = mlpc_min(next->bytes, mlpc_min(rooms[next->part], total));
        packers[next->part].budget += given;
        rooms[next->part] -= given;
        total -= given;
    }
    return MLPC_OK;
}
