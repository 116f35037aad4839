#include "formats/capture/layer_file.h"

#include <errno.h>

#include "base/size.h"

/* Once shuffled, each byte of a value then fills whole zstd blocks of its own. */
enum { CHUNK_BYTES = 512 << 10 };

static const char *const DATASET_NAMES[MLPC_DATASET_COUNT] = {"x", "y", "state_energy"};

static int axes_of(size_t dataset) {
    return dataset == MLPC_DATASET_ENERGY ? 1 : 2;
}

static hid_t type_of(const mlpc_layer_file *file, size_t dataset) {
    return dataset == MLPC_DATASET_ENERGY ? H5T_IEEE_F32LE : file->bf16;
}

static bool close_handles(mlpc_layer_file *file) {
    bool closed = true;
    for (size_t dataset = 0; dataset < MLPC_DATASET_COUNT; dataset++) {
        closed &= file->datasets[dataset] <= 0 || H5Dclose(file->datasets[dataset]) >= 0;
        file->datasets[dataset] = H5I_INVALID_HID;
    }
    closed &= file->bf16 <= 0 || H5Tclose(file->bf16) >= 0;
    closed &= file->file <= 0 || H5Fclose(file->file) >= 0;
    file->bf16 = file->file = H5I_INVALID_HID;
    return closed;
}

static void release(void *file) {
    close_handles(file);
}

/* HDF5 describes any floating-point layout, so h5py reads these values as float32. */
static hid_t create_bf16_type(void) {
    const hid_t type = H5Tcopy(H5T_IEEE_F32LE);
    if (H5Tset_fields(type, 15, 7, 8, 0, 7) < 0 || H5Tset_precision(type, 16) < 0 ||
        H5Tset_size(type, sizeof(mlpc_bf16)) < 0) {
        H5Tclose(type);
        return H5I_INVALID_HID;
    }
    return type;
}

static mlpc_status prepare(mlpc_pool *pool, const char *folder, size_t layer, size_t width,
                           mlpc_layer_file **result, mlpc_error *error) {
    /* HDF5's exit handler crashes on a file that a full disk kept from closing. */
    H5dont_atexit();
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    mlpc_layer_file *file = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_layer_file, 1), release);
    MLPC_TRY(mlpc_pool_check(pool, error));
    file->path = mlpc_path_format("%s/layer_%02zu.h5", folder, layer);
    file->layer = layer;
    file->width = width;
    file->block_rows = CHUNK_BYTES / (width * sizeof(mlpc_bf16));
    file->inputs = MLPC_NEW(pool, mlpc_bf16, file->block_rows * width);
    file->outputs = MLPC_NEW(pool, mlpc_bf16, file->block_rows * width);
    file->state_energies = MLPC_NEW(pool, float, file->block_rows);
    file->bf16 = create_bf16_type();
    *result = file;
    return file->bf16 < 0 || !mlpc_zstd_filter_register() ? mlpc_out_of_memory(error)
                                                          : mlpc_pool_check(pool, error);
}

/* No locks, which fail on NFS: a capture is written privately and never changed. No chunk cache,
 * since each chunk passes once, and a write's failure should show at that write. */
static hid_t open_file(const char *path, bool create) {
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    const hid_t creation = H5Pcreate(H5P_FILE_CREATE);
    hid_t file = H5I_INVALID_HID;
    if (H5Pset_file_locking(access, false, true) >= 0 && H5Pset_cache(access, 0, 1, 0, 1) >= 0 &&
        H5Pset_obj_track_times(creation, false) >= 0) {
        file = create ? H5Fcreate(path, H5F_ACC_EXCL, creation, access)
                      : H5Fopen(path, H5F_ACC_RDONLY, access);
    }
    H5Pclose(creation);
    H5Pclose(access);
    return file;
}

static hid_t create_dataset(const mlpc_layer_file *file, size_t dataset) {
    const hsize_t shape[] = {0, file->width};
    const hsize_t largest[] = {H5S_UNLIMITED, file->width};
    const hsize_t chunk[] = {file->block_rows, file->width};
    const hid_t space = H5Screate_simple(axes_of(dataset), shape, largest);
    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    hid_t result = H5I_INVALID_HID;
    if (H5Pset_chunk(creation, axes_of(dataset), chunk) >= 0 && H5Pset_shuffle(creation) >= 0 &&
        H5Pset_filter(creation, MLPC_ZSTD_FILTER, H5Z_FLAG_MANDATORY, 0, NULL) >= 0 &&
        H5Pset_obj_track_times(creation, false) >= 0) {
        result = H5Dcreate2(file->file, DATASET_NAMES[dataset], type_of(file, dataset), space,
                            H5P_DEFAULT, creation, H5P_DEFAULT);
    }
    H5Pclose(creation);
    H5Sclose(space);
    return result;
}

