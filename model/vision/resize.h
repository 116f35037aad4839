/* Resizes images to the bit as Pillow does, since the models' processors use it. */
#ifndef MLPC_MODEL_VISION_RESIZE_H
#define MLPC_MODEL_VISION_RESIZE_H

#include "formats/image.h"

/* Numbered as in a processor's config. */
typedef enum mlpc_filter { MLPC_LANCZOS = 1, MLPC_BILINEAR = 2, MLPC_BICUBIC = 3 } mlpc_filter;

typedef struct mlpc_extent {
    size_t width;
    size_t height;
} mlpc_extent;

/* Replaces `pixels` with others in `pool`. */
mlpc_status mlpc_resize(mlpc_pool *pool, mlpc_pixels *pixels, mlpc_extent extent,
                        mlpc_filter filter, int threads, mlpc_error *error);

#endif
