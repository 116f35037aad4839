/* The fields of OpenAI's, vLLM's and llama.cpp's requests that would change an answer, and that
 * this server does not obey. */
#ifndef MLPC_SERVER_UNSUPPORTED_H
#define MLPC_SERVER_UNSUPPORTED_H

#include "formats/json.h"
#include "server/api.h"

/* Names the first that `request` has, unless its value is one that changes nothing. */
mlpc_status mlpc_refuse_unsupported(mlpc_pool *pool, const cJSON *request, mlpc_api api,
                                    mlpc_error *error);

#endif
