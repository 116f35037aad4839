/* The memory that loading and running a model take, checked before they take it. */
#ifndef MLPC_MODEL_FOOTPRINT_H
#define MLPC_MODEL_FOOTPRINT_H

#include "formats/checkpoint.h"
#include "model/generate.h"

/* For a model that has its backend, its location and its allowance, and no weights yet. */
mlpc_status mlpc_footprint_check_load(const mlpc_model *model, const mlpc_checkpoint *checkpoint,
                                      mlpc_error *error);

/* The same for one whose weights are yet to be downloaded, from a lower bound on its matrices. */
mlpc_status mlpc_footprint_check_outline(const mlpc_model *model, size_t values, mlpc_error *error);

/* Gives the sequences in flight what the model's allowance leaves, once the caller has taken
 * `other_bytes` more than it holds now; refuses if that is too little for the longest prompt alone.
 * `peak`, if not NULL, is then a bound on the resident set. */
mlpc_status mlpc_footprint_limit(mlpc_generation *generation, const mlpc_prompt *prompts,
                                 size_t count, size_t other_bytes, size_t *peak, mlpc_error *error);

/* What is kept of a device's free memory for the sequences in flight, and so not given to a table.
 */
size_t mlpc_device_reserve(mlpc_backend *device);

size_t mlpc_session_bytes(size_t vocabulary, size_t width);

/* What the transcripts of these prompts take. */
size_t mlpc_transcripts_bytes(const mlpc_prompt *prompts, size_t count);

#endif
