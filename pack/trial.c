/* From a price to a table, and what the model makes of it on the tune documents. */
#include <math.h>

#include "pack/anchors.h"
#include "pack/search_state.h"

/* One odd document can give a large standard error, but it has then raised the KL as much. */
static const double LARGEST_MARGIN = 0.05;
/* A few tune rows can show any ratio of new errors to fitted ones. */
static const double LARGEST_OPTIMISM = 1.25;

/* The price at which the slot's τ would be 1. */
static double price_of_error(const mlpc_search_state *work, size_t index) {
    const bool is_cheap =
        work->builder->slots[index].part == MLPC_VISION && !work->eval_set.scores_all;
    return work->sensitivities[index] / (is_cheap ? MLPC_PROMPT_HIT_WORTH : 1);
}

mlpc_recipe mlpc_search_recipe(const mlpc_search_state *work, const mlpc_attempt *choice) {
    mlpc_recipe recipe = work->caps;
    recipe.skips_prompt = choice->skips_prompt;
    for (size_t index = 0; index < work->builder->count; index++) {
        const double tau = choice->price / price_of_error(work, index);
        recipe.taus[index] = fmin(recipe.taus[index], tau);
        recipe.partial_prices[index] =
            work->partial_share * fmin(recipe.partial_prices[index], MLPC_PARTIAL_PRICE * tau);
    }
    return recipe;
}

double mlpc_search_highest_price(const mlpc_search_state *work) {
    double price = 0;
    for (size_t index = 0; index < work->builder->count; index++) {
        const double partial =
            work->caps.has_partial_hits ? work->caps.partial_prices[index] / MLPC_PARTIAL_PRICE : 0;
        price = fmax(price, fmax(work->caps.taus[index], partial) * price_of_error(work, index));
    }
    return price;
}

/* From the errors on the tune rows, each under ranks and gates that were chosen without it or, if
 * `is_fitted`, with it. */
static double expected_kl(const mlpc_search_state *work, const mlpc_packed *packed,
                          bool is_fitted) {
    double sum = 0;
    for (size_t index = 0; index < work->builder->count; index++) {
        const mlpc_layer_part slot = work->builder->slots[index];
        const mlpc_table_part *parts = packed->contents[slot.layer].parts;
        const mlpc_part_tuning *tuning = &parts[slot.part].record.tuning;
        const size_t rows = parts[MLPC_OTHER].record.tune_rows +
                            (work->eval_set.scores_all ? parts[MLPC_VISION].record.tune_rows : 0);
        sum += work->sensitivities[index] * (is_fitted ? tuning->fitted_error : tuning->error) /
               (double)mlpc_max(rows, 1);
    }
    return sum;
}

mlpc_status mlpc_search_pack(mlpc_pool *pool, const mlpc_search_state *work, mlpc_attempt *choice,
                             mlpc_packed *packed, mlpc_error *error) {
    const mlpc_recipe recipe = mlpc_search_recipe(work, choice);
    MLPC_TRY(mlpc_table_builder_pack(pool, work->builder, &recipe, packed, error));
    choice->expected = expected_kl(work, packed, false);
    return MLPC_OK;
}

double mlpc_search_judging_cost(const mlpc_search_state *work, const mlpc_eval_set *eval_set,
                                bool skips_prompt) {
    return mlpc_judging_cost(mlpc_count_rows(eval_set->passages, eval_set->scores_all),
                             work->head_cost, !skips_prompt);
}

mlpc_status mlpc_search_judge(mlpc_search_state *work, const mlpc_eval_set *eval_set,
                              const mlpc_table *table, const mlpc_auditor *auditor,
                              mlpc_error *error) {
    const mlpc_eval_part all = {0, eval_set->passages.count, table->config.skips_prompt};
    work->budget.total -= mlpc_search_judging_cost(work, eval_set, all.shares_prefix);
    return mlpc_eval_set_measure_part(eval_set, table, auditor, all, work->metrics, error);
}

mlpc_counts mlpc_sought_calls(const mlpc_tally *tally, const mlpc_table *table, bool scores_all) {
    if (scores_all) {
        return mlpc_tally_total(tally);
    }
    mlpc_counts sought = mlpc_tally_of_kind(tally, MLPC_KIND_GENERATED);
    if (table->sees_images) {
        const mlpc_counts images = mlpc_tally_of_kind(tally, MLPC_KIND_IMAGE);
        sought.calls += (size_t)ceil(MLPC_PROMPT_HIT_WORTH * (double)images.calls);
        sought.hits += (size_t)ceil(MLPC_PROMPT_HIT_WORTH * (double)images.hits);
        sought.saved += MLPC_PROMPT_HIT_WORTH * images.saved;
    }
    return sought;
}

static mlpc_status try_in(mlpc_pool *pool, mlpc_search_state *work, mlpc_attempt *choice,
                          mlpc_error *error) {
    mlpc_packed packed;
    MLPC_TRY(mlpc_search_pack(pool, work, choice, &packed, error));
    MLPC_TRY(mlpc_search_judge(work, &work->eval_set, packed.table, NULL, error));
    const mlpc_eval_metrics *metrics = work->metrics;
    const mlpc_counts sought =
        mlpc_sought_calls(&metrics->tally, packed.table, work->eval_set.scores_all);
    const double optimism = fmax(choice->expected / expected_kl(work, &packed, true), 1);
    choice->kl = metrics->comparison.kl;
    choice->bound =
        fmin(optimism, LARGEST_OPTIMISM) *
        (choice->kl + fmin(metrics->comparison.kl_standard_error, LARGEST_MARGIN * choice->kl));
    choice->hit_rate = mlpc_hit_rate(sought);
    choice->work_saved = mlpc_work_saved(sought);
    choice->prompt_hits =
        mlpc_ratio(mlpc_tally_of_kind(&metrics->tally, MLPC_KIND_PROMPT).hits, sought.hits);
    return MLPC_OK;
}

mlpc_status mlpc_search_try(mlpc_search_state *work, mlpc_attempt *choice, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = try_in(&pool, work, choice, error);
    mlpc_pool_clear(&pool);
    MLPC_TRY(status);
    if (mlpc_attempt_pays(choice)) {
        work->nearest_kl = fmin(work->nearest_kl, choice->bound);
    }
    if (isnormal(choice->bound / choice->expected)) {
        work->multiple = choice->bound / choice->expected;
    }
    mlpc_progress_note(work->progress,
                       "search: %s hits and %s of the work saved, at a KL of %.2g%s",
                       mlpc_percent(choice->hit_rate).text, mlpc_percent(choice->work_saved).text,
                       choice->bound, choice->skips_prompt ? "" : ", with the prompt cached");
    return MLPC_OK;
}
