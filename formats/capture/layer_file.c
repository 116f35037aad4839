#include "formats/capture/layer_file.h"

#include <errno.h>
#include <pthread.h>

#include "base/size.h"

/* Bounds on what HDF5 adds to a file, and to a chunk: its entry in the index, and the frame's. */
enum { FILE_OVERHEAD = 32 << 10, CHUNK_OVERHEAD = 256 };

static const char *const DATASET_NAMES[MLPC_DATASET_COUNT] = {"x", "y", "state_energy"};

static int axes_of(size_t dataset) {
    return dataset == MLPC_DATASET_ENERGY ? 1 : 2;
}

static hid_t type_of(const mlpc_layer_file *file, size_t dataset) {
    return dataset == MLPC_DATASET_ENERGY ? H5T_IEEE_F32LE : file->bf16;
}

mlpc_path mlpc_capture_layer_path(const char *folder, size_t layer) {
    return mlpc_path_format("%s/layer_%02zu.h5", folder, layer);
}

size_t mlpc_capture_layer_bytes(size_t rows, size_t width) {
    const size_t chunks = MLPC_DATASET_COUNT * mlpc_divide_up(rows, mlpc_block_rows(width));
    return mlpc_samples_bytes(rows, width) + chunks * CHUNK_OVERHEAD + FILE_OVERHEAD;
}

