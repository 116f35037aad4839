#include "engine/prefix_cache.h"

#include "base/size.h"

enum { ENTRIES = 8 };

typedef struct entry {
    mlpc_pool pool;
    const int32_t *tokens;
    mlpc_sequence sequence; /* of length 0 if the place is free */
    size_t bytes;
    size_t last_used;
} entry;

struct mlpc_prefix_cache {
    const mlpc_model *model;
    size_t room;
    size_t clock;
    bool can_shorten;
    entry entries[ENTRIES];
};

static void evict(mlpc_prefix_cache *cache, entry *old) {
    cache->room += old->bytes;
    mlpc_pool_clear(&old->pool);
    *old = (entry){0};
}

void mlpc_prefix_cache_clear(mlpc_prefix_cache *cache) {
    for (size_t index = 0; cache != NULL && index < ENTRIES; index++) {
        evict(cache, &cache->entries[index]);
    }
}

static void release(void *cache) {
    mlpc_prefix_cache_clear(cache);
}

mlpc_prefix_cache *mlpc_prefix_cache_create(mlpc_pool *pool, const mlpc_model *model,
                                            size_t byte_limit) {
    mlpc_prefix_cache *cache = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_prefix_cache, 1), release);
    if (cache != NULL) {
        *cache =
            (mlpc_prefix_cache){model, byte_limit, .can_shorten = mlpc_sequence_can_shorten(model)};
    }
    return cache;
}

static size_t common_length(const entry *known, const int32_t *tokens, size_t limit) {
    size_t length = 0;
    while (length < mlpc_min(limit, known->sequence.length) &&
           known->tokens[length] == tokens[length]) {
        length++;
    }
    return length;
}

/* An image also moves the positions after it, so a state is not shortened past one. */
static bool serves(const mlpc_prefix_cache *cache, const entry *known, size_t length) {
    for (size_t index = length; index < known->sequence.length; index++) {
        if (!cache->can_shorten || known->tokens[index] < 0) {
            return false;
        }
    }
    return true;
}

mlpc_prefix_match mlpc_prefix_cache_find(mlpc_prefix_cache *cache, const int32_t *tokens,
                                         size_t length) {
    mlpc_prefix_match best = {0};
    for (size_t index = 0; cache != NULL && index < ENTRIES; index++) {
        entry *known = &cache->entries[index];
        const size_t common = common_length(known, tokens, length - 1);
        best.branch = mlpc_max(best.branch, common);
        if (common > 0 && common == known->sequence.length) {
            known->last_used = ++cache->clock;
        }
        if (common > best.start.length && serves(cache, known, common)) {
            best.start = known->sequence;
            best.start.length = common;
        }
    }
    return best;
}

/* The least recently used of the places that are taken or, with `or_free`, of all. */
static entry *oldest(mlpc_prefix_cache *cache, bool or_free) {
    entry *result = cache->entries;
    for (size_t index = 1; index < ENTRIES; index++) {
        entry *next = &cache->entries[index];
        const bool has_none = !or_free && result->sequence.length == 0;
        if (has_none ||
            ((or_free || next->sequence.length > 0) && next->last_used < result->last_used)) {
            result = next;
        }
    }
    return result;
}

static bool is_worth_keeping(const mlpc_prefix_cache *cache, const int32_t *tokens, size_t length,
                             size_t bytes) {
    size_t limit = cache->room;
    for (const entry *known = cache->entries; known < cache->entries + ENTRIES; known++) {
        limit += known->bytes;
        if (common_length(known, tokens, length) == length && serves(cache, known, length)) {
            return false;
        }
    }
    return bytes <= limit;
}

void mlpc_prefix_cache_keep(mlpc_prefix_cache *cache, const int32_t *tokens,
                            const mlpc_sequence *sequence) {
    if (cache == NULL) {
        return;
    }
    const size_t length = sequence->length;
    const size_t bytes = mlpc_sequence_bytes(cache->model, length);
    if (!is_worth_keeping(cache, tokens, length, bytes)) {
        return;
    }
    entry *place = oldest(cache, true);
    evict(cache, place);
    while (cache->room < bytes) {
        evict(cache, oldest(cache, false));
    }
    int32_t *copy = MLPC_NEW(&place->pool, int32_t, length);
    if (mlpc_sequence_create(&place->pool, cache->model, length, sequence, &place->sequence,
                             NULL) != MLPC_OK) {
        evict(cache, place);
        return;
    }
    place->tokens = memcpy(copy, tokens, length * sizeof *tokens);
    place->bytes = bytes;
    place->last_used = ++cache->clock;
    cache->room -= bytes;
}
