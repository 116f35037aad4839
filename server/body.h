/* Reads the body of a request. */
#ifndef MLPC_SERVER_BODY_H
#define MLPC_SERVER_BODY_H

#include "server/request.h"

/* `request` comes with its API and the server's defaults, and then borrows from `pool` alone. Its
 * images are all data: URLs. Whatever would change the answer and is not supported is refused. */
mlpc_status mlpc_api_request_read(mlpc_pool *pool, mlpc_text body, mlpc_api_request *request,
                                  mlpc_error *error);

#endif
