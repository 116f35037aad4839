/* What pack's runs of the model cost, in rows through all of its layers. Counting rows in place of
 * seconds keeps a table the same on every machine. */
#ifndef MLPC_PACK_COST_H
#define MLPC_PACK_COST_H

#include "verify/evaluator.h"

/* Of some documents. */
typedef struct mlpc_row_counts {
    double documents;
    double prefix; /* that all share */
    double rows;   /* after it, of all together */
    double scored; /* those of them at which quality is taken */
    bool scores_all;
} mlpc_row_counts;

mlpc_row_counts mlpc_count_rows(mlpc_passages passages, bool scores_all);
mlpc_row_counts mlpc_count_corpus_rows(const mlpc_corpus *corpus, bool scores_all);

/* A row of logits, in rows through the layers. */
double mlpc_head_cost(const mlpc_model *model);

/* Of reading the documents once, and of comparing a table with what that gave. */
static inline double mlpc_reading_cost(mlpc_row_counts counts) {
    return counts.prefix + counts.rows;
}
double mlpc_judging_cost(mlpc_row_counts counts, double head, bool caches_prompt);

/* The search's share of what collecting the documents cost, and how it divides that. */
typedef struct mlpc_search_budget {
    double total;
    double trial; /* of one table on the tune documents */
    double sensitivities;
    double confirmation;
    size_t foreign_questions;
} mlpc_search_budget;

enum { MLPC_TRIAL_POSITIONS = 8000, MLPC_SENSITIVITY_POSITIONS = 600 }; /* at most */

mlpc_search_budget mlpc_search_budget_of(mlpc_row_counts corpus, double head);

/* The first few passages, as many as one trial may take. */
mlpc_passages mlpc_passages_within(mlpc_passages passages, bool scores_all, double head,
                                   double cost, size_t positions);

typedef struct mlpc_model_runs {
    bool searches;
    bool certifies;
    bool walks; /* for --alpha */
    size_t routers;
} mlpc_model_runs;

/* What they are expected to cost together, with calibration. */
double mlpc_expected_cost(mlpc_row_counts corpus, double head, mlpc_model_runs runs);

#endif
