/* An image is decoded twice, so that only its path is kept between reading a file of documents and
 * running them. */
#include "model/vision/images.h"

#include "base/size.h"
#include "model/vision/vision.h"

typedef struct opened {
    mlpc_pixels pixels;
    mlpc_image_plan plan;
    uint64_t key;
} opened;

static size_t area(mlpc_extent extent) {
    return extent.width * extent.height;
}

static mlpc_status open_image(mlpc_pool *pool, const mlpc_vision *vision, const mlpc_image *image,
                              opened *result, mlpc_error *error) {
    MLPC_TRY(mlpc_image_decode(pool, &image->file, &result->pixels, error));
    const mlpc_extent extent = {result->pixels.width, result->pixels.height};
    const char *fault = vision->plan(vision, extent, image->settings, &result->plan);
    MLPC_FAIL_IF(fault != NULL, error, MLPC_ERROR_INPUT, "%s: %s", image->file.name, fault);
    mlpc_digest digest;
    MLPC_TRY(mlpc_hash_bytes(result->pixels.rgb, 3 * area(extent), &digest, error));
    result->key = mlpc_key_of_bytes(digest.hex, MLPC_DIGEST_LENGTH);
    const mlpc_extent extents[] = {extent, result->plan.tiles, result->plan.view};
    for (size_t index = 0; index < MLPC_COUNT(extents); index++) {
        result->key = mlpc_key_extend(mlpc_key_extend(result->key, extents[index].width),
                                      extents[index].height);
    }
    return MLPC_OK;
}

/* A step's first half has the new width and the old height. Decoding may take a byte more a pixel,
 * a second copy, and a progressive JPEG's coefficients. */
static size_t working_bytes(const mlpc_model *model, const opened *image) {
    enum { DECODING_BYTES = 16 };
    const mlpc_image_plan *plan = &image->plan;
    size_t height = image->pixels.height;
    size_t bytes = DECODING_BYTES * image->pixels.width * height;
    for (size_t step = 0; step <= plan->step_count; step++) {
        const mlpc_extent next = step < plan->step_count ? plan->steps[step] : plan->view;
        bytes += 3 * next.width * (height + next.height);
        height = next.height;
    }
    return bytes + mlpc_tower_bytes(model, &model->vision->tower, plan->view);
}

void mlpc_append_placeholders(const mlpc_vision *vision, const mlpc_image_plan *plan,
                              mlpc_buffer *ids) {
    for (size_t count = mlpc_view_tokens(vision, plan); count > 0; count--) {
        mlpc_buffer_append(ids, &(int32_t){-1}, sizeof(int32_t));
    }
}

bool mlpc_images_need_tokenizer(const mlpc_model *model) {
    return model->vision->needs_tokenizer;
}

mlpc_status mlpc_image_read(const mlpc_model *model, mlpc_tokenizer *tokenizer, mlpc_image *image,
                            mlpc_buffer *ids, mlpc_error *error) {
    const mlpc_vision *vision = model->vision;
    mlpc_pool pool = {0};
    opened found;
    const mlpc_status status = open_image(&pool, vision, image, &found, error);
    mlpc_pool_clear(&pool);
    MLPC_TRY(status);
    image->key = found.key;
    image->columns = found.plan.view.width / mlpc_token_side(&vision->tower);
    image->working_bytes = working_bytes(model, &found);
    image->tokens = 0;
    const size_t first = ids->size / sizeof(int32_t);
    MLPC_TRY(vision->spell(vision, &found.plan, tokenizer, ids, error));
    int32_t *tokens = (int32_t *)ids->data;
    for (size_t index = first; index < ids->size / sizeof *tokens; index++) {
        tokens[index] =
            tokens[index] < 0 ? mlpc_image_token(image, image->tokens++) : tokens[index];
    }
    return MLPC_OK;
}

int32_t mlpc_public_token(const mlpc_model *model, int32_t token) {
    return token < 0 && model->vision != NULL ? model->vision->placeholder : token;
}

