/* Seeded random numbers and 64-bit keys (SplitMix64), the same on every platform. Keys decide
 * splits and are stored in files, so these functions never change. */
#ifndef MLPC_BASE_RANDOM_H
#define MLPC_BASE_RANDOM_H

#include <stddef.h>
#include <stdint.h>

typedef struct mlpc_random {
    uint64_t state; /* the seed, at first */
} mlpc_random;

static inline uint64_t mlpc_random_next(mlpc_random *random) {
    uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

/* In [0, 1). */
static inline double mlpc_random_uniform(mlpc_random *random) {
    return (double)(mlpc_random_next(random) >> 11) * 0x1p-53;
}

/* In [0, bound), for a bound above 0 and far below 2^64. */
static inline size_t mlpc_random_below(mlpc_random *random, size_t bound) {
    return mlpc_random_next(random) % bound;
}

/* The key of a sequence, from the key of all but its last value. The empty sequence's key is 0. */
static inline uint64_t mlpc_key_extend(uint64_t key, uint64_t value) {
    mlpc_random random = {key ^ value};
    return mlpc_random_next(&random);
}

/* Item `index` of `wanted` that are spread over `count`: one from each equal stretch, at a place
 * that `key` decides, so that they do not fall in step with documents of one length. */
static inline size_t mlpc_spread(uint64_t key, size_t index, size_t wanted, size_t count) {
    const size_t first = index * count / wanted;
    const size_t stretch = (index + 1) * count / wanted - first;
    return stretch > 1 ? first + mlpc_key_extend(key, index) % stretch : first;
}

static inline uint64_t mlpc_key_of_tokens(const int32_t *tokens, size_t count) {
    uint64_t key = 0;
    for (size_t index = 0; index < count; index++) {
        key = mlpc_key_extend(key, (uint64_t)tokens[index]);
    }
    return key;
}

static inline uint64_t mlpc_key_of_bytes(const void *bytes, size_t size) {
    uint64_t key = 0;
    for (size_t index = 0; index < size; index++) {
        key = mlpc_key_extend(key, ((const uint8_t *)bytes)[index]);
    }
    return key;
}

#endif
