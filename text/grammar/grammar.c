#include "text/grammar/grammar.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"

enum { MAX_NODES = 1 << 20, MAX_STEPS = 1 << 22, MAX_REPEATS = 100000, BYTES = 256 };

static mlpc_node add(mlpc_grammar *self, mlpc_grammar_node node) {
    const size_t index = mlpc_grammar_size(self);
    self->is_too_large |= index == MAX_NODES;
    mlpc_buffer_append(&self->nodes, &node, self->is_too_large ? 0 : sizeof node);
    return mlpc_grammar_size(self) > index ? (mlpc_node)index : MLPC_NEVER;
}

static void release(void *self) {
    mlpc_buffer_free(&((mlpc_grammar *)self)->nodes);
}

mlpc_grammar *mlpc_grammar_create(mlpc_pool *pool) {
    mlpc_grammar *self = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_grammar, 1), release);
    if (self != NULL) {
        self->steps = MAX_STEPS;
        add(self, (mlpc_grammar_node){.kind = MLPC_NEVER});
        add(self, (mlpc_grammar_node){.kind = MLPC_RETURN});
    }
    return self;
}

mlpc_node mlpc_grammar_range(mlpc_grammar *self, unsigned low, unsigned high, mlpc_node next) {
    return next == MLPC_NEVER || low > high
               ? MLPC_NEVER
               : add(self, (mlpc_grammar_node){MLPC_BYTE_RANGE, (uint8_t)low, (uint8_t)high,
                                               .next = next});
}

static mlpc_node spell(mlpc_grammar *self, const char *text, size_t size, mlpc_node next) {
    while (size-- > 0) {
        next = mlpc_grammar_range(self, (uint8_t)text[size], (uint8_t)text[size], next);
    }
    return next;
}

mlpc_node mlpc_grammar_literal(mlpc_grammar *self, const char *text, mlpc_node next) {
    return spell(self, text, strlen(text), next);
}

mlpc_node mlpc_grammar_either(mlpc_grammar *self, mlpc_node first, mlpc_node second) {
    return first == MLPC_NEVER || first == second ? second
           : second == MLPC_NEVER
               ? first
               : add(self, (mlpc_grammar_node){MLPC_EITHER, .next = first, .other = second});
}

mlpc_node mlpc_grammar_call(mlpc_grammar *self, mlpc_node rule, mlpc_node next) {
    return rule == MLPC_NEVER || next == MLPC_NEVER ? MLPC_NEVER
           : next == MLPC_RETURN
               ? rule
               : add(self, (mlpc_grammar_node){MLPC_CALL, .next = next, .other = rule});
}

static int alphabetical(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* For sorted texts that agree before `offset`. Each level of the recursion leaves one text out. */
static mlpc_node branch(mlpc_grammar *self, const char **texts, size_t count, size_t offset,
                        mlpc_node next) {
    size_t fork = offset;
    while (texts[0][fork] != '\0' && texts[0][fork] == texts[count - 1][fork]) {
        fork++;
    }
    mlpc_node choices = MLPC_NEVER;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && texts[end][fork] == texts[first][fork]) {
            end++;
        }
        choices = mlpc_grammar_either(self, choices,
                                      texts[first][fork] == '\0'
                                          ? next
                                          : branch(self, texts + first, end - first, fork, next));
    }
    return spell(self, texts[0] + offset, fork - offset, choices);
}

mlpc_node mlpc_grammar_choice(mlpc_grammar *self, const char **texts, size_t count,
                              mlpc_node next) {
    if (count == 0) {
        return MLPC_NEVER;
    }
    qsort(texts, count, sizeof *texts, alphabetical);
    return branch(self, texts, count, 0, next);
}

mlpc_node mlpc_grammar_declare(mlpc_grammar *self) {
    return add(self, (mlpc_grammar_node){.kind = MLPC_EITHER});
}

mlpc_node mlpc_grammar_define(mlpc_grammar *self, mlpc_node declared, mlpc_node definition) {
    if (declared != MLPC_NEVER) {
        mlpc_grammar_at(self, declared)->next = definition;
    }
    return definition;
}

