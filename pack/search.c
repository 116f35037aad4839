/* A hit of error e in a layer of sensitivity s adds about s × e to the KL. The most hits within a
 * KL are therefore those whose s × e is below one price, and each layer's τ is that price over its
 * sensitivity. The price is found on the tune documents, with all layers on. A layer's Vision part
 * counts as a layer of its own, whose hits are worth less, and so may cost less.
 *
 * Running the model is dear, so the search has a budget (pack/cost.h). Packing alone gives Σ s × e
 * at any price, and the KL is close to a multiple of that; a trial only has to find the multiple.
 */
#include "pack/search.h"

#include <math.h>

#include "base/size.h"
#include "pack/search_state.h"
#include "pack/sensitivity.h"

enum { LEAST_POSITIONS = 200, LEAST_DOCUMENTS = 3, MAX_PACKINGS = 6 };

/* Each layer adds about this share of the price to the KL. */
static const double USUAL_KL_PER_PRICE = 0.2;
/* The KL with all layers on, over the sum of s × e. */
static const double USUAL_MULTIPLE = 1;
/* A KL within this share of the target ends the search; it would buy under half a point of hits.
 * Once the budget is spent, the second does. */
static const double CLOSE_ENOUGH = 0.96;
static const double GOOD_ENOUGH = 0.8;
static const double LARGEST_STEP = 4;
/* The share of the generated hits that is lost as the KL shrinks by a factor of e. */
static const double HITS_PER_LOG_KL = 0.25;

/* Past this, the calls that still miss are those least like the tune rows. A higher price buys few
 * of them, and costs dearly once the traffic shifts. */
static const double ENOUGH_HITS = 0.9;

/* The factor on the price at which the tune rows would have enough hits. */
static double step_to_enough_hits(const mlpc_search_state *work, const mlpc_packed *packed) {
    static const double PRICE_PER_MISSES = 1.5; /* as a power */
    size_t rows = 1;
    size_t hits = 0;
    for (size_t index = 0; index < work->builder->count; index++) {
        const mlpc_layer_part slot = work->builder->slots[index];
        const mlpc_part_record *record = &packed->contents[slot.layer].parts[slot.part].record;
        rows += record->tune_rows;
        hits += record->tune_hits;
    }
    const double misses = mlpc_ratio(rows - hits, rows);
    return fmax(pow(misses / (1 - ENOUGH_HITS), PRICE_PER_MISSES), 1 / LARGEST_STEP);
}

/* Moves the price until the KL is expected to be `aim`, or the hits to be enough, without running
 * the model. The KL is about proportional to the price. */
static mlpc_status aim_price(const mlpc_search_state *work, double aim, mlpc_attempt *choice,
                             mlpc_error *error) {
    for (size_t round = 0; round < MAX_PACKINGS; round++) {
        MLPC_SCOPED_POOL pool = {0};
        mlpc_packed packed;
        MLPC_TRY(mlpc_search_pack(&pool, work, choice, &packed, error));
        const double step = choice->expected > 0
                                ? fmin(aim / (work->multiple * choice->expected),
                                       fmin(step_to_enough_hits(work, &packed), LARGEST_STEP))
                                : MLPC_BLIND_STEP;
        const double price = fmin(choice->price * step, mlpc_search_highest_price(work));
        const bool has_settled = fabs(log(price / choice->price)) < 0.03;
        choice->price = price;
        if (has_settled) {
            break;
        }
    }
    return MLPC_OK;
}

/* Whether the budget has room for these many trials, and then for a last look at foreign traffic.
 */
static bool affords(const mlpc_search_state *work, const mlpc_attempt *choice, double trials) {
    return trials * mlpc_search_judging_cost(work, &work->eval_set, choice->skips_prompt) +
               mlpc_search_judging_cost(work, &work->out_of_domain, choice->skips_prompt) <=
           work->budget.total;
}

/* Lower, if there is no budget for missing it. */
static double aim_of(const mlpc_search_state *work, const mlpc_attempt *choice) {
    return work->max_kl * (affords(work, choice, 2) ? (1 + CLOSE_ENOUGH) / 2 : 0.94);
}

