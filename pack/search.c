/* A hit of error e in a layer of sensitivity s adds about s × e to the KL. The most hits within a
 * KL are therefore those whose s × e is below one price, and each layer's τ is that price over its
 * sensitivity. The price is found on the tune documents, with all layers on. A layer's Vision part
 * counts as a layer of its own, whose hits are worth less, and so may cost less.
 *
 * Those documents say nothing of other traffic, which mostly hits in the early layers, where a low
 * sensitivity gives a high τ. So a second jury of foreign questions sets caps on τ. */
#include "pack/search.h"

#include <math.h>

#include "base/size.h"
#include "verify/jury.h"
#include "verify/strangers.h"

enum {
    LEAST_POSITIONS = 200,
    LEAST_DOCUMENTS = 3,
    JURY_POSITIONS = 12000,
    PROBE_POSITIONS = 1200,
    PROBE_ROWS = 4 * PROBE_POSITIONS, /* with the prompts, which images make long */
    LEAST_PROBE_HITS = 20,
    MAX_ROUNDS = 10,
};

/* Large, so that one layer's KL stands clear of the engine's rounding. */
static const double PROBE_TAU = 0.01;
/* Each layer adds about this share of the price to the KL. */
static const double USUAL_KL_PER_PRICE = 0.15;
/* A KL within this share of the target ends the search; it would buy under half a point of hits. */
static const double CLOSE_ENOUGH = 0.96;
/* One odd document can give a large standard error, but it has then raised the KL as much. */
static const double LARGEST_MARGIN = 0.05;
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
    const mlpc_workshop *workshop;
    const mlpc_progress *progress;
    mlpc_jury jury;
    mlpc_jury strangers; /* may have no documents */
    double foreign_kl;
    mlpc_recipe caps;
    double *sensitivities; /* for each slot */
    double max_kl;
    double max_foreign_kl;
    double nearest_kl;
    mlpc_verdict *verdict;
} search;

/* A recipe, and how it did. */
typedef struct attempt {
    double price;
    bool skips_prompt;
    double kl;
    double bound; /* with a margin, since the tables were tuned on these documents */
    double hit_rate;
    double prompt_hits; /* for each of the others */
} attempt;

/* The KL for a unit of mean error, with the slot alone. NaN if it hardly hits. */
static mlpc_status probe_slot(const search *work, const mlpc_packed *packed, size_t index,
                              mlpc_error *error) {
    const mlpc_jury *jury = &work->jury;
    const mlpc_slot slot = work->workshop->slots[index];
    const mlpc_open_part *part = mlpc_table_part_at(packed->table, slot.layer, slot.part);
    work->sensitivities[index] = NAN;
    if (part == NULL) {
        return MLPC_OK;
    }
    mlpc_open_layer layer = {0};
    layer.parts[slot.part] = *part;
    mlpc_table alone = *packed->table;
    memset(alone.layers, 0, sizeof alone.layers);
    alone.layers[slot.layer] = &layer;
    const size_t count =
        mlpc_min(mlpc_passages_first(jury->passages, jury->scores_all, PROBE_POSITIONS).count,
                 mlpc_passages_first(jury->passages, true, PROBE_ROWS).count);
    MLPC_TRY(mlpc_jury_judge(jury, &alone, &mlpc_audit_all, count, work->verdict, error));
    const mlpc_counts counts = mlpc_tally_total(&work->verdict->tally);
    const mlpc_comparison *comparison = &work->verdict->comparison;
    const double sensitivity = comparison->kl * (double)comparison->positions / counts.errors;
    work->sensitivities[index] =
        counts.audited >= LEAST_PROBE_HITS && isnormal(sensitivity) ? sensitivity : NAN;
    return MLPC_OK;
}

