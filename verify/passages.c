/* Documents with their answers, as an evaluator reads them. */
#include <stdlib.h>

#include "verify/evaluator.h"

/* Reading a prompt takes time too. */
enum { TOKENS_PER_POSITION = 4 };

static mlpc_passage passage_at(const mlpc_corpus *corpus, size_t document, size_t offset) {
    const size_t length = corpus->lengths[document];
    const uint8_t *kinds = corpus->kinds + offset;
    size_t prompt_length = length;
    while (prompt_length > 1 && kinds[prompt_length - 1] == MLPC_KIND_GENERATED) {
        prompt_length--;
    }
    return (mlpc_passage){.tokens = corpus->tokens + offset,
                          .kinds = kinds,
                          .length = length,
                          .read = length - (prompt_length < length),
                          .prompt_length = prompt_length,
                          .key = corpus->keys[document],
                          .document = document,
                          .images = mlpc_corpus_images(corpus, document)};
}

static int by_key(const void *left, const void *right) {
    const uint64_t a = ((const mlpc_passage *)left)->key;
    const uint64_t b = ((const mlpc_passage *)right)->key;
    return (a > b) - (a < b);
}

mlpc_status mlpc_passages_of_split(mlpc_pool *pool, const mlpc_corpus *corpus, mlpc_split split,
                                   mlpc_passages *passages, mlpc_error *error) {
    *passages = (mlpc_passages){MLPC_NEW(pool, mlpc_passage, corpus->count), 0};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t document = 0, offset = 0; document < corpus->count;
         offset += corpus->lengths[document++]) {
        if (corpus->splits[document] == split && corpus->lengths[document] > 0) {
            passages->items[passages->count++] = passage_at(corpus, document, offset);
        }
    }
    qsort(passages->items, passages->count, sizeof *passages->items, by_key);
    return MLPC_OK;
}

size_t mlpc_passages_positions(mlpc_passages passages, bool scores_all) {
    size_t positions = 0;
    for (const mlpc_passage *each = passages.items; each < passages.items + passages.count;
         each++) {
        for (size_t position = 0; position < each->read; position++) {
            positions += scores_all || each->kinds[position] == MLPC_KIND_GENERATED;
        }
    }
    return positions;
}

size_t mlpc_passages_prefix(mlpc_passages passages) {
    size_t length = passages.count > 1 ? SIZE_MAX : 0;
    for (const mlpc_passage *each = passages.items; each < passages.items + passages.count;
         each++) {
        size_t shared = 0;
        while (shared < length && shared + 1 < each->length &&
               each->tokens[shared] == passages.items->tokens[shared] &&
               each->kinds[shared] == MLPC_KIND_PROMPT &&
               each->kinds[shared + 1] != MLPC_KIND_GENERATED) {
            shared++;
        }
        length = shared;
    }
    return length;
}

mlpc_passages mlpc_passages_first(mlpc_passages passages, bool scores_all, size_t positions) {
    mlpc_passages first = {passages.items, 0};
    for (size_t scored = 0, tokens = 0;
         first.count < passages.count && scored < positions &&
         (tokens < TOKENS_PER_POSITION * positions || scored < positions / TOKENS_PER_POSITION);
         first.count++) {
        scored +=
            mlpc_passages_positions((mlpc_passages){first.items + first.count, 1}, scores_all);
        tokens += first.items[first.count].read;
    }
    return first;
}

mlpc_status mlpc_passages_write(mlpc_pool *pool, const mlpc_generation *generation,
                                mlpc_prompt *prompts, size_t count, mlpc_passages *passages,
                                mlpc_error *error) {
    mlpc_transcript *transcripts = MLPC_NEW(pool, mlpc_transcript, count);
    *passages = (mlpc_passages){MLPC_NEW(pool, mlpc_passage, count), count};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < count; index++) {
        mlpc_prompt *prompt = &prompts[index];
        MLPC_TRY(mlpc_images_embed(pool, generation->model, prompt->kinds, 0, prompt->length,
                                   &prompt->images, error));
        mlpc_progress_update(prompt->images.count > 0 ? generation->progress : NULL, "images",
                             "documents", index + 1, count);
    }
    MLPC_TRY(mlpc_generate(pool, generation, prompts, count, transcripts, error));
    for (size_t index = 0; index < count; index++) {
        const mlpc_transcript *written = &transcripts[index];
        passages->items[index] = (mlpc_passage){
            written->tokens,       written->kinds,     written->length,       written->read,
            prompts[index].length, prompts[index].key, prompts[index].images, index};
    }
    return MLPC_OK;
}
