#include "engine/constraint.h"

#include "base/size.h"
#include "text/grammar/matcher.h"

enum {
    FORCED_BYTES = 48,
    /* Of the matcher, for one mask. Usual schemas take under a hundredth of it. */
    MASK_WORK = 1 << 22,
    SPARE_BYTES = 16 << 20
};

typedef struct step {
    int32_t token;
    mlpc_match after;
} step;

struct mlpc_constraint {
    const mlpc_grammar *grammar;
    const mlpc_token_texts *texts;
    size_t prompt_length;
    mlpc_pool *matcher_pool;
    mlpc_matcher *matcher; /* NULL once memory has been short */
    size_t byte_limit;     /* past which it starts again, with only the answer's own states */
    mlpc_buffer steps;     /* of the answer that was last asked about */
    bool *allowed;
};

static void release(void *self) {
    mlpc_buffer_free(&((mlpc_constraint *)self)->steps);
}

mlpc_constraint *mlpc_constraint_create(mlpc_pool *pool, const mlpc_grammar *grammar,
                                        const mlpc_token_texts *texts, size_t prompt_length) {
    mlpc_constraint *self = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_constraint, 1), release);
    mlpc_pool *own = mlpc_pool_child(pool);
    bool *allowed = MLPC_NEW(pool, bool, texts->count);
    if (pool->failed) {
        return NULL;
    }
    *self = (mlpc_constraint){grammar,
                              texts,
                              prompt_length,
                              own,
                              mlpc_matcher_create(own, grammar),
                              SPARE_BYTES,
                              .allowed = allowed};
    pool->failed |= self->matcher == NULL;
    return pool->failed ? NULL : self;
}

/* Free text takes even bytes that UTF-8 never has, and there a special token does no harm. */
static bool takes_special_tokens(mlpc_matcher *matcher, mlpc_match state) {
    return mlpc_matcher_step(matcher, state, UINT8_MAX) != MLPC_NO_MATCH;
}

static mlpc_match advance(const mlpc_constraint *self, mlpc_match state, int32_t token) {
    const mlpc_text text = self->texts->texts[token];
    if (self->texts->is_stop[token]) {
        return mlpc_matcher_may_end(self->matcher, state) ? state : MLPC_NO_MATCH;
    }
    if (text.size == 0 || text.size > MLPC_MAX_TOKEN_BYTES) {
        return text.size == 0 && takes_special_tokens(self->matcher, state) ? state : MLPC_NO_MATCH;
    }
    for (size_t index = 0; index < text.size; index++) {
        state = mlpc_matcher_step(self->matcher, state, (uint8_t)text.bytes[index]);
    }
    return state;
}

/* The other functions use the matcher only if this gives a match. */
static mlpc_match state_after(mlpc_constraint *self, const int32_t *tokens, size_t length) {
    const bool starts_again =
        self->matcher != NULL && mlpc_matcher_bytes(self->matcher) > self->byte_limit;
    if (starts_again) {
        mlpc_pool_clear(self->matcher_pool);
        self->matcher = mlpc_matcher_create(self->matcher_pool, self->grammar);
        mlpc_buffer_truncate(&self->steps, 0);
    }
    if (self->matcher == NULL) {
        return MLPC_NO_MATCH;
    }
    const int32_t *answer = tokens + self->prompt_length;
    const size_t count = length - self->prompt_length;
    const step *steps = (const step *)self->steps.data;
    size_t known = 0;
    while (known < mlpc_min(count, self->steps.size / sizeof *steps) &&
           steps[known].token == answer[known]) {
        known++;
    }
    mlpc_match state = known > 0 ? steps[known - 1].after : self->matcher->start;
    if (known < count) {
        mlpc_buffer_truncate(&self->steps, known * sizeof *steps);
    }
    self->matcher->work = SIZE_MAX;
    for (; known < count; known++) {
        state = advance(self, state, answer[known]);
        mlpc_buffer_append(&self->steps, &(step){answer[known], state}, sizeof(step));
    }
    self->byte_limit =
        starts_again ? 2 * mlpc_matcher_bytes(self->matcher) + SPARE_BYTES : self->byte_limit;
    return state;
}

