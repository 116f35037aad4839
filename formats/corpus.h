/* The documents that an artifact was made from, as tokens, and the split that each fell in. */
#ifndef MLPC_FORMATS_CORPUS_H
#define MLPC_FORMATS_CORPUS_H

#include <stdint.h>

#include "base/hash.h"
#include "formats/image.h"

#define MLPC_CORPUS_NAME "documents.safetensors"
#define MLPC_IMAGES_NAME "images.safetensors"

/* Stored: only append. */
typedef enum mlpc_split {
    MLPC_SPLIT_FIT = 0,
    MLPC_SPLIT_TUNE = 1,
    MLPC_SPLIT_CERTIFY = 2,
    MLPC_SPLIT_TEST = 3,
    MLPC_SPLIT_COUNT
} mlpc_split;

const char *mlpc_split_name(mlpc_split split);

/* Of the documents that fall in it. */
static inline unsigned mlpc_split_percent(mlpc_split split) {
    static const unsigned percents[MLPC_SPLIT_COUNT] = {75, 12, 8, 5};
    return percents[split];
}

typedef struct mlpc_corpus {
    size_t count;
    const uint64_t *keys;
    const uint8_t *splits;
    const uint32_t *copies;  /* how often the document stood in the input */
    const uint32_t *lengths; /* of the prompt and its answer; 0 where the tokens are left out */
    size_t token_count;
    const int32_t *tokens; /* one document after another */
    const uint8_t *kinds;
    /* For each document; may be NULL. Those outside the fit split have their images' embeddings, so
     * that the model can read them again without the files. */
    const mlpc_images *images;
    size_t image_width;
} mlpc_corpus;

static inline mlpc_images mlpc_corpus_images(const mlpc_corpus *corpus, size_t document) {
    return corpus->images != NULL ? corpus->images[document] : (mlpc_images){0};
}

size_t mlpc_corpus_image_bytes(const mlpc_corpus *corpus);

/* Of its arrays, in memory or in the file. */
static inline size_t mlpc_corpus_bytes(size_t documents, size_t tokens) {
    return documents * (sizeof(uint64_t) + 1 + 2 * sizeof(uint32_t)) +
           tokens * (sizeof(int32_t) + 1);
}

typedef struct mlpc_corpus_entry {
    uint64_t key;
    mlpc_split split;
    uint32_t copies;
    size_t length;
    const int32_t *tokens;
    const uint8_t *kinds;
    mlpc_images images; /* borrowed; only the first ones that have embeddings count */
} mlpc_corpus_entry;

/* A corpus in the making, with its arrays while they may be written. */
typedef struct mlpc_corpus_builder {
    mlpc_corpus corpus;
    uint64_t *keys;
    uint8_t *splits;
    uint32_t *copies;
    uint32_t *lengths;
    int32_t *tokens;
    uint8_t *kinds;
    mlpc_images *images;
} mlpc_corpus_builder;

/* Makes room for at most these many. Adding copies the tokens, and returns the document's number.
 */
mlpc_status mlpc_corpus_begin(mlpc_pool *pool, size_t documents, size_t tokens, size_t image_width,
                              mlpc_corpus_builder *builder, mlpc_error *error);
uint32_t mlpc_corpus_add(mlpc_corpus_builder *builder, mlpc_corpus_entry entry);

/* Of its tokens. */
mlpc_status mlpc_corpus_hash(const mlpc_corpus *corpus, mlpc_digest *digest, mlpc_error *error);

mlpc_status mlpc_corpus_write(const char *folder, const mlpc_corpus *corpus, mlpc_error *error);
mlpc_status mlpc_corpus_open(mlpc_pool *pool, const char *folder, mlpc_corpus *corpus,
                             mlpc_error *error);

/* The images' own file, which a corpus with none lacks. A capture and a fit add it to the rest. */
mlpc_status mlpc_corpus_write_images(const char *folder, const mlpc_corpus *corpus,
                                     mlpc_error *error);
mlpc_status mlpc_corpus_open_images(mlpc_pool *pool, const char *folder, size_t width,
                                    mlpc_corpus *corpus, mlpc_error *error);

/* The same documents, without their tokens and images. */
mlpc_status mlpc_corpus_strip(mlpc_pool *pool, const mlpc_corpus *corpus, mlpc_corpus *stripped,
                              mlpc_error *error);

/* A log has a conversation again at each of its turns, and may have several answers to one
 * question. This gives each document a number below the count, which is the same for all of those.
 */
mlpc_status mlpc_corpus_conversations(mlpc_pool *pool, const mlpc_corpus *corpus,
                                      const uint32_t **conversations, mlpc_error *error);

/* Where a document's last answer begins; `length` if it has none. */
size_t mlpc_last_answer(const uint8_t *kinds, size_t length);

/* The keys of the documents in splits before `end`, for mlpc_key_set_has. */
typedef struct mlpc_key_set {
    uint64_t *keys;
    size_t count;
} mlpc_key_set;

mlpc_status mlpc_corpus_keys(mlpc_pool *pool, const mlpc_corpus *corpus, mlpc_split end,
                             mlpc_key_set *set, mlpc_error *error);
bool mlpc_key_set_has(const mlpc_key_set *set, uint64_t key);
int mlpc_compare_keys(const void *left, const void *right); /* for qsort and bsearch */

#endif