static mlpc_status embed(mlpc_pool *pool, const mlpc_model *model, const mlpc_image *image,
                         float *embeddings, mlpc_error *error) {
    const mlpc_vision *vision = model->vision;
    const int threads = model->backend->threads;
    opened found;
    MLPC_TRY(open_image(pool, vision, image, &found, error));
    MLPC_FAIL_IF(found.key != image->key, error, MLPC_ERROR_INPUT,
                 "%s: has changed since it was first read; run the command again",
                 image->file.name);
    const mlpc_image_plan *plan = &found.plan;
    for (size_t step = 0; step < plan->step_count; step++) {
        MLPC_TRY(
            mlpc_resize(pool, &found.pixels, plan->steps[step], vision->filter, threads, error));
    }
    for (size_t tile = 0; tile < area(plan->tiles); tile++) {
        const mlpc_crop crop = {&found.pixels, tile % plan->tiles.width * plan->view.width,
                                tile / plan->tiles.width * plan->view.height, plan->view};
        MLPC_TRY(mlpc_tower_run(model, &vision->tower, &crop, embeddings, error));
        embeddings += mlpc_view_tokens(vision, plan) * model->width;
    }
    MLPC_TRY(mlpc_resize(pool, &found.pixels, plan->view, vision->filter, threads, error));
    return mlpc_tower_run(model, &vision->tower, &(mlpc_crop){&found.pixels, 0, 0, plan->view},
                          embeddings, error);
}

static size_t count_image_tokens(const uint8_t *kinds, size_t length) {
    size_t count = 0;
    for (size_t position = 0; position < length; position++) {
        count += kinds[position] == MLPC_KIND_IMAGE;
    }
    return count;
}

mlpc_status mlpc_images_embed(mlpc_pool *pool, const mlpc_model *model, const uint8_t *kinds,
                              size_t first, size_t end, mlpc_images *images, mlpc_error *error) {
    if (images->count == 0 || model->vision == NULL) {
        return MLPC_OK;
    }
    const size_t passed = count_image_tokens(kinds, first);
    const size_t reached = count_image_tokens(kinds, end);
    mlpc_image *items = MLPC_NEW(pool, mlpc_image, images->count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    images->items = memcpy(items, images->items, images->count * sizeof *items);
    for (size_t index = 0, start = 0; index < images->count && start < reached;
         start += items[index++].tokens) {
        if (items[index].embeddings == NULL && start + items[index].tokens > passed) {
            float *embeddings = MLPC_NEW(pool, float, items[index].tokens * model->width);
            MLPC_TRY(mlpc_pool_check(pool, error));
            mlpc_pool scratch = {0};
            const mlpc_status status = embed(&scratch, model, &items[index], embeddings, error);
            mlpc_pool_clear(&scratch);
            MLPC_TRY(status);
            items[index].embeddings = embeddings;
        }
    }
    return MLPC_OK;
}

size_t mlpc_images_bytes(mlpc_images images, size_t width) {
    size_t tokens = 0;
    for (size_t index = 0; index < images.count; index++) {
        tokens += images.items[index].embeddings == NULL ? images.items[index].tokens : 0;
    }
    return tokens * width * sizeof(float);
}

size_t mlpc_images_working_bytes(mlpc_images images) {
    size_t bytes = 0;
    for (size_t index = 0; index < images.count; index++) {
        bytes = mlpc_max(bytes, images.items[index].working_bytes);
    }
    return bytes;
}

mlpc_images mlpc_images_copy(mlpc_pool *pool, mlpc_images images) {
    mlpc_image *items = images.count > 0 ? MLPC_NEW(pool, mlpc_image, images.count) : NULL;
    for (size_t index = 0; items != NULL && index < images.count; index++) {
        mlpc_image_file *file = &items[index].file;
        items[index] = images.items[index];
        file->name = mlpc_pool_format(pool, "%s", file->name);
        void *bytes = file->bytes != NULL ? mlpc_pool_alloc(pool, file->size, 1) : NULL;
        file->bytes = bytes != NULL ? memcpy(bytes, file->bytes, file->size) : NULL;
    }
    return (mlpc_images){items, items != NULL ? images.count : 0};
}
