/* The allocation against the best one, found by trying them all. Every error here is 0 or far past
 * τ, so a row plainly hits or misses, however softly the allocation counts. */
#include "base/size.h"
#include "pack/core.h"
#include "tests/support/support.h"

enum { REGIONS = 5, WIDTH = 512, TOP_RANK = 20, MAX_ROWS = 60 };

typedef struct market {
    mlpc_fit_part fit;
    mlpc_tune_row *trials;
    size_t hits[REGIONS][MLPC_LADDER_STEPS + 1]; /* by the steps bought */
    size_t most_rows;                            /* in one region */
} market;

/* Each row hits from some step on, or never. One region in six has no predictor. */
static market draw_market(uint64_t seed) {
    mlpc_random random = {seed};
    market offer = {.fit = {.router = {.width = WIDTH, .region_count = REGIONS},
                            .predictors = MLPC_NEW(&test_pool, mlpc_predictor, REGIONS)},
                    .trials = MLPC_NEW(&test_pool, mlpc_tune_row, (size_t)REGIONS * MAX_ROWS)};
    for (size_t region = 0; region < REGIONS; region++) {
        mlpc_predictor *predictor = &offer.fit.predictors[region];
        predictor->width = predictor->wide_rank = WIDTH;
        predictor->rank =
            mlpc_random_below(&random, 6) == 0 ? 0 : 1 + mlpc_random_below(&random, TOP_RANK);
        const size_t length = mlpc_ladder_length(predictor);
        const size_t rows = mlpc_random_below(&random, MAX_ROWS);
        offer.most_rows = mlpc_max(offer.most_rows, rows);
        for (size_t row = 0; row < rows; row++) {
            mlpc_tune_row *trial = &offer.trials[offer.fit.tune.count++];
            const size_t first_hit = mlpc_random_below(&random, length + 1);
            trial->route.region = region;
            for (size_t step = 0; step < length; step++) {
                trial->errors[step] = step >= first_hit ? 0 : 1;
                offer.hits[region][step + 1] += step >= first_hit;
            }
        }
    }
    return offer;
}

static size_t cost(const market *offer, size_t region, size_t steps) {
    const mlpc_predictor *predictor = &offer->fit.predictors[region];
    return steps == 0 ? 0
                      : mlpc_predictor_cost(WIDTH, WIDTH, mlpc_ladder_rank(predictor, steps - 1));
}

static size_t most_hits(const market *offer, size_t region, size_t room) {
    size_t best = 0;
    for (size_t steps = 0;
         region < REGIONS && steps <= mlpc_ladder_length(&offer->fit.predictors[region]) &&
         cost(offer, region, steps) <= room;
         steps++) {
        best = mlpc_max(best, offer->hits[region][steps] +
                                  most_hits(offer, region + 1, room - cost(offer, region, steps)));
    }
    return best;
}

static mlpc_status allocate(const market *offer, size_t budget, size_t *steps) {
    const mlpc_packer packer = {.tau = 0.001, .budget = budget};
    return mlpc_allocate(&test_pool, &packer, &offer->fit, offer->trials, MLPC_NO_FOLD, steps,
                         &test_error);
}

static size_t hits_bought(const market *offer, size_t room) {
    size_t steps[REGIONS];
    assert_ok(allocate(offer, mlpc_part_overhead(REGIONS) + room, steps));
    size_t hits = 0;
    size_t bytes = 0;
    for (size_t region = 0; region < REGIONS; region++) {
        assert_true(steps[region] <= mlpc_ladder_length(&offer->fit.predictors[region]));
        hits += offer->hits[region][steps[region]];
        bytes += cost(offer, region, steps[region]);
        /* The last step bought gains something. */
        assert_true(steps[region] == 0 ||
                    offer->hits[region][steps[region]] > offer->hits[region][steps[region] - 1]);
    }
    assert_true(bytes <= room);
    return hits;
}

