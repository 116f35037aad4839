#include "model/recall.h"

#include "base/size.h"

enum { MEMORIES = 8 };

typedef struct memory {
    mlpc_pool pool;
    const int32_t *tokens;
    mlpc_sequence sequence; /* of length 0 if the place is free */
    size_t bytes;
    size_t last_used;
} memory;

struct mlpc_recall {
    const mlpc_model *model;
    size_t room;
    size_t clock;
    bool can_shorten; /* a state also serves every prefix of its text, as attention's does */
    memory memories[MEMORIES];
};

static void forget(mlpc_recall *recall, memory *old) {
    recall->room += old->bytes;
    mlpc_pool_clear(&old->pool);
    *old = (memory){0};
}

void mlpc_recall_clear(mlpc_recall *recall) {
    for (size_t index = 0; recall != NULL && index < MEMORIES; index++) {
        forget(recall, &recall->memories[index]);
    }
}

static void release(void *recall) {
    mlpc_recall_clear(recall);
}

mlpc_recall *mlpc_recall_create(mlpc_pool *pool, const mlpc_model *model, size_t byte_limit) {
    mlpc_recall *recall = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_recall, 1), release);
    if (recall != NULL) {
        *recall = (mlpc_recall){.model = model, .room = byte_limit, .can_shorten = true};
        for (size_t layer = 0; layer < model->layer_count; layer++) {
            recall->can_shorten &=
                model->blocks[layer].mixer->rewind == NULL && model->blocks[layer].engram == NULL;
        }
    }
    return recall;
}

static size_t common_length(const memory *known, const int32_t *tokens, size_t limit) {
    size_t length = 0;
    while (length < mlpc_min(limit, known->sequence.length) &&
           known->tokens[length] == tokens[length]) {
        length++;
    }
    return length;
}

/* An image also moves the positions after it, so a state is not shortened past one. */
static bool serves(const mlpc_recall *recall, const memory *known, size_t length) {
    for (size_t index = length; index < known->sequence.length; index++) {
        if (!recall->can_shorten || known->tokens[index] < 0) {
            return false;
        }
    }
    return true;
}

mlpc_recollection mlpc_recall_find(mlpc_recall *recall, const int32_t *tokens, size_t length) {
    mlpc_recollection best = {0};
    for (size_t index = 0; recall != NULL && index < MEMORIES; index++) {
        memory *known = &recall->memories[index];
        const size_t common = common_length(known, tokens, length - 1);
        best.branch = mlpc_max(best.branch, common);
        if (common > 0 && common == known->sequence.length) {
            known->last_used = ++recall->clock;
        }
        if (common > best.start.length && serves(recall, known, common)) {
            best.start = known->sequence;
            best.start.length = common;
        }
    }
    return best;
}

/* The least recently used of the places that are taken or, with `or_free`, of all. */
static memory *oldest(mlpc_recall *recall, bool or_free) {
    memory *result = recall->memories;
    for (size_t index = 1; index < MEMORIES; index++) {
        memory *next = &recall->memories[index];
        const bool has_none = !or_free && result->sequence.length == 0;
        if (has_none ||
            ((or_free || next->sequence.length > 0) && next->last_used < result->last_used)) {
            result = next;
        }
    }
    return result;
}

static bool is_worth_keeping(const mlpc_recall *recall, const int32_t *tokens, size_t length,
                             size_t bytes) {
    size_t limit = recall->room;
    for (const memory *known = recall->memories; known < recall->memories + MEMORIES; known++) {
        limit += known->bytes;
        if (common_length(known, tokens, length) == length && serves(recall, known, length)) {
            return false;
        }
    }
    return bytes <= limit;
}

void mlpc_recall_keep(mlpc_recall *recall, const int32_t *tokens, const mlpc_sequence *sequence) {
    if (recall == NULL) {
        return;
    }
    const size_t length = sequence->length;
    const size_t bytes = mlpc_sequence_bytes(recall->model, length);
    if (!is_worth_keeping(recall, tokens, length, bytes)) {
        return;
    }
    memory *place = oldest(recall, true);
    forget(recall, place);
    while (recall->room < bytes) {
        forget(recall, oldest(recall, false));
    }
    int32_t *copy = MLPC_NEW(&place->pool, int32_t, length);
    if (mlpc_sequence_create(&place->pool, recall->model, length, sequence, &place->sequence,
                             NULL) != MLPC_OK) {
        forget(recall, place);
        return;
    }
    place->tokens = memcpy(copy, tokens, length * sizeof *tokens);
    place->bytes = bytes;
    place->last_used = ++recall->clock;
    recall->room -= bytes;
}
