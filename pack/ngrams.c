#include "pack/ngrams.h"

#include <stdlib.h>

#include "base/size.h"

typedef struct ngram {
    uint64_t context;
    int32_t token;
    uint32_t count;
    uint32_t total;
    uint32_t writers; /* of an occurrence, which; once they are merged, how many */
} ngram;

typedef struct source {
    const mlpc_corpus *corpus;
    bool raw;
    size_t available; /* positions */
    size_t wanted;
    const uint32_t *writers; /* each document's conversation */
    size_t least_writers;
} source;

#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))

/* Within a context, the commonest first. No two n-grams tie, so any sort gives one result. */
static int by_context(const void *left, const void *right) {
    const ngram *a = left;
    const ngram *b = right;
    if (a->context != b->context) {
        return COMPARE(a->context, b->context);
    }
    return a->count != b->count ? COMPARE(b->count, a->count) : COMPARE(a->token, b->token);
}

static int by_writer(const void *left, const void *right) {
    const int order = by_context(left, right);
    return order != 0 ? order
                      : COMPARE(((const ngram *)left)->writers, ((const ngram *)right)->writers);
}

static int commonest_first(const void *left, const void *right) {
    const ngram *a = left;
    const ngram *b = right;
    return a->count != b->count ? COMPARE(b->count, a->count) : by_context(left, right);
}

/* An earlier answer is left out, since every later turn of its conversation has it again. */
static size_t first_counted(const source *text, size_t document, size_t offset) {
    const mlpc_corpus *corpus = text->corpus;
    const size_t length = corpus->lengths[document];
    if (corpus->splits[document] >= MLPC_SPLIT_CERTIFY) {
        return length;
    }
    return text->raw ? 1 : mlpc_max(mlpc_last_answer(corpus->kinds + offset, length), 1);
}

static bool is_counted(const source *text, size_t index) {
    const uint8_t kind = text->corpus->kinds[index];
    return text->raw ? kind != MLPC_KIND_IMAGE : kind == MLPC_KIND_GENERATED;
}

static size_t count_positions(const source *text) {
    const mlpc_corpus *corpus = text->corpus;
    size_t count = 0;
    for (size_t document = 0, offset = 0; document < corpus->count;
         offset += corpus->lengths[document++]) {
        for (size_t position = first_counted(text, document, offset);
             position < corpus->lengths[document]; position++) {
            count += is_counted(text, offset + position);
        }
    }
    return count;
}

/* One n-gram for each of the wanted positions that has `order` tokens before it. */
static size_t list_occurrences(const source *text, size_t order, ngram *ngrams) {
    const mlpc_corpus *corpus = text->corpus;
    size_t count = 0;
    size_t credit = 0;
    for (size_t document = 0, offset = 0; document < corpus->count;
         offset += corpus->lengths[document++]) {
        for (size_t position = first_counted(text, document, offset);
             position < corpus->lengths[document]; position++) {
            const size_t index = offset + position;
            credit += is_counted(text, index) ? text->wanted : 0;
            if (credit < text->available) {
                continue;
            }
            credit -= text->available;
            if (position >= order) {
                ngrams[count++] = (ngram){mlpc_context_key(corpus->tokens + index, order),
                                          corpus->tokens[index], 1, 0, text->writers[document]};
            }
        }
    }
    return count;
}

static size_t merge_copies(ngram *ngrams, size_t count) {
    qsort(ngrams, count, sizeof *ngrams, by_writer);
    size_t distinct = 0;
    uint32_t writer = 0;
    for (size_t index = 0; index < count; index++) {
        const ngram next = ngrams[index];
        ngram *last = distinct > 0 ? &ngrams[distinct - 1] : NULL;
        if (last != NULL && last->context == next.context && last->token == next.token) {
            last->count++;
            last->writers += next.writers != writer;
        } else {
            ngrams[distinct++] = (ngram){next.context, next.token, .count = 1, .writers = 1};
        }
        writer = next.writers;
    }
    return distinct;
}

