/* The model's side of the server: it answers one job at a time. */
#ifndef MLPC_CLI_SERVE_RESPONDER_H
#define MLPC_CLI_SERVE_RESPONDER_H

#include "cli/serve/metrics.h"
#include "model/encoder.h"

typedef struct mlpc_responder {
    mlpc_workload_options options; /* the flags */
    mlpc_answerer answerer;
    size_t prefix_memory;
    const char *log; /* may be NULL */
    mlpc_queue *queue;
    mlpc_metrics *metrics;

    const mlpc_progress *progress;
    mlpc_prompt_settings settings;
    mlpc_encoder encoder;
    mlpc_generation generation;
    bool log_has_failed;
} mlpc_responder;

/* Opens the cache and loads the model, in the command's pool. The responder stays in place. */
mlpc_status mlpc_responder_open(mlpc_command *command, mlpc_responder *self, mlpc_error *error);

/* What a request that says nothing gets. It is asked before the first job. */
mlpc_chat_request mlpc_responder_defaults(const mlpc_responder *self);

/* Leaves the job done. It fails only if no later job could succeed. */
mlpc_status mlpc_respond(mlpc_responder *self, mlpc_job *job, mlpc_error *error);

#endif
