/* What the engine is asked, and what it holds while it works. engine/engine.h has the loop. */
#ifndef MLPC_ENGINE_REQUEST_H
#define MLPC_ENGINE_REQUEST_H

#include "engine/constraint.h"
#include "engine/prefix_cache.h"
#include "engine/sampling.h"
#include "model/forward.h"
#include "prompts/prompt.h"

enum {
    MLPC_MAX_SLOTS = MLPC_BATCH_LOGITS,
    MLPC_MAX_DRAFT = 15,
    /* A state begins with room for this much of an answer, and grows as the answer does. */
    MLPC_FIRST_ANSWER_TOKENS = 256,
};

/* A prompt, and what to do with it. With no `max_new_tokens` it is only read. */
typedef struct mlpc_request {
    mlpc_prompt prompt;
    size_t tag;                 /* of its rows, for the hook */
    const mlpc_sequence *start; /* has read the prompt's beginning, and is copied; may be NULL */
    mlpc_pool *state_owner;     /* if not NULL, the state is made there and outlives the request */
    mlpc_prefix_cache *prefix_cache; /* may be NULL */
    mlpc_sampler *sampler;
    /* May be NULL. The answer ends once it is complete, and is cut off if no token may follow. */
    mlpc_constraint *constraint;
    uint64_t seed;
    bool ignores_stop_tokens;
    double least_lead;     /* if not 0, it ends with the first token that wins by less */
    const int32_t *forced; /* if not NULL, the token at each position, whatever is sampled */
    size_t first_scored;   /* the first position for `on_logits` */

    void *context; /* for these, each of which may be NULL */
    /* Sees the model's own logits just before each token is chosen. */
    void (*on_draw)(void *context, const float *logits);
    void (*on_token)(void *context, int32_t token);
    /* For a prompt that is only read. It may change the logits, [count, vocabulary], which last
     * until the session's next pass. */
    void (*on_logits)(void *context, size_t position, size_t count, float *logits);
    /* Asked between tokens and between chunks. True ends the request where it is. */
    bool (*wants_end)(void *context);
    /* Asked before the state grows to `tokens`. Where it may not, the answer is cut off. */
    bool (*may_grow)(void *context, size_t tokens);
} mlpc_request;

/* A prompt and then its answer, which ends with the stop token if it reached one. */
typedef struct mlpc_transcript {
    int32_t *tokens;
    uint8_t *kinds;
    size_t length;
    size_t capacity; /* the length at which the answer is cut off */
    size_t read;     /* the tokens that the model was fed: all but the last one that it wrote */
    size_t reused;   /* those of them whose state came from the prefix cache */
} mlpc_transcript;

mlpc_status mlpc_transcript_begin(mlpc_pool *pool, const mlpc_prompt *prompt,
                                  mlpc_transcript *transcript, mlpc_error *error);

/* Speculative decoding: tokens that are guessed, and checked in the pass that decodes the one
 * before them. */
typedef struct mlpc_draft {
    size_t count;
    size_t accepted;
    bool is_alone;                   /* in the engine */
    uint8_t sources[MLPC_MAX_DRAFT]; /* the proposer's own notes */
} mlpc_draft;

/* One request's sequence. It is the caller's, and stays in place while it is active. */
typedef struct mlpc_slot {
    mlpc_request request;
    mlpc_transcript transcript;
    size_t horizon; /* no prompt token from here on is fed until the caller moves it */
    bool is_active;
    mlpc_status status; /* of a request that failed by itself, and why */
    mlpc_error failure;

    mlpc_sequence sequence; /* the rest is the engine's */
    mlpc_pool state_pool;
    mlpc_pool image_pool;
    mlpc_images images;
    size_t branch; /* where the prefix cache wants a copy of the state */
    mlpc_draft draft;
    bool has_ended;
} mlpc_slot;

/* A step that only decoded. */
typedef struct mlpc_step_cost {
    size_t rows;
    size_t tokens; /* that it wrote */
    double seconds;
} mlpc_step_cost;

/* Guesses tokens. It decides how fast an answer comes, and never what it says. */
typedef struct mlpc_proposer {
    /* Puts at most `limit` tokens after the transcript's length, and sets the slot's draft. */
    void (*propose)(void *context, mlpc_slot *slot, size_t limit);
    /* Follows each proposal, even an empty one, once the transcript has the model's tokens. */
    void (*learn)(void *context, const mlpc_slot *slot);
    void (*learn_cost)(void *context, mlpc_step_cost cost);
    void *context;
} mlpc_proposer;

/* All is borrowed, and the hook and the proposer may each be NULL. */
typedef struct mlpc_engine {
    const mlpc_model *model;
    mlpc_session *session;
    const mlpc_mlp_hook *hook; /* it also sees the rows of drafts that are then rejected */
    const mlpc_proposer *proposer;
    /* If not 0, the most rows of prompts in a step that also serves other requests, shared evenly.
     * Otherwise prompts are read one after another, as fast as can be. */
    size_t chunk_rows;

    mlpc_slot *slots[MLPC_MAX_SLOTS]; /* the active ones, oldest first */
    size_t slot_count;
} mlpc_engine;

#endif
