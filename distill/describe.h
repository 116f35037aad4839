/* A converted model's files other than its weights. */
#ifndef MLPC_DISTILL_DESCRIBE_H
#define MLPC_DISTILL_DESCRIBE_H

#include "distill/distill.h"

/* `prefix` is what the decoder's tensors begin with. */
mlpc_status mlpc_describe_converted(mlpc_pool *pool, const mlpc_network *network,
                                    const mlpc_digest *job, const char *prefix, const char *folder,
                                    mlpc_error *error);

#endif
