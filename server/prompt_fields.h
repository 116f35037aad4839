/* What a request asks about, which each API says in its own way. For server/body.c. */
#ifndef MLPC_SERVER_PROMPT_FIELDS_H
#define MLPC_SERVER_PROMPT_FIELDS_H

#include "server/request.h"

#define MLPC_REQUEST_DOCUMENT                                                                      \
    ((mlpc_document){.path = "the request", .text = {"", 0}, .group = {"", 0}})

/* "messages", and what the chat template gets beside them. */
mlpc_status mlpc_read_chat_fields(mlpc_pool *pool, cJSON *root, mlpc_api_request *request,
                                  mlpc_error *error);

/* Rewrites a body of the Responses API as one of the chat API. */
mlpc_status mlpc_translate_response_fields(mlpc_pool *pool, cJSON *root, mlpc_api_request *request,
                                           mlpc_error *error);

#endif
