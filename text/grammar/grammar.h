/* A context-free grammar over bytes, as a recursive transition network. It is built from the end:
 * each function takes the node that follows, and returns the one to begin at. A *rule* is a node
 * whose paths end in MLPC_RETURN. */
#ifndef MLPC_TEXT_GRAMMAR_GRAMMAR_H
#define MLPC_TEXT_GRAMMAR_GRAMMAR_H

#include <stdint.h>

#include "base/buffer.h"

typedef uint32_t mlpc_node;

/* The kinds of node. The first two are also the only nodes of their kinds. */
enum { MLPC_NEVER, MLPC_RETURN, MLPC_BYTE_RANGE, MLPC_EITHER, MLPC_CALL };

typedef struct mlpc_grammar_node {
    uint8_t kind;
    uint8_t low;
    uint8_t high;
    mlpc_node next;
    mlpc_node other; /* the second choice, or the rule that is called */
} mlpc_grammar_node;

typedef struct mlpc_grammar {
    mlpc_buffer nodes;
    bool is_too_large;
    size_t steps;    /* that those who build it may still take, since not every step adds a node */
    mlpc_node start; /* once it is finished, every path from here can be completed */
} mlpc_grammar;

/* NULL if memory is short. The other functions leave their failures to mlpc_grammar_finish. */
mlpc_grammar *mlpc_grammar_create(mlpc_pool *pool);
mlpc_status mlpc_grammar_finish(mlpc_grammar *self, mlpc_node start, mlpc_error *error);

static inline size_t mlpc_grammar_size(const mlpc_grammar *self) {
    return self->nodes.size / sizeof(mlpc_grammar_node);
}

static inline mlpc_grammar_node *mlpc_grammar_at(const mlpc_grammar *self, mlpc_node node) {
    return (mlpc_grammar_node *)self->nodes.data + node;
}

mlpc_node mlpc_grammar_range(mlpc_grammar *self, unsigned low, unsigned high, mlpc_node next);
mlpc_node mlpc_grammar_literal(mlpc_grammar *self, const char *text, mlpc_node next);
mlpc_node mlpc_grammar_either(mlpc_grammar *self, mlpc_node first, mlpc_node second);
mlpc_node mlpc_grammar_call(mlpc_grammar *self, mlpc_node rule, mlpc_node next);
/* Any one of the texts, which it sorts. Those that begin alike share their nodes. */
mlpc_node mlpc_grammar_choice(mlpc_grammar *self, const char **texts, size_t count, mlpc_node next);

/* For a cycle: a node that is defined later. The second returns `definition`. */
mlpc_node mlpc_grammar_declare(mlpc_grammar *self);
mlpc_node mlpc_grammar_define(mlpc_grammar *self, mlpc_node declared, mlpc_node definition);

/* `most` may be SIZE_MAX. Any other is lowered to 100,000. */
mlpc_node mlpc_grammar_repeat(mlpc_grammar *self, mlpc_node rule, size_t least, size_t most,
                              mlpc_node next);

/* Any bytes up to and through the first `mark`, and then `next`. Before that, `otherwise` may
 * follow anywhere. */
mlpc_node mlpc_grammar_until(mlpc_grammar *self, const char *mark, mlpc_node next,
                             mlpc_node otherwise);

#endif
