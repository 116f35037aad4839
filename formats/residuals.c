#include "formats/residuals.h"

#include <errno.h>
#include <unistd.h>

struct mlpc_residuals {
    mlpc_path path;
    FILE *stream;
    size_t width;
    size_t read; /* rows */
    size_t written;
};

static void release(void *resource) {
    const mlpc_residuals *residuals = resource;
    if (residuals->stream != NULL) {
        fclose(residuals->stream);
        unlink(residuals->path.text);
    }
}

mlpc_status mlpc_residuals_create(mlpc_pool *pool, const char *folder, size_t width,
                                  mlpc_residuals **result, mlpc_error *error) {
    mlpc_residuals *residuals = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_residuals, 1), release);
    MLPC_TRY(mlpc_pool_check(pool, error));
    residuals->path = mlpc_path_join(folder, "residuals.f32");
    residuals->width = width;
    residuals->stream = fopen(residuals->path.text, "w+be");
    *result = residuals;
    return residuals->stream != NULL ? MLPC_OK
                                     : mlpc_fail_errno(error, residuals->path.text, "create");
}

void mlpc_residuals_rewind(mlpc_residuals *residuals) {
    residuals->read = residuals->written = 0;
}

static bool seek(const mlpc_residuals *residuals, size_t row) {
    errno = EIO; /* for a file that is cut short */
    return fseeko(residuals->stream, (off_t)mlpc_residuals_bytes(row, residuals->width),
                  SEEK_SET) == 0;
}

mlpc_status mlpc_residuals_read(mlpc_residuals *residuals, float *rows, size_t count,
                                mlpc_error *error) {
    if (!seek(residuals, residuals->read) ||
        fread(rows, residuals->width * sizeof *rows, count, residuals->stream) != count) {
        return mlpc_fail_errno(error, residuals->path.text, "read");
    }
    residuals->read += count;
    return MLPC_OK;
}

mlpc_status mlpc_residuals_write(mlpc_residuals *residuals, const float *rows, size_t count,
                                 mlpc_error *error) {
    if (!seek(residuals, residuals->written) ||
        fwrite(rows, residuals->width * sizeof *rows, count, residuals->stream) != count ||
        fflush(residuals->stream) != 0) {
        return mlpc_fail_errno(error, residuals->path.text, "write");
    }
    residuals->written += count;
    return MLPC_OK;
}
