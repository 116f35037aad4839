/* Answers and errors in the shapes of OpenAI's APIs. Each function appends to `out`. */
#ifndef MLPC_SERVER_REPLY_H
#define MLPC_SERVER_REPLY_H

#include "server/events.h"
#include "server/queue.h"

/* Windows PowerShell reads a reply that names no charset as Latin-1. */
#define MLPC_JSON_TYPE "application/json; charset=utf-8"

void mlpc_reply_refusal(const mlpc_refusal *refusal, mlpc_buffer *out);
void mlpc_reply_models(const char *model, size_t created, bool as_list, mlpc_buffer *out);

typedef struct mlpc_reply {
    const mlpc_job *job;
    const char *model;
    size_t created;
    mlpc_buffer events; /* all so far; the caller appends to them, and frees them */

    /* Of a stream. */
    size_t streamed; /* bytes of the events */
    bool has_begun[MLPC_MAX_ANSWERS];
    size_t offsets[MLPC_MAX_ANSWERS]; /* in characters, of the next token */
    size_t sequence_number;
    size_t item_count;
    size_t open_item; /* where the last one's first event lies */
} mlpc_reply;

typedef struct mlpc_reply_shape {
    /* Of a job that is done, and did not fail. */
    void (*write_whole)(mlpc_reply *reply, mlpc_buffer *out);
    /* Server-sent events: for one event and those that go with it, and returning the next; and for
     * the job's end. */
    const mlpc_event *(*stream)(mlpc_reply *reply, const mlpc_event *event, mlpc_buffer *out);
    void (*end_stream)(mlpc_reply *reply, mlpc_buffer *out);
} mlpc_reply_shape;

extern const mlpc_reply_shape mlpc_choices_shape; /* of both completions APIs */
extern const mlpc_reply_shape mlpc_response_shape;

/* For the shapes: one JSON object on its way out. */
typedef struct mlpc_reply_part {
    mlpc_pool pool;
    cJSON *root;
} mlpc_reply_part;

mlpc_reply_part mlpc_reply_part_begin(void);
/* It frees the part. `name` is that of a server-sent event, empty for a plain one, or NULL. */
void mlpc_reply_part_finish(mlpc_reply_part *part, const char *name, mlpc_buffer *out);
void mlpc_reply_put_error(cJSON *root, const mlpc_refusal *refusal);

/* Joins `event` with the like ones that follow it, and returns the next other one. */
const mlpc_event *mlpc_reply_join_run(mlpc_reply_part *part, const mlpc_buffer *events,
                                      const mlpc_event *event, mlpc_text *text);

#endif
