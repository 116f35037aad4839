/* JPEG, by libjpeg, with the settings that Pillow has. */
#include <errno.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>
/* It needs the one above. */
#include <jerror.h>

#include "formats/image/codecs.h"

/* Each scan goes over the whole image, so a small file could take hours. Real ones have about ten.
 */
enum { MAX_SCANS = 500 };

typedef struct reader {
    struct jpeg_decompress_struct jpeg; /* first, so that it is also its reader */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    mlpc_decoding *work;
    jmp_buf escape;
} reader;

static void give_up(j_common_ptr common, const char *fault) {
    reader *self = (reader *)common;
    mlpc_decoding_refuse(self->work, fault);
    longjmp(self->escape, 1);
}

static void on_error(j_common_ptr common) {
    char message[JMSG_LENGTH_MAX];
    common->err->format_message(common, message);
    give_up(common, message);
}

/* After these warnings, libjpeg would make up the rest of the image. */
static void on_message(j_common_ptr common, int level) {
    const int code = common->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)) {
        on_error(common);
    }
}

static void on_progress(j_common_ptr common) {
    if (((reader *)common)->jpeg.input_scan_number > MAX_SCANS) {
        give_up(common, "it has too many scans");
    }
}

/* CMYK becomes RGB in place. It is stored inverted, as Adobe's programs write it. */
static void remove_inks(const mlpc_pixels *pixels) {
    for (size_t pixel = 0; pixel < pixels->width * pixels->height; pixel++) {
        const uint8_t light = pixels->rgb[4 * pixel + 3];
        for (size_t channel = 0; channel < 3; channel++) {
            pixels->rgb[3 * pixel + channel] = mlpc_blend(pixels->rgb[4 * pixel + channel], light);
        }
    }
}

static mlpc_status read_image(reader *self) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    const mlpc_pixels *pixels = &self->work->pixels;
    const size_t header = sizeof MLPC_EXIF_HEADER;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &self->progress;
    jpeg_mem_src(jpeg, self->work->file.bytes, self->work->file.size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker != NULL; marker = marker->next) {
        if (marker->data_length > header && memcmp(marker->data, MLPC_EXIF_HEADER, header) == 0) {
            mlpc_decoding_read_exif(self->work, marker->data + header,
                                    marker->data_length - header);
        }
    }
    const bool has_inks = jpeg->out_color_space == JCS_CMYK;
    const size_t channels = has_inks ? 4 : 3;
    jpeg->out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    MLPC_TRY(mlpc_decoding_allocate(self->work, jpeg->image_width, jpeg->image_height, channels));
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < pixels->height) {
        JSAMPROW row = pixels->rgb + jpeg->output_scanline * pixels->width * channels;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    if (has_inks) {
        remove_inks(pixels);
    }
    return MLPC_OK;
}

static mlpc_status read_guarded(reader *self) {
    if (setjmp(self->escape) != 0) {
        return self->work->refusal;
    }
    errno = 0;
    return read_image(self);
}

mlpc_status mlpc_decode_jpeg(mlpc_decoding *work) {
    reader self = {.progress = {.progress_monitor = on_progress}, .work = work};
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = on_error;
    self.errors.emit_message = on_message;
    const mlpc_status status = read_guarded(&self);
    jpeg_destroy_decompress(&self.jpeg);
    return status;
}
