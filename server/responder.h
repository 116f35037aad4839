/* The model's side of the server: it takes jobs from the queue, and steps the engine. */
#ifndef MLPC_SERVER_RESPONDER_H
#define MLPC_SERVER_RESPONDER_H

#include "prompts/encoder.h"
#include "server/metrics.h"

typedef struct mlpc_responder {
    mlpc_workload_options options; /* the flags */
    mlpc_cache_setup setup;
    size_t prefix_memory;
    size_t chunk_rows;
    const char *log; /* may be NULL */
    mlpc_queue *queue;
    mlpc_metrics *metrics;

    const mlpc_progress *progress;
    mlpc_prompt_settings settings;
    mlpc_encoder encoder;
    mlpc_generation generation;
    mlpc_engine engine;
    struct mlpc_answer *held; /* is encoded, and waits for another's memory; or NULL */
    bool is_short_of_memory;  /* until an answer ends */
    bool log_has_failed;
} mlpc_responder;

/* Opens the cache and loads the model, in the command's pool. The responder stays in place. */
mlpc_status mlpc_responder_open(mlpc_command *command, mlpc_responder *self, mlpc_error *error);

/* What a request that says nothing gets. It is asked before the first job. */
mlpc_chat_request mlpc_responder_defaults(const mlpc_responder *self);

/* Starts the jobs that there is room for, and advances all by a step; with none, it waits a moment
 * for one. It fails only if no later job could succeed, and has then left none begun. */
mlpc_status mlpc_responder_step(mlpc_responder *self, mlpc_error *error);

static inline bool mlpc_responder_is_idle(const mlpc_responder *self) {
    return self->engine.slot_count == 0 && self->held == NULL;
}

#endif
