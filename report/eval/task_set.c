#include "report/eval/task_set.h"

mlpc_status mlpc_task_set_read(mlpc_pool *pool, mlpc_names files, size_t limit, uint64_t seed,
                               const char *encoding, mlpc_task_set *task_set, mlpc_error *error) {
    *task_set = (mlpc_task_set){MLPC_NEW(pool, mlpc_task, files.count),
                                MLPC_NEW(pool, mlpc_scores, files.count), files.count};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < files.count; index++) {
        task_set->scores[index].path = files.items[index];
        MLPC_TRY(
            mlpc_task_read(pool, files.items[index], encoding, &task_set->tasks[index], error));
        mlpc_task_draw(&task_set->tasks[index], limit, seed);
    }
    return MLPC_OK;
}

mlpc_status mlpc_task_set_run(const mlpc_task_set *task_set, mlpc_examiner *ask, void *context,
                              const mlpc_progress *progress, mlpc_error *error) {
    size_t total = 0;
    for (size_t index = 0; index < task_set->count; index++) {
        total += task_set->tasks[index].count;
    }
    for (size_t index = 0, done = 0; index < task_set->count; index++) {
        const mlpc_task *task = &task_set->tasks[index];
        for (size_t number = 0; number < task->count; number++) {
            MLPC_SCOPED_POOL scratch = {0};
            MLPC_TRY(
                ask(&scratch, context, &task->questions[number], &task_set->scores[index], error));
            mlpc_progress_update(progress, "tasks", "questions", ++done, total);
        }
    }
    return MLPC_OK;
}
