#include "text/grammar/matcher.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"

enum { MAX_VISITS = 1 << 12, VISIT_SLOTS = 2 * MAX_VISITS, FIRST_SLOTS = 256 };

/* Also a frame of a stack: the node to return to, over the frames below. Stack 0 is empty. */
typedef struct place {
    mlpc_node node;
    uint32_t stack;
} place;

typedef struct state_set {
    size_t first; /* among the places, all of which await a byte */
    size_t count;
    bool may_end;
} state_set;

/* A hash table from keys to numbers above 0. */
typedef struct numbering {
    struct slot {
        uint64_t key;
        uint32_t number;
    } * slots;
    size_t slot_count;
} numbering;

typedef struct mlpc_match_sets {
    const mlpc_grammar *grammar;
    mlpc_buffer states;
    mlpc_buffer places;
    mlpc_buffer frames;
    numbering state_numbers;
    numbering frame_numbers;

    place visits[MAX_VISITS]; /* of the closure at hand */
    size_t visit_count;
    uint16_t visit_slots[VISIT_SLOTS]; /* indexes into those, which count only if they point back */
    uint16_t slots_of_visits[MAX_VISITS];
} match_sets;

static uint64_t key_of(place at) {
    return mlpc_key_extend(0, (uint64_t)at.stack << 32 | at.node);
}

static struct slot *probe(const numbering *table, uint64_t key) {
    size_t index = key % table->slot_count;
    while (table->slots[index].number != 0 && table->slots[index].key != key) {
        index = (index + 1) % table->slot_count;
    }
    return &table->slots[index];
}

/* The key's slot, with room for one more than `count`. NULL if memory is short. */
static struct slot *find_slot(numbering *table, uint64_t key, size_t count) {
    if (2 * count >= table->slot_count) {
        const size_t slot_count = mlpc_max(2 * table->slot_count, FIRST_SLOTS);
        const numbering larger = {calloc(slot_count, sizeof *larger.slots), slot_count};
        if (larger.slots == NULL) {
            return NULL;
        }
        for (const struct slot *old = table->slots; table->slot_count-- > 0; old++) {
            if (old->number != 0) {
                *probe(&larger, old->key) = *old;
            }
        }
        free(table->slots);
        *table = larger;
    }
    return probe(table, key);
}

/* The stack with one more frame, or 0 if memory is short. */
static uint32_t push(match_sets *sets, place frame) {
    const size_t count = sets->frames.size / sizeof frame;
    struct slot *slot = find_slot(&sets->frame_numbers, key_of(frame), count);
    if (slot != NULL && slot->number == 0) {
        mlpc_buffer_append(&sets->frames, &frame, sizeof frame);
        *slot = (struct slot){key_of(frame), sets->frames.failed ? 0 : (uint32_t)count + 1};
    }
    return slot != NULL ? slot->number : 0;
}

static void visit(match_sets *sets, place at) {
    size_t slot = key_of(at) % VISIT_SLOTS;
    for (size_t index; (index = sets->visit_slots[slot]) < sets->visit_count &&
                       sets->slots_of_visits[index] == slot;
         slot = (slot + 1) % VISIT_SLOTS) {
        if (sets->visits[index].node == at.node && sets->visits[index].stack == at.stack) {
            return;
        }
    }
    if (sets->visit_count < MAX_VISITS) {
        sets->visit_slots[slot] = (uint16_t)sets->visit_count;
        sets->slots_of_visits[sets->visit_count] = (uint16_t)slot;
        sets->visits[sets->visit_count++] = at;
    }
}

/* Follows the visits as far as they lead without a byte, appends the places that await one, and
 * returns a key of their set. */
static uint64_t close_visits(match_sets *sets, state_set *set) {
    uint64_t key = 0;
    for (size_t index = 0; index < sets->visit_count; index++) {
        const place at = sets->visits[index];
        const mlpc_grammar_node *node = mlpc_grammar_at(sets->grammar, at.node);
        if (node->kind == MLPC_BYTE_RANGE) {
            mlpc_buffer_append(&sets->places, &at, sizeof at);
            key += key_of(at);
            set->count++;
        } else if (node->kind == MLPC_EITHER) {
            visit(sets, (place){node->next, at.stack});
            visit(sets, (place){node->other, at.stack});
        } else if (node->kind == MLPC_CALL) {
            const uint32_t stack = push(sets, (place){node->next, at.stack});
            visit(sets, (place){stack != 0 ? node->other : MLPC_NEVER, stack});
        } else if (node->kind == MLPC_RETURN && at.stack != 0) {
            visit(sets, ((const place *)sets->frames.data)[at.stack - 1]);
        } else {
            set->may_end |= node->kind == MLPC_RETURN;
        }
    }
    return key + set->may_end;
}

