#include "documents/spool.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static mlpc_status fail(const mlpc_spool *spool, mlpc_error *error) {
    const mlpc_status status = mlpc_fail_errno(error, spool->folder, "write a temporary file");
    mlpc_error_append(error, " (TMPDIR chooses the folder)");
    return status;
}

/* Mapping has flushed and checked every write that anyone will read. */
static void close_stream(void *stream) {
    (void)fclose(stream);
}

mlpc_status mlpc_spool_open(mlpc_pool *pool, mlpc_spool *spool, mlpc_error *error) {
    *spool = (mlpc_spool){.folder = mlpc_temporary_place()};
    mlpc_path path = mlpc_path_join(spool->folder, MLPC_TEMPORARY_PATTERN);
    const int descriptor = mkostemp(path.text, O_CLOEXEC);
    if (descriptor < 0) {
        return fail(spool, error);
    }
    FILE *stream = unlink(path.text) == 0 ? fdopen(descriptor, "wb") : NULL;
    if (stream == NULL) {
        const mlpc_status status = fail(spool, error);
        close(descriptor);
        return status;
    }
    spool->stream = mlpc_pool_adopt(pool, stream, close_stream);
    return mlpc_pool_check(pool, error);
}

mlpc_status mlpc_spool_put(mlpc_spool *spool, const void *bytes, size_t size, mlpc_error *error) {
    return fwrite(bytes, 1, size, spool->stream) == size ? MLPC_OK : fail(spool, error);
}

mlpc_path mlpc_spool_path(const mlpc_spool *spool) {
    return mlpc_path_format("/proc/self/fd/%d", fileno(spool->stream));
}

mlpc_status mlpc_spool_map(mlpc_pool *pool, mlpc_spool *spool, mlpc_mapping *mapping,
                           mlpc_error *error) {
    if (fflush(spool->stream) != 0) {
        return fail(spool, error);
    }
    return mlpc_file_map(pool, mlpc_spool_path(spool).text, mapping, error);
}
