/* Rewrites the turns of ShareGPT, of Anthropic's Messages API and of OpenAI's Responses API as
 * those of chat completions, which documents/conversation.h reads. */
#ifndef MLPC_DOCUMENTS_DIALECTS_H
#define MLPC_DOCUMENTS_DIALECTS_H

#include "documents/json_scanner.h"

/* Whether a value has a speaker and words, in any dialect. */
bool mlpc_is_turn(const cJSON *value);

/* `turns` itself, if nothing in it needs that. The caller checks `pool`, which owns the result. */
const cJSON *mlpc_turns_translate(mlpc_pool *pool, const cJSON *turns);

#endif
