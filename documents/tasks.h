/* Multiple-choice tasks, as JSON Lines or a JSON array. docs/formats/documents.md describes them.
 */
#ifndef MLPC_DOCUMENTS_TASKS_H
#define MLPC_DOCUMENTS_TASKS_H

#include "base/pool.h"
#include "base/progress.h"
#include "formats/image.h"

enum { MLPC_MAX_CHOICES = 64 };

typedef struct mlpc_choice {
    const char *context;
    const char *continuation;
} mlpc_choice;

typedef struct mlpc_question {
    mlpc_choice *choices;
    size_t choice_count;
    size_t answer;
    const mlpc_image_file *images;
    size_t image_count;
    size_t line;
} mlpc_question;

typedef struct mlpc_task {
    const char *path;
    mlpc_question *questions; /* at least one */
    size_t count;
} mlpc_task;

/* `pool` owns the result, which borrows `path`. */
mlpc_status mlpc_task_read(mlpc_pool *pool, const char *path, const char *encoding, mlpc_task *task,
                           mlpc_error *error);

/* Keeps `limit` of the questions, in their order; or all, for 0. */
void mlpc_task_draw(mlpc_task *task, size_t limit, uint64_t seed);

#endif
