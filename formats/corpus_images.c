/* images.safetensors: the embeddings of the images in a corpus's held-out documents. */
#include "base/files.h"
#include "formats/arrays.h"
#include "formats/corpus.h"

typedef struct stored_images {
    size_t count;
    size_t rows;
    size_t width;
    const uint32_t *documents;
    const uint32_t *tokens;
    const uint32_t *columns;
    const float *embeddings;
} stored_images;

typedef struct image_fields {
    mlpc_field items[4];
} image_fields;

static image_fields describe(const stored_images *stored) {
    return (image_fields){{
        MLPC_FIELD_1D("document", MLPC_U32, stored->documents, stored->count),
        MLPC_FIELD_1D("tokens", MLPC_U32, stored->tokens, stored->count),
        MLPC_FIELD_1D("columns", MLPC_U32, stored->columns, stored->count),
        MLPC_FIELD_2D("embedding", MLPC_F32, stored->embeddings, stored->rows, stored->width),
    }};
}

static stored_images measure(const mlpc_corpus *corpus) {
    stored_images stored = {.width = corpus->image_width};
    for (size_t document = 0; document < corpus->count; document++) {
        const mlpc_images images = mlpc_corpus_images(corpus, document);
        for (size_t index = 0; index < images.count; index++) {
            stored.count++;
            stored.rows += images.items[index].tokens;
        }
    }
    return stored;
}

size_t mlpc_corpus_image_bytes(const mlpc_corpus *corpus) {
    const stored_images stored = measure(corpus);
    return stored.rows * stored.width * sizeof(float) + stored.count * 3 * sizeof(uint32_t);
}

mlpc_status mlpc_corpus_write_images(const char *folder, const mlpc_corpus *corpus,
                                     mlpc_error *error) {
    stored_images stored = measure(corpus);
    if (stored.count == 0) {
        return MLPC_OK;
    }
    MLPC_SCOPED_POOL pool = {0};
    uint32_t *documents = MLPC_NEW(&pool, uint32_t, stored.count);
    uint32_t *tokens = MLPC_NEW(&pool, uint32_t, stored.count);
    uint32_t *columns = MLPC_NEW(&pool, uint32_t, stored.count);
    float *embeddings = MLPC_NEW(&pool, float, stored.rows *stored.width);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    stored = (stored_images){stored.count, stored.rows, stored.width, documents,
                             tokens,       columns,     embeddings};
    for (size_t document = 0; document < corpus->count; document++) {
        const mlpc_images images = corpus->images[document];
        for (size_t index = 0; index < images.count; index++) {
            const mlpc_image *image = &images.items[index];
            *documents++ = (uint32_t)document;
            *tokens++ = (uint32_t)image->tokens;
            *columns++ = (uint32_t)image->columns;
            embeddings = mempcpy(embeddings, image->embeddings,
                                 image->tokens * stored.width * sizeof(float));
        }
    }
    const image_fields fields = describe(&stored);
    return mlpc_safetensors_write(mlpc_path_join(folder, MLPC_IMAGES_NAME).text, fields.items,
                                  MLPC_COUNT(fields.items), error);
}

/* False unless the images are in order, and use up the embeddings. */
static bool distribute(const stored_images *stored, size_t documents, mlpc_image *items,
                       mlpc_images *images) {
    size_t row = 0;
    for (size_t index = 0; index < stored->count; row += items[index++].tokens) {
        // NOLINTBEGIN(clang-analyzer-core.NullDereference): mlpc_fields_bind has set them
        const size_t document = stored->documents[index];
        items[index] = (mlpc_image){.tokens = stored->tokens[index],
                                    .columns = stored->columns[index],
                                    .embeddings = stored->embeddings + row * stored->width};
        // NOLINTEND(clang-analyzer-core.NullDereference)
        if (document >= documents || (index > 0 && document < stored->documents[index - 1]) ||
            items[index].columns == 0 || items[index].tokens > stored->rows - row) {
            return false;
        }
        images[document].items =
            images[document].count++ == 0 ? &items[index] : images[document].items;
    }
    return row == stored->rows;
}

static bool covers_held_out(const mlpc_corpus *corpus) {
    const uint8_t *kinds = corpus->kinds;
    for (size_t document = 0; document < corpus->count; kinds += corpus->lengths[document++]) {
        const mlpc_images images = mlpc_corpus_images(corpus, document);
        size_t have = 0;
        size_t need = 0;
        for (size_t index = 0; index < images.count; index++) {
            have += images.items[index].tokens;
        }
        for (size_t position = 0; position < corpus->lengths[document]; position++) {
            need +=
                kinds[position] == MLPC_KIND_IMAGE && corpus->splits[document] != MLPC_SPLIT_FIT;
        }
        if (have < need) {
            return false;
        }
    }
    return true;
}

mlpc_status mlpc_corpus_open_images(mlpc_pool *pool, const char *folder, size_t width,
                                    mlpc_corpus *corpus, mlpc_error *error) {
    const mlpc_path path = mlpc_path_join(folder, MLPC_IMAGES_NAME);
    bool is_valid = true;
    corpus->image_width = width;
    if (mlpc_path_exists(path.text)) {
        mlpc_arrays arrays;
        MLPC_TRY(mlpc_safetensors_open(pool, path.text, &arrays, error));
        stored_images stored = {.count = mlpc_arrays_length(&arrays, "document"),
                                .rows = mlpc_arrays_length(&arrays, "embedding"),
                                .width = width};
        const image_fields fields = describe(&stored);
        MLPC_TRY(mlpc_fields_bind(&arrays, fields.items, MLPC_COUNT(fields.items), error));
        mlpc_image *items = MLPC_NEW(pool, mlpc_image, stored.count);
        mlpc_images *images = MLPC_NEW(pool, mlpc_images, corpus->count);
        MLPC_TRY(mlpc_pool_check(pool, error));
        corpus->images = images;
        is_valid = distribute(&stored, corpus->count, items, images);
    }
    MLPC_FAIL_IF(
        !is_valid || !covers_held_out(corpus), error, MLPC_ERROR_CORRUPT,
        "%s: is missing, or does not match the documents; restore the file or make it again",
        path.text);
    return MLPC_OK;
}