static mlpc_status check_written(const mlpc_layer_file *file, bool written, mlpc_error *error) {
    errno = errno == 0 ? EIO : errno;
    return written ? MLPC_OK : mlpc_fail_errno(error, file->path.text, "write");
}

mlpc_status mlpc_layer_file_create(mlpc_pool *pool, const char *folder, size_t layer, size_t width,
                                   mlpc_layer_file **result, mlpc_error *error) {
    MLPC_TRY(prepare(pool, folder, layer, width, result, error));
    mlpc_layer_file *file = *result;
    file->file = open_file(file->path.text, true);
    bool created = file->file >= 0;
    for (size_t dataset = 0; created && dataset < MLPC_DATASET_COUNT; dataset++) {
        file->datasets[dataset] = create_dataset(file, dataset);
        created = file->datasets[dataset] >= 0;
    }
    return check_written(file, created, error);
}

static bool has_shape(hid_t dataset, int axes, size_t rows, size_t width) {
    const hid_t space = H5Dget_space(dataset);
    hsize_t shape[] = {0, width};
    const bool matches = H5Sget_simple_extent_ndims(space) == axes &&
                         H5Sget_simple_extent_dims(space, shape, NULL) >= 0 && shape[0] == rows &&
                         shape[1] == width;
    H5Sclose(space);
    return matches;
}

mlpc_status mlpc_layer_file_open(mlpc_pool *pool, const mlpc_capture *capture, size_t layer,
                                 mlpc_layer_file **result, mlpc_error *error) {
    MLPC_TRY(prepare(pool, capture->folder, layer, capture->origin.width, result, error));
    mlpc_layer_file *file = *result;
    file->file = open_file(file->path.text, false);
    MLPC_FAIL_IF(file->file < 0, error, MLPC_ERROR_CORRUPT,
                 "%s: is missing, cut short or not HDF5; restore it or collect again",
                 file->path.text);
    for (size_t dataset = 0; dataset < MLPC_DATASET_COUNT; dataset++) {
        file->datasets[dataset] = H5Dopen2(file->file, DATASET_NAMES[dataset], H5P_DEFAULT);
        MLPC_FAIL_IF(
            !has_shape(file->datasets[dataset], axes_of(dataset), capture->rows.count, file->width),
            error, MLPC_ERROR_CORRUPT,
            "%s: \"%s\" is missing or has not the shape that %s states; restore it or collect "
            "again",
            file->path.text, DATASET_NAMES[dataset], MLPC_CAPTURE_MARKER);
    }
    return MLPC_OK;
}

static bool transfer(mlpc_layer_file *file, size_t first, size_t count, bool writing) {
    void *const blocks[MLPC_DATASET_COUNT] = {file->inputs, file->outputs, file->state_energies};
    const hsize_t start[] = {first, 0};
    const hsize_t shape[] = {count, file->width};
    const hsize_t extent[] = {first + count, file->width};
    bool moved = true;
    for (size_t index = 0; moved && index < MLPC_DATASET_COUNT; index++) {
        const hid_t dataset = file->datasets[index];
        const hid_t type = type_of(file, index);
        moved = !writing || H5Dset_extent(dataset, extent) >= 0;
        const hid_t stored = H5Dget_space(dataset);
        const hid_t memory = H5Screate_simple(axes_of(index), shape, NULL);
        moved = moved &&
                H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, NULL, shape, NULL) >= 0 &&
                (writing ? H5Dwrite(dataset, type, memory, stored, H5P_DEFAULT, blocks[index])
                         : H5Dread(dataset, type, memory, stored, H5P_DEFAULT, blocks[index])) >= 0;
        H5Sclose(memory);
        H5Sclose(stored);
    }
    return moved;
}

mlpc_status mlpc_layer_file_append(mlpc_layer_file *file, size_t first, size_t count,
                                   mlpc_error *error) {
    errno = 0;
    return check_written(file, count == 0 || transfer(file, first, count, true), error);
}

mlpc_status mlpc_layer_file_read(mlpc_layer_file *file, size_t first, size_t count,
                                 mlpc_error *error) {
    MLPC_FAIL_IF(!transfer(file, first, count, false), error, MLPC_ERROR_CORRUPT,
                 "%s: rows %zu to %zu are damaged; restore the file or collect again",
                 file->path.text, first, first + count - 1);
    return MLPC_OK;
}

mlpc_status mlpc_layer_file_close(mlpc_layer_file *file, mlpc_error *error) {
    errno = 0;
    MLPC_TRY(check_written(file, close_handles(file), error));
    return mlpc_path_sync(file->path.text, error);
}
