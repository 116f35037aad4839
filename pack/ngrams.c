#include "pack/ngrams.h"

#include <stdlib.h>

#include "base/size.h"

typedef struct ngram {
    uint64_t context;
    int32_t token;
    uint32_t count;
    uint32_t total;
} ngram;

typedef struct source {
    const mlpc_corpus *corpus;
    bool raw;
    size_t available; /* positions */
    size_t wanted;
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

static int commonest_first(const void *left, const void *right) {
    const ngram *a = left;
    const ngram *b = right;
    return a->count != b->count ? COMPARE(b->count, a->count) : by_context(left, right);
}

static bool is_counted(const source *text, size_t document, size_t index) {
    return text->corpus->splits[document] < MLPC_SPLIT_CERTIFY &&
           text->corpus->kinds[index] != MLPC_KIND_IMAGE &&
           (text->raw || text->corpus->kinds[index] == MLPC_KIND_GENERATED);
}

static size_t count_positions(const source *text) {
    const mlpc_corpus *corpus = text->corpus;
    size_t count = 0;
    for (size_t document = 0, index = 0; document < corpus->count; document++) {
        for (size_t position = 0; position < corpus->lengths[document]; position++, index++) {
            count += position > 0 && is_counted(text, document, index);
        }
    }
    return count;
}

/* One n-gram for each of the wanted positions that has `order` tokens before it. */
static size_t list_occurrences(const source *text, size_t order, ngram *ngrams) {
    const mlpc_corpus *corpus = text->corpus;
    size_t count = 0;
    size_t credit = 0;
    for (size_t document = 0, index = 0; document < corpus->count; document++) {
        for (size_t position = 0; position < corpus->lengths[document]; position++, index++) {
            credit += position > 0 && is_counted(text, document, index) ? text->wanted : 0;
            if (credit < text->available) {
                continue;
            }
            credit -= text->available;
            if (position >= order) {
                ngrams[count++] = (ngram){mlpc_context_key(corpus->tokens + index, order),
                                          corpus->tokens[index], 1, 0};
            }
        }
    }
    return count;
}

static size_t merge_copies(ngram *ngrams, size_t count) {
    qsort(ngrams, count, sizeof *ngrams, by_context);
    size_t distinct = 0;
    for (size_t index = 0; index < count; index++) {
        if (distinct > 0 && ngrams[distinct - 1].context == ngrams[index].context &&
            ngrams[distinct - 1].token == ngrams[index].token) {
            ngrams[distinct - 1].count++;
        } else {
            ngrams[distinct++] = ngrams[index];
        }
    }
    return distinct;
}

/* Gives each context its total, and then leaves it only its commonest successors. */
static size_t trim_contexts(ngram *ngrams, size_t count) {
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint32_t total = 0;
        for (; end < count && ngrams[end].context == ngrams[first].context; end++) {
            total += ngrams[end].count;
        }
        qsort(ngrams + first, end - first, sizeof *ngrams, by_context);
        for (size_t index = first; index < mlpc_min(end, first + MLPC_DRAFT_SUCCESSORS); index++) {
            ngrams[kept] = ngrams[index];
            ngrams[kept++].total = total;
        }
    }
    return kept;
}

static size_t count_order(const source *text, size_t order, size_t limit, ngram *ngrams) {
    const size_t distinct = merge_copies(ngrams, list_occurrences(text, order, ngrams));
    const size_t count = trim_contexts(ngrams, distinct);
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
    source text = {.corpus = corpus, .raw = raw};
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

mlpc_status mlpc_pack_drafts(const char *cache, const mlpc_corpus *corpus,
                             mlpc_table_config *config, mlpc_drafts_manifest *manifest,
                             mlpc_error *error) {
    mlpc_pool pool = {0};
    mlpc_drafts drafts;
    mlpc_status status = mlpc_ngrams_count(&pool, corpus, config->origin.settings.raw,
                                           MLPC_NGRAM_LIMITS, &drafts, &manifest->positions, error);
    if (status == MLPC_OK && drafts.count > 0) {
        status = mlpc_drafts_write(cache, config, &drafts, manifest, error);
    }
    mlpc_pool_clear(&pool);
    return status;
}