static void the_allocation_is_near_the_best(void **state) {
    (void)state;
    size_t all_bought = 0;
    size_t all_best = 0;
    for (uint64_t seed = 0; seed < 40; seed++) {
        const market offer = draw_market(seed);
        const size_t everything = REGIONS * mlpc_predictor_cost(WIDTH, WIDTH, TOP_RANK);
        for (size_t room = mlpc_predictor_cost(WIDTH, WIDTH, 1); room < everything; room += 4999) {
            const size_t bought = hits_bought(&offer, room);
            const size_t best = most_hits(&offer, 0, room);
            /* The greedy choice loses no more than the one piece that did not fit. */
            assert_true(bought <= best && best - bought <= offer.most_rows);
            all_bought += bought;
            all_best += best;
        }
        assert_int_equal(hits_bought(&offer, everything), most_hits(&offer, 0, everything));
        mlpc_pool_clear(&test_pool);
    }
    assert_close((double)all_bought / (double)all_best, 1, 0.03);
}

static void a_budget_too_small_names_one_that_works(void **state) {
    (void)state;
    const market offer = draw_market(1);
    const size_t least = mlpc_part_overhead(REGIONS) + mlpc_predictor_cost(WIDTH, WIDTH, 1);
    size_t steps[REGIONS];
    const char *remedy = mlpc_pool_format(&test_pool, "give %zuB or more", least);
    assert_fails(allocate(&offer, 0, steps), MLPC_ERROR_USAGE, remedy);
    assert_fails(allocate(&offer, least - 1, steps), MLPC_ERROR_USAGE, remedy);
    assert_ok(allocate(&offer, least, steps));
}

static void a_ladder_rises_to_its_predictors_rank(void **state) {
    (void)state;
    for (size_t rank = 0; rank < 200000; rank += 1 + rank / 16) {
        const mlpc_predictor predictor = {.rank = rank};
        const size_t length = mlpc_ladder_length(&predictor);
        assert_true(length <= MLPC_LADDER_STEPS);
        size_t reached = 0;
        for (size_t step = 0; step < length; step++) {
            assert_true(mlpc_ladder_rank(&predictor, step) > reached);
            reached = mlpc_ladder_rank(&predictor, step);
        }
        assert_int_equal(reached, rank);
    }
}

/* With the first few regions diffuse. Returns the regions that get a predictor. */
static size_t regions_bought(size_t diffuse, bool avoids_rare_tokens) {
    static const float centre[WIDTH] = {1};
    mlpc_fit_part fit = {.router = {.width = WIDTH, .region_count = REGIONS},
                         .predictors = MLPC_NEW(&test_pool, mlpc_predictor, REGIONS),
                         .tune.count = REGIONS};
    mlpc_tune_row trials[REGIONS];
    for (size_t region = 0; region < REGIONS; region++) {
        fit.predictors[region] =
            (mlpc_predictor){.width = WIDTH, .wide_rank = WIDTH, .rank = 1, .centre = centre};
        trials[region] = (mlpc_tune_row){.route.region = region,
                                         .offset_energy = region < diffuse ? 0.7F : 0.6F};
    }
    mlpc_packer packer = {
        .tau = 0.001, .budget = 1 << 20, .avoids_rare_tokens = avoids_rare_tokens};
    assert_ok(mlpc_kernels_select(&packer.kernels, &test_error));
    size_t steps[REGIONS];
    assert_ok(mlpc_allocate(&test_pool, &packer, &fit, trials, MLPC_NO_FOLD, steps, &test_error));
    size_t bought = 0;
    for (size_t region = 0; region < REGIONS; region++) {
        bought += steps[region] > 0;
    }
    return bought;
}

static void diffuse_regions_are_left_out_only_where_they_are_rare(void **state) {
    (void)state;
    assert_int_equal(regions_bought(1, false), REGIONS);
    assert_int_equal(regions_bought(1, true), REGIONS - 1);
    assert_int_equal(regions_bought(2, true), REGIONS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_allocation_is_near_the_best),
        scratch_test(a_budget_too_small_names_one_that_works),
        scratch_test(diffuse_regions_are_left_out_only_where_they_are_rare),
        scratch_test(a_ladder_rises_to_its_predictors_rank),
    };
    return cmocka_run_group_tests_name("allocation", tests, NULL, NULL);
}
