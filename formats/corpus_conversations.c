/* Finds the documents that belong to one conversation: those that begin with one document's prompt.
 * A prompt ends with the header of its answer, which some templates spell otherwise once the answer
 * is history. So the ending that all prompts share is left off, but for its first token. */
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "formats/corpus.h"
#include "formats/origin.h"

size_t mlpc_last_answer(const uint8_t *kinds, size_t length) {
    const uint8_t *last = length > 0 ? memrchr(kinds, MLPC_KIND_GENERATED, length) : NULL;
    size_t first = last != NULL ? (size_t)(last - kinds) : length;
    while (last != NULL && first > 1 && kinds[first - 1] == MLPC_KIND_GENERATED) {
        first--;
    }
    return first;
}

static size_t common_ending(const mlpc_corpus *corpus) {
    const int32_t *first_end = NULL;
    size_t ending = SIZE_MAX;
    for (size_t document = 0, offset = 0; document < corpus->count;
         offset += corpus->lengths[document++]) {
        const size_t length = mlpc_last_answer(corpus->kinds + offset, corpus->lengths[document]);
        const int32_t *end = corpus->tokens + offset + length;
        first_end = first_end == NULL && length > 0 ? end : first_end;
        size_t shared = 0;
        while (shared < mlpc_min(ending, length) &&
               *(end - shared - 1) == *(first_end - shared - 1)) {
            shared++;
        }
        ending = length > 0 ? shared : ending;
    }
    return ending;
}

mlpc_status mlpc_corpus_conversations(mlpc_pool *pool, const mlpc_corpus *corpus,
                                      const uint32_t **conversations, mlpc_error *error) {
    const size_t count = corpus->count;
    uint64_t *openings = MLPC_NEW(pool, uint64_t, count);
    uint32_t *numbers = MLPC_NEW(pool, uint32_t, count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    const size_t header = mlpc_max(common_ending(corpus), 1) - 1;
    for (size_t document = 0, offset = 0; document < count; offset += corpus->lengths[document++]) {
        const size_t length = mlpc_last_answer(corpus->kinds + offset, corpus->lengths[document]);
        openings[document] =
            mlpc_key_of_tokens(corpus->tokens + offset, length - mlpc_min(header, length));
    }
    qsort(openings, count, sizeof *openings, mlpc_compare_keys);
    for (size_t document = 0, offset = 0; document < count; offset += corpus->lengths[document++]) {
        const uint64_t *found = NULL;
        uint64_t key = 0;
        for (size_t position = 0; found == NULL && position < corpus->lengths[document];
             position++) {
            key = mlpc_key_extend(key, (uint64_t)corpus->tokens[offset + position]);
            found = bsearch(&key, openings, count, sizeof key, mlpc_compare_keys);
        }
        numbers[document] = found != NULL ? (uint32_t)(found - openings) : 0;
    }
    *conversations = numbers;
    return MLPC_OK;
}