mlpc_node mlpc_grammar_repeat(mlpc_grammar *self, mlpc_node rule, size_t least, size_t most,
                              mlpc_node next) {
    if (least > most) {
        return MLPC_NEVER;
    }
    self->steps -= mlpc_min(self->steps, most == SIZE_MAX ? least : mlpc_min(most, MAX_REPEATS));
    self->is_too_large |= least > MAX_REPEATS || self->steps == 0;
    mlpc_node rest = next;
    if (most == SIZE_MAX) {
        const mlpc_node again = mlpc_grammar_declare(self);
        rest = mlpc_grammar_define(
            self, again, mlpc_grammar_either(self, mlpc_grammar_call(self, rule, again), next));
    }
    for (size_t count = least;
         most != SIZE_MAX && count < mlpc_min(most, MAX_REPEATS) && !self->is_too_large; count++) {
        rest = mlpc_grammar_either(self, mlpc_grammar_call(self, rule, rest), next);
    }
    for (size_t count = 0; count < least && !self->is_too_large; count++) {
        rest = mlpc_grammar_call(self, rule, rest);
    }
    return rest;
}

/* The automaton of Knuth, Morris and Pratt: a node for each length of the mark that has matched. */
mlpc_node mlpc_grammar_until(mlpc_grammar *self, const char *mark, mlpc_node next,
                             mlpc_node otherwise) {
    const size_t size = strlen(mark);
    MLPC_SCOPED_POOL pool = {0};
    mlpc_node *nodes = MLPC_NEW(&pool, mlpc_node, size + 1);
    size_t(*moves)[BYTES] = mlpc_pool_alloc(&pool, size, sizeof *moves);
    if (pool.failed) {
        self->nodes.failed = true;
        return MLPC_NEVER;
    }
    for (size_t matched = 0; matched < size; matched++) {
        nodes[matched] = mlpc_grammar_declare(self);
    }
    nodes[size] = next;
    for (size_t matched = 0, fallback = 0; matched < size; matched++) {
        size_t *own = memmove(moves[matched], moves[fallback], sizeof *moves);
        fallback = own[(uint8_t)mark[matched]];
        own[(uint8_t)mark[matched]] = matched + 1;
        mlpc_node choices = otherwise;
        for (unsigned low = 0, end = 0; low < BYTES; low = end) {
            while (end < BYTES && own[end] == own[low]) {
                end++;
            }
            choices = mlpc_grammar_either(self, choices,
                                          mlpc_grammar_range(self, low, end - 1, nodes[own[low]]));
        }
        mlpc_grammar_define(self, nodes[matched], choices);
    }
    return nodes[0];
}

static bool can_end(const mlpc_grammar_node *node, const bool *ends) {
    switch (node->kind) {
    case MLPC_EITHER:
        return ends[node->next] || ends[node->other];
    case MLPC_CALL:
        return ends[node->next] && ends[node->other];
    default:
        return node->kind == MLPC_RETURN || ends[node->next];
    }
}

/* A model that had been let onto a path with no end could not finish its answer. Only declared
 * nodes point forwards, so a few sweeps find all that have one. */
mlpc_status mlpc_grammar_finish(mlpc_grammar *self, mlpc_node start, mlpc_error *error) {
    MLPC_TRY(mlpc_buffer_check(&self->nodes, error));
    MLPC_FAIL_IF(self->is_too_large || self->steps == 0, error, MLPC_ERROR_INPUT,
                 "it is too large to enforce; give fewer values, or lower limits on lengths");
    const size_t count = mlpc_grammar_size(self);
    MLPC_SCOPED_POOL pool = {0};
    bool *ends = MLPC_NEW(&pool, bool, count);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (mlpc_node node = 0; node < count; node++) {
            if (!ends[node] && can_end(mlpc_grammar_at(self, node), ends)) {
                ends[node] = has_grown = true;
            }
        }
    }
    for (mlpc_node node = 0; node < count; node++) {
        mlpc_grammar_at(self, node)->kind =
            ends[node] ? mlpc_grammar_at(self, node)->kind : MLPC_NEVER;
    }
    self->start = start;
    MLPC_FAIL_IF(!ends[start], error, MLPC_ERROR_INPUT,
                 "we can write no value that satisfies it; check its limits and what it requires");
    return MLPC_OK;
}
