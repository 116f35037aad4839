/* A killed writer leaves HDF5's index in any state, but never moves or changes a chunk. So the
 * chunks are found by their frames, and appended to a new file as they were to the old. */
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "formats/capture/layer_file.h"

typedef struct found {
    uint64_t key; /* first, so that it orders them */
    const unsigned char *frame;
    size_t size;
} found;

static void find_frames(mlpc_mapping file, mlpc_buffer *frames) {
    const uint32_t magic = ZSTD_MAGICNUMBER;
    for (size_t done = 0; done < file.size;) {
        const unsigned char *frame =
            memmem(file.bytes + done, file.size - done, &magic, sizeof magic);
        if (frame == NULL) {
            return;
        }
        done = (size_t)(frame - file.bytes);
        const size_t size = ZSTD_findFrameCompressedSize(frame, file.size - done);
        if (!ZSTD_isError(size)) {
            mlpc_buffer_append(frames, &(found){mlpc_frame_key(frame, size), frame, size},
                               sizeof(found));
            mlpc_mapping_evict(frame, size);
        }
        /* A frame that the kill cut short may seem to cover the next. */
        done += sizeof magic;
    }
}

mlpc_status mlpc_layer_file_salvage(mlpc_pool *scratch, mlpc_layer_file *file, const char *old,
                                    mlpc_saved keys, mlpc_error *error) {
    MLPC_FAIL_IF(!mlpc_path_exists(old), error, MLPC_ERROR_CORRUPT, "%s: is missing", old);
    mlpc_mapping mapping;
    MLPC_TRY(mlpc_file_map(scratch, old, &mapping, error));
    mlpc_buffer list = {0};
    find_frames(mapping, &list);
    const size_t count = list.size / sizeof(found);
    found *frames = mlpc_buffer_finish(&list, scratch);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    qsort(frames, count, sizeof *frames, mlpc_compare_keys);
    const size_t block = mlpc_block_rows(file->width);
    found wanted;
    for (size_t index = 0; mlpc_saved_take(&keys, &wanted.key, sizeof wanted.key); index++) {
        const found *own = bsearch(&wanted, frames, count, sizeof *frames, mlpc_compare_keys);
        MLPC_FAIL_IF(own == NULL, error, MLPC_ERROR_CORRUPT, "%s: is damaged", old);
        MLPC_TRY(mlpc_layer_file_append_frame(file, index % MLPC_DATASET_COUNT,
                                              index / MLPC_DATASET_COUNT * block, block, own->frame,
                                              own->size, error));
        mlpc_mapping_evict(own->frame, own->size);
    }
    return MLPC_OK;
}
