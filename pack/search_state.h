/* What the parts of the search share: pack/search.c finds the price, pack/trial.c runs the model on
 * a table, and pack/foreign.c keeps other traffic safe. */
#ifndef MLPC_PACK_SEARCH_STATE_H
#define MLPC_PACK_SEARCH_STATE_H

#include "pack/cost.h"
#include "pack/table_builder.h"
#include "verify/eval_set.h"

enum { MLPC_SEARCH_ROUNDS = 10 }; /* at most, of each loop */

/* The factor by which a price or a cap moves when nothing says how far. */
#define MLPC_BLIND_STEP 32.0
/* Prompts and their images are read in batches, where a hit saves arithmetic and no bytes. */
#define MLPC_PROMPT_HIT_WORTH 0.05

typedef struct mlpc_search_state {
    const mlpc_table_builder *builder;
    const mlpc_progress *progress;
    mlpc_eval_set eval_set;
    mlpc_eval_set out_of_domain; /* may have no documents */
    double foreign_kl;
    mlpc_recipe caps;
    double partial_share;  /* of their best price, that foreign traffic allows partial hits */
    double *sensitivities; /* for each slot */
    double max_kl;
    double max_foreign_kl;
    double nearest_kl;
    double multiple; /* as the latest trial found it */
    double head_cost;
    mlpc_search_budget budget; /* its total is what is left */
    mlpc_eval_metrics *metrics;
} mlpc_search_state;

/* A recipe, and how it did. */
typedef struct mlpc_attempt {
    double price;
    bool skips_prompt;
    double expected; /* the sum of s × e for a scored position */
    double kl;
    double bound; /* on new documents, since the tables were tuned on these */
    double hit_rate;
    double work_saved;
    double prompt_hits; /* for each of the others */
} mlpc_attempt;

static inline bool mlpc_attempt_pays(const mlpc_attempt *choice) {
    return choice->hit_rate > 0 || choice->work_saved > 0;
}

mlpc_recipe mlpc_search_recipe(const mlpc_search_state *work, const mlpc_attempt *choice);
/* From here on every τ, and every price of partial hits, is at its cap. */
double mlpc_search_highest_price(const mlpc_search_state *work);

/* The first sets `expected` without running the model. The second fills in how the choice did. */
mlpc_status mlpc_search_pack(mlpc_pool *pool, const mlpc_search_state *work, mlpc_attempt *choice,
                             mlpc_packed *packed, mlpc_error *error);
mlpc_status mlpc_search_try(mlpc_search_state *work, mlpc_attempt *choice, mlpc_error *error);

double mlpc_search_judging_cost(const mlpc_search_state *work, const mlpc_eval_set *eval_set,
                                bool skips_prompt);
/* Fills work->metrics, and takes that cost from the budget. */
mlpc_status mlpc_search_judge(mlpc_search_state *work, const mlpc_eval_set *eval_set,
                              const mlpc_table *table, const mlpc_auditor *auditor,
                              mlpc_error *error);

/* Those that speed decoding and, at their worth, an image's. */
mlpc_counts mlpc_sought_calls(const mlpc_tally *tally, const mlpc_table *table, bool scores_all);

/* Has the model answer the foreign questions. */
mlpc_status mlpc_search_ask_out_of_domain(mlpc_pool *pool, mlpc_search_state *work,
                                          const mlpc_model *model, mlpc_error *error);
/* Lowers the caps and the partial hits' share until the choice does little harm to those. */
mlpc_status mlpc_search_guard(mlpc_search_state *work, const mlpc_attempt *choice,
                              bool *has_lowered, mlpc_error *error);

#endif