/* `choice` is the first to try. It comes back as the best, with a price of 0 if none would do. Only
 * a trial can show that the target is met, so the budget gives way until one has. */
static mlpc_status find_price(mlpc_search_state *work, mlpc_attempt *choice, mlpc_error *error) {
    mlpc_attempt good = {.skips_prompt = choice->skips_prompt};
    double bad_price = INFINITY;
    for (size_t round = 0; round < MLPC_SEARCH_ROUNDS; round++) {
        MLPC_TRY(mlpc_search_try(work, choice, error));
        if (good.bound > 0 && choice->bound == good.bound) {
            break; /* the price no longer changes the table */
        }
        if (choice->bound <= work->max_kl) {
            good = *choice;
        } else {
            bad_price = choice->price;
        }
        const double close = affords(work, choice, 1) ? CLOSE_ENOUGH : GOOD_ENOUGH;
        if (good.bound >= close * work->max_kl || good.price >= mlpc_search_highest_price(work) ||
            good.hit_rate >= ENOUGH_HITS || good.price >= close * bad_price) {
            break;
        }
        const double tried = choice->price;
        MLPC_TRY(aim_price(work, aim_of(work, choice), choice, error));
        if (!(choice->price > good.price && choice->price < bad_price)) {
            choice->price = good.price == 0    ? tried / LARGEST_STEP
                            : isinf(bad_price) ? fmin(tried * 1.25, mlpc_search_highest_price(work))
                                               : sqrt(good.price * bad_price);
        }
    }
    *choice = good;
    return MLPC_OK;
}

/* The guard comes first, so that the price can spend what the caps save. It has the last word too,
 * and if that leaves much of the KL, the price gets one more turn. */
static mlpc_status find_safe_price(mlpc_search_state *work, mlpc_attempt *choice,
                                   mlpc_error *error) {
    enum { TURNS = 2 };
    bool has_lowered;
    MLPC_TRY(aim_price(work, aim_of(work, choice), choice, error));
    MLPC_TRY(mlpc_search_guard(work, choice, &has_lowered, error));
    for (size_t turn = 0; turn < TURNS; turn++) {
        const double guarded_price = choice->price;
        MLPC_TRY(has_lowered ? aim_price(work, aim_of(work, choice), choice, error) : MLPC_OK);
        MLPC_TRY(find_price(work, choice, error));
        if (choice->price == guarded_price) {
            break;
        }
        MLPC_TRY(mlpc_search_guard(work, choice, &has_lowered, error));
        MLPC_TRY(has_lowered ? mlpc_search_try(work, choice, error) : MLPC_OK);
        if (!has_lowered || choice->bound >= GOOD_ENOUGH * work->max_kl) {
            break;
        }
    }
    return MLPC_OK;
}

static double worth_of(const mlpc_attempt *choice) {
    return choice->hit_rate * (1 + MLPC_PROMPT_HIT_WORTH * fmax(choice->prompt_hits, 0));
}

/* Caching the prompt too must be paid for with a lower price. One trial says whether that may pay.
 */
static mlpc_status consider_prompt(mlpc_search_state *work, mlpc_attempt *best, mlpc_error *error) {
    mlpc_attempt both = {.price = best->price};
    /* KL that is left over is worth a trial past the budget, unless a long prefix makes it dear. */
    const bool has_spare_kl = best->bound < GOOD_ENOUGH * work->max_kl &&
                              mlpc_search_judging_cost(work, &work->eval_set, false) <=
                                  2 * mlpc_search_judging_cost(work, &work->eval_set, true);
    if (!has_spare_kl && !affords(work, &both, 1)) {
        return MLPC_OK;
    }
    MLPC_TRY(mlpc_search_try(work, &both, error));
    const double excess = fmax(both.bound / work->max_kl, 1);
    if (worth_of(&both) * (1 - HITS_PER_LOG_KL * log(excess)) <= worth_of(best) ||
        (excess > 1 && !affords(work, &both, 2))) {
        return MLPC_OK;
    }
    mlpc_search_state other = *work;
    bool has_lowered = false;
    const bool is_final = excess == 1 && !affords(work, &both, 2);
    MLPC_TRY(is_final ? mlpc_search_guard(&other, &both, &has_lowered, error)
                      : find_safe_price(&other, &both, error));
    const bool is_less_safe = other.foreign_kl > fmax(work->foreign_kl, work->max_foreign_kl);
    if (worth_of(&both) > worth_of(best) && !is_less_safe && !has_lowered) {
        *work = other;
        *best = both;
    }
    return MLPC_OK;
}

