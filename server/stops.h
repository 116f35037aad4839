/* Turns an answer's tokens into text, which ends before the first of a request's stop strings. */
#ifndef MLPC_SERVER_STOPS_H
#define MLPC_SERVER_STOPS_H

#include "server/request.h"
#include "text/tokenizer/tokenizer.h"

typedef struct mlpc_stop_matcher {
    mlpc_detokenizer detokenizer;
    /* One that spells special tokens is also here with a mark for each, since they give no text. */
    mlpc_text stops[2 * MLPC_MAX_STOP_TEXTS];
    size_t stop_count;
    mlpc_buffer held; /* an end that may yet grow into a stop string; the caller frees it */
    bool has_matched;
} mlpc_stop_matcher;

/* It borrows from `pool` and from the request. */
mlpc_status mlpc_stop_matcher_open(mlpc_pool *pool, mlpc_tokenizer *tokenizer,
                                   const mlpc_api_request *request, mlpc_stop_matcher *self,
                                   mlpc_error *error);

/* These append to `text` what has become certain. A `spelling` is for a special token that is to
 * be seen there. */
void mlpc_stop_matcher_push(mlpc_stop_matcher *self, int32_t token, const char *spelling,
                            mlpc_buffer *text);
void mlpc_stop_matcher_finish(mlpc_stop_matcher *self, mlpc_buffer *text);

#endif
