/* A hit of error e in a layer of sensitivity s adds about s × e to the KL. The most hits within a
 * KL are therefore those whose s × e is below one price, and each layer's τ is that price over its
 * sensitivity. The price is found on the tune documents, with all layers on. A layer's Vision part
 * counts as a layer of its own, whose hits are worth less, and so may cost less.
 *
 * Running the model is dear, so the search has a budget (pack/cost.h). Packing alone gives Σ s × e
 * at any price, and the KL is close to a multiple of that; a trial only has to find the multiple.
 *
 * Those documents say nothing of other traffic, which mostly hits in the early layers, where a low
 * sensitivity gives a high τ. So a second evaluation set of foreign questions sets caps on τ. */
#include "pack/search.h"

#include <math.h>

#include "base/size.h"
#include "pack/cost.h"
#include "pack/sensitivity.h"
#include "verify/out_of_domain.h"

enum { LEAST_POSITIONS = 200, LEAST_DOCUMENTS = 3, MAX_ROUNDS = 10, MAX_PACKINGS = 6 };

/* Each layer adds about this share of the price to the KL. */
static const double USUAL_KL_PER_PRICE = 0.2;
/* The KL with all layers on, over the sum of s × e. */
static const double USUAL_MULTIPLE = 1;
/* A KL within this share of the target ends the search; it would buy under half a point of hits.
 * Once the budget is spent, the second does. */
static const double CLOSE_ENOUGH = 0.96;
static const double GOOD_ENOUGH = 0.8;
/* One odd document can give a large standard error, but it has then raised the KL as much. */
static const double LARGEST_MARGIN = 0.05;
/* A few tune rows can show any ratio of new errors to fitted ones. */
static const double LARGEST_OPTIMISM = 1.25;
static const double LARGEST_STEP = 4;
static const double BLIND_STEP = 32; /* while nothing hits */
/* Prompts and their images are read in batches, where a hit saves arithmetic and no bytes. */
static const double PROMPT_HIT_WORTH = 0.05;
/* The share of the generated hits that is lost as the KL shrinks by a factor of e. */
static const double HITS_PER_LOG_KL = 0.25;

/* Past this, the calls that still miss are those least like the tune rows. A higher price buys few
 * of them, and costs dearly once the traffic shifts. */
static const double ENOUGH_HITS = 0.9;
/* τ shrinks by this power of the foreign KL's excess, which is first raised by the margin. */
static const double FOREIGN_POWER = 0.75;
static const double FOREIGN_MARGIN = 1.15;
/* A layer that would shrink by less than this share of that power gets no cap, so that a higher
 * price can spend there what the others save. */
static const double LEAST_POWER = 0.5;

typedef struct search {
    const mlpc_table_builder *builder;
    const mlpc_progress *progress;
    mlpc_eval_set eval_set;
    mlpc_eval_set out_of_domain; /* may have no documents */
    double foreign_kl;
    mlpc_recipe caps;
    double *sensitivities; /* for each slot */
    double max_kl;
    double max_foreign_kl;
    double nearest_kl;
    double multiple; /* as the latest trial found it */
    double head_cost;
    mlpc_search_budget budget; /* its total is what is left */
    mlpc_eval_metrics *metrics;
} search;

/* A recipe, and how it did. */
typedef struct attempt {
    double price;
    bool skips_prompt;
    double expected; /* the sum of s × e for a scored position */
    double kl;
    double bound; /* on new documents, since the tables were tuned on these */
    double hit_rate;
    double prompt_hits; /* for each of the others */
} attempt;

/* The price at which the slot's τ would be 1. */
static double price_of_error(const search *work, size_t index) {
    const bool is_cheap =
        work->builder->slots[index].part == MLPC_VISION && !work->eval_set.scores_all;
    return work->sensitivities[index] / (is_cheap ? PROMPT_HIT_WORTH : 1);
}

static mlpc_recipe recipe_at(const search *work, const attempt *choice) {
    mlpc_recipe recipe = work->caps;
    recipe.skips_prompt = choice->skips_prompt;
    for (size_t index = 0; index < work->builder->count; index++) {
        recipe.taus[index] = fmin(recipe.taus[index], choice->price / price_of_error(work, index));
    }
    return recipe;
}

