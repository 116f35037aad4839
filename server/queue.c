#include "server/queue.h"

#include <microhttpd.h>
#include <time.h>

/* Neither a signal nor a client's leaving can wake a condition, so waits end this often. */
enum { MOMENT_NANOSECONDS = 100000000, SECOND_NANOSECONDS = 1000000000 };

static void wait_a_moment(mlpc_queue *queue, pthread_cond_t *condition) {
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += MOMENT_NANOSECONDS;
    end.tv_sec += end.tv_nsec / SECOND_NANOSECONDS;
    end.tv_nsec %= SECOND_NANOSECONDS;
    pthread_cond_timedwait(condition, &queue->lock, &end);
}

static mlpc_job **link_to(mlpc_queue *queue, const mlpc_job *job) {
    mlpc_job **link = &queue->first;
    while (*link != job) {
        link = &(*link)->next;
    }
    return link;
}

static void turn_away(mlpc_job *job) {
    mlpc_refusal *refusal = &job->outcome.refusal;
    refusal->http_status = MHD_HTTP_SERVICE_UNAVAILABLE;
    mlpc_error_set(&refusal->error, MLPC_ERROR_IO, "the server is shutting down");
    job->state = MLPC_JOB_DONE;
    pthread_cond_signal(&job->changed);
}

bool mlpc_queue_reserve(mlpc_queue *queue, mlpc_job *job) {
    *job = (mlpc_job){.changed = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&queue->lock);
    const bool has_room = queue->places < queue->limit + queue->batch;
    queue->places += has_room;
    pthread_mutex_unlock(&queue->lock);
    return has_room;
}

void mlpc_queue_submit(mlpc_queue *queue, mlpc_job *job) {
    pthread_mutex_lock(&queue->lock);
    if (queue->is_closed) {
        turn_away(job);
    } else {
        job->state = MLPC_JOB_WAITING;
        *link_to(queue, NULL) = job;
        pthread_cond_signal(&queue->filled);
    }
    pthread_mutex_unlock(&queue->lock);
}

void mlpc_queue_withdraw(mlpc_queue *queue, mlpc_job *job) {
    atomic_store(&job->is_abandoned, true);
    pthread_mutex_lock(&queue->lock);
    if (job->state == MLPC_JOB_WAITING) {
        *link_to(queue, job) = job->next;
    }
    while (job->state == MLPC_JOB_TAKEN || job->state == MLPC_JOB_WRITING) {
        pthread_cond_wait(&job->changed, &queue->lock);
    }
    queue->places--;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_destroy(&job->changed);
    mlpc_buffer_free(&job->events);
}

size_t mlpc_queue_length(mlpc_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    const size_t length = queue->places;
    pthread_mutex_unlock(&queue->lock);
    return length;
}

mlpc_job_state mlpc_queue_fetch(mlpc_queue *queue, mlpc_job *job, mlpc_job_state known,
                                mlpc_buffer *events) {
    pthread_mutex_lock(&queue->lock);
    if (job->state <= known && job->events.size == 0) {
        wait_a_moment(queue, &job->changed);
    }
    mlpc_buffer_append(events, job->events.data, job->events.size);
    events->failed |= job->events.failed;
    mlpc_buffer_truncate(&job->events, 0);
    const mlpc_job_state state = job->state;
    pthread_mutex_unlock(&queue->lock);
    return state;
}

mlpc_job *mlpc_queue_take(mlpc_queue *queue, bool waits) {
    pthread_mutex_lock(&queue->lock);
    if (queue->first == NULL && waits) {
        wait_a_moment(queue, &queue->filled);
    }
    mlpc_job *job = queue->first;
    if (job != NULL) {
        queue->first = job->next;
        job->state = MLPC_JOB_TAKEN;
    }
    pthread_mutex_unlock(&queue->lock);
    return job;
}

/* A thread that wakes takes a processor from the model, so only a stream is told of each token. */
void mlpc_queue_publish(mlpc_queue *queue, mlpc_job *job, mlpc_job_state state, mlpc_text events) {
    pthread_mutex_lock(&queue->lock);
    mlpc_buffer_append(&job->events, events.bytes, events.size);
    job->state = state;
    if (job->request.streams || state == MLPC_JOB_DONE) {
        pthread_cond_signal(&job->changed);
    }
    pthread_mutex_unlock(&queue->lock);
}

void mlpc_queue_close(mlpc_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    for (; queue->first != NULL; queue->first = queue->first->next) {
        turn_away(queue->first);
    }
    pthread_mutex_unlock(&queue->lock);
}
