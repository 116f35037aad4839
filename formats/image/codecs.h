/* The decoders behind mlpc_image_decode. */
#ifndef MLPC_FORMATS_IMAGE_CODECS_H
#define MLPC_FORMATS_IMAGE_CODECS_H

#include "formats/image.h"

typedef struct mlpc_decoding {
    mlpc_pool *pool;
    mlpc_image_file file; /* with its bytes */
    mlpc_error *error;
    mlpc_pixels pixels; /* as they are stored */
    int orientation;    /* EXIF's; 0 if there is none */
    mlpc_status refusal;
} mlpc_decoding;

mlpc_status mlpc_decode_png(mlpc_decoding *work);
mlpc_status mlpc_decode_jpeg(mlpc_decoding *work);

/* Makes room for the pixels, with `channels` bytes each, unless they are too many. */
mlpc_status mlpc_decoding_allocate(mlpc_decoding *work, size_t width, size_t height,
                                   size_t channels);
/* `tiff` is EXIF data, without the header that it has in a JPEG. */
void mlpc_decoding_read_exif(mlpc_decoding *work, const uint8_t *tiff, size_t size);
/* Records what the library found wrong with the file, unless errno says that it lacked memory. */
void mlpc_decoding_refuse(mlpc_decoding *work, const char *fault);

#define MLPC_EXIF_HEADER "Exif\0"

/* left × right / 255, to the nearest */
static inline uint8_t mlpc_blend(unsigned left, unsigned right) {
    return (uint8_t)((left * right + 127) / 255);
}

#endif
