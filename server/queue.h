/* Carries requests from their connections' threads to the model's, and the answers back. A job
 * belongs to its connection, which withdraws it before it frees it. */
#ifndef MLPC_SERVER_QUEUE_H
#define MLPC_SERVER_QUEUE_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/buffer.h"
#include "server/request.h"

/* An error as a client gets it. */
typedef struct mlpc_refusal {
    unsigned http_status; /* 0 for none */
    const char *code;     /* may be NULL */
    mlpc_error error;
} mlpc_refusal;

typedef struct mlpc_outcome {
    mlpc_refusal refusal;
    bool has_reloaded;
    size_t prompt_tokens;
    size_t reused_tokens;
    size_t answer_tokens;
    size_t reasoning_tokens; /* among those */
} mlpc_outcome;

typedef enum mlpc_job_state {
    MLPC_JOB_NEW,
    MLPC_JOB_WAITING,
    MLPC_JOB_TAKEN,
    MLPC_JOB_WRITING, /* its prompt was accepted */
    MLPC_JOB_DONE
} mlpc_job_state;

typedef struct mlpc_job {
    mlpc_api_request request;
    atomic_bool is_abandoned;
    mlpc_outcome outcome; /* the model's thread has it until the job is done */

    /* Under the queue's lock. */
    mlpc_job_state state;
    mlpc_buffer events; /* that the connection has not fetched */
    pthread_cond_t changed;
    struct mlpc_job *next;
} mlpc_job;

typedef struct mlpc_queue {
    size_t limit; /* on the requests besides those that are being answered */
    size_t batch; /* the most of those */
    size_t places;
    bool is_closed;
    mlpc_job *first;
    pthread_mutex_t lock;
    pthread_cond_t filled;
} mlpc_queue;

#define MLPC_QUEUE_INITIALIZER                                                                     \
    { .lock = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER }

/* A request holds a place once all of it has come, so that slow clients hold none.
 * False if none is free. A job that got one needs a withdraw, which waits until the model has let
 * go of it. */
bool mlpc_queue_reserve(mlpc_queue *queue, mlpc_job *job);
void mlpc_queue_submit(mlpc_queue *queue, mlpc_job *job);
void mlpc_queue_withdraw(mlpc_queue *queue, mlpc_job *job);
size_t mlpc_queue_length(mlpc_queue *queue);

/* Waits a moment unless there are new events or the job is past `known`, and moves them. */
mlpc_job_state mlpc_queue_fetch(mlpc_queue *queue, mlpc_job *job, mlpc_job_state known,
                                mlpc_buffer *events);

/* For the model's thread. `take` gives NULL if there is no job, with `waits` after a moment. */
mlpc_job *mlpc_queue_take(mlpc_queue *queue, bool waits);
void mlpc_queue_publish(mlpc_queue *queue, mlpc_job *job, mlpc_job_state state, mlpc_text events);
/* Refuses the jobs that wait, and all later ones. */
void mlpc_queue_close(mlpc_queue *queue);

#endif
