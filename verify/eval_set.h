/* An evaluator of one split's documents, with what it takes to run a table on them. */
#ifndef MLPC_VERIFY_EVAL_SET_H
#define MLPC_VERIFY_EVAL_SET_H

#include "runtime/attach.h"
#include "verify/evaluator.h"

typedef struct mlpc_eval_set {
    mlpc_passages passages;
    bool scores_all; /* since they are running text, or have no answers */
    size_t positions;
    mlpc_evaluator *evaluator;
    mlpc_generation variant; /* the model and a session, without a hook */
} mlpc_eval_set;

/* Whether quality is taken over all positions, since there are no answers to speak of. */
bool mlpc_scores_all(const mlpc_origin *origin, const mlpc_corpus *corpus);

/* Runs the original on the passages, which it borrows. */
mlpc_status mlpc_eval_set_create(mlpc_pool *pool, const mlpc_model *model, mlpc_passages passages,
                                 bool scores_all, const mlpc_progress *progress,
                                 mlpc_eval_set *eval_set, mlpc_error *error);

/* Takes about these many scored positions of the split, and runs the original on them. */
mlpc_status mlpc_eval_set_open(mlpc_pool *pool, const mlpc_model *model, const mlpc_origin *origin,
                               const mlpc_corpus *corpus, mlpc_split split, size_t positions,
                               const mlpc_progress *progress, mlpc_eval_set *eval_set,
                               mlpc_error *error);

/* An evaluation set of other documents, which scores as `evaluation set` does and borrows its
 * session. */
mlpc_status mlpc_eval_set_open_like(mlpc_pool *pool, const mlpc_eval_set *eval_set,
                                    mlpc_passages passages, mlpc_eval_set *other,
                                    mlpc_error *error);

typedef struct mlpc_eval_metrics {
    mlpc_comparison comparison;
    mlpc_tally tally;
    double hit_rate; /* at the scored positions */
} mlpc_eval_metrics;

/* Runs the cached model on the first `count` documents. `auditor` may be NULL. */
mlpc_status mlpc_eval_set_measure(const mlpc_eval_set *eval_set, const mlpc_table *table,
                                  const mlpc_auditor *auditor, size_t count,
                                  mlpc_eval_metrics *metrics, mlpc_error *error);

/* The same on some of them. */
mlpc_status mlpc_eval_set_measure_part(const mlpc_eval_set *eval_set, const mlpc_table *table,
                                       const mlpc_auditor *auditor, mlpc_eval_part part,
                                       mlpc_eval_metrics *metrics, mlpc_error *error);

#endif
