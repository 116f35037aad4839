/* The memory that running a model takes, checked before it is taken. */
#ifndef MLPC_ENGINE_MEMORY_H
#define MLPC_ENGINE_MEMORY_H

#include "engine/generate.h"
#include "model/footprint.h"

/* Gives the active sequences what the model's allowance leaves, once the caller has taken
 * `other_bytes` more than it holds now; refuses if that is too little for the longest prompt alone.
 * `peak`, if not NULL, is then a bound on the resident set. */
mlpc_status mlpc_limit_states(mlpc_generation *generation, const mlpc_prompt *prompts, size_t count,
                              size_t other_bytes, size_t *peak, mlpc_error *error);

/* What the transcripts of these prompts take. */
size_t mlpc_transcripts_bytes(const mlpc_prompt *prompts, size_t count);

#endif
