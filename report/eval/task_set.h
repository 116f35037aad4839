/* The tasks that two models are compared on. */
#ifndef MLPC_REPORT_EVAL_TASK_SET_H
#define MLPC_REPORT_EVAL_TASK_SET_H

#include "report/eval/scores.h"

typedef struct mlpc_task_set {
    mlpc_task *tasks;
    mlpc_scores *scores; /* for each task */
    size_t count;
} mlpc_task_set;

/* Draws `limit` questions of each file, or all if that is 0. */
mlpc_status mlpc_task_set_read(mlpc_pool *pool, mlpc_names files, size_t limit, uint64_t seed,
                               const char *encoding, mlpc_task_set *task_set, mlpc_error *error);

/* Adds one question's marks. `scratch` lasts for that question. */
typedef mlpc_status mlpc_examiner(mlpc_pool *scratch, void *context, const mlpc_question *question,
                                  mlpc_scores *scores, mlpc_error *error);

mlpc_status mlpc_task_set_run(const mlpc_task_set *task_set, mlpc_examiner *ask, void *context,
                              const mlpc_progress *progress, mlpc_error *error);

#endif
