/* Constrained decoding: which tokens a grammar lets follow an answer. Like a draw, that depends
 * only on the tokens before, so drafts may ask about any continuation. Each function takes the
 * prompt and the answer so far. */
#ifndef MLPC_ENGINE_CONSTRAINT_H
#define MLPC_ENGINE_CONSTRAINT_H

#include "engine/token_texts.h"
#include "text/grammar/grammar.h"

typedef struct mlpc_constraint mlpc_constraint;

/* It borrows `grammar` and `texts`. NULL if memory is short. */
mlpc_constraint *mlpc_constraint_create(mlpc_pool *pool, const mlpc_grammar *grammar,
                                        const mlpc_token_texts *texts, size_t prompt_length);

bool mlpc_constraint_allows(mlpc_constraint *self, const int32_t *tokens, size_t length,
                            int32_t token);
/* Sets the other tokens' logits to -∞. False if no token is left. */
bool mlpc_constraint_mask(mlpc_constraint *self, const int32_t *tokens, size_t length,
                          float *logits);
/* Whether nothing but the answer's end can follow. */
bool mlpc_constraint_is_complete(mlpc_constraint *self, const int32_t *tokens, size_t length);

/* Text that the grammar forces is written in the longest tokens. Its last one is only likely, since
 * the model may join that to what it chooses next. */
typedef struct mlpc_forced_token {
    int32_t token; /* -1 if there is a choice of bytes */
    bool is_certain;
} mlpc_forced_token;

mlpc_forced_token mlpc_constraint_forced(mlpc_constraint *self, const int32_t *tokens,
                                         size_t length);

#endif
