#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/size.h"

static size_t allowed_processors(void) {
    cpu_set_t allowed;
    /* The set is too small only on a machine with more than 1,024 processors. */
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0
               ? (size_t)CPU_COUNT(&allowed)
               : (size_t)sysconf(_SC_NPROCESSORS_ONLN);
}

int mlpc_thread_count(size_t requested) {
    if (requested > 0) {
        return (int)requested;
    }
    const char *variable = getenv("OMP_NUM_THREADS");
    const size_t usual = variable == NULL ? 0 : strtoul(variable, NULL, 10);
    /* A container may see every processor but get the time of only a few. */
    const size_t available = mlpc_min(allowed_processors(), mlpc_own_quota().processors);
    return (int)(usual > 0 ? mlpc_min(usual, available) : available);
}

typedef struct job_queue {
    mlpc_job job;
    void *context;
    atomic_size_t next;
    atomic_size_t end; /* falls to the lowest job that failed */
    pthread_mutex_t lock;
    mlpc_status status;
    mlpc_error *error;
} job_queue;

/* Jobs are taken one by one and in order, since they may differ widely in length. */
static void run_jobs(void *context, mlpc_indices range) {
    (void)range;
    job_queue *queue = context;
    for (size_t index = queue->next++; index < queue->end; index = queue->next++) {
        mlpc_pool scratch = {0};
        mlpc_error failure;
        const mlpc_status result = queue->job(queue->context, index, &scratch, &failure);
        mlpc_pool_clear(&scratch);
        if (result != MLPC_OK) {
            pthread_mutex_lock(&queue->lock);
            if (index < queue->end) {
                queue->end = index;
                queue->status = mlpc_fail(queue->error, result, "%s", failure.message);
            }
            pthread_mutex_unlock(&queue->lock);
        }
    }
}

mlpc_status mlpc_parallel(int threads, size_t count, mlpc_job job, void *context,
                          mlpc_error *error) {
    job_queue queue = {job, context, 0, count, PTHREAD_MUTEX_INITIALIZER, MLPC_OK, error};
    const mlpc_loop loop = {threads, mlpc_min(count, (size_t)threads), .is_long = true};
    mlpc_parallel_loop(loop, run_jobs, &queue);
    return queue.status;
}