/* Returns false if memory is short. */
static bool add_state(mlpc_matcher *self, state_set set) {
    const size_t bytes = self->class_count * sizeof(mlpc_match);
    void *moves = mlpc_buffer_extend(&self->moves, bytes);
    if (moves != NULL) {
        memset(moves, 0xFF, bytes);
        mlpc_buffer_append(&self->sets->states, &set, sizeof set);
    }
    self->work -= mlpc_min(self->work, self->class_count);
    return moves != NULL && !self->sets->states.failed && !self->sets->places.failed;
}

static mlpc_match state_of_visits(mlpc_matcher *self) {
    match_sets *sets = self->sets;
    const size_t count = sets->states.size / sizeof(state_set);
    state_set set = {.first = sets->places.size / sizeof(place)};
    const uint64_t key = close_visits(sets, &set);
    self->work -= mlpc_min(self->work, sets->visit_count);
    sets->visit_count = 0;
    struct slot *slot =
        set.count > 0 || set.may_end ? find_slot(&sets->state_numbers, key, count) : NULL;
    if (slot != NULL && slot->number == 0 && add_state(self, set)) {
        *slot = (struct slot){key, (uint32_t)count};
    } else {
        mlpc_buffer_truncate(&sets->places, set.first * sizeof(place));
    }
    return slot != NULL ? slot->number : MLPC_NO_MATCH;
}

static const state_set *set_of(const mlpc_matcher *self, mlpc_match state) {
    return (const state_set *)self->sets->states.data + state;
}

static place place_in(const mlpc_matcher *self, const state_set *set, size_t index) {
    return ((const place *)self->sets->places.data)[set->first + index];
}

mlpc_match mlpc_matcher_find_move(mlpc_matcher *self, mlpc_match state, uint8_t byte) {
    const state_set *set = set_of(self, state);
    if (self->work <= set->count) {
        return MLPC_NO_MATCH;
    }
    self->work -= set->count;
    for (size_t index = 0; index < set->count; index++) {
        const place at = place_in(self, set, index);
        const mlpc_grammar_node *node = mlpc_grammar_at(self->sets->grammar, at.node);
        if (byte >= node->low && byte <= node->high) {
            visit(self->sets, (place){node->next, at.stack});
        }
    }
    const mlpc_match next = state_of_visits(self);
    return ((mlpc_match *)self->moves.data)[state * self->class_count + self->classes[byte]] = next;
}

bool mlpc_matcher_may_end(const mlpc_matcher *self, mlpc_match state) {
    return set_of(self, state)->may_end;
}

bool mlpc_matcher_must_end(const mlpc_matcher *self, mlpc_match state) {
    return set_of(self, state)->may_end && set_of(self, state)->count == 0;
}

int mlpc_matcher_forced_byte(const mlpc_matcher *self, mlpc_match state) {
    const state_set *set = set_of(self, state);
    int byte = -1;
    for (size_t index = 0; !set->may_end && index < set->count; index++) {
        const mlpc_grammar_node *node =
            mlpc_grammar_at(self->sets->grammar, place_in(self, set, index).node);
        if (node->low != node->high || (byte >= 0 && byte != node->low)) {
            return -1;
        }
        byte = node->low;
    }
    return byte;
}

static void find_classes(mlpc_matcher *self, const mlpc_grammar *grammar) {
    bool begins[MLPC_COUNT(self->classes) + 1] = {true};
    for (mlpc_node index = 0; index < mlpc_grammar_size(grammar); index++) {
        const mlpc_grammar_node *node = mlpc_grammar_at(grammar, index);
        begins[node->low] = begins[node->high + 1] = true;
    }
    for (size_t byte = 0; byte < MLPC_COUNT(self->classes); byte++) {
        self->class_count += begins[byte];
        self->classes[byte] = (uint8_t)(self->class_count - 1);
    }
}

static void release(void *matcher) {
    mlpc_matcher *self = matcher;
    mlpc_buffer_free(&self->moves);
    mlpc_buffer_free(&self->sets->states);
    mlpc_buffer_free(&self->sets->places);
    mlpc_buffer_free(&self->sets->frames);
    free(self->sets->state_numbers.slots);
    free(self->sets->frame_numbers.slots);
}

mlpc_matcher *mlpc_matcher_create(mlpc_pool *pool, const mlpc_grammar *grammar) {
    mlpc_matcher *self = MLPC_NEW(pool, mlpc_matcher, 1);
    match_sets *sets = MLPC_NEW(pool, match_sets, 1);
    if (pool->failed) {
        return NULL;
    }
    self->sets = sets;
    sets->grammar = grammar;
    find_classes(self, grammar);
    if (mlpc_pool_adopt(pool, self, release) != NULL && add_state(self, (state_set){0})) {
        visit(sets, (place){grammar->start, 0});
        self->start = state_of_visits(self);
    }
    pool->failed |= self->start == MLPC_NO_MATCH;
    return pool->failed ? NULL : self;
}

size_t mlpc_matcher_bytes(const mlpc_matcher *self) {
    const match_sets *sets = self->sets;
    return self->moves.size + sets->states.size + sets->places.size + sets->frames.size;
}
