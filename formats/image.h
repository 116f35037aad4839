/* PNG and JPEG files, and images as a prompt holds them. */
#ifndef MLPC_FORMATS_IMAGE_H
#define MLPC_FORMATS_IMAGE_H

#include "base/pool.h"
#include "base/random.h"
#include "formats/origin.h"

enum { MLPC_MAX_PIXELS = 1 << 27 };

typedef struct mlpc_pixels {
    size_t width;
    size_t height;
    uint8_t *rgb; /* [height, width, 3] */
} mlpc_pixels;

typedef struct mlpc_image_file {
    const char *name;  /* its path, unless it has bytes */
    const void *bytes; /* of an image that a document holds itself; or NULL */
    size_t size;
} mlpc_image_file;

/* Gives the image as people see it: upright, and on white where it is transparent. */
mlpc_status mlpc_image_decode(mlpc_pool *pool, const mlpc_image_file *file, mlpc_pixels *pixels,
                              mlpc_error *error);

/* Whether a file's name is that of an image, in a format that we read or not. */
bool mlpc_is_image_name(const char *name);

/* An image in a prompt. It owns the next `tokens` tokens of the kind MLPC_KIND_IMAGE. */
typedef struct mlpc_image {
    size_t tokens;
    size_t columns;          /* of the grid that they form */
    const float *embeddings; /* [tokens, width]; NULL until they are computed from the rest */
    mlpc_image_file file;
    mlpc_image_settings settings;
    size_t working_bytes; /* that computing them takes */
    uint64_t key;         /* of its pixels, as the model will see them */
} mlpc_image;

typedef struct mlpc_images {
    const mlpc_image *items;
    size_t count;
} mlpc_images;

/* An image's tokens are negative, and made from its key. So whatever compares or hashes tokens
 * tells images apart, and finds their copies. */
static inline int32_t mlpc_image_token(const mlpc_image *image, size_t index) {
    return -1 - (int32_t)(mlpc_key_extend(image->key, index) >> 33);
}

#endif
