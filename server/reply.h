/* Answers and errors in the shapes of OpenAI's API. Each function appends to `out`. */
#ifndef MLPC_SERVER_REPLY_H
#define MLPC_SERVER_REPLY_H

#include "server/queue.h"

/* Windows PowerShell reads a reply that names no charset as Latin-1. */
#define MLPC_JSON_TYPE "application/json; charset=utf-8"

/* What every part of one reply repeats. */
typedef struct mlpc_heading {
    uint64_t id;
    size_t created;
    const char *model;
} mlpc_heading;

void mlpc_reply_refusal(const mlpc_refusal *refusal, mlpc_buffer *out);
void mlpc_reply_models(const mlpc_heading *heading, bool as_list, mlpc_buffer *out);
void mlpc_reply_completion(const mlpc_heading *heading, mlpc_text text, const mlpc_outcome *outcome,
                           mlpc_buffer *out);

/* Server-sent events. */
void mlpc_reply_stream_begin(const mlpc_heading *heading, mlpc_buffer *out);
void mlpc_reply_stream_text(const mlpc_heading *heading, mlpc_text text, mlpc_buffer *out);
void mlpc_reply_stream_end(const mlpc_heading *heading, const mlpc_job *job, mlpc_buffer *out);

#endif