/* From here on every τ is at its cap. */
static double highest_price(const search *work) {
    double price = 0;
    for (size_t index = 0; index < work->builder->count; index++) {
        price = fmax(price, work->caps.taus[index] * price_of_error(work, index));
    }
    return price;
}

/* From the errors on the tune rows, each under ranks and gates that were chosen without it or, if
 * `is_fitted`, with it. */
static double expected_kl(const search *work, const mlpc_packed *packed, bool is_fitted) {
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

static mlpc_status pack_at(mlpc_pool *pool, const search *work, attempt *choice,
                           mlpc_packed *packed, mlpc_error *error) {
    const mlpc_recipe recipe = recipe_at(work, choice);
    MLPC_TRY(mlpc_table_builder_pack(pool, work->builder, &recipe, packed, error));
    choice->expected = expected_kl(work, packed, false);
    return MLPC_OK;
}

/* The factor on the price at which the tune rows would have enough hits. */
static double step_to_enough_hits(const search *work, const mlpc_packed *packed) {
    static const double PRICE_PER_MISSES = 1.5; /* as a power */
    mlpc_counts tune = {0};
    for (size_t index = 0; index < work->builder->count; index++) {
        const mlpc_layer_part slot = work->builder->slots[index];
        const mlpc_part_record *record = &packed->contents[slot.layer].parts[slot.part].record;
        tune.calls += record->tune_rows;
        tune.hits += record->tune_hits;
    }
    const double misses = mlpc_ratio(tune.calls - tune.hits + 1, tune.calls + 1);
    return fmax(pow(misses / (1 - ENOUGH_HITS), PRICE_PER_MISSES), 1 / LARGEST_STEP);
}

/* Moves the price until the KL is expected to be `aim`, or the hits to be enough, without running
 * the model. The KL is about proportional to the price. */
static mlpc_status aim_price(const search *work, double aim, attempt *choice, mlpc_error *error) {
    for (size_t round = 0; round < MAX_PACKINGS; round++) {
        mlpc_pool pool = {0};
        mlpc_packed packed;
        const mlpc_status status = pack_at(&pool, work, choice, &packed, error);
        const double most = status == MLPC_OK ? step_to_enough_hits(work, &packed) : 0;
        mlpc_pool_clear(&pool);
        MLPC_TRY(status);
        const double step = choice->expected > 0 ? fmin(aim / (work->multiple * choice->expected),
                                                        fmin(most, LARGEST_STEP))
                                                 : BLIND_STEP;
        const double price = fmin(choice->price * step, highest_price(work));
        const bool has_settled = fabs(log(price / choice->price)) < 0.03;
        choice->price = price;
        if (has_settled) {
            break;
        }
    }
    return MLPC_OK;
}

static double cost_of_judging(const search *work, const mlpc_eval_set *eval_set,
                              bool skips_prompt) {
    return mlpc_judging_cost(mlpc_count_rows(eval_set->passages, eval_set->scores_all),
                             work->head_cost, !skips_prompt);
}

static mlpc_status judge(search *work, const mlpc_eval_set *eval_set, const mlpc_table *table,
                         const mlpc_auditor *auditor, mlpc_error *error) {
    const mlpc_eval_part all = {0, eval_set->passages.count, table->config.skips_prompt};
    work->budget.total -= cost_of_judging(work, eval_set, all.shares_prefix);
    return mlpc_eval_set_measure_part(eval_set, table, auditor, all, work->metrics, error);
}

/* Those that speed decoding and, at their worth, an image's. */
static mlpc_counts sought_calls(const mlpc_tally *tally, const mlpc_table *table) {
    mlpc_counts sought = mlpc_tally_of_kind(tally, MLPC_KIND_GENERATED);
    if (table->sees_images) {
        const mlpc_counts images = mlpc_tally_of_kind(tally, MLPC_KIND_IMAGE);
        sought.calls += (size_t)ceil(PROMPT_HIT_WORTH * (double)images.calls);
        sought.hits += (size_t)ceil(PROMPT_HIT_WORTH * (double)images.hits);
    }
    return sought;
}

static mlpc_status try_in(mlpc_pool *pool, search *work, attempt *choice, mlpc_error *error) {
    mlpc_packed packed;
    MLPC_TRY(pack_at(pool, work, choice, &packed, error));
    MLPC_TRY(judge(work, &work->eval_set, packed.table, NULL, error));
    const mlpc_eval_metrics *metrics = work->metrics;
    const mlpc_counts sought = sought_calls(&metrics->tally, packed.table);
    const double optimism = fmax(choice->expected / expected_kl(work, &packed, true), 1);
    choice->kl = metrics->comparison.kl;
    choice->bound =
        fmin(optimism, LARGEST_OPTIMISM) *
        (choice->kl + fmin(metrics->comparison.kl_standard_error, LARGEST_MARGIN * choice->kl));
    choice->hit_rate = work->eval_set.scores_all ? metrics->hit_rate : mlpc_hit_rate(sought);
    choice->prompt_hits =
        mlpc_ratio(mlpc_tally_of_kind(&metrics->tally, MLPC_KIND_PROMPT).hits, sought.hits);
    return MLPC_OK;
}

/* Fills in how the choice did. */
static mlpc_status try_out(search *work, attempt *choice, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = try_in(&pool, work, choice, error);
    mlpc_pool_clear(&pool);
    MLPC_TRY(status);
    if (choice->hit_rate > 0) {
        work->nearest_kl = fmin(work->nearest_kl, choice->bound);
    }
    if (isnormal(choice->bound / choice->expected)) {
        work->multiple = choice->bound / choice->expected;
    }
    mlpc_progress_note(work->progress, "search: %s hits at a KL of %.2g%s",
                       mlpc_percent(choice->hit_rate).text, choice->bound,
                       choice->skips_prompt ? "" : ", with the prompt cached");
    return MLPC_OK;
}

/* Whether the budget has room for these many trials, and then for a last look at foreign traffic.
 */
static bool affords(const search *work, const attempt *choice, double trials) {
    return trials * cost_of_judging(work, &work->eval_set, choice->skips_prompt) +
               cost_of_judging(work, &work->out_of_domain, choice->skips_prompt) <=
           work->budget.total;
}

/* Lower, if there is no budget for missing it. */
static double aim_of(const search *work, const attempt *choice) {
    return work->max_kl * (affords(work, choice, 2) ? (1 + CLOSE_ENOUGH) / 2 : 0.94);
}

/* `choice` is the first to try. It comes back as the best, with a price of 0 if none would do. Only
 * a trial can show that the target is met, so the budget gives way until one has. */
static mlpc_status find_price(search *work, attempt *choice, mlpc_error *error) {
    attempt good = {.skips_prompt = choice->skips_prompt};
    double bad_price = INFINITY;
    for (size_t round = 0; round < MAX_ROUNDS; round++) {
        MLPC_TRY(try_out(work, choice, error));
        if (choice->bound <= work->max_kl) {
            good = *choice;
        } else {
            bad_price = choice->price;
        }
        const double close = affords(work, choice, 1) ? CLOSE_ENOUGH : GOOD_ENOUGH;
        if (good.bound >= close * work->max_kl || good.price >= highest_price(work) ||
            good.hit_rate >= ENOUGH_HITS || good.price >= close * bad_price) {
            break;
        }
        const double tried = choice->price;
        MLPC_TRY(aim_price(work, aim_of(work, choice), choice, error));
        if (!(choice->price > good.price && choice->price < bad_price)) {
            choice->price = good.price == 0    ? tried / LARGEST_STEP
                            : isinf(bad_price) ? fmin(tried * 1.25, highest_price(work))
                                               : sqrt(good.price * bad_price);
        }
    }
    *choice = good;
    return MLPC_OK;
}

/* Lowers most the τ of the layers whose foreign hits cost most for each hit at home that they would
 * lose. A hit rate h falls by about h (1 - h) as τ shrinks by a factor of e. */
static void lower_caps(search *work, const mlpc_recipe *recipe, const mlpc_packed *packed,
                       double excess) {
    const mlpc_table_builder *builder = work->builder;
    double ratios[MLPC_COUNT(recipe->taus)] = {0};
    double costs = 0;
    double weighted = 0;
    for (size_t index = 0; index < builder->count; index++) {
        const mlpc_layer_part slot = builder->slots[index];
        const mlpc_part_record *record = &packed->contents[slot.layer].parts[slot.part].record;
        const double home = mlpc_ratio(record->tune_hits + 1, record->tune_rows + 2);
        const double errors = slot.part == MLPC_OTHER
                                  ? mlpc_tally_of_layer(&work->metrics->tally, slot.layer).errors
                                  : 0;
        const double cost = work->sensitivities[index] * errors;
        ratios[index] = cost / (home * (1 - home));
        costs += cost;
        weighted += cost * ratios[index];
    }
    for (size_t index = 0; index < builder->count; index++) {
        const double power =
            ratios[index] > 0 ? fmin(sqrt(ratios[index] * costs / weighted), 1.5) : 0;
        if (power >= LEAST_POWER) {
            work->caps.taus[index] =
                recipe->taus[index] / pow(fmin(excess, BLIND_STEP), FOREIGN_POWER * power);
        }
    }
}

static mlpc_status try_abroad(mlpc_pool *pool, search *work, const attempt *choice, bool may_lower,
                              bool *is_safe, mlpc_error *error) {
    const mlpc_recipe recipe = recipe_at(work, choice);
    mlpc_packed packed;
    MLPC_TRY(mlpc_table_builder_pack(pool, work->builder, &recipe, &packed, error));
    MLPC_TRY(judge(work, &work->out_of_domain, packed.table, &mlpc_audit_all, error));
    work->foreign_kl = work->metrics->comparison.kl;
    mlpc_progress_note(work->progress, "search: on foreign questions, %s hits at a KL of %.2g",
                       mlpc_percent(work->metrics->hit_rate).text, work->foreign_kl);
    const double excess = work->foreign_kl / work->max_foreign_kl;
    *is_safe = !(excess > 1);
    if (!*is_safe && may_lower) {
        lower_caps(work, &recipe, &packed, excess * FOREIGN_MARGIN);
    }
    return MLPC_OK;
}

/* Lowers the caps until the choice does little harm to foreign traffic. */
static mlpc_status guard(search *work, const attempt *choice, bool *has_lowered,
                         mlpc_error *error) {
    bool is_safe = work->out_of_domain.positions == 0 || choice->price == 0;
    *has_lowered = false;
    for (size_t round = 0; round <= MAX_ROUNDS && !is_safe; round++) {
        mlpc_pool pool = {0};
        const mlpc_status status =
            try_abroad(&pool, work, choice, round < MAX_ROUNDS, &is_safe, error);
        mlpc_pool_clear(&pool);
        MLPC_TRY(status);
        *has_lowered |= !is_safe;
    }
    return MLPC_OK;
}

/* The first guard comes early, so that the price can spend what the caps save. */
static mlpc_status find_safe_price(search *work, attempt *choice, mlpc_error *error) {
    bool has_lowered;
    MLPC_TRY(aim_price(work, aim_of(work, choice), choice, error));
    MLPC_TRY(guard(work, choice, &has_lowered, error));
    const double guarded_price = choice->price;
    MLPC_TRY(has_lowered ? aim_price(work, aim_of(work, choice), choice, error) : MLPC_OK);
    MLPC_TRY(find_price(work, choice, error));
    if (choice->price == guarded_price) {
        return MLPC_OK;
    }
    MLPC_TRY(guard(work, choice, &has_lowered, error));
    return has_lowered ? try_out(work, choice, error) : MLPC_OK;
}

static double worth_of(const attempt *choice) {
    return choice->hit_rate * (1 + PROMPT_HIT_WORTH * fmax(choice->prompt_hits, 0));
}

/* Caching the prompt too must be paid for with a lower price. One trial says whether that may pay.
 */
static mlpc_status consider_prompt(search *work, attempt *best, mlpc_error *error) {
    attempt both = {.price = best->price};
    /* KL that is left over is worth a trial past the budget, unless a long prefix makes it dear. */
    const bool has_spare_kl = best->bound < GOOD_ENOUGH * work->max_kl &&
                              cost_of_judging(work, &work->eval_set, false) <=
                                  2 * cost_of_judging(work, &work->eval_set, true);
    if (!has_spare_kl && !affords(work, &both, 1)) {
        return MLPC_OK;
    }
    MLPC_TRY(try_out(work, &both, error));
    const double excess = fmax(both.bound / work->max_kl, 1);
    if (worth_of(&both) * (1 - HITS_PER_LOG_KL * log(excess)) <= worth_of(best) ||
        (excess > 1 && !affords(work, &both, 2))) {
        return MLPC_OK;
    }
    search other = *work;
    bool has_lowered = false;
    const bool is_final = excess == 1 && !affords(work, &both, 2);
    MLPC_TRY(is_final ? guard(&other, &both, &has_lowered, error)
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
static mlpc_status begin(mlpc_pool *pool, search *work, const mlpc_model *model, bool has_trials,
                         attempt *first, mlpc_error *error) {
    const mlpc_table_builder *builder = work->builder;
    const mlpc_fit *fit = builder->fit;
    const bool scores_all = mlpc_scores_all(&fit->origin, &fit->corpus);
    work->caps.mlp_bytes = model->mlp_bytes;
    work->caps.prices_error = true;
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
        cost_of_judging(work, &work->eval_set, !scores_all) / (double)tune.count;
    size_t used;
    MLPC_TRY(mlpc_measure_sensitivities(builder, &work->eval_set,
                                        (size_t)(work->budget.sensitivities / document_cost),
                                        work->progress, work->sensitivities, &used, error));
    work->budget.total -= mlpc_reading_cost(mlpc_count_rows(tune, scores_all)) +
                          (double)used * document_cost + 2 * work->budget.confirmation;
    const double usual = work->max_kl / (USUAL_KL_PER_PRICE * (double)builder->count);
    *first = (attempt){.price = fmin(usual, highest_price(work)), .skips_prompt = !scores_all};
    return MLPC_OK;
}

static mlpc_status ask_out_of_domain(mlpc_pool *pool, search *work, const mlpc_model *model,
                                     mlpc_error *error) {
    mlpc_passages out_of_domain;
    MLPC_TRY(mlpc_out_of_domain_ask(pool, model, &work->builder->fit->origin.settings,
                                    work->budget.foreign_questions, &out_of_domain, error));
    if (out_of_domain.count == 0) {
        mlpc_progress_note(work->progress, "search: the model cannot be given text, so nothing "
                                           "limits the KL on foreign traffic but --tau");
        return MLPC_OK;
    }
    const mlpc_row_counts counts = mlpc_count_rows(out_of_domain, false);
    work->budget.total -= 2 * mlpc_reading_cost(counts) + work->head_cost * counts.scored;
    return mlpc_eval_set_open_like(pool, &work->eval_set, out_of_domain, &work->out_of_domain,
                                   error);
}

mlpc_status mlpc_search(mlpc_pool *pool, const mlpc_table_builder *builder, const mlpc_model *model,
                        double max_kl, double max_foreign_kl, const mlpc_progress *progress,
                        mlpc_recipe *recipe, mlpc_search_result *result, mlpc_error *error) {
    search work = {builder, progress, .caps = *recipe, .max_kl = max_kl,
                   .max_foreign_kl = max_foreign_kl};
    attempt best;
    MLPC_TRY(begin(pool, &work, model, true, &best, error));
    MLPC_TRY(ask_out_of_domain(pool, &work, model, error));
    MLPC_TRY(find_safe_price(&work, &best, error));
    MLPC_TRY(best.skips_prompt && best.hit_rate > 0 ? consider_prompt(&work, &best, error)
                                                    : MLPC_OK);
    if (!(best.hit_rate > 0)) {
        /* No layer pays against an MLP of one byte. */
        work.caps.mlp_bytes = 1;
        work.foreign_kl = NAN;
        best = (attempt){.price = highest_price(&work), .skips_prompt = best.skips_prompt};
    }
    *recipe = recipe_at(&work, &best);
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
    search work = {builder, progress, .caps = *recipe,
                   .max_kl = max_kl * mlpc_ratio(builder->count, model->layer_count)};
    attempt guess;
    MLPC_TRY(begin(pool, &work, model, false, &guess, error));
    MLPC_TRY(aim_price(&work, CLOSE_ENOUGH * work.max_kl, &guess, error));
    *recipe = recipe_at(&work, &guess);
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
    record->test_hit_rate =
        scores_all ? metrics->hit_rate : mlpc_hit_rate(sought_calls(&metrics->tally, table));
    return MLPC_OK;
}
