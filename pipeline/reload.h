/* Asks a running `serve` to load its cache again. */
#ifndef MLPC_PIPELINE_RELOAD_H
#define MLPC_PIPELINE_RELOAD_H

#include "base/error.h"

/* `url` may end in /v1, and `keys` is NULL or has one on each line, of which it sends the first. A
 * server that has refused the cache gives MLPC_ERROR_INPUT. */
mlpc_status mlpc_request_reload(const char *url, const char *keys, bool *has_changed,
                                mlpc_error *error);

#endif