/* A layer that could not be measured counts as the most sensitive of the others. */
static mlpc_status measure_sensitivities(mlpc_pool *pool, const search *work, mlpc_error *error) {
    const mlpc_workshop *workshop = work->workshop;
    mlpc_recipe recipe = mlpc_recipe_of(&workshop->packer, PROBE_TAU);
    recipe.violation_target = 1;
    recipe.skips_prompt = !work->jury.scores_all;
    mlpc_packed packed;
    MLPC_TRY(mlpc_workshop_pack(pool, workshop, &recipe, &packed, error));
    double highest = NAN;
    for (size_t index = 0; index < workshop->count; index++) {
        MLPC_TRY(probe_slot(work, &packed, index, error));
        highest = fmax(highest, work->sensitivities[index]);
        mlpc_progress_update(work->progress, "sensitivity", "routers", index + 1, workshop->count);
    }
    for (size_t index = 0; index < workshop->count; index++) {
        double *sensitivity = &work->sensitivities[index];
        *sensitivity = isnan(*sensitivity) ? (isnan(highest) ? 1 : highest) : *sensitivity;
    }
    return MLPC_OK;
}

/* The price at which the slot's τ would be 1. */
static double price_of_error(const search *work, size_t index) {
    const bool is_cheap =
        work->workshop->slots[index].part == MLPC_VISION && !work->jury.scores_all;
    return work->sensitivities[index] / (is_cheap ? PROMPT_HIT_WORTH : 1);
}

static mlpc_recipe recipe_at(const search *work, const attempt *choice) {
    mlpc_recipe recipe = work->caps;
    recipe.skips_prompt = choice->skips_prompt;
    for (size_t index = 0; index < work->workshop->count; index++) {
        recipe.taus[index] = fmin(recipe.taus[index], choice->price / price_of_error(work, index));
    }
    return recipe;
}

/* From here on every τ is at its cap. */
static double highest_price(const search *work) {
    double price = 0;
    for (size_t index = 0; index < work->workshop->count; index++) {
        price = fmax(price, work->caps.taus[index] * price_of_error(work, index));
    }
    return price;
}

static mlpc_status judge_in(mlpc_pool *pool, const search *work, const mlpc_jury *jury,
                            const attempt *choice, mlpc_error *error) {
    const mlpc_recipe recipe = recipe_at(work, choice);
    mlpc_packed packed;
    MLPC_TRY(mlpc_workshop_pack(pool, work->workshop, &recipe, &packed, error));
    return mlpc_jury_judge(jury, packed.table, NULL, jury->passages.count, work->verdict, error);
}

/* Fills in how the choice did. */
static mlpc_status judge(const search *work, const mlpc_jury *jury, attempt *choice,
                         mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = judge_in(&pool, work, jury, choice, error);
    mlpc_pool_clear(&pool);
    MLPC_TRY(status);
    const mlpc_verdict *verdict = work->verdict;
    const mlpc_tally *tally = &verdict->tally;
    mlpc_counts sought = mlpc_tally_of_kind(tally, MLPC_KIND_GENERATED);
    if (mlpc_fit_part_count(&work->workshop->fit->outline) > MLPC_VISION) {
        const mlpc_counts images = mlpc_tally_of_kind(tally, MLPC_KIND_IMAGE);
        sought.calls += (size_t)ceil(PROMPT_HIT_WORTH * (double)images.calls);
        sought.hits += (size_t)ceil(PROMPT_HIT_WORTH * (double)images.hits);
    }
    choice->kl = verdict->comparison.kl;
    choice->bound =
        choice->kl + fmin(verdict->comparison.kl_standard_error, LARGEST_MARGIN * choice->kl);
    choice->hit_rate = jury->scores_all ? verdict->hit_rate : mlpc_hit_rate(sought);
    choice->prompt_hits = mlpc_ratio(mlpc_tally_of_kind(tally, MLPC_KIND_PROMPT).hits, sought.hits);
    return MLPC_OK;
}

static mlpc_status try_out(search *work, attempt *choice, mlpc_error *error) {
    MLPC_TRY(judge(work, &work->jury, choice, error));
    if (choice->hit_rate > 0) {
        work->nearest_kl = fmin(work->nearest_kl, choice->bound);
    }
    mlpc_progress_note(work->progress, "search: %s hits at a KL of %.2g%s",
                       mlpc_percent(choice->hit_rate).text, choice->kl,
                       choice->skips_prompt ? "" : ", with the prompt cached");
    return MLPC_OK;
}

/* The KL is close to a power of the price. `good` met the target and `bad` did not; one that has
 * not been found has a price of 0. */
