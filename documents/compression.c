#include "documents/compression.h"

#define ZLIB_CONST
#include <strings.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/size.h"

enum {
    BLOCK_BYTES = 1 << 16,
    GZIP_WINDOW = MAX_WBITS + 16, /* the 16 asks for gzip's header and checksum */
    LONGEST_ZSTD_WINDOW = 31      /* as `zstd --long=31` writes */
};

static bool is_gzip(mlpc_cursor file) {
    return mlpc_cursor_accept(&file, "\x1F\x8B");
}

/* pzstd begins with a skippable frame. */
static bool is_zstd(mlpc_cursor file) {
    return mlpc_cursor_accept(&file, "\x28\xB5\x2F\xFD") ||
           mlpc_cursor_accept(&file, "\x50\x2A\x4D\x18");
}

bool mlpc_is_compressed(mlpc_cursor file) {
    return is_gzip(file) || is_zstd(file);
}

size_t mlpc_uncompressed_name_length(const char *path) {
    static const char *const suffixes[] = {".gz", ".gzip", ".zst", ".zstd"};
    const char *suffix = strrchr(path, '.');
    for (size_t index = 0; suffix != NULL && index < MLPC_COUNT(suffixes); index++) {
        if (strcasecmp(suffix, suffixes[index]) == 0) {
            return (size_t)(suffix - path);
        }
    }
    return strlen(path);
}

static mlpc_status refuse(const mlpc_cursor *file, const char *tool, const char *cause,
                          mlpc_error *error) {
    return mlpc_fail(error, MLPC_ERROR_INPUT,
                     "%s: its %s data is damaged (%s); copy the file again, or pipe what `%s -dc` "
                     "recovers to -f -",
                     file->name, tool, cause, tool);
}

static mlpc_status inflate_member(z_stream *stream, mlpc_cursor *file, mlpc_spool *out,
                                  mlpc_error *error) {
    for (int result = Z_OK; result != Z_STREAM_END;) {
        Bytef block[BLOCK_BYTES];
        const size_t offered = mlpc_min(mlpc_cursor_left(file), BLOCK_BYTES);
        stream->next_in = (const Bytef *)mlpc_cursor_here(file);
        stream->avail_in = (uInt)offered;
        stream->next_out = block;
        stream->avail_out = sizeof block;
        result = inflate(stream, Z_NO_FLUSH);
        MLPC_TRY(result == Z_MEM_ERROR ? mlpc_out_of_memory(error) : MLPC_OK);
        if (result != Z_OK && result != Z_STREAM_END) {
            return refuse(file, "gzip", stream->msg != NULL ? stream->msg : "it was cut short",
                          error);
        }
        mlpc_cursor_advance(file, offered - stream->avail_in);
        MLPC_TRY(mlpc_spool_put(out, block, sizeof block - stream->avail_out, error));
    }
    /* Tapes and block devices pad a file with zeros. */
    while (mlpc_cursor_left(file) > 0 && *mlpc_cursor_here(file) == '\0') {
        mlpc_cursor_advance(file, 1);
    }
    return MLPC_OK;
}

static mlpc_status read_gzip(mlpc_cursor file, mlpc_spool *out, mlpc_error *error) {
    z_stream stream = {0};
    MLPC_TRY(inflateInit2(&stream, GZIP_WINDOW) == Z_OK ? MLPC_OK : mlpc_out_of_memory(error));
    mlpc_status status = MLPC_OK;
    while (status == MLPC_OK && mlpc_cursor_left(&file) > 0) {
        inflateReset(&stream);
        status = inflate_member(&stream, &file, out, error);
    }
    inflateEnd(&stream);
    return status;
}

static void free_context(void *context) {
    ZSTD_freeDCtx(context);
}

static mlpc_status read_zstd(mlpc_cursor file, mlpc_spool *out, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    ZSTD_DCtx *context = mlpc_pool_adopt(&pool, ZSTD_createDCtx(), free_context);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, LONGEST_ZSTD_WINDOW);
    /* The result is 0 at the end of a frame. */
    for (size_t result = 0; result != 0 || mlpc_cursor_left(&file) > 0;) {
        char block[BLOCK_BYTES];
        ZSTD_inBuffer input = {mlpc_cursor_here(&file), mlpc_cursor_left(&file), 0};
        ZSTD_outBuffer output = {block, sizeof block, 0};
        result = ZSTD_decompressStream(context, &output, &input);
        if (ZSTD_isError(result)) {
            return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation
                       ? mlpc_out_of_memory(error)
                       : refuse(&file, "zstd", ZSTD_getErrorName(result), error);
        }
        if (input.size == 0 && output.pos == 0 && result != 0) {
            return refuse(&file, "zstd", "it was cut short", error);
        }
        mlpc_cursor_advance(&file, input.pos);
        MLPC_TRY(mlpc_spool_put(out, block, output.pos, error));
    }
    return MLPC_OK;
}

mlpc_status mlpc_decompress(mlpc_cursor file, mlpc_spool *out, mlpc_error *error) {
    return is_gzip(file) ? read_gzip(file, out, error) : read_zstd(file, out, error);
}
