/* A request to the model, whichever of OpenAI's APIs it came by. */
#ifndef MLPC_SERVER_REQUEST_H
#define MLPC_SERVER_REQUEST_H

#include "documents/documents.h"
#include "engine/sampling.h"
#include "server/api.h"
#include "text/grammar/answer.h"

enum { MLPC_MAX_STOP_TEXTS = 16, MLPC_MAX_ANSWERS = 128, MLPC_MAX_TOP_LOGPROBS = 20 };

typedef struct mlpc_api_request {
    mlpc_api api;
    uint64_t id;
    size_t key; /* which of the server's it came with */
    const cJSON
        *messages;       /* in the chat API's shape, as mlpc_json_parse_cell gives them; or NULL */
    const cJSON *echoed; /* the settings that a reply of the Responses API repeats */
    mlpc_document *documents;
    size_t document_count; /* above 1 only for a list of prompts */
    size_t answers;        /* to each. Together they are its choices */
    size_t max_new_tokens; /* 0 for as many as the context and the memory hold */
    bool ignores_eos;
    bool thinking;
    bool says_thinking;      /* otherwise that is left to the flag, or the table in use */
    mlpc_answer_rules rules; /* without what only the model's template can say */
    mlpc_sampling sampling;
    mlpc_logit_changes changes; /* its tokens are not yet checked against the vocabulary */
    uint64_t seed;
    bool has_seed;
    mlpc_text stops[MLPC_MAX_STOP_TEXTS];
    size_t stop_count;
    bool wants_logprobs;
    size_t top_logprobs;
    bool streams;
    bool streams_usage;
} mlpc_api_request;

static inline size_t mlpc_choice_count(const mlpc_api_request *request) {
    return request->document_count * request->answers;
}

#endif