static mlpc_status check_data(mlpc_pool *pool, const mlpc_fit *fit, mlpc_error *error) {
    mlpc_passages tune;
    MLPC_TRY(mlpc_passages_of_split(pool, &fit->corpus, MLPC_SPLIT_TUNE, &tune, error));
    const size_t positions =
        mlpc_passages_positions(tune, mlpc_scores_all(&fit->origin, &fit->corpus));
    MLPC_FAIL_IF(positions < LEAST_POSITIONS || tune.count < LEAST_DOCUMENTS, error,
                 MLPC_ERROR_INPUT,
                 "%s: too little data to measure a KL: have %zu positions in %zu tune documents, "
                 "need %d in %d; collect more with -f or --limit, or give --tau instead",
                 fit->folder, positions, tune.count, LEAST_POSITIONS, LEAST_DOCUMENTS);
    return MLPC_OK;
}

mlpc_status mlpc_search_check_data(const mlpc_fit *fit, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = check_data(&pool, fit, error);
    mlpc_pool_clear(&pool);
    return status;
}

/* Opens the evaluation set and measures the sensitivities. Without `trials`, the evaluation set is
 * only large enough for that. */
static mlpc_status begin(mlpc_pool *pool, mlpc_search_state *work, const mlpc_model *model,
                         bool has_trials, mlpc_attempt *first, mlpc_error *error) {
    const mlpc_table_builder *builder = work->builder;
    const mlpc_fit *fit = builder->fit;
    const bool scores_all = mlpc_scores_all(&fit->origin, &fit->corpus);
    work->caps.mlp_bytes = model->mlp_bytes;
    work->caps.prices_error = true;
    work->partial_share = 1;
    work->sensitivities = MLPC_NEW(pool, double, builder->count);
    work->metrics = MLPC_NEW(pool, mlpc_eval_metrics, 1);
    work->nearest_kl = work->foreign_kl = NAN;
    work->multiple = USUAL_MULTIPLE;
    work->head_cost = mlpc_head_cost(model);
    work->budget =
        mlpc_search_budget_of(mlpc_count_corpus_rows(&fit->corpus, scores_all), work->head_cost);
    mlpc_passages tune;
    MLPC_TRY(mlpc_passages_of_split(pool, &fit->corpus, MLPC_SPLIT_TUNE, &tune, error));
    tune = mlpc_passages_within(tune, scores_all, work->head_cost,
                                has_trials ? work->budget.trial : 0, MLPC_TRIAL_POSITIONS);
    MLPC_TRY(mlpc_eval_set_create(pool, model, tune, scores_all, work->progress, &work->eval_set,
                                  error));
    const double document_cost =
        mlpc_search_judging_cost(work, &work->eval_set, !scores_all) / (double)tune.count;
    size_t used;
    MLPC_TRY(mlpc_measure_sensitivities(builder, &work->eval_set,
                                        (size_t)(work->budget.sensitivities / document_cost),
                                        work->progress, work->sensitivities, &used, error));
    work->budget.total -= mlpc_reading_cost(mlpc_count_rows(tune, scores_all)) +
                          (double)used * document_cost + 2 * work->budget.confirmation;
    const double usual = work->max_kl / (USUAL_KL_PER_PRICE * (double)builder->count);
    *first = (mlpc_attempt){.price = fmin(usual, mlpc_search_highest_price(work)),
                            .skips_prompt = !scores_all};
    return MLPC_OK;
}

