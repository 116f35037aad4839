#include <string.h>
#include <strings.h>

#include "base/files.h"
#include "formats/image/codecs.h"

bool mlpc_is_image_name(const char *name) {
    static const char *const suffixes[] = {".png",  ".jpg",  ".jpeg", ".jpe", ".jfif",
                                           ".webp", ".gif",  ".bmp",  ".tif", ".tiff",
                                           ".heic", ".heif", ".avif"};
    const char *suffix = strrchr(name, '.');
    for (size_t index = 0; suffix != NULL && index < MLPC_COUNT(suffixes); index++) {
        if (strcasecmp(suffix, suffixes[index]) == 0) {
            return true;
        }
    }
    return false;
}

/* Orientations 2 to 8 are the ways to mirror and turn a rectangle. */
static mlpc_pixels set_upright(mlpc_pool *pool, mlpc_pixels stored, int orientation) {
    const bool swaps_axes = orientation >= 5;
    const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
    const bool from_bottom =
        orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    const mlpc_pixels upright = {swaps_axes ? stored.height : stored.width,
                                 swaps_axes ? stored.width : stored.height,
                                 mlpc_pool_alloc(pool, stored.width * stored.height, 3)};
    for (size_t y = 0; upright.rgb != NULL && y < stored.height; y++) {
        for (size_t x = 0; x < stored.width; x++) {
            const size_t across = from_right ? stored.width - 1 - x : x;
            const size_t down = from_bottom ? stored.height - 1 - y : y;
            const size_t place =
                swaps_axes ? across * upright.width + down : down * upright.width + across;
            memcpy(upright.rgb + 3 * place, stored.rgb + 3 * (y * stored.width + x), 3);
        }
    }
    return upright;
}

static bool begins_with(const mlpc_image_file *file, const char *signature) {
    return file->size >= strlen(signature) &&
           memcmp(file->bytes, signature, strlen(signature)) == 0;
}

mlpc_status mlpc_image_decode(mlpc_pool *pool, const mlpc_image_file *file, mlpc_pixels *pixels,
                              mlpc_error *error) {
    mlpc_decoding work = {.pool = pool, .file = *file, .error = error};
    if (file->bytes == NULL) {
        mlpc_mapping mapping;
        MLPC_TRY(mlpc_file_map(pool, file->name, &mapping, error));
        work.file = (mlpc_image_file){file->name, mapping.bytes, mapping.size};
    }
    const bool is_png = begins_with(&work.file, "\x89PNG");
    MLPC_FAIL_IF(!is_png && !begins_with(&work.file, "\xff\xd8\xff"), error, MLPC_ERROR_INPUT,
                 "%s: is %s; save it as PNG or JPEG", file->name,
                 work.file.size == 0 ? "empty" : "neither a PNG nor a JPEG image");
    MLPC_TRY(is_png ? mlpc_decode_png(&work) : mlpc_decode_jpeg(&work));
    *pixels = work.orientation >= 2 && work.orientation <= 8
                  ? set_upright(pool, work.pixels, work.orientation)
                  : work.pixels;
    return mlpc_pool_check(pool, error);
}
