/* The model's side of the server: it takes jobs from the queue, and steps the engine. */
#ifndef MLPC_SERVER_RESPONDER_H
#define MLPC_SERVER_RESPONDER_H

#include "server/answer.h"
#include "server/metrics.h"

typedef struct mlpc_responder {
    mlpc_serving_options options;
    const char *log; /* may be NULL */
    mlpc_queue *queue;
    mlpc_metrics *metrics;
    const mlpc_progress *progress;

    mlpc_instance *instance; /* the newest */
    mlpc_task *held;         /* has choices that are still to start; or NULL */
    bool is_short_of_memory; /* until an answer ends */
    bool log_has_failed;
} mlpc_responder;

/* Opens the cache and loads the model, until `pool` is cleared. The responder stays in place. */
mlpc_status mlpc_responder_open(mlpc_pool *pool, mlpc_responder *self, mlpc_error *error);

/* What a request that says nothing gets. */
mlpc_api_request mlpc_responder_defaults(const mlpc_responder *self);

/* Starts the jobs that there is room for, and advances all by a step; with none, it waits a moment
 * for one. It fails only if no later job could succeed, and has then left none begun. */
mlpc_status mlpc_responder_step(mlpc_responder *self, mlpc_error *error);

bool mlpc_responder_is_idle(const mlpc_responder *self);

#endif