mlpc_status mlpc_search(mlpc_pool *pool, const mlpc_table_builder *builder, const mlpc_model *model,
                        double max_kl, double max_foreign_kl, const mlpc_progress *progress,
                        mlpc_recipe *recipe, mlpc_search_result *result, mlpc_error *error) {
    mlpc_search_state work = {builder, progress, .caps = *recipe, .max_kl = max_kl,
                              .max_foreign_kl = max_foreign_kl};
    mlpc_attempt best;
    MLPC_TRY(begin(pool, &work, model, true, &best, error));
    MLPC_TRY(mlpc_search_ask_out_of_domain(pool, &work, model, error));
    const mlpc_attempt first = best;
    MLPC_TRY(find_safe_price(&work, &best, error));
    if (!mlpc_attempt_pays(&best) && work.caps.has_partial_hits) {
        /* Partial hits that save nothing may have taken all of the KL. */
        work.caps.has_partial_hits = false;
        best = first;
        MLPC_TRY(find_safe_price(&work, &best, error));
    }
    MLPC_TRY(best.skips_prompt && best.hit_rate > 0 ? consider_prompt(&work, &best, error)
                                                    : MLPC_OK);
    if (!mlpc_attempt_pays(&best)) {
        /* No layer pays against an MLP of one byte. */
        work.caps.mlp_bytes = 1;
        work.foreign_kl = NAN;
        best = (mlpc_attempt){.price = mlpc_search_highest_price(&work),
                              .skips_prompt = best.skips_prompt};
    }
    *recipe = mlpc_search_recipe(&work, &best);
    mlpc_search_record *record = &result->record;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        record->sensitivities[layer][MLPC_OTHER] = record->sensitivities[layer][MLPC_VISION] = NAN;
    }
    for (size_t index = 0; index < builder->count; index++) {
        const mlpc_layer_part slot = builder->slots[index];
        record->sensitivities[slot.layer][slot.part] = work.sensitivities[index];
    }
    record->max_kl = max_kl;
    record->tune_kl = best.kl;
    record->foreign_kl = work.foreign_kl;
    result->nearest_kl = work.nearest_kl;
    return MLPC_OK;
}

mlpc_status mlpc_search_estimate(mlpc_pool *pool, const mlpc_table_builder *builder,
                                 const mlpc_model *model, double max_kl,
                                 const mlpc_progress *progress, mlpc_recipe *recipe,
                                 mlpc_error *error) {
    mlpc_search_state work = {builder, progress, .caps = *recipe,
                              .max_kl = max_kl * mlpc_ratio(builder->count, model->layer_count)};
    mlpc_attempt guess;
    MLPC_TRY(begin(pool, &work, model, false, &guess, error));
    MLPC_TRY(aim_price(&work, CLOSE_ENOUGH * work.max_kl, &guess, error));
    *recipe = mlpc_search_recipe(&work, &guess);
    return MLPC_OK;
}

mlpc_status mlpc_search_confirm(mlpc_pool *pool, const mlpc_model *model, const mlpc_table *table,
                                const mlpc_corpus *corpus, const mlpc_progress *progress,
                                mlpc_search_record *record, mlpc_error *error) {
    const bool scores_all = mlpc_scores_all(&table->config.origin, corpus);
    const double head_cost = mlpc_head_cost(model);
    const mlpc_search_budget budget =
        mlpc_search_budget_of(mlpc_count_corpus_rows(corpus, scores_all), head_cost);
    mlpc_eval_metrics *metrics = MLPC_NEW(pool, mlpc_eval_metrics, 1);
    mlpc_passages test;
    MLPC_TRY(mlpc_passages_of_split(pool, corpus, MLPC_SPLIT_TEST, &test, error));
    test = mlpc_passages_within(test, scores_all, head_cost, budget.confirmation,
                                MLPC_TRIAL_POSITIONS / 2);
    mlpc_eval_set eval_set;
    MLPC_TRY(mlpc_eval_set_create(pool, model, test, scores_all, progress, &eval_set, error));
    const mlpc_eval_part all = {0, test.count, table->config.skips_prompt};
    MLPC_TRY(mlpc_eval_set_measure_part(&eval_set, table, NULL, all, metrics, error));
    record->test_kl = metrics->comparison.kl;
    const mlpc_counts sought = mlpc_sought_calls(&metrics->tally, table, scores_all);
    record->test_hit_rate = mlpc_hit_rate(sought);
    record->test_work_saved = mlpc_work_saved(sought);
    return MLPC_OK;
}
