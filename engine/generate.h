/* Drives the engine over a list of prompts that are all known at the start. */
#ifndef MLPC_ENGINE_GENERATE_H
#define MLPC_ENGINE_GENERATE_H

#include "engine/engine.h"

enum { MLPC_DEFAULT_BATCH = 72 };

typedef struct mlpc_generation {
    mlpc_session *session;
    const mlpc_model *model;
    mlpc_sampler *sampler;
    uint64_t seed;
    size_t batch;                  /* the most sequences at once */
    size_t state_limit;            /* on their bytes, which the first alone may pass */
    size_t prefix_limit;           /* on the tokens that are computed once for all prompts */
    const mlpc_mlp_hook *hook;     /* may be NULL; a row's tag is its prompt's index */
    const mlpc_proposer *proposer; /* may be NULL */
    const mlpc_progress *progress;
    const char *task; /* for the progress */
    /* Told of each token as soon as it is chosen; may be NULL. */
    void (*on_token)(void *context, int32_t token);
    void *context;
} mlpc_generation;

/* With its own session and sampler, and no hook, proposer or progress. */
mlpc_status mlpc_generation_create(mlpc_pool *pool, const mlpc_model *model,
                                   const mlpc_sampling *sampling, uint64_t seed,
                                   mlpc_generation *generation, mlpc_error *error);

/* One with no requests yet. */
static inline mlpc_engine mlpc_engine_of(const mlpc_generation *generation) {
    return (mlpc_engine){.model = generation->model,
                         .session = generation->session,
                         .hook = generation->hook,
                         .proposer = generation->proposer};
}

/* Runs up to MLPC_MAX_SLOTS requests together, for what they tell their callbacks. */
mlpc_status mlpc_run_requests(const mlpc_generation *generation, const mlpc_request *requests,
                              size_t count, mlpc_error *error);

/* The tokens with which all the prompts begin. It leaves each a token of its own, whose logits
 * begin its answer. */
size_t mlpc_common_prefix(const mlpc_prompt *prompts, size_t count);

/* Makes a sequence, in `pool`, that has read the prompt's first `length` tokens. */
mlpc_status mlpc_read_prefix(mlpc_pool *pool, const mlpc_generation *generation,
                             const mlpc_prompt *prompt, size_t length, mlpc_sequence *sequence,
                             mlpc_error *error);

/* Fills a transcript, in `pool`, for each prompt, if any. Prompts start in order. The tokens with
 * which all of them begin are computed once, and reach the hook as rows of the first prompt. */
mlpc_status mlpc_generate(mlpc_pool *pool, const mlpc_generation *generation,
                          const mlpc_prompt *prompts, size_t count, mlpc_transcript *transcripts,
                          mlpc_error *error);

#endif
