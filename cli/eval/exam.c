#include "cli/eval/exam.h"

mlpc_status mlpc_exam_read(mlpc_pool *pool, mlpc_names files, size_t limit, uint64_t seed,
                           const char *encoding, mlpc_exam *exam, mlpc_error *error) {
    *exam = (mlpc_exam){MLPC_NEW(pool, mlpc_task, files.count),
                        MLPC_NEW(pool, mlpc_marks, files.count), files.count};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < files.count; index++) {
        exam->marks[index].path = files.items[index];
        MLPC_TRY(mlpc_task_read(pool, files.items[index], encoding, &exam->tasks[index], error));
        mlpc_task_draw(&exam->tasks[index], limit, seed);
    }
    return MLPC_OK;
}

mlpc_status mlpc_exam_hold(const mlpc_exam *exam, mlpc_examiner *ask, void *context,
                           const mlpc_progress *progress, mlpc_error *error) {
    size_t total = 0;
    for (size_t index = 0; index < exam->count; index++) {
        total += exam->tasks[index].count;
    }
    for (size_t index = 0, done = 0; index < exam->count; index++) {
        const mlpc_task *task = &exam->tasks[index];
        for (size_t number = 0; number < task->count; number++) {
            mlpc_pool scratch = {0};
            const mlpc_status status =
                ask(&scratch, context, &task->questions[number], &exam->marks[index], error);
            mlpc_pool_clear(&scratch);
            MLPC_TRY(status);
            mlpc_progress_update(progress, "tasks", "questions", ++done, total);
        }
    }
    return MLPC_OK;
}
