#include "base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/size.h"

mlpc_path mlpc_path_format(const char *format, ...) {
    mlpc_path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

mlpc_path mlpc_path_join(const char *folder, const char *name) {
    const size_t length = strlen(folder);
    const bool has_slash = length > 0 && folder[length - 1] == '/';
    return mlpc_path_format("%s%s%s", folder, has_slash ? "" : "/", name);
}

mlpc_path mlpc_path_parent(const char *path) {
    mlpc_path copy = mlpc_path_format("%s", path);
    return mlpc_path_format("%s", dirname(copy.text));
}

mlpc_path mlpc_path_name(const char *path) {
    mlpc_path copy = mlpc_path_format("%s", path);
    return mlpc_path_format("%s", basename(copy.text));
}

bool mlpc_path_stays_inside(const char *relative) {
    for (const char *part = relative;; part++) {
        const size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length) {
            return false;
        }
        for (const char *end = part + length; part < end; part++) {
            if ((unsigned char)*part < ' ' || *part == '\\') {
                return false;
            }
        }
        if (*part == '\0') {
            return true;
        }
    }
}

bool mlpc_path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool mlpc_path_is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

bool mlpc_path_same(const char *left, const char *right) {
    struct stat left_facts;
    struct stat right_facts;
    return stat(left, &left_facts) == 0 && stat(right, &right_facts) == 0 &&
           left_facts.st_dev == right_facts.st_dev && left_facts.st_ino == right_facts.st_ino;
}

mlpc_path mlpc_path_nearest(const char *path) {
    mlpc_path nearest = mlpc_path_format("%s", path);
    while (!mlpc_path_exists(nearest.text) && strlen(nearest.text) > strspn(nearest.text, "./")) {
        nearest = mlpc_path_parent(nearest.text);
    }
    return nearest;
}

bool mlpc_path_same_disk(const char *left, const char *right) {
    struct stat left_facts;
    struct stat right_facts;
    return stat(mlpc_path_nearest(left).text, &left_facts) == 0 &&
           stat(mlpc_path_nearest(right).text, &right_facts) == 0 &&
           left_facts.st_dev == right_facts.st_dev;
}

/* Where one part of a path leads from a resolved folder. What does not exist holds no links. */
static mlpc_path follow(const char *folder, const char *part) {
    const mlpc_path joined = mlpc_path_join(folder, part);
    mlpc_path resolved;
    if (realpath(joined.text, resolved.text) != NULL) {
        return resolved;
    }
    if (strcmp(part, "..") == 0) {
        return mlpc_path_parent(folder);
    }
    return strcmp(part, ".") == 0 ? mlpc_path_format("%s", folder) : joined;
}

/* Absolute and ending in a slash, with the links resolved in as much of it as exists. */
static mlpc_path resolve(const char *path) {
    mlpc_path resolved = follow(path[0] == '/' ? "/" : ".", ".");
    mlpc_path parts = mlpc_path_format("%s", path);
    char *rest = parts.text;
    for (const char *part; (part = strtok_r(rest, "/", &rest)) != NULL;) {
        resolved = follow(resolved.text, part);
    }
    return mlpc_path_join(resolved.text, "");
}

bool mlpc_path_lies_within(const char *path, const char *folder) {
    const mlpc_path outer = resolve(folder);
    return strncmp(resolve(path).text, outer.text, strlen(outer.text)) == 0;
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

static mlpc_status read_exactly(int descriptor, const char *path, char *bytes, size_t size,
                                mlpc_error *error) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, bytes + done, size - done));
        if (count < 0) {
            return mlpc_fail_errno(error, path, "read");
        }
        MLPC_FAIL_IF(count == 0, error, MLPC_ERROR_IO, "%s: shrank while it was read", path);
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
                                : read_exactly(descriptor, path, *bytes, *size, error);
    }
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

mlpc_status mlpc_writer_open(mlpc_writer *writer, const char *path, mlpc_error *error) {
    *writer = (mlpc_writer){.path = mlpc_path_format("%s", path),
                            .temporary = mlpc_path_format("%s.%d.tmp", path, (int)gettid())};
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

mlpc_status mlpc_file_link(const char *from, const char *to, mlpc_error *error) {
    MLPC_TRY(mlpc_folder_create(mlpc_path_parent(to).text, error));
    if (linkat(AT_FDCWD, from, AT_FDCWD, to, 0) == 0 || errno == EEXIST) {
        return MLPC_OK;
    }
    mlpc_pool pool = {0};
    mlpc_mapping file;
    mlpc_status status = mlpc_file_map(&pool, from, &file, error);
    status = status == MLPC_OK ? mlpc_file_write(to, file.bytes, file.size, error) : status;
    mlpc_pool_clear(&pool);
    return status;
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

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk) {
    (void)facts;
    (void)type;
    (void)walk;
    return remove(path);
}

mlpc_status mlpc_path_remove(const char *path, mlpc_error *error) {
    enum { OPEN_FOLDERS = 16 };
    if (nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) != 0 && errno != ENOENT) {
        return mlpc_fail_errno(error, path, "remove");
    }
    return MLPC_OK;
}

mlpc_status mlpc_folder_create(const char *path, mlpc_error *error) {
    const size_t length = strlen(path);
    for (size_t end = 1; end <= length; end++) {
        if (path[end] != '/' && end < length) {
            continue;
        }
        const mlpc_path part = mlpc_path_format("%.*s", (int)end, path);
        if (mkdir(part.text, 0777) != 0) {
            const int cause = errno == EEXIST ? ENOTDIR : errno;
            if (!mlpc_path_is_folder(part.text)) {
                errno = cause;
                return mlpc_fail_errno(error, part.text, "create the folder");
            }
        }
    }
    return MLPC_OK;
}

static int is_real_entry(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int compare_entries(const struct dirent **left, const struct dirent **right) {
    return strcmp((*left)->d_name, (*right)->d_name);
}

mlpc_status mlpc_folder_list(mlpc_pool *pool, const char *path, mlpc_names *names,
                             mlpc_error *error) {
    *names = (mlpc_names){0};
    struct dirent **entries;
    const int count = scandir(path, &entries, is_real_entry, compare_entries);
    if (count < 0) {
        return mlpc_fail_errno(error, path, "list");
    }
    names->items = MLPC_NEW(pool, const char *, (size_t)count);
    for (int index = 0; index < count; index++) {
        if (names->items != NULL) {
            names->items[names->count++] = mlpc_pool_format(pool, "%s", entries[index]->d_name);
        }
        free(entries[index]);
    }
    free(entries);
    return mlpc_pool_check(pool, error);
}

static void remove_folder(void *path) {
    mlpc_path_remove(path, NULL);
}

mlpc_status mlpc_folder_temporary(mlpc_pool *pool, const char **path, mlpc_error *error) {
    const char *parent = getenv("TMPDIR");
    parent = parent != NULL && parent[0] != '\0' ? parent : "/tmp";
    char *name = mlpc_pool_format(pool, "%s/mlp-cache-XXXXXX", parent);
    MLPC_TRY(mlpc_pool_check(pool, error));
    if (mkdtemp(name) == NULL) {
        return mlpc_fail_errno(error, parent, "make a temporary folder in");
    }
    *path = mlpc_pool_adopt(pool, name, remove_folder);
    return mlpc_pool_check(pool, error);
}
