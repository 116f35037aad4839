/* The body of a request to /v1/chat/completions. */
#ifndef MLPC_SERVER_REQUEST_H
#define MLPC_SERVER_REQUEST_H

#include "documents/documents.h"
#include "engine/sampling.h"
#include "formats/json.h"

enum { MLPC_MAX_STOP_TEXTS = 16 };

typedef struct mlpc_chat_request {
    cJSON *messages; /* as they came, in the manner of mlpc_json_parse_cell */
    mlpc_document document;
    size_t max_new_tokens; /* 0 for as many as the context and the memory hold */
    bool ignores_eos;
    bool thinking;
    mlpc_sampling sampling;
    uint64_t seed;
    bool has_seed;
    mlpc_text stops[MLPC_MAX_STOP_TEXTS];
    size_t stop_count;
    bool streams;
    bool streams_usage;
} mlpc_chat_request;

/* `request` comes with the server's defaults, and then borrows from `pool` alone. Its images are
 * all data: URLs. Whatever would change the answer and is not supported is refused. */
mlpc_status mlpc_chat_request_read(mlpc_pool *pool, mlpc_text body, mlpc_chat_request *request,
                                   mlpc_error *error);

#endif
