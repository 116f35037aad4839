/* The step loop, which advances every sequence in the product. Requests join and leave between
 * steps, and one forward pass carries decoded rows, drafts and chunks of prompts of many of them.
 *
 * On the CPU a row's logits do not depend on its batch, and a draw depends only on the seed and the
 * text before it. So a request gets the tokens that it would get alone and without drafts. */
#ifndef MLPC_ENGINE_ENGINE_H
#define MLPC_ENGINE_ENGINE_H

#include "engine/request.h"

/* Starts a request, if there are fewer than MLPC_MAX_SLOTS. `pool` owns the transcript. */
mlpc_status mlpc_engine_add(mlpc_pool *pool, mlpc_engine *engine, const mlpc_request *request,
                            mlpc_slot *slot, mlpc_error *error);

/* One forward pass. The slots that it ends are no longer active. If the pass fails, none is. */
mlpc_status mlpc_engine_step(mlpc_engine *engine, mlpc_error *error);

/* Steps until every request has ended, and returns the first failure of any. */
mlpc_status mlpc_engine_run(mlpc_engine *engine, mlpc_error *error);

/* Ends every request where it is. */
void mlpc_engine_clear(mlpc_engine *engine);

#endif
