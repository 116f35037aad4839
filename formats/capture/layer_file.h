/* One layer's HDF5 file: the datasets x, y and state_energy, moved a block of rows at a time. */
#ifndef MLPC_FORMATS_CAPTURE_LAYER_FILE_H
#define MLPC_FORMATS_CAPTURE_LAYER_FILE_H

#include <hdf5.h>

#include "formats/capture.h"

enum { MLPC_DATASET_X, MLPC_DATASET_Y, MLPC_DATASET_ENERGY, MLPC_DATASET_COUNT };

typedef struct mlpc_layer_file {
    mlpc_path path;
    size_t layer;
    size_t width;
    size_t block_rows; /* one chunk */
    mlpc_bf16 *inputs; /* the block: [block_rows, width] */
    mlpc_bf16 *outputs;
    float *state_energies;
    hid_t file;
    hid_t bf16;
    hid_t datasets[MLPC_DATASET_COUNT];
} mlpc_layer_file;

/* `pool` owns the file, and closes it if mlpc_layer_file_close has not. */
mlpc_status mlpc_layer_file_create(mlpc_pool *pool, const char *folder, size_t layer, size_t width,
                                   mlpc_layer_file **result, mlpc_error *error);
mlpc_status mlpc_layer_file_open(mlpc_pool *pool, const mlpc_capture *capture, size_t layer,
                                 mlpc_layer_file **result, mlpc_error *error);

/* These move the block's first `count` rows to or from the file's rows from `first` on. */
mlpc_status mlpc_layer_file_append(mlpc_layer_file *file, size_t first, size_t count,
                                   mlpc_error *error);
mlpc_status mlpc_layer_file_read(mlpc_layer_file *file, size_t first, size_t count,
                                 mlpc_error *error);

mlpc_status mlpc_layer_file_close(mlpc_layer_file *file, mlpc_error *error);

/* The Zstandard filter, under the number that hdf5plugin also uses. */
enum { MLPC_ZSTD_FILTER = 32015 };
bool mlpc_zstd_filter_register(void);

#endif
