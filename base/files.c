#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/size.h"

#define TEMPORARY_SUFFIX ".tmp"

size_t mlpc_file_size(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 ? (size_t)facts.st_size : 0;
}

mlpc_status mlpc_file_open(const char *path, int *descriptor, size_t *size, mlpc_error *error) {
    *size = 0;
    /* Without O_NONBLOCK, opening a named pipe would wait for ever. */
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*descriptor < 0) {
        return mlpc_fail_errno(error, path, "open");
    }
    struct stat facts;
    if (fstat(*descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        close(*descriptor);
        return mlpc_fail(error, MLPC_ERROR_INPUT, "%s: not a regular file; check the path", path);
    }
    *size = (size_t)facts.st_size;
    return MLPC_OK;
}

mlpc_status mlpc_file_read_at(int descriptor, const char *path, size_t offset, void *bytes,
                              size_t size, mlpc_error *error) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = TEMP_FAILURE_RETRY(
            pread(descriptor, (char *)bytes + done, size - done, (off_t)(offset + done)));
        if (count < 0) {
            return mlpc_fail_errno(error, path, "read");
        }
        MLPC_FAIL_IF(count == 0, error, MLPC_ERROR_CORRUPT,
                     "%s: was cut short after it was opened; restore it, or open it again", path);
        done += (size_t)count;
    }
    return MLPC_OK;
}

mlpc_status mlpc_file_read(mlpc_pool *pool, const char *path, size_t limit, char **bytes,
                           size_t *size, mlpc_error *error) {
    int descriptor;
    MLPC_TRY(mlpc_file_open(path, &descriptor, size, error));
    mlpc_status status;
    if (*size > limit) {
        status =
            mlpc_fail(error, MLPC_ERROR_INPUT, "%s: is %s, but such a file may have at most %s",
                      path, mlpc_size_format(*size).text, mlpc_size_format(limit).text);
    } else {
        *bytes = MLPC_NEW(pool, char, *size + 1);
        status = *bytes == NULL ? mlpc_out_of_memory(error)
                                : mlpc_file_read_at(descriptor, path, 0, *bytes, *size, error);
    }
    close(descriptor);
    return status;
}

mlpc_status mlpc_file_stream(const char *path, mlpc_sink sink, void *context, mlpc_error *error) {
    int descriptor;
    size_t size;
    MLPC_TRY(mlpc_file_open(path, &descriptor, &size, error));
    char block[1 << 16];
    ssize_t count;
    while ((count = TEMP_FAILURE_RETRY(read(descriptor, block, sizeof block))) > 0) {
        sink(context, block, (size_t)count);
    }
    const mlpc_status status = count < 0 ? mlpc_fail_errno(error, path, "read") : MLPC_OK;
    close(descriptor);
    return status;
}

static void unmap(void *resource) {
    const mlpc_mapping *mapping = resource;
    if (mapping->bytes != NULL) {
        munmap((void *)mapping->bytes, mapping->size);
    }
}

mlpc_status mlpc_file_map(mlpc_pool *pool, const char *path, mlpc_mapping *mapping,
                          mlpc_error *error) {
    mlpc_mapping *owned = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_mapping, 1), unmap);
    MLPC_TRY(mlpc_pool_check(pool, error));
    int descriptor;
    MLPC_TRY(mlpc_file_open(path, &descriptor, &owned->size, error));
    void *bytes =
        owned->size == 0 ? NULL : mmap(NULL, owned->size, PROT_READ, MAP_SHARED, descriptor, 0);
    const mlpc_status status = bytes == MAP_FAILED ? mlpc_fail_errno(error, path, "map") : MLPC_OK;
    close(descriptor);
    owned->bytes = bytes == MAP_FAILED ? NULL : bytes;
    *mapping = *owned;
    return status;
}

void mlpc_mapping_evict(const void *bytes, size_t size) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t lead = mlpc_round_up((uintptr_t)bytes, page) - (uintptr_t)bytes;
    if (size > lead) {
        madvise((char *)bytes + lead, (size - lead) / page * page, MADV_DONTNEED);
    }
}

mlpc_path mlpc_path_temporary(const char *path) {
    return mlpc_path_format("%s.%d" TEMPORARY_SUFFIX, path, (int)gettid());
}

bool mlpc_path_is_temporary(const char *path) {
    const char *suffix = strrchr(path, '.');
    return suffix != NULL && strcmp(suffix, TEMPORARY_SUFFIX) == 0;
}

mlpc_status mlpc_writer_open(mlpc_writer *writer, const char *path, mlpc_error *error) {
    *writer =
        (mlpc_writer){.path = mlpc_path_format("%s", path), .temporary = mlpc_path_temporary(path)};
    writer->stream = fopen(writer->temporary.text, "wbe");
    return writer->stream == NULL ? mlpc_fail_errno(error, path, "create") : MLPC_OK;
}

static void note_failure(mlpc_writer *writer, bool failed) {
    if (failed && writer->failure == 0) {
        writer->failure = errno != 0 ? errno : EIO;
    }
}

void mlpc_writer_put(mlpc_writer *writer, const void *bytes, size_t size) {
    if (writer->failure == 0 && size > 0) {
        note_failure(writer, fwrite(bytes, 1, size, writer->stream) != size);
    }
    writer->size += size;
}

mlpc_status mlpc_writer_close(mlpc_writer *writer, mlpc_error *error) {
    note_failure(writer, fflush(writer->stream) != 0 || fsync(fileno(writer->stream)) != 0);
    note_failure(writer, fclose(writer->stream) != 0);
    if (writer->failure == 0) {
        note_failure(writer, rename(writer->temporary.text, writer->path.text) != 0);
    }
    if (writer->failure == 0) {
        return MLPC_OK;
    }
    unlink(writer->temporary.text);
    errno = writer->failure;
    return mlpc_fail_errno(error, writer->path.text, "write");
}

mlpc_status mlpc_file_write(const char *path, const void *bytes, size_t size, mlpc_error *error) {
    mlpc_writer writer;
    MLPC_TRY(mlpc_writer_open(&writer, path, error));
    mlpc_writer_put(&writer, bytes, size);
    return mlpc_writer_close(&writer, error);
}

mlpc_status mlpc_path_sync(const char *path, mlpc_error *error) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return mlpc_fail_errno(error, path, "open");
    }
    /* EINVAL: this file system has no way to sync a folder. */
    const bool synced = fsync(descriptor) == 0 || errno == EINVAL;
    const mlpc_status status = synced ? MLPC_OK : mlpc_fail_errno(error, path, "sync");
    close(descriptor);
    return status;
}
