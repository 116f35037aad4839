/* Answers one prompt, several tokens a step where a drafter guesses them. */
#ifndef MLPC_MODEL_ANSWER_H
#define MLPC_MODEL_ANSWER_H

#include "model/generate.h"

enum { MLPC_MAX_DRAFT = 15 };

/* A state begins with room for this much of an answer, and grows as the answer does. */
enum { MLPC_FIRST_ANSWER_TOKENS = 256 };

/* One forward pass over the latest token and a draft. It wrote accepted + 1 tokens. */
typedef struct mlpc_checked_draft {
    size_t drafted;
    size_t accepted;
    double seconds; /* of the pass */
} mlpc_checked_draft;

/* Guesses tokens. It decides how fast an answer comes, and never what it says. */
typedef struct mlpc_drafter {
    /* Puts at most `limit` tokens after the transcript's length, and returns how many. */
    size_t (*propose)(void *context, mlpc_transcript *transcript, size_t limit);
    /* Follows each proposal, even an empty one, once the transcript has the model's tokens. */
    void (*learn)(void *context, const mlpc_transcript *transcript, mlpc_checked_draft checked);
    void *context;
} mlpc_drafter;

/* Gives the transcript that mlpc_generate would. `drafter` may be NULL; with one, the hook also
 * sees the rows of drafts that are then rejected. */
mlpc_status mlpc_answer(mlpc_pool *pool, const mlpc_generation *generation,
                        const mlpc_drafter *drafter, const mlpc_prompt *prompt,
                        mlpc_transcript *transcript, mlpc_error *error);

#endif
