/* A study of one split's documents, with what it takes to run a table on them. */
#ifndef MLPC_VERIFY_JURY_H
#define MLPC_VERIFY_JURY_H

#include "runtime/attach.h"
#include "verify/study.h"

typedef struct mlpc_jury {
    mlpc_passages passages;
    bool scores_all; /* since they are running text, or have no answers */
    size_t positions;
    mlpc_study *study;
    mlpc_generation variant; /* the model and a session, without a hook */
} mlpc_jury;

/* Whether quality is taken over all positions, since there are no answers to speak of. */
bool mlpc_scores_all(const mlpc_origin *origin, const mlpc_corpus *corpus);

/* Runs the original on the passages, which it borrows. */
mlpc_status mlpc_jury_create(mlpc_pool *pool, const mlpc_model *model, mlpc_passages passages,
                             bool scores_all, const mlpc_progress *progress, mlpc_jury *jury,
                             mlpc_error *error);

/* Takes about these many scored positions of the split, and runs the original on them. */
mlpc_status mlpc_jury_open(mlpc_pool *pool, const mlpc_model *model, const mlpc_origin *origin,
                           const mlpc_corpus *corpus, mlpc_split split, size_t positions,
                           const mlpc_progress *progress, mlpc_jury *jury, mlpc_error *error);

/* A jury of other documents, which scores as `jury` does and borrows its session. */
mlpc_status mlpc_jury_open_like(mlpc_pool *pool, const mlpc_jury *jury, mlpc_passages passages,
                                mlpc_jury *other, mlpc_error *error);

typedef struct mlpc_verdict {
    mlpc_comparison comparison;
    mlpc_tally tally;
    double hit_rate; /* at the scored positions */
} mlpc_verdict;

/* Runs the cached model on the first `count` documents. `auditor` may be NULL. */
mlpc_status mlpc_jury_judge(const mlpc_jury *jury, const mlpc_table *table,
                            const mlpc_auditor *auditor, size_t count, mlpc_verdict *verdict,
                            mlpc_error *error);

/* The same on some of them. */
mlpc_status mlpc_jury_judge_part(const mlpc_jury *jury, const mlpc_table *table,
                                 const mlpc_auditor *auditor, mlpc_study_part part,
                                 mlpc_verdict *verdict, mlpc_error *error);

#endif
