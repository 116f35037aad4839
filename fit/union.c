#include "fit/union.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"

typedef struct entry {
    uint64_t key;
    size_t capture;
    size_t document;
    size_t offset; /* of its tokens */
    uint8_t split;
    uint32_t copies; /* with those of its repeats */
} entry;

static int by_place(const entry *a, const entry *b) {
    return (a->capture != b->capture ? a->capture < b->capture : a->document < b->document) ? -1
                                                                                            : 1;
}

static int by_key(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : by_place(a, b);
}

static int by_split(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    return a->split != b->split ? a->split - b->split : by_place(a, b);
}

static bool are_of_one_capture(const mlpc_union *all, const entry *left, const entry *right) {
    return left->capture == right->capture ||
           mlpc_shards_belong_together(&all->captures[left->capture].shard,
                                       &all->captures[right->capture].shard);
}

/* Returns how many are left, in the order of a corpus. Logged answers to one question share its
 * key, and within a capture all of them stay. */
static size_t list_distinct(const mlpc_union *all, entry *entries) {
    size_t count = 0;
    for (size_t capture = 0; capture < all->count; capture++) {
        const mlpc_corpus *corpus = &all->captures[capture].corpus;
        for (size_t document = 0, offset = 0; document < corpus->count;
             offset += corpus->lengths[document++]) {
            entries[count++] = (entry){
                corpus->keys[document],  capture, document, offset, corpus->splits[document],
                corpus->copies[document]};
            all->numbers[capture][document] = MLPC_REPEATED;
        }
    }
    qsort(entries, count, sizeof *entries, by_key);
    size_t kept = 0;
    for (const entry *next = entries; next < entries + count; next++) {
        if (kept > 0 && entries[kept - 1].key == next->key &&
            !are_of_one_capture(all, &entries[kept - 1], next)) {
            entries[kept - 1].copies += next->copies;
        } else {
            entries[kept++] = *next;
        }
    }
    qsort(entries, kept, sizeof *entries, by_split);
    return kept;
}

static mlpc_status join_documents(mlpc_pool *pool, mlpc_union *all, const entry *entries,
                                  size_t count, mlpc_error *error) {
    size_t token_count = 0;
    for (const entry *next = entries; next < entries + count; next++) {
        token_count += all->captures[next->capture].corpus.lengths[next->document];
    }
    mlpc_corpus_builder builder;
    MLPC_TRY(mlpc_corpus_begin(pool, count, token_count, all->origin.width, &builder, error));
    for (const entry *next = entries; next < entries + count; next++) {
        const mlpc_corpus *corpus = &all->captures[next->capture].corpus;
        all->numbers[next->capture][next->document] = mlpc_corpus_add(
            &builder,
            (mlpc_corpus_entry){next->key, (mlpc_split)next->split, next->copies,
                                corpus->lengths[next->document], corpus->tokens + next->offset,
                                corpus->kinds + next->offset,
                                mlpc_corpus_images(corpus, next->document)});
    }
    all->corpus = builder.corpus;
    return mlpc_corpus_hash(&all->corpus, &all->origin.data_hash, error);
}

mlpc_status mlpc_shards_arrange(mlpc_capture *captures, size_t count, const mlpc_progress *progress,
                                mlpc_error *error) {
    for (mlpc_capture *first = captures; first < captures + count; first++) {
        size_t given = 0;
        for (mlpc_capture *other = captures; other < captures + count; other++) {
            if (!mlpc_shards_belong_together(&first->shard, &other->shard)) {
                continue;
            }
            MLPC_FAIL_IF(other != first && other->shard.index == first->shard.index, error,
                         MLPC_ERROR_INPUT,
                         "%s: is the same shard, %zu/%zu, as %s; give each shard once",
                         other->folder, other->shard.index, other->shard.count, first->folder);
            given += other < first ? first->shard.count : 1;
            if (other > first && other->shard.index < first->shard.index) {
                const mlpc_capture later = *first;
                *first = *other;
                *other = later;
            }
        }
        if (given < first->shard.count) {
            mlpc_progress_note(
                progress,
                "%s: only %zu of its %zu shards are given, with the same documents and flags",
                first->folder, given, first->shard.count);
        }
    }
    return MLPC_OK;
}

/* All the shards of a capture have its job. */
static mlpc_status join_jobs(mlpc_union *all, mlpc_error *error) {
    const mlpc_capture *first = all->captures;
    bool is_whole =
        first->origin.job.hex[0] != '\0' && all->count == mlpc_max(first->shard.count, 1);
    mlpc_hasher hasher = mlpc_hasher_begin();
    for (const mlpc_capture *each = first; each < first + all->count; each++) {
        is_whole &= each == first || mlpc_shards_belong_together(&first->shard, &each->shard);
        mlpc_hasher_add(&hasher, each->origin.job.hex, strlen(each->origin.job.hex));
        mlpc_hasher_add(&hasher, each->origin.data_hash.hex, MLPC_DIGEST_LENGTH);
    }
    mlpc_digest joined;
    MLPC_TRY(mlpc_hasher_end(&hasher, &joined, error));
    all->origin.capture_job = all->origin.job = is_whole ? first->origin.job : joined;
    return MLPC_OK;
}

/* Against each earlier one, since some may not say. */
static mlpc_status check_arithmetic(const mlpc_capture *captures, size_t index, mlpc_error *error) {
    const mlpc_capture *own = &captures[index];
    for (const mlpc_capture *earlier = captures; earlier < own; earlier++) {
        mlpc_path difference;
        MLPC_FAIL_IF(mlpc_arithmetic_differs(earlier->origin.arithmetic, own->origin.arithmetic,
                                             &difference),
                     error, MLPC_ERROR_INPUT,
                     "%s: its model's %s as in %s; give captures of one model", own->folder,
                     difference.text, earlier->folder);
    }
    return MLPC_OK;
}

mlpc_status mlpc_union_create(mlpc_pool *pool, const mlpc_capture *captures, size_t count,
                              mlpc_union *all, mlpc_error *error) {
    *all = (mlpc_union){.captures = captures,
                        .count = count,
                        .numbers = MLPC_NEW(pool, uint32_t *, count),
                        .origin = captures->origin,
                        .layers = captures->layers};
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t documents = 0;
    for (size_t index = 0; index < count; index++) {
        const mlpc_capture *capture = &captures[index];
        MLPC_FAIL_IF(!mlpc_digest_equal(&capture->origin.fingerprint, &all->origin.fingerprint) ||
                         capture->origin.width != all->origin.width,
                     error, MLPC_ERROR_INPUT,
                     "%s: was collected from other weights than %s; give captures of one model",
                     capture->folder, captures->folder);
        MLPC_TRY(check_arithmetic(captures, index, error));
        if (all->origin.arithmetic == NULL) {
            all->origin.arithmetic = capture->origin.arithmetic;
        }
        for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
            all->layers.has[layer] &= capture->layers.has[layer];
        }
        all->numbers[index] = MLPC_NEW(pool, uint32_t, capture->corpus.count);
        all->rows += capture->rows.count;
        documents += capture->corpus.count;
    }
    entry *entries = MLPC_NEW(pool, entry, documents);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(join_jobs(all, error));
    return join_documents(pool, all, entries, list_distinct(all, entries), error);
}