/* Each thread has its own setting. */
static void silence_hdf5(void) {
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

/* Most builds of HDF5 take one caller at a time. */
static pthread_mutex_t hdf5_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_hdf5(void) {
    pthread_mutex_lock(&hdf5_lock);
    silence_hdf5();
}

static void unlock_hdf5(void) {
    pthread_mutex_unlock(&hdf5_lock);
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

static void release(void *resource) {
    mlpc_layer_file *file = resource;
    close_handles(file);
    mlpc_buffer_free(&file->keys);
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

static mlpc_status prepare(mlpc_pool *pool, const char *path, size_t width,
                           mlpc_layer_file **result, mlpc_error *error) {
    /* HDF5's exit handler crashes on a file that a full disk kept from closing. */
    H5dont_atexit();
    silence_hdf5();
    mlpc_layer_file *file = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_layer_file, 1), release);
    MLPC_TRY(mlpc_pool_check(pool, error));
    file->path = mlpc_path_format("%s", path);
    file->width = width;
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
    const hsize_t chunk[] = {mlpc_block_rows(file->width), file->width};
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

mlpc_status mlpc_layer_file_create(mlpc_pool *pool, const char *path, size_t width,
                                   mlpc_layer_file **result, mlpc_error *error) {
    MLPC_TRY(mlpc_path_remove(path, error));
    MLPC_TRY(prepare(pool, path, width, result, error));
    mlpc_layer_file *file = *result;
    errno = 0;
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

static bool has_filter(hid_t creation, unsigned index, H5Z_filter_t filter) {
    return H5Pget_filter2(creation, index, NULL, NULL, NULL, 0, NULL, NULL) == filter;
}

static bool has_our_chunks(const mlpc_layer_file *file, size_t dataset) {
    const hid_t creation = H5Dget_create_plist(file->datasets[dataset]);
    const hid_t type = H5Dget_type(file->datasets[dataset]);
    hsize_t chunk[] = {0, file->width};
    const bool ours =
        H5Pget_chunk(creation, axes_of(dataset), chunk) == axes_of(dataset) &&
        chunk[0] == mlpc_block_rows(file->width) && chunk[1] == file->width &&
        H5Pget_nfilters(creation) == 2 && has_filter(creation, 0, H5Z_FILTER_SHUFFLE) &&
        has_filter(creation, 1, MLPC_ZSTD_FILTER) && H5Tequal(type, type_of(file, dataset)) > 0;
    H5Tclose(type);
    H5Pclose(creation);
    return ours;
}

/* HDF5 has one result for every failure, and only errno tells the system's from the file's. */
static mlpc_status check_system(const mlpc_layer_file *file, int cause, mlpc_error *error) {
    errno = cause;
    const bool is_systems = cause == EIO || cause == ENOMEM || cause == EACCES || cause == EMFILE ||
                            cause == ENFILE || cause == ESTALE;
    return is_systems ? mlpc_fail_errno(error, file->path.text, "read") : MLPC_OK;
}

mlpc_status mlpc_layer_file_open(mlpc_pool *pool, const mlpc_capture *capture, size_t layer,
                                 mlpc_layer_file **result, mlpc_error *error) {
    MLPC_TRY(prepare(pool, mlpc_capture_layer_path(capture->folder, layer).text,
                     capture->origin.width, result, error));
    mlpc_layer_file *file = *result;
    errno = 0;
    file->file = open_file(file->path.text, false);
    MLPC_TRY(file->file < 0 ? check_system(file, errno, error) : MLPC_OK);
    MLPC_FAIL_IF(file->file < 0, error, MLPC_ERROR_CORRUPT,
                 "%s: is missing, cut short or not HDF5; restore it or collect again",
                 file->path.text);
    file->has_our_chunks = true;
    for (size_t dataset = 0; dataset < MLPC_DATASET_COUNT; dataset++) {
        file->datasets[dataset] = H5Dopen2(file->file, DATASET_NAMES[dataset], H5P_DEFAULT);
        MLPC_TRY(file->datasets[dataset] < 0 ? check_system(file, errno, error) : MLPC_OK);
        MLPC_FAIL_IF(
            !has_shape(file->datasets[dataset], axes_of(dataset), capture->rows.count, file->width),
            error, MLPC_ERROR_CORRUPT,
            "%s: \"%s\" is missing or has not the shape that %s states; restore it or collect "
            "again",
            file->path.text, DATASET_NAMES[dataset], MLPC_CAPTURE_MARKER);
        file->has_our_chunks &= has_our_chunks(file, dataset);
    }
    return MLPC_OK;
}

/* One dataset's part of a block of rows. */
typedef struct piece {
    hid_t dataset;
    hsize_t start[2];
    hsize_t shape[2];
    mlpc_chunk_shape chunk;
    void *values;
} piece;

static piece piece_of(const mlpc_layer_file *file, size_t dataset, size_t first, size_t count,
                      mlpc_row_arrays rows) {
    void *const values[MLPC_DATASET_COUNT] = {rows.inputs, rows.outputs, rows.state_energies};
    const bool is_energy = dataset == MLPC_DATASET_ENERGY;
    const size_t columns = is_energy ? 1 : file->width;
    return (piece){.dataset = file->datasets[dataset],
                   .start = {first, 0},
                   .shape = {count, file->width},
                   .chunk = {is_energy ? sizeof(float) : sizeof(mlpc_bf16), count * columns,
                             mlpc_block_rows(file->width) * columns},
                   .values = values[dataset]};
}

mlpc_status mlpc_layer_file_append_frame(mlpc_layer_file *file, size_t dataset, size_t first,
                                         size_t count, const void *frame, size_t size,
                                         mlpc_error *error) {
    mlpc_buffer_append(&file->keys, &(uint64_t){mlpc_frame_key(frame, size)}, sizeof(uint64_t));
    MLPC_TRY(mlpc_buffer_check(&file->keys, error));
    file->written += size + CHUNK_OVERHEAD;
    const hid_t target = file->datasets[dataset];
    const hsize_t start[] = {first, 0};
    const hsize_t extent[] = {first + count, file->width};
    lock_hdf5();
    errno = 0;
    const mlpc_status status =
        check_written(file,
                      H5Dset_extent(target, extent) >= 0 &&
                          H5Dwrite_chunk(target, H5P_DEFAULT, 0, start, size, frame) >= 0,
                      error);
    unlock_hdf5();
    return status;
}

mlpc_status mlpc_layer_file_append(mlpc_layer_file *file, size_t first, size_t count,
                                   mlpc_row_arrays rows, mlpc_error *error) {
    for (size_t dataset = 0; dataset < MLPC_DATASET_COUNT; dataset++) {
        const piece part = piece_of(file, dataset, first, count, rows);
        MLPC_SCOPED_POOL scratch = {0};
        void *frame = mlpc_pool_alloc(&scratch, mlpc_chunk_bound(part.chunk), 1);
        const size_t size =
            frame == NULL ? 0 : mlpc_chunk_encode(&scratch, frame, part.values, part.chunk);
        MLPC_TRY(size == 0 ? mlpc_out_of_memory(error)
                           : mlpc_layer_file_append_frame(file, dataset, first, count, frame, size,
                                                          error));
    }
    return MLPC_OK;
}

/* HDF5 2 also takes the size of the buffer. */
static bool read_frame(const piece *part, void *frame, size_t size, uint32_t *skipped_filters) {
#if H5_VERSION_GE(2, 0, 0)
    return H5Dread_chunk2(part->dataset, H5P_DEFAULT, part->start, skipped_filters, frame, &size) >=
           0;
#else
    (void)size;
    return H5Dread_chunk(part->dataset, H5P_DEFAULT, part->start, skipped_filters, frame) >= 0;
#endif
}

/* HDF5 would read a chunk that its index has lost as zeros, so it is asked only about one that
 * another program stored without a filter. */
static bool read_our_chunk(const piece *part, bool *is_unfiltered) {
    MLPC_SCOPED_POOL scratch = {0};
    const size_t room = mlpc_chunk_bound(part->chunk);
    void *frame = mlpc_pool_alloc(&scratch, room, 1);
    hsize_t size = 0;
    uint32_t skipped_filters = 0;
    lock_hdf5();
    const bool read = frame != NULL &&
                      H5Dget_chunk_storage_size(part->dataset, part->start, &size) >= 0 &&
                      size > 0 && size <= room && read_frame(part, frame, size, &skipped_filters);
    unlock_hdf5();
    *is_unfiltered = read && skipped_filters != 0;
    return read && skipped_filters == 0 &&
           mlpc_chunk_decode(&scratch, part->values, frame, size, part->chunk);
}

static bool read_through_hdf5(const piece *part, int axes, hid_t type) {
    lock_hdf5();
    const hid_t stored = H5Dget_space(part->dataset);
    const hid_t memory = H5Screate_simple(axes, part->shape, NULL);
    const bool read =
        H5Sselect_hyperslab(stored, H5S_SELECT_SET, part->start, NULL, part->shape, NULL) >= 0 &&
        H5Dread(part->dataset, type, memory, stored, H5P_DEFAULT, part->values) >= 0;
    H5Sclose(memory);
    H5Sclose(stored);
    unlock_hdf5();
    return read;
}

mlpc_status mlpc_layer_file_read(const mlpc_layer_file *file, size_t first, size_t count,
                                 mlpc_row_arrays rows, mlpc_error *error) {
    for (size_t dataset = 0; dataset < MLPC_DATASET_COUNT; dataset++) {
        const piece part = piece_of(file, dataset, first, count, rows);
        errno = 0;
        bool is_foreign = !file->has_our_chunks;
        const bool read =
            (!is_foreign && read_our_chunk(&part, &is_foreign)) ||
            (is_foreign && read_through_hdf5(&part, axes_of(dataset), type_of(file, dataset)));
        MLPC_TRY(read ? MLPC_OK : check_system(file, errno, error));
        MLPC_FAIL_IF(!read, error, MLPC_ERROR_CORRUPT,
                     "%s: rows %zu to %zu are damaged; restore the file or collect again",
                     file->path.text, first, first + count - 1);
    }
    return MLPC_OK;
}

mlpc_status mlpc_layer_file_close(mlpc_layer_file *file, mlpc_error *error) {
    errno = 0;
    return check_written(file, close_handles(file), error);
}
