#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/files.h"

enum { OPEN_FOLDERS = 16 };

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk) {
    (void)facts;
    (void)type;
    (void)walk;
    return remove(path);
}

mlpc_status mlpc_path_remove(const char *path, mlpc_error *error) {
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

mlpc_status mlpc_file_link(const char *from, const char *to, mlpc_error *error) {
    MLPC_TRY(mlpc_folder_create(mlpc_path_parent(to).text, error));
    /* A file system may report that it cannot link before it looks for the name. */
    if (mlpc_path_exists(to) || linkat(AT_FDCWD, from, AT_FDCWD, to, 0) == 0 || errno == EEXIST) {
        return MLPC_OK;
    }
    MLPC_SCOPED_POOL pool = {0};
    mlpc_mapping file;
    MLPC_TRY(mlpc_file_map(&pool, from, &file, error));
    return mlpc_file_write(to, file.bytes, file.size, error);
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

static bool is_real_folder(const char *path) {
    struct stat facts;
    return lstat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

/* Recurses once for each level of folders, which the longest path bounds. */
static mlpc_status add_files(mlpc_pool *pool, const char *folder, const char *prefix,
                             mlpc_buffer *files, mlpc_error *error) {
    mlpc_names names;
    MLPC_TRY(mlpc_folder_list(pool, mlpc_path_join(folder, prefix).text, &names, error));
    for (size_t index = 0; index < names.count; index++) {
        const char *file = mlpc_pool_format(pool, "%s%s", prefix, names.items[index]);
        MLPC_TRY(mlpc_pool_check(pool, error));
        if (is_real_folder(mlpc_path_join(folder, file).text)) {
            MLPC_TRY(add_files(pool, folder, mlpc_path_join(file, "").text, files, error));
        } else {
            mlpc_buffer_append(files, &file, sizeof file);
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_folder_list_files(mlpc_pool *pool, const char *path, mlpc_names *files,
                                   mlpc_error *error) {
    mlpc_buffer list = {0};
    const mlpc_status status = add_files(pool, path, "", &list, error);
    files->count = list.size / sizeof *files->items;
    files->items = mlpc_buffer_finish(&list, pool);
    MLPC_TRY(status);
    return mlpc_pool_check(pool, error);
}

size_t mlpc_folder_bytes(const char *path) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_names files;
    size_t bytes = 0;
    const bool is_listed = mlpc_folder_list_files(&pool, path, &files, NULL) == MLPC_OK;
    for (size_t index = 0; is_listed && index < files.count; index++) {
        bytes += mlpc_file_size(mlpc_path_join(path, files.items[index]).text);
    }
    return bytes;
}

static int remove_if_empty(const char *path, const struct stat *facts, int type, struct FTW *walk) {
    (void)facts;
    if (type == FTW_DP && walk->level > 0) {
        rmdir(path);
    }
    return 0;
}

void mlpc_folder_remove_empty(const char *path) {
    nftw(path, remove_if_empty, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static void remove_folder(void *path) {
    mlpc_path_remove(path, NULL);
}

const char *mlpc_temporary_place(void) {
    const char *folder = getenv("TMPDIR");
    return folder != NULL && folder[0] != '\0' ? folder : "/tmp";
}

mlpc_status mlpc_folder_temporary(mlpc_pool *pool, const char *parent, const char **path,
                                  mlpc_error *error) {
    parent = parent != NULL ? parent : mlpc_temporary_place();
    MLPC_TRY(mlpc_folder_create(parent, error));
    char *name = mlpc_pool_format(pool, "%s/" MLPC_TEMPORARY_PATTERN, parent);
    MLPC_TRY(mlpc_pool_check(pool, error));
    if (mkdtemp(name) == NULL) {
        return mlpc_fail_errno(error, parent, "make a temporary folder in");
    }
    *path = mlpc_pool_adopt(pool, name, remove_folder);
    return mlpc_pool_check(pool, error);
}
