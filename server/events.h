/* What the model's thread tells a connection of its answers, as records in a buffer. */
#ifndef MLPC_SERVER_EVENTS_H
#define MLPC_SERVER_EVENTS_H

#include "base/buffer.h"
#include "base/files.h"
#include "documents/document.h"
#include "formats/json.h"

typedef enum mlpc_event_kind {
    MLPC_EVENT_REASONING,
    MLPC_EVENT_CONTENT,
    MLPC_EVENT_CALL,        /* with its tool's name */
    MLPC_EVENT_ARGUMENTS,   /* a piece of that call's JSON */
    MLPC_EVENT_TOKEN,       /* for logprobs, with bytes that need not be whole characters */
    MLPC_EVENT_ALTERNATIVE, /* to that token */
    MLPC_EVENT_END          /* with the finish reason */
} mlpc_event_kind;

typedef struct mlpc_event {
    mlpc_event_kind kind;
    uint32_t choice;
    uint32_t call; /* which of the choice's */
    float logprob;
    size_t size; /* of the text, which follows with a NUL */
} mlpc_event;

static inline mlpc_text mlpc_event_text(const mlpc_event *event) {
    return (mlpc_text){(const char *)(event + 1), event->size};
}

void mlpc_event_append(mlpc_buffer *events, mlpc_event event, mlpc_text text);

/* The one that begins at `offset`, or that follows another. NULL at the end. */
const mlpc_event *mlpc_event_at(const mlpc_buffer *events, size_t offset);
const mlpc_event *mlpc_event_after(const mlpc_buffer *events, const mlpc_event *event);

#define MLPC_EACH_EVENT(event, events)                                                             \
    for (const mlpc_event *(event) = mlpc_event_at(events, 0); (event) != NULL;                    \
         (event) = mlpc_event_after(events, event))

static inline bool mlpc_events_are_alike(const mlpc_event *left, const mlpc_event *right) {
    return left->kind == right->kind && left->choice == right->choice && left->call == right->call;
}

/* The texts of all that are like `pattern`, joined in `pool`. */
mlpc_text mlpc_events_join(mlpc_pool *pool, const mlpc_buffer *events, mlpc_event pattern);

/* Nine letters and digits, as Mistral's templates demand. */
mlpc_path mlpc_call_id(uint64_t request, const mlpc_event *call);

/* Adds to `message` what the chat API has in a whole answer. It begins with `start`. */
void mlpc_events_put_message(mlpc_pool *pool, cJSON *message, const mlpc_buffer *events,
                             uint64_t request, uint32_t choice, mlpc_text start);

#endif
