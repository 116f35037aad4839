/* The tasks that two models are compared on. */
#ifndef MLPC_CLI_EVAL_EXAM_H
#define MLPC_CLI_EVAL_EXAM_H

#include "cli/eval/marks.h"

typedef struct mlpc_exam {
    mlpc_task *tasks;
    mlpc_marks *marks; /* for each task */
    size_t count;
} mlpc_exam;

/* Draws `limit` questions of each file, or all if that is 0. */
mlpc_status mlpc_exam_read(mlpc_pool *pool, mlpc_names files, size_t limit, uint64_t seed,
                           const char *encoding, mlpc_exam *exam, mlpc_error *error);

/* Adds one question's marks. `scratch` lasts for that question. */
typedef mlpc_status mlpc_examiner(mlpc_pool *scratch, void *context, const mlpc_question *question,
                                  mlpc_marks *marks, mlpc_error *error);

mlpc_status mlpc_exam_hold(const mlpc_exam *exam, mlpc_examiner *ask, void *context,
                           const mlpc_progress *progress, mlpc_error *error);

#endif
