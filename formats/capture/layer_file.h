/* One layer's HDF5 file: the datasets x, y and state_energy, moved a block of rows at a time. */
#ifndef MLPC_FORMATS_CAPTURE_LAYER_FILE_H
#define MLPC_FORMATS_CAPTURE_LAYER_FILE_H

#include <hdf5.h>

#include "formats/capture.h"

enum { MLPC_DATASET_X, MLPC_DATASET_Y, MLPC_DATASET_ENERGY, MLPC_DATASET_COUNT };

/* Once shuffled, each byte of a value then fills whole zstd blocks of its own. */
enum { MLPC_CHUNK_BYTES = 512 << 10 };

/* The rows of one chunk. */
static inline size_t mlpc_block_rows(size_t width) {
    return MLPC_CHUNK_BYTES / (width * sizeof(mlpc_bf16));
}

typedef struct mlpc_layer_file {
    mlpc_path path;
    size_t width;
    bool has_our_chunks; /* or else another program chose them, and HDF5 decodes them */
    size_t written;      /* the bytes of the chunks appended, and of their index */
    mlpc_buffer keys;    /* of their frames, in that order */
    hid_t file;
    hid_t bf16;
    hid_t datasets[MLPC_DATASET_COUNT];
} mlpc_layer_file;

typedef struct mlpc_row_arrays {
    mlpc_bf16 *inputs; /* [rows, width] */
    mlpc_bf16 *outputs;
    float *state_energies;
} mlpc_row_arrays;

/* `pool` owns the file, and closes it if mlpc_layer_file_close has not. */
mlpc_status mlpc_layer_file_create(mlpc_pool *pool, const char *path, size_t width,
                                   mlpc_layer_file **result, mlpc_error *error);
mlpc_status mlpc_layer_file_open(mlpc_pool *pool, const mlpc_capture *capture, size_t layer,
                                 mlpc_layer_file **result, mlpc_error *error);

/* These move the block that begins at the file's row `first`, and has `count` rows. Threads may
 * call them together, if each file has one appender. */
mlpc_status mlpc_layer_file_append(mlpc_layer_file *file, size_t first, size_t count,
                                   mlpc_row_arrays rows, mlpc_error *error);
mlpc_status mlpc_layer_file_read(const mlpc_layer_file *file, size_t first, size_t count,
                                 mlpc_row_arrays rows, mlpc_error *error);

mlpc_status mlpc_layer_file_append_frame(mlpc_layer_file *file, size_t dataset, size_t first,
                                         size_t count, const void *frame, size_t size,
                                         mlpc_error *error);
uint64_t mlpc_frame_key(const void *frame, size_t size);

/* Appends the whole blocks with these `keys` from a file that was never closed. The new file then
 * has the bytes that the old one had, and would have got. */
mlpc_status mlpc_layer_file_salvage(mlpc_pool *scratch, mlpc_layer_file *file, const char *old,
                                    mlpc_saved keys, mlpc_error *error);

mlpc_status mlpc_layer_file_close(mlpc_layer_file *file, mlpc_error *error);

/* A chunk has room for `capacity` values. Those after the first `count` are zeros. */
typedef struct mlpc_chunk_shape {
    size_t value_size;
    size_t count;
    size_t capacity;
} mlpc_chunk_shape;

/* The room that a chunk's frame needs. Encoding returns the frame's size, or 0 if memory is short.
 */
size_t mlpc_chunk_bound(mlpc_chunk_shape shape);
size_t mlpc_chunk_encode(mlpc_pool *scratch, void *frame, const void *values,
                         mlpc_chunk_shape shape);
bool mlpc_chunk_decode(mlpc_pool *scratch, void *values, const void *frame, size_t size,
                       mlpc_chunk_shape shape);

/* The Zstandard filter, under the number that hdf5plugin also uses. */
enum { MLPC_ZSTD_FILTER = 32015 };
bool mlpc_zstd_filter_register(void);

#endif
