/* Reads prompts and writes their answers, many sequences at a time or one. */
#ifndef MLPC_MODEL_GENERATE_H
#define MLPC_MODEL_GENERATE_H

#include "model/forward.h"
#include "model/prompts.h"
#include "model/recall.h"
#include "model/sampling.h"

enum { MLPC_DEFAULT_BATCH = 72 };

typedef struct mlpc_generation {
    mlpc_session *session;
    const mlpc_model *model;
    mlpc_sampler *sampler;
    uint64_t seed;
    size_t batch;              /* the most sequences in flight */
    size_t state_limit;        /* on their bytes, which the first alone may pass */
    size_t prefix_limit;       /* on the tokens that are computed once for all prompts */
    const mlpc_mlp_hook *hook; /* may be NULL; a row's tag is its prompt's index */
    const mlpc_progress *progress;
    const char *task; /* for the progress */
    /* Told of each token as soon as it is chosen; may be NULL. */
    void (*on_token)(void *context, int32_t token);
    void *context;
    /* For mlpc_answer alone; each may be NULL. A true `wants_end` ends the answer where it is. */
    bool (*wants_end)(void *context);
    mlpc_recall *recall;
    /* Asked before the state grows to `tokens`. Where it may not, the answer is cut off. */
    bool (*may_grow)(void *context, size_t tokens);
    bool ignores_stop_tokens;
} mlpc_generation;

/* A generation in batches, with its own session and sampler, and no hook or progress. */
mlpc_status mlpc_generation_create(mlpc_pool *pool, const mlpc_model *model,
                                   const mlpc_sampling *sampling, uint64_t seed,
                                   mlpc_generation *generation, mlpc_error *error);

/* A prompt and then its answer, which ends with the stop token if it reached one. */
typedef struct mlpc_transcript {
    int32_t *tokens;
    uint8_t *kinds;
    size_t length;
    size_t capacity; /* the length at which the answer is cut off */
    size_t read;     /* the tokens that the model was fed: all but the last one that it wrote */
    size_t recalled; /* those of them whose state was remembered */
} mlpc_transcript;

mlpc_status mlpc_transcript_begin(mlpc_pool *pool, const mlpc_prompt *prompt,
                                  mlpc_transcript *transcript, mlpc_error *error);
/* Adds the token that `logits` give, and returns whether the answer is then complete. */
bool mlpc_transcript_write(mlpc_transcript *transcript, const mlpc_generation *generation,
                           float *logits);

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
