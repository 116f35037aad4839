/* A chunk's bytes, as HDF5's shuffle filter and then its registered Zstandard filter leave them.
 * HDF5 runs its filters on one thread, so we code chunks ourselves and hand it the result. */
#include <libdeflate.h>
#include <string.h>
#include <zstd.h>

#include "formats/capture/layer_file.h"

/* HDF5's own limit on a chunk is 4 GiB; this one keeps a damaged length from claiming as much. */
#define MAX_CHUNK_BYTES ((size_t)256 << 20)

/* After the shuffle, only the exponents compress, and by entropy coding, not by matches. Searching
 * as little as zstd allows is therefore both faster and smaller. */
static size_t compress(void *out, size_t capacity, const void *in, size_t size) {
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (context == NULL) {
        return 0;
    }
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, 6);
    ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, 7);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    const size_t result = ZSTD_compress2(context, out, capacity, in, size);
    ZSTD_freeCCtx(context);
    return ZSTD_isError(result) ? 0 : result;
}

static void shuffle(uint8_t *planes, const uint8_t *values, mlpc_chunk_shape shape) {
    if (shape.value_size == 2) {
#pragma omp simd
        for (size_t index = 0; index < shape.count; index++) {
            planes[index] = values[2 * index];
            planes[shape.capacity + index] = values[2 * index + 1];
        }
        return;
    }
    for (size_t byte = 0; byte < shape.count * shape.value_size; byte++) {
        planes[byte % shape.value_size * shape.capacity + byte / shape.value_size] = values[byte];
    }
}

static void unshuffle(uint8_t *values, const uint8_t *planes, mlpc_chunk_shape shape) {
    if (shape.value_size == 2) {
#pragma omp simd
        for (size_t index = 0; index < shape.count; index++) {
            values[2 * index] = planes[index];
            values[2 * index + 1] = planes[shape.capacity + index];
        }
        return;
    }
    for (size_t byte = 0; byte < shape.count * shape.value_size; byte++) {
        values[byte] = planes[byte % shape.value_size * shape.capacity + byte / shape.value_size];
    }
}

size_t mlpc_chunk_bound(mlpc_chunk_shape shape) {
    return ZSTD_compressBound(shape.capacity * shape.value_size);
}

size_t mlpc_chunk_encode(mlpc_pool *scratch, void *frame, const void *values,
                         mlpc_chunk_shape shape) {
    const size_t bytes = shape.capacity * shape.value_size;
    uint8_t *planes = MLPC_NEW(scratch, uint8_t, bytes);
    if (planes == NULL) {
        return 0;
    }
    shuffle(planes, values, shape);
    return compress(frame, mlpc_chunk_bound(shape), planes, bytes);
}

bool mlpc_chunk_decode(mlpc_pool *scratch, void *values, const void *frame, size_t size,
                       mlpc_chunk_shape shape) {
    const size_t bytes = shape.capacity * shape.value_size;
    uint8_t *planes = MLPC_NEW(scratch, uint8_t, bytes);
    if (planes == NULL || ZSTD_decompress(planes, bytes, frame, size) != bytes) {
        return false;
    }
    unshuffle(values, planes, shape);
    return true;
}

/* A frame ends with 32 bits of its content's hash. */
uint64_t mlpc_frame_key(const void *frame, size_t size) {
    uint32_t content;
    memcpy(&content, (const char *)frame + size - sizeof content, sizeof content);
    return (uint64_t)content << 32 | libdeflate_crc32(0, frame, size);
}

static size_t run_filter(unsigned flags, size_t parameter_count, const unsigned parameters[],
                         size_t size, size_t *capacity, void **chunk) {
    (void)parameter_count;
    (void)parameters;
    const bool reading = (flags & H5Z_FLAG_REVERSE) != 0;
    const size_t room = reading ? ZSTD_getFrameContentSize(*chunk, size) : ZSTD_compressBound(size);
    void *out = room == 0 || room > MAX_CHUNK_BYTES ? NULL : H5allocate_memory(room, false);
    if (out == NULL) {
        return 0;
    }
    const size_t result =
        reading ? ZSTD_decompress(out, room, *chunk, size) : compress(out, room, *chunk, size);
    if (result == 0 || ZSTD_isError(result)) {
        H5free_memory(out);
        return 0;
    }
    H5free_memory(*chunk);
    *chunk = out;
    *capacity = room;
    return result;
}

bool mlpc_zstd_filter_register(void) {
    static const H5Z_class2_t filter = {.version = H5Z_CLASS_T_VERS,
                                        .id = MLPC_ZSTD_FILTER,
                                        .encoder_present = 1,
                                        .decoder_present = 1,
                                        .name = "zstd",
                                        .filter = run_filter};
    return H5Zregister(&filter) >= 0;
}
