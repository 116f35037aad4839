/* What the codecs share. */
#include <errno.h>
#include <libexif/exif-data.h>
#include <string.h>

#include "base/size.h"
#include "formats/image/codecs.h"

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