static double next_price(const search *work, const attempt *good, const attempt *bad) {
    const double aim = work->max_kl * (1 + CLOSE_ENOUGH) / 2;
    if (good->price > 0 && bad->price > 0) {
        const double share =
            good->bound > 0 ? log(aim / good->bound) / log(bad->bound / good->bound) : 0.5;
        return good->price * pow(bad->price / good->price, fmin(fmax(share, 0.1), 0.9));
    }
    const attempt *known = good->price > 0 ? good : bad;
    const double step = known->hit_rate > 0 ? fmin(aim / known->bound, LARGEST_STEP) : BLIND_STEP;
    return fmin(known->price * step, highest_price(work));
}

/* `choice` is the first to try. It comes back as the best, with a price of 0 if none would do. */
static mlpc_status find_price(search *work, attempt *choice, mlpc_error *error) {
    attempt good = {.skips_prompt = choice->skips_prompt};
    attempt bad = {0};
    for (size_t round = 0; round < MAX_ROUNDS; round++) {
        MLPC_TRY(try_out(work, choice, error));
        *(choice->bound <= work->max_kl ? &good : &bad) = *choice;
        if (good.bound >= CLOSE_ENOUGH * work->max_kl || good.price >= highest_price(work) ||
            good.hit_rate >= ENOUGH_HITS ||
            (bad.price > 0 && good.price >= CLOSE_ENOUGH * bad.price)) {
            break;
        }
        choice->price = next_price(work, &good, &bad);
    }
    *choice = good;
    return MLPC_OK;
}

/* Lowers most the τ of the layers whose foreign hits cost most for each hit at home that they would
 * lose. A hit rate h falls by about h (1 - h) as τ shrinks by a factor of e. */
