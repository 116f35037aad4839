/* Writes an image's pixels to standard output, as a binary PPM file. */
#include <stdio.h>

#include "formats/image.h"

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: decode_image FILE\n");
        return 2;
    }
    mlpc_pool pool = {0};
    mlpc_pixels pixels;
    mlpc_error error;
    const mlpc_status status =
        mlpc_image_decode(&pool, &(mlpc_image_file){.name = argv[1]}, &pixels, &error);
    if (status == MLPC_OK) {
        printf("P6 %zu %zu 255\n", pixels.width, pixels.height);
        (void)fwrite(pixels.rgb, 3 * pixels.width, pixels.height, stdout);
    } else {
        fprintf(stderr, "%s\n", error.message);
    }
    mlpc_pool_clear(&pool);
    return status == MLPC_OK ? 0 : 2;
}
