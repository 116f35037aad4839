/* Turns the user's documents into the token sequences that the model reads. */
#ifndef MLPC_PROMPTS_PROMPTS_H
#define MLPC_PROMPTS_PROMPTS_H

#include "prompts/prompt.h"

enum { MLPC_MAX_DROP_REASONS = 32 };

typedef struct mlpc_drop {
    char reason[320]; /* a copy, since it may name a role and outlive the documents */
    size_t count;
    const char *first_path;
    size_t first_line;
} mlpc_drop;

typedef struct mlpc_prompts {
    mlpc_prompt *items; /* in file order */
    size_t count;
    size_t dropped;
    mlpc_drop drops[MLPC_MAX_DROP_REASONS];
    size_t drop_count;
    mlpc_tokenizer *tokenizer; /* NULL if every document was token ids */
} mlpc_prompts;

/* Fails at once on a file that cannot be read, before a model is downloaded for it. */
mlpc_status mlpc_prompt_source_check(const mlpc_prompt_source *source, mlpc_error *error);

/* Notes each reason for dropping documents, and fails if none is left. `pool` owns the result. */
mlpc_status mlpc_prompts_read(mlpc_pool *pool, const mlpc_model *model,
                              const mlpc_prompt_source *source,
                              const mlpc_prompt_settings *settings, const mlpc_progress *progress,
                              mlpc_prompts *prompts, mlpc_error *error);

#endif