/* Gives each context its total, and then leaves it only the commonest successors that enough
 * documents wrote. */
static size_t trim_contexts(ngram *ngrams, size_t count, size_t least_writers) {
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint32_t total = 0;
        for (; end < count && ngrams[end].context == ngrams[first].context; end++) {
            total += ngrams[end].count;
        }
        qsort(ngrams + first, end - first, sizeof *ngrams, by_context);
        for (size_t index = first, most = kept + MLPC_DRAFT_SUCCESSORS; index < end && kept < most;
             index++) {
            if (ngrams[index].writers >= least_writers) {
                ngrams[kept] = ngrams[index];
                ngrams[kept++].total = total;
            }
        }
    }
    return kept;
}

static size_t count_order(const source *text, size_t order, size_t limit, ngram *ngrams) {
    const size_t distinct = merge_copies(ngrams, list_occurrences(text, order, ngrams));
    const size_t count = trim_contexts(ngrams, distinct, text->least_writers);
    if (count > limit) {
        qsort(ngrams, count, sizeof *ngrams, commonest_first);
    }
    return mlpc_min(count, limit);
}

static mlpc_status make_columns(mlpc_pool *pool, const ngram *ngrams, size_t count,
                                mlpc_drafts *drafts, mlpc_error *error) {
    uint64_t *contexts = MLPC_NEW(pool, uint64_t, count);
    int32_t *tokens = MLPC_NEW(pool, int32_t, count);
    uint32_t *counts = MLPC_NEW(pool, uint32_t, count);
    uint32_t *totals = MLPC_NEW(pool, uint32_t, count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t entry = 0; entry < count; entry++) {
        contexts[entry] = ngrams[entry].context;
        tokens[entry] = ngrams[entry].token;
        counts[entry] = ngrams[entry].count;
        totals[entry] = ngrams[entry].total;
    }
    *drafts = (mlpc_drafts){count, contexts, tokens, counts, totals, NULL};
    return MLPC_OK;
}

mlpc_status mlpc_ngrams_count(mlpc_pool *pool, const mlpc_corpus *corpus, bool raw,
                              mlpc_ngram_limits limits, mlpc_drafts *drafts, size_t *positions,
                              mlpc_error *error) {
    source text = {.corpus = corpus, .raw = raw, .least_writers = limits.documents};
    MLPC_TRY(mlpc_corpus_conversations(pool, corpus, &text.writers, error));
    text.available = count_positions(&text);
    *positions = text.wanted = mlpc_min(text.available, limits.positions);
    const size_t limit = mlpc_min(text.wanted, limits.entries);
    /* Each order is worked out behind the finished ones. */
    ngram *ngrams = MLPC_NEW(pool, ngram, (MLPC_DRAFT_ORDERS - 1) * limit + text.wanted);
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t count = 0;
    for (size_t order = 0; order < MLPC_DRAFT_ORDERS && limit > 0; order++) {
        count += count_order(&text, mlpc_draft_orders[order], limit, ngrams + count);
    }
    qsort(ngrams, count, sizeof *ngrams, by_context);
    return make_columns(pool, ngrams, count, drafts, error);
}

mlpc_status mlpc_pack_drafts(const char *cache, const mlpc_corpus *corpus, size_t least_documents,
                             mlpc_table_config *config, mlpc_drafts_manifest *manifest,
                             mlpc_error *error) {
    mlpc_pool pool = {0};
    mlpc_drafts drafts;
    mlpc_ngram_limits limits = MLPC_NGRAM_LIMITS;
    manifest->least_documents = limits.documents = least_documents;
    mlpc_status status = mlpc_ngrams_count(&pool, corpus, config->origin.settings.raw, limits,
                                           &drafts, &manifest->positions, error);
    if (status == MLPC_OK && drafts.count > 0) {
        status = mlpc_drafts_write(cache, config, &drafts, manifest, error);
    }
    mlpc_pool_clear(&pool);
    return status;
}
