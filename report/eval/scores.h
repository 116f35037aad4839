/* The two models' right and wrong answers, question by question, and what follows from them. */
#ifndef MLPC_REPORT_EVAL_SCORES_H
#define MLPC_REPORT_EVAL_SCORES_H

#include "command/command.h"
#include "documents/tasks.h"

/* acc takes the likeliest choice, and acc_norm the likeliest for each character of it. */
typedef enum mlpc_metric { MLPC_ACC, MLPC_ACC_NORM, MLPC_METRIC_COUNT } mlpc_metric;

typedef struct mlpc_scores {
    const char *path;
    size_t counts[MLPC_METRIC_COUNT][2]
                 [2]; /* by whether the original, and the cached model, is right */
} mlpc_scores;

void mlpc_scores_add(mlpc_scores *scores, const mlpc_question *question, const double *original,
                     const double *cached);

/* `other` names the second model. If it is NULL, only the original's marks are reported. */
void mlpc_scores_report(const mlpc_scores *tasks, size_t count, const char *other,
                        mlpc_report report);

#endif
