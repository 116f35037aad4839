/* PNG, by libpng. Like the models' processors, it applies no gamma and no colour profile. */
#include <errno.h>
#include <png.h>
#include <string.h>

#include "formats/image/codecs.h"

typedef struct reader {
    mlpc_decoding *work;
    size_t offset;
    png_structp png;
    png_infop info;
} reader;

static void on_error(png_structp png, png_const_charp message) {
    mlpc_decoding_refuse(((reader *)png_get_error_ptr(png))->work, message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message) {
    (void)png, (void)message;
}

static void read_bytes(png_structp png, png_bytep out, size_t size) {
    reader *self = png_get_io_ptr(png);
    const mlpc_image_file *file = &self->work->file;
    if (size > file->size - self->offset) {
        png_error(png, "it is cut short");
    }
    memcpy(out, (const char *)file->bytes + self->offset, size);
    self->offset += size;
}

/* RGBA becomes RGB in place. */
static void put_on_white(const mlpc_pixels *pixels) {
    for (size_t pixel = 0; pixel < pixels->width * pixels->height; pixel++) {
        const uint8_t alpha = pixels->rgb[4 * pixel + 3];
        for (size_t channel = 0; channel < 3; channel++) {
            pixels->rgb[3 * pixel + channel] =
                (uint8_t)(255 - mlpc_blend(255U - pixels->rgb[4 * pixel + channel], alpha));
        }
    }
}

static mlpc_status read_image(const reader *self) {
    png_structp png = self->png;
    const mlpc_pixels *pixels = &self->work->pixels;
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, self->info);
    const bool has_alpha = (png_get_color_type(png, self->info) & PNG_COLOR_MASK_ALPHA) != 0 ||
                           png_get_valid(png, self->info, PNG_INFO_tRNS) != 0;
    const size_t channels = has_alpha ? 4 : 3;
    MLPC_TRY(mlpc_decoding_allocate(self->work, png_get_image_width(png, self->info),
                                    png_get_image_height(png, self->info), channels));
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, self->info);
    if (png_get_rowbytes(png, self->info) != pixels->width * channels) {
        png_error(png, "its header contradicts itself");
    }
    for (int pass = 0; pass < passes; pass++) {
        for (size_t row = 0; row < pixels->height; row++) {
            png_read_row(png, pixels->rgb + row * pixels->width * channels, NULL);
        }
    }
    png_read_end(png, self->info);
    png_uint_32 size;
    png_bytep exif;
    if (png_get_eXIf_1(png, self->info, &size, &exif) != 0) {
        mlpc_decoding_read_exif(self->work, exif, size);
    }
    if (has_alpha) {
        put_on_white(pixels);
    }
    return MLPC_OK;
}

static mlpc_status read_guarded(reader *self) {
    if (setjmp(png_jmpbuf(self->png)) != 0) {
        return self->work->refusal;
    }
    errno = 0;
    png_set_read_fn(self->png, self, read_bytes);
    return read_image(self);
}

mlpc_status mlpc_decode_png(mlpc_decoding *work) {
    reader self = {.work = work};
    self.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &self, on_error, on_warning);
    self.info = png_create_info_struct(self.png);
    const mlpc_status status =
        self.info != NULL ? read_guarded(&self) : mlpc_out_of_memory(work->error);
    png_destroy_read_struct(&self.png, &self.info, NULL);
    return status;
}
