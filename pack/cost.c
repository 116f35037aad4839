#include "pack/cost.h"

#include <math.h>

#include "base/size.h"
#include "pack/calibrate.h"
#include "pack/certificate.h"
#include "pack/certify.h"
#include "verify/out_of_domain.h"

/* Of collecting. Calibration and the certificate take most of the rest. */
static const double SEARCH_SHARE = 0.75;
/* Of the search. Two trials and the original's own reading then take half of it. */
static const double TRIAL_SHARE = 0.19;
static const double SENSITIVITY_SHARE = 0.12;
static const double CONFIRMATION_SHARE = 0.08;
static const double FOREIGN_SHARE = 0.24;

enum { LEAST_FOREIGN_QUESTIONS = 8, FOREIGN_PROMPT_TOKENS = 14, LEAST_TRIAL_POSITIONS = 400 };

mlpc_row_counts mlpc_count_rows(mlpc_passages passages, bool scores_all) {
    const size_t prefix = scores_all ? 0 : mlpc_passages_prefix(passages);
    mlpc_row_counts counts = {(double)passages.count, (double)prefix, 0,
                              (double)mlpc_passages_positions(passages, scores_all), scores_all};
    for (size_t index = 0; index < passages.count; index++) {
        counts.rows += (double)(passages.items[index].read - prefix);
    }
    return counts;
}

mlpc_row_counts mlpc_count_corpus_rows(const mlpc_corpus *corpus, bool scores_all) {
    mlpc_row_counts counts = {.scores_all = scores_all};
    size_t prefix = SIZE_MAX;
    for (size_t document = 0, offset = 0; document < corpus->count;
         offset += corpus->lengths[document++]) {
        const size_t length = corpus->lengths[document];
        size_t shared = 0;
        while (shared < mlpc_min(prefix, length) &&
               corpus->tokens[offset + shared] == corpus->tokens[shared]) {
            shared++;
        }
        prefix = length > 0 ? shared : prefix;
        counts.documents += length > 0;
    }
    for (size_t index = 0; index < corpus->token_count; index++) {
        counts.scored += scores_all || corpus->kinds[index] == MLPC_KIND_GENERATED;
    }
    counts.prefix = counts.documents > 1 ? (double)prefix : 0;
    counts.rows = (double)corpus->token_count - counts.documents * counts.prefix;
    return counts;
}

double mlpc_head_cost(const mlpc_model *model) {
    const size_t layer = 3 * model->mlp_width + 3 * model->width;
    return (double)model->vocabulary / (double)(model->layer_count * layer);
}

/* Both models' heads run at each scored position. */
double mlpc_judging_cost(mlpc_row_counts counts, double head, bool caches_prompt) {
    return counts.rows + (caches_prompt ? counts.documents * counts.prefix : 0) +
           2 * head * counts.scored;
}

/* It is answered, read again, and judged twice. */
static double foreign_question_cost(double head) {
    return 4 * (FOREIGN_PROMPT_TOKENS + MLPC_OUT_OF_DOMAIN_ANSWER_TOKENS) +
           5 * head * MLPC_OUT_OF_DOMAIN_ANSWER_TOKENS;
}

mlpc_search_budget mlpc_search_budget_of(mlpc_row_counts corpus, double head) {
    const double written = corpus.scores_all ? 0 : corpus.scored;
    const double total = SEARCH_SHARE * (mlpc_reading_cost(corpus) + head * written);
    const double questions = FOREIGN_SHARE * total / foreign_question_cost(head);
    return (mlpc_search_budget){
        total, TRIAL_SHARE * total, SENSITIVITY_SHARE * total, CONFIRMATION_SHARE * total,
        (size_t)fmin(fmax(questions, LEAST_FOREIGN_QUESTIONS), MLPC_OUT_OF_DOMAIN_QUESTIONS)};
}

mlpc_passages mlpc_passages_within(mlpc_passages passages, bool scores_all, double head,
                                   double cost, size_t positions) {
    enum { LEAST_DOCUMENTS = 3 };
    const double prefix = mlpc_count_rows(passages, scores_all).prefix;
    mlpc_passages first = {passages.items, 0};
    for (double scored = 0; first.count < passages.count; first.count++) {
        if (first.count >= LEAST_DOCUMENTS && scored >= LEAST_TRIAL_POSITIONS &&
            (cost <= 0 || scored >= (double)positions)) {
            break;
        }
        mlpc_row_counts next =
            mlpc_count_rows((mlpc_passages){first.items + first.count, 1}, scores_all);
        next.rows -= prefix;
        cost -= mlpc_judging_cost(next, head, false);
        scored += next.scored;
    }
    return first;
}

/* A large corpus has more budget than the search can use. */
static double expected_search_cost(mlpc_row_counts corpus, double head, size_t routers) {
    enum { USUAL_TRIALS = 5 };
    const mlpc_search_budget budget = mlpc_search_budget_of(corpus, head);
    const double per_position =
        mlpc_judging_cost(corpus, head, corpus.scores_all) / fmax(corpus.scored, 1);
    const double trial = fmin(budget.trial, MLPC_TRIAL_POSITIONS * per_position);
    const double cost =
        USUAL_TRIALS * trial +
        fmin(budget.sensitivities, (double)routers * MLPC_SENSITIVITY_POSITIONS * per_position) +
        2 * fmin(budget.confirmation, trial / 2) +
        (double)budget.foreign_questions * foreign_question_cost(head);
    return fmin(cost, budget.total);
}

double mlpc_expected_cost(mlpc_row_counts corpus, double head, mlpc_model_runs runs) {
    /* The MLP runs beside the lookups. */
    static const double AUDIT_COST = 1.15;
    const double per_document = corpus.rows / fmax(corpus.documents, 1);
    const double asked = runs.searches ? corpus.scored / fmax(corpus.documents, 1) : per_document;
    const double tune =
        fmin(mlpc_split_percent(MLPC_SPLIT_TUNE) * corpus.documents / 100,
             fmax(MLPC_CALIBRATION_POSITIONS / fmax(asked, 1), MLPC_CALIBRATION_DOCUMENTS));
    const double held_out =
        (mlpc_split_percent(MLPC_SPLIT_CERTIFY) + mlpc_split_percent(MLPC_SPLIT_TEST)) *
        corpus.documents / 100;
    /* After a search τ rises in place of a threshold falling, which needs no second pass. */
    const double audited =
        (runs.searches ? 1 : 2) * tune + (!runs.certifies ? 0
                                          : runs.walks    ? held_out * MLPC_SHIFT_STEPS / 2
                                                       : fmin(held_out, MLPC_CERTIFIED_DOCUMENTS));
    return AUDIT_COST * (audited * per_document + 2 * corpus.prefix) +
           (runs.searches ? expected_search_cost(corpus, head, runs.routers) : 0);
}
