/* The saved model against its teacher, both in the engine: tasks, recall, and the cost of a
 * context.
 */
#ifndef MLPC_REPORT_DISTILL_TRIALS_H
#define MLPC_REPORT_DISTILL_TRIALS_H

#include "distill/distill.h"
#include "report/eval/task_set.h"

enum { MLPC_MOST_DISTANCES = 5, MLPC_MOST_CONTEXTS = 4 };

/* Each pair is the teacher's figure, and then the student's. */
typedef struct mlpc_trial_point {
    size_t tokens;
    double recall[2];  /* of codes that lie this far back */
    double seconds[2]; /* for a token, after a context this long */
    size_t bytes[2];   /* of its state */
} mlpc_trial_point;

typedef struct mlpc_trials {
    mlpc_task_set task_set; /* the caller's */
    mlpc_trial_point distances[MLPC_MOST_DISTANCES];
    size_t distance_count; /* 0 for a model with no tokenizer that we read */
    mlpc_trial_point contexts[MLPC_MOST_CONTEXTS];
    size_t context_count;
} mlpc_trials;

/* About as many as the two models will read. */
size_t mlpc_trials_tokens(const mlpc_distillation *job, const mlpc_task_set *task_set);

mlpc_status mlpc_trials_run(const mlpc_distillation *done, const char *folder, mlpc_trials *trials,
                            mlpc_error *error);

/* Writes report.json and report.html into `folder`, and fills `report`. `trials` is NULL if there
 * were none. */
mlpc_status mlpc_distill_report(const mlpc_distillation *done, const mlpc_trials *trials,
                                const char *folder, mlpc_report report, mlpc_error *error);

#endif
