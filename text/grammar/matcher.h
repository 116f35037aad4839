/* Reads bytes under a grammar. A state is the set of places that a text may have reached, each with
 * its stack of calls. States and their moves are made when first needed, as in a lazy DFA, so most
 * steps are one look into a table.
 *
 * Its limits only ever leave paths out, so what it accepts is always in the grammar. */
#ifndef MLPC_TEXT_GRAMMAR_MATCHER_H
#define MLPC_TEXT_GRAMMAR_MATCHER_H

#include "text/grammar/grammar.h"

typedef uint32_t mlpc_match;
enum { MLPC_NO_MATCH = 0 };
#define MLPC_UNKNOWN_MATCH UINT32_MAX

typedef struct mlpc_matcher {
    mlpc_match start;
    size_t work;          /* what it may still spend on new states; the caller renews it */
    uint8_t classes[256]; /* bytes that the grammar never tells apart share one */
    size_t class_count;
    mlpc_buffer moves; /* of mlpc_match, [states, class_count] */
    struct mlpc_match_sets *sets;
} mlpc_matcher;

/* It borrows the grammar, which is finished. NULL if memory is short. */
mlpc_matcher *mlpc_matcher_create(mlpc_pool *pool, const mlpc_grammar *grammar);
size_t mlpc_matcher_bytes(const mlpc_matcher *self);

mlpc_match mlpc_matcher_find_move(mlpc_matcher *self, mlpc_match state, uint8_t byte);

static inline mlpc_match mlpc_matcher_step(mlpc_matcher *self, mlpc_match state, uint8_t byte) {
    const mlpc_match known =
        ((const mlpc_match *)self->moves.data)[state * self->class_count + self->classes[byte]];
    return known != MLPC_UNKNOWN_MATCH ? known : mlpc_matcher_find_move(self, state, byte);
}

bool mlpc_matcher_may_end(const mlpc_matcher *self, mlpc_match state);
bool mlpc_matcher_must_end(const mlpc_matcher *self, mlpc_match state);
/* The one byte that must come next, or -1. */
int mlpc_matcher_forced_byte(const mlpc_matcher *self, mlpc_match state);

#endif
