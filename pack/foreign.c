/* The tune documents say nothing of other traffic. It mostly hits in the early layers, where a low
 * sensitivity gives a high τ, and it has more partial hits than home traffic does. So a second
 * evaluation set, of foreign questions, limits both. */
#include <math.h>

#include "pack/search_state.h"
#include "verify/out_of_domain.h"

/* τ shrinks by this power of the foreign KL's excess, which is first raised by the margin. */
static const double FOREIGN_POWER = 0.75;
static const double FOREIGN_MARGIN = 1.15;
/* One bad hit can be most of the foreign KL, and any small change may take it away. So the first
 * cut is for an excess of at most this, and each later one for at most the square of the last. */
static const double FIRST_EXCESS = 2.5;
/* A layer that would shrink by less than this share of that power gets no cap, so that a higher
 * price can spend there what the others save. */
static const double LEAST_POWER = 0.5;

/* Zeros for a Vision part, since the questions have no images. */
static mlpc_counts counts_of(const mlpc_search_state *work, size_t index) {
    const mlpc_layer_part slot = work->builder->slots[index];
    return slot.part == MLPC_OTHER ? mlpc_tally_of_layer(&work->metrics->tally, slot.layer)
                                   : (mlpc_counts){0};
}

/* The foreign KL without partial hits, which it takes out of the table. It is measured, since on
 * foreign text they can cost many times what their errors suggest. */
static mlpc_status judge_hits_alone(mlpc_search_state *work, mlpc_table *table, mlpc_error *error) {
    bool had_any = false;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (mlpc_table_anchored_at(table, layer) != NULL) {
            table->layers[layer]->parts[MLPC_OTHER].content.record.partial_price = 0;
            had_any = true;
        }
    }
    return had_any ? mlpc_search_judge(work, &work->out_of_domain, table, &mlpc_audit_all, error)
                   : MLPC_OK;
}

/* Each kind of hit may have half of the limit, and what the other leaves. */
static double excess_of(const mlpc_search_state *work, double own_kl) {
    const double limit = work->max_foreign_kl;
    return own_kl / fmax(limit - (work->foreign_kl - own_kl), limit / 2);
}

/* Lowers most the τ of the layers whose foreign hits cost most for each hit at home that they would
 * lose. A hit rate h falls by about h (1 - h) as τ shrinks by a factor of e. */
static void lower_caps(mlpc_search_state *work, const mlpc_recipe *recipe,
                       const mlpc_packed *packed, double excess) {
    const mlpc_table_builder *builder = work->builder;
    double ratios[MLPC_COUNT(recipe->taus)] = {0};
    double costs = 0;
    double weighted = 0;
    for (size_t index = 0; index < builder->count; index++) {
        const mlpc_layer_part slot = builder->slots[index];
        const mlpc_part_record *record = &packed->contents[slot.layer].parts[slot.part].record;
        const double home = mlpc_ratio(record->tune_hits + 1, record->tune_rows + 2);
        const double cost = work->sensitivities[index] * counts_of(work, index).errors;
        ratios[index] = cost / (home * (1 - home));
        costs += cost;
        weighted += cost * ratios[index];
    }
    const double factor = pow(excess, FOREIGN_POWER);
    for (size_t index = 0; index < builder->count; index++) {
        const double power =
            ratios[index] > 0 ? fmin(sqrt(ratios[index] * costs / weighted), 1.5) : 0;
        if (power >= LEAST_POWER) {
            work->caps.taus[index] = recipe->taus[index] / pow(factor, power);
        }
    }
}

/* It lowers for an excess of at most *most_excess, and not at all if that is 1. */
static mlpc_status try_abroad(mlpc_pool *pool, mlpc_search_state *work, const mlpc_attempt *choice,
                              double *most_excess, bool *is_safe, mlpc_error *error) {
    const mlpc_recipe recipe = mlpc_search_recipe(work, choice);
    mlpc_packed packed;
    MLPC_TRY(mlpc_table_builder_pack(pool, work->builder, &recipe, &packed, error));
    MLPC_TRY(mlpc_search_judge(work, &work->out_of_domain, packed.table, &mlpc_audit_all, error));
    work->foreign_kl = work->metrics->comparison.kl;
    mlpc_progress_note(work->progress, "search: on foreign questions, %s hits at a KL of %.2g",
                       mlpc_percent(work->metrics->hit_rate).text, work->foreign_kl);
    *is_safe = !(work->foreign_kl > work->max_foreign_kl);
    if (*is_safe || *most_excess == 1) {
        return MLPC_OK;
    }
    MLPC_TRY(judge_hits_alone(work, packed.table, error));
    const double partial_kl = fmax(work->foreign_kl - work->metrics->comparison.kl, 0);
    const double partial_excess = excess_of(work, partial_kl);
    const double excess = excess_of(work, work->foreign_kl - partial_kl);
    /* Only the worse kind is lowered, and then both are measured again: a few bad hits also make
     * the partial hits after them look dear. */
    const double step = fmin(fmax(partial_excess, excess) * FOREIGN_MARGIN, *most_excess);
    if (partial_excess > excess) {
        work->partial_share /= step;
    } else {
        lower_caps(work, &recipe, &packed, step);
    }
    *most_excess = fmin(step * step, MLPC_BLIND_STEP);
    return MLPC_OK;
}

mlpc_status mlpc_search_guard(mlpc_search_state *work, const mlpc_attempt *choice,
                              bool *has_lowered, mlpc_error *error) {
    bool is_safe = work->out_of_domain.positions == 0 || choice->price == 0;
    double most_excess = FIRST_EXCESS;
    *has_lowered = false;
    for (size_t round = 0; round <= MLPC_SEARCH_ROUNDS && !is_safe; round++) {
        mlpc_pool pool = {0};
        most_excess = round < MLPC_SEARCH_ROUNDS ? most_excess : 1;
        const mlpc_status status = try_abroad(&pool, work, choice, &most_excess, &is_safe, error);
        mlpc_pool_clear(&pool);
        MLPC_TRY(status);
        *has_lowered |= !is_safe;
    }
    return MLPC_OK;
}

mlpc_status mlpc_search_ask_out_of_domain(mlpc_pool *pool, mlpc_search_state *work,
                                          const mlpc_model *model, mlpc_error *error) {
    mlpc_passages out_of_domain;
    MLPC_TRY(mlpc_out_of_domain_ask(pool, model, &work->builder->fit->origin,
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
