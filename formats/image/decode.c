#include <errno.h>
#include <libexif/exif-data.h>
#include <string.h>
#include <strings.h>

#include "base/files.h"
#include "base/size.h"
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

mlpc_status mlpc_decoding_allocate(mlpc_decoding *work, size_t width, size_t height,
                                   size_t channels) {
    MLPC_FAIL_IF(mlpc_size_multiply(width, height) > MLPC_MAX_PIXELS, work->error, MLPC_ERROR_INPUT,
                 "%s: is too large: %zu × %zu pixels, and the most is %d in all; scale it down",
                 work->file.name, width, height, MLPC_MAX_PIXELS);
    work->pixels =
        (mlpc_pixels){width, height, mlpc_pool_alloc(work->pool, width * height, channels)};
    return mlpc_pool_check(work->pool, work->error);
}

void mlpc_decoding_refuse(mlpc_decoding *work, const char *fault) {
    if (errno == ENOMEM) {
        work->refusal = mlpc_out_of_memory(work->error);
        return;
    }
    work->refusal =
        mlpc_fail(work->error, MLPC_ERROR_INPUT,
                  "%s: cannot be decoded (%s); use a whole copy, or save it again as PNG or JPEG",
                  work->file.name, fault);
}

/* EXIF data that is damaged leaves the image as it is stored, as viewers do. */
void mlpc_decoding_read_exif(mlpc_decoding *work, const uint8_t *tiff, size_t size) {
    const size_t header = sizeof MLPC_EXIF_HEADER;
    size = mlpc_min(size, UINT16_MAX - header);
    uint8_t *whole = MLPC_NEW(work->pool, uint8_t, header + size);
    if (whole == NULL) {
        return;
    }
    memcpy(mempcpy(whole, MLPC_EXIF_HEADER, header), tiff, size);
    ExifData *exif = exif_data_new_from_data(whole, (unsigned)(header + size));
    if (exif == NULL) {
        return;
    }
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry != NULL && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort)) {
        work->orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif));
    }
    exif_data_unref(exif);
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