static void lower_caps(search *work, const mlpc_recipe *recipe, const mlpc_packed *packed,
                       double excess) {
    const mlpc_workshop *workshop = work->workshop;
    double ratios[MLPC_COUNT(recipe->taus)] = {0};
    double costs = 0;
    double weighted = 0;
    for (size_t index = 0; index < workshop->count; index++) {
        const mlpc_slot slot = workshop->slots[index];
        const mlpc_part_record *record = &packed->contents[slot.layer].parts[slot.part].record;
        const double home = mlpc_ratio(record->tune_hits + 1, record->tune_rows + 2);
        const double errors = slot.part == MLPC_OTHER
                                  ? mlpc_tally_of_layer(&work->verdict->tally, slot.layer).errors
                                  : 0;
        const double cost = work->sensitivities[index] * errors;
        ratios[index] = cost / (home * (1 - home));
        costs += cost;
        weighted += cost * ratios[index];
    }
    for (size_t index = 0; index < workshop->count; index++) {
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
    MLPC_TRY(mlpc_workshop_pack(pool, work->workshop, &recipe, &packed, error));
    MLPC_TRY(mlpc_jury_judge(&work->strangers, packed.table, &mlpc_audit_all,
                             work->strangers.passages.count, work->verdict, error));
    work->foreign_kl = work->verdict->comparison.kl;
    mlpc_progress_note(work->progress, "search: on foreign questions, %s hits at a KL of %.2g",
                       mlpc_percent(work->verdict->hit_rate).text, work->foreign_kl);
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
    bool is_safe = work->strangers.positions == 0 || choice->price == 0;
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
    const double first_price = choice->price;
    bool has_lowered;
    MLPC_TRY(guard(work, choice, &has_lowered, error));
    MLPC_TRY(find_price(work, choice, error));
    if (choice->price == first_price) {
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
    MLPC_TRY(try_out(work, &both, error));
    const double excess = fmax(both.bound / work->max_kl, 1);
    if (worth_of(&both) * (1 - HITS_PER_LOG_KL * log(excess)) <= worth_of(best)) {
        return MLPC_OK;
    }
    search other = *work;
    both.price /= excess;
    MLPC_TRY(find_safe_price(&other, &both, error));
    const bool is_less_safe = other.foreign_kl > fmax(work->foreign_kl, work->max_foreign_kl);
    if (worth_of(&both) > worth_of(best) && !is_less_safe) {
        *work = other;
        *best = both;
    }
    return MLPC_OK;
}

static mlpc_status choose(search *work, attempt *best, mlpc_error *error) {
    mlpc_pool probes = {0};
    const mlpc_status status = measure_sensitivities(&probes, work, error);
    mlpc_pool_clear(&probes);
    MLPC_TRY(status);
    const double usual = work->max_kl / (USUAL_KL_PER_PRICE * (double)work->workshop->count);
    *best = (attempt){.price = fmin(usual, highest_price(work)),
                      .skips_prompt = !work->jury.scores_all};
    MLPC_TRY(find_safe_price(work, best, error));
    return best->skips_prompt && best->hit_rate > 0 ? consider_prompt(work, best, error) : MLPC_OK;
}

mlpc_status mlpc_search(mlpc_pool *pool, const mlpc_workshop *workshop, const mlpc_model *model,
                        double max_kl, double max_foreign_kl, const mlpc_progress *progress,
                        mlpc_recipe *recipe, mlpc_search_result *result, mlpc_error *error) {
    const mlpc_fit *fit = workshop->fit;
    mlpc_search_record *record = &result->record;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        record->sensitivities[layer][MLPC_OTHER] = record->sensitivities[layer][MLPC_VISION] = NAN;
    }
    recipe->mlp_bytes = model->mlp_bytes;
    recipe->prices_error = true;
    search work = {.workshop = workshop,
                   .progress = progress,
                   .caps = *recipe,
                   .sensitivities = MLPC_NEW(pool, double, workshop->count),
                   .max_kl = max_kl,
                   .max_foreign_kl = max_foreign_kl,
                   .nearest_kl = NAN,
                   .foreign_kl = NAN,
                   .verdict = MLPC_NEW(pool, mlpc_verdict, 1)};
    MLPC_TRY(mlpc_jury_open(pool, model, &fit->origin, &fit->corpus, MLPC_SPLIT_TUNE,
                            JURY_POSITIONS, progress, &work.jury, error));
    MLPC_FAIL_IF(
        work.jury.positions < LEAST_POSITIONS || work.jury.passages.count < LEAST_DOCUMENTS, error,
        MLPC_ERROR_INPUT,
        "%s: too little data for --max-kl: have %zu positions in %zu tune documents, need %d "
        "in %d; collect more with -f or --limit, or give --tau instead",
        fit->folder, work.jury.positions, work.jury.passages.count, LEAST_POSITIONS,
        LEAST_DOCUMENTS);
    mlpc_passages strangers;
    MLPC_TRY(mlpc_strangers_ask(pool, model, &fit->origin.settings, &strangers, error));
    if (strangers.count > 0) {
        MLPC_TRY(mlpc_jury_open_like(pool, &work.jury, strangers, &work.strangers, error));
    } else {
        mlpc_progress_note(progress, "search: the model cannot be given text, so nothing limits "
                                     "the KL on foreign traffic but --tau");
    }
    attempt best;
    MLPC_TRY(choose(&work, &best, error));
    if (!(best.hit_rate > 0)) {
        /* No layer pays against an MLP of one byte. */
        work.caps.mlp_bytes = 1;
        work.foreign_kl = NAN;
        best = (attempt){.price = highest_price(&work), .skips_prompt = best.skips_prompt};
    }
    *recipe = recipe_at(&work, &best);
    for (size_t index = 0; index < workshop->count; index++) {
        const mlpc_slot slot = workshop->slots[index];
        record->sensitivities[slot.layer][slot.part] = work.sensitivities[index];
    }
    record->max_kl = max_kl;
    record->tune_kl = best.kl;
    record->foreign_kl = work.foreign_kl;
    result->nearest_kl = work.nearest_kl;

    mlpc_jury held_out;
    MLPC_TRY(mlpc_jury_open(pool, model, &fit->origin, &fit->corpus, MLPC_SPLIT_TEST,
                            JURY_POSITIONS / 2, progress, &held_out, error));
    MLPC_TRY(judge(&work, &held_out, &best, error));
    record->test_kl = best.kl;
    record->test_hit_rate = best.hit_rate;
    return MLPC_OK;
}
