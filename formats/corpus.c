#include "formats/corpus.h"

#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "formats/arrays.h"

const char *mlpc_split_name(mlpc_split split) {
    static const char *const names[MLPC_SPLIT_COUNT] = {"fit", "tune", "certify", "test"};
    return names[split];
}

mlpc_status mlpc_corpus_begin(mlpc_pool *pool, size_t documents, size_t tokens, size_t image_width,
                              mlpc_corpus_builder *builder, mlpc_error *error) {
    *builder = (mlpc_corpus_builder){.keys = MLPC_NEW(pool, uint64_t, documents),
                                     .splits = MLPC_NEW(pool, uint8_t, documents),
                                     .copies = MLPC_NEW(pool, uint32_t, documents),
                                     .lengths = MLPC_NEW(pool, uint32_t, documents),
                                     .tokens = MLPC_NEW(pool, int32_t, tokens),
                                     .kinds = MLPC_NEW(pool, uint8_t, tokens),
                                     .images = MLPC_NEW(pool, mlpc_images, documents)};
    builder->corpus =
        (mlpc_corpus){0, builder->keys,   builder->splits, builder->copies, builder->lengths,
                      0, builder->tokens, builder->kinds,  builder->images, image_width};
    return mlpc_pool_check(pool, error);
}

uint32_t mlpc_corpus_add(mlpc_corpus_builder *builder, mlpc_corpus_entry entry) {
    mlpc_corpus *corpus = &builder->corpus;
    builder->keys[corpus->count] = entry.key;
    builder->splits[corpus->count] = (uint8_t)entry.split;
    builder->copies[corpus->count] = entry.copies;
    builder->lengths[corpus->count] = (uint32_t)entry.length;
    memcpy(builder->tokens + corpus->token_count, entry.tokens,
           entry.length * sizeof *entry.tokens);
    memcpy(builder->kinds + corpus->token_count, entry.kinds, entry.length);
    mlpc_images *images = &builder->images[corpus->count];
    images->items = entry.images.items;
    while (images->count < entry.images.count && images->items[images->count].embeddings != NULL) {
        images->count++;
    }
    corpus->token_count += entry.length;
    return (uint32_t)corpus->count++;
}

mlpc_status mlpc_corpus_hash(const mlpc_corpus *corpus, mlpc_digest *digest, mlpc_error *error) {
    return mlpc_hash_bytes(corpus->tokens, corpus->token_count * sizeof *corpus->tokens, digest,
                           error);
}

typedef struct corpus_fields {
    mlpc_field items[6];
} corpus_fields;

static corpus_fields describe(const mlpc_corpus *corpus) {
    return (corpus_fields){{
        MLPC_FIELD_1D("key", MLPC_U64, corpus->keys, corpus->count),
        MLPC_FIELD_1D("split", MLPC_U8, corpus->splits, corpus->count),
        MLPC_FIELD_1D("copies", MLPC_U32, corpus->copies, corpus->count),
        MLPC_FIELD_1D("length", MLPC_U32, corpus->lengths, corpus->count),
        MLPC_FIELD_1D("token", MLPC_I32, corpus->tokens, corpus->token_count),
        MLPC_FIELD_1D("kind", MLPC_U8, corpus->kinds, corpus->token_count),
    }};
}

mlpc_status mlpc_corpus_write(const char *folder, const mlpc_corpus *corpus, mlpc_error *error) {
    const corpus_fields fields = describe(corpus);
    return mlpc_safetensors_write(mlpc_path_join(folder, MLPC_CORPUS_NAME).text, fields.items,
                                  MLPC_COUNT(fields.items), error);
}

mlpc_status mlpc_corpus_open(mlpc_pool *pool, const char *folder, mlpc_corpus *corpus,
                             mlpc_error *error) {
    mlpc_arrays arrays;
    MLPC_TRY(
        mlpc_safetensors_open(pool, mlpc_path_join(folder, MLPC_CORPUS_NAME).text, &arrays, error));
    *corpus = (mlpc_corpus){.count = mlpc_arrays_length(&arrays, "key"),
                            .token_count = mlpc_arrays_length(&arrays, "token")};
    const corpus_fields fields = describe(corpus);
    MLPC_TRY(mlpc_fields_bind(&arrays, fields.items, MLPC_COUNT(fields.items), error));
    size_t tokens = 0;
    bool valid = true;
    for (size_t document = 0; document < corpus->count; document++) {
        tokens += corpus->lengths[document];
        valid = valid && corpus->splits[document] < MLPC_SPLIT_COUNT;
    }
    for (size_t token = 0; token < corpus->token_count; token++) {
        valid = valid && corpus->kinds[token] < MLPC_KIND_COUNT;
    }
    MLPC_FAIL_IF(!valid || tokens != corpus->token_count, error, MLPC_ERROR_CORRUPT,
                 "%s: its splits, lengths or kinds are damaged; restore the file or make it again",
                 arrays.path);
    return MLPC_OK;
}

mlpc_status mlpc_corpus_strip(mlpc_pool *pool, const mlpc_corpus *corpus, mlpc_corpus *stripped,
                              mlpc_error *error) {
    *stripped = *corpus;
    stripped->lengths = MLPC_NEW(pool, uint32_t, corpus->count);
    stripped->token_count = 0;
    stripped->images = NULL;
    return mlpc_pool_check(pool, error);
}

int mlpc_compare_keys(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)left;
    const uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

mlpc_status mlpc_corpus_keys(mlpc_pool *pool, const mlpc_corpus *corpus, mlpc_split end,
                             mlpc_key_set *set, mlpc_error *error) {
    *set = (mlpc_key_set){MLPC_NEW(pool, uint64_t, corpus->count), 0};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t document = 0; document < corpus->count; document++) {
        if (corpus->splits[document] < end) {
            set->keys[set->count++] = corpus->keys[document];
        }
    }
    qsort(set->keys, set->count, sizeof *set->keys, mlpc_compare_keys);
    return MLPC_OK;
}

bool mlpc_key_set_has(const mlpc_key_set *set, uint64_t key) {
    return bsearch(&key, set->keys, set->count, sizeof key, mlpc_compare_keys) != NULL;
}