static mlpc_forced_token forced_in(const mlpc_constraint *self, mlpc_match state) {
    char bytes[FORCED_BYTES];
    size_t size = 0;
    for (int byte; state != MLPC_NO_MATCH && size < sizeof bytes &&
                   (byte = mlpc_matcher_forced_byte(self->matcher, state)) >= 0;) {
        bytes[size++] = (char)byte;
        state = mlpc_matcher_step(self->matcher, state, (uint8_t)byte);
    }
    const int32_t token = mlpc_token_texts_longest(self->texts, (mlpc_text){bytes, size});
    return (mlpc_forced_token){token, token >= 0 && (self->texts->texts[token].size < size ||
                                                     mlpc_matcher_must_end(self->matcher, state))};
}

mlpc_forced_token mlpc_constraint_forced(mlpc_constraint *self, const int32_t *tokens,
                                         size_t length) {
    return forced_in(self, state_after(self, tokens, length));
}

bool mlpc_constraint_allows(mlpc_constraint *self, const int32_t *tokens, size_t length,
                            int32_t token) {
    const mlpc_match state = state_after(self, tokens, length);
    const mlpc_forced_token forced = forced_in(self, state);
    return forced.is_certain ? token == forced.token
                             : state != MLPC_NO_MATCH && token >= 0 &&
                                   advance(self, state, token) != MLPC_NO_MATCH;
}

bool mlpc_constraint_is_complete(mlpc_constraint *self, const int32_t *tokens, size_t length) {
    const mlpc_match state = state_after(self, tokens, length);
    return state != MLPC_NO_MATCH && mlpc_matcher_must_end(self->matcher, state);
}

/* Neighbours in the alphabet share the states of their common beginning, and also its failure. */
static void try_all(const mlpc_constraint *self, mlpc_match state) {
    const mlpc_token_texts *texts = self->texts;
    const bool may_end = mlpc_matcher_may_end(self->matcher, state);
    const bool is_free = takes_special_tokens(self->matcher, state);
    for (size_t token = 0; token < texts->count; token++) {
        self->allowed[token] =
            texts->is_stop[token] ? may_end : is_free && texts->texts[token].size == 0;
    }
    mlpc_match states[MLPC_MAX_TOKEN_BYTES + 1] = {state};
    size_t matched = 0; /* of the latest token that was tried */
    self->matcher->work = MASK_WORK;
    for (const mlpc_sorted_token *own = texts->sorted; own < texts->sorted + texts->sorted_count;
         own++) {
        if (own->shared > matched) {
            continue;
        }
        for (matched = own->shared; matched < own->size; matched++) {
            states[matched + 1] =
                mlpc_matcher_step(self->matcher, states[matched], (uint8_t)own->bytes[matched]);
            if (states[matched + 1] == MLPC_NO_MATCH) {
                break;
            }
        }
        self->allowed[own->token] = matched == own->size;
    }
}

bool mlpc_constraint_mask(mlpc_constraint *self, const int32_t *tokens, size_t length,
                          float *logits) {
    const mlpc_match state = state_after(self, tokens, length);
    const mlpc_forced_token forced = forced_in(self, state);
    if (state == MLPC_NO_MATCH) {
        return false;
    }
    if (forced.is_certain) {
        memset(self->allowed, false, self->texts->count);
        self->allowed[forced.token] = true;
    } else {
        try_all(self, state);
    }
    for (size_t token = 0; token < self->texts->count; token++) {
        logits[token] = self->allowed[token] ? logits[token] : -INFINITY;
    }
    return memchr(self->allowed, true, self->texts->count) != NULL;
}
