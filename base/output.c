#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/size.h"

static mlpc_path holder_of(const char *target) {
    return mlpc_path_format("%s/%s.mlpc-partial", mlpc_path_parent(target).text,
                            mlpc_path_name(target).text);
}

/* Undoes a swap_in_two_steps that failed, or was killed, between its renames. */
static mlpc_status restore_old(const mlpc_output *output, mlpc_error *error) {
    const mlpc_path old = mlpc_path_join(output->holder.text, "old");
    if (mlpc_path_exists(old.text) && !mlpc_path_exists(output->target.text) &&
        rename(old.text, output->target.text) != 0) {
        return mlpc_fail_errno(error, old.text, "restore");
    }
    return mlpc_path_remove(old.text, error);
}

static void release(void *resource) {
    const mlpc_output *output = resource;
    if (output->lock < 0) {
        return;
    }
    restore_old(output, NULL);
    if (output->owns_unfinished && !output->keeps_unfinished) {
        mlpc_path_remove(output->unfinished.text, NULL);
    }
    mlpc_path_remove(mlpc_path_join(output->holder.text, "new").text, NULL);
    unlink(mlpc_path_join(output->holder.text, "lock").text);
    rmdir(output->holder.text);
    close(output->lock);
}

size_t mlpc_output_unfinished_bytes(const char *path) {
    if (path == NULL) {
        return 0;
    }
    mlpc_path target;
    return mlpc_folder_bytes(
        holder_of(realpath(path, target.text) != NULL ? target.text : path).text);
}

mlpc_status mlpc_output_remove(const char *path, mlpc_error *error) {
    if (!mlpc_path_exists(path)) {
        return MLPC_OK;
    }
    const mlpc_path holder = holder_of(path);
    const mlpc_path aside = mlpc_path_join(holder.text, "new");
    MLPC_TRY(mlpc_folder_create(holder.text, error));
    MLPC_TRY(mlpc_path_remove(aside.text, error));
    if (rename(path, aside.text) != 0) {
        return mlpc_fail_errno(error, path, "remove");
    }
    MLPC_TRY(mlpc_path_remove(aside.text, error));
    rmdir(holder.text);
    return MLPC_OK;
}

/* Another tool's JSON may have the name of ours, which says in its first line what wrote it. */
static bool is_foreign(const char *marker) {
    char start[256] = "";
    int descriptor;
    size_t size;
    if (fnmatch("*.json", marker, 0) == 0 &&
        mlpc_file_open(marker, &descriptor, &size, NULL) == MLPC_OK) {
        mlpc_file_read_at(descriptor, marker, 0, start, mlpc_min(size, sizeof start - 1), NULL);
        close(descriptor);
    }
    return strchr(start, ':') != NULL && strstr(start, "mlp-cache") == NULL;
}

static mlpc_status inspect_target(mlpc_pool *pool, const char *marker, mlpc_output *output,
                                  mlpc_error *error) {
    const char *path = output->path;
    struct stat folder;
    struct stat parent;
    if (realpath(path, output->target.text) == NULL || stat(path, &folder) != 0 ||
        stat(mlpc_path_parent(output->target.text).text, &parent) != 0) {
        return mlpc_fail_errno(error, path, "use as the output");
    }
    MLPC_FAIL_IF(!S_ISDIR(folder.st_mode), error, MLPC_ERROR_USAGE,
                 "%s: is a file, but the output is a folder; give -o another path", path);
    MLPC_FAIL_IF(folder.st_dev != parent.st_dev || mlpc_path_same(path, "."), error,
                 MLPC_ERROR_USAGE,
                 "%s: a mount point or the current folder cannot be replaced in one step; give -o "
                 "a folder inside it",
                 path);
    mlpc_names names;
    MLPC_TRY(mlpc_folder_list(pool, path, &names, error));
    output->occupied = mlpc_folder_has(path, marker);
    MLPC_FAIL_IF(names.count > 0 && !output->occupied, error, MLPC_ERROR_USAGE,
                 "%s: holds other files and is not %s (it has no %s); give -o a new folder", path,
                 output->kind, marker);
    MLPC_FAIL_IF(is_foreign(mlpc_path_join(path, marker).text), error, MLPC_ERROR_USAGE,
                 "%s: is not %s (its %s is damaged or another tool's); give -o a new folder", path,
                 output->kind, marker);
    return MLPC_OK;
}

static bool is_dangling_link(const char *path) {
    /* Without its trailing slashes, which would have lstat follow the link. */
    const mlpc_path entry = mlpc_path_join(mlpc_path_parent(path).text, mlpc_path_name(path).text);
    struct stat facts;
    return !mlpc_path_exists(path) && lstat(entry.text, &facts) == 0 && S_ISLNK(facts.st_mode);
}

static mlpc_status lock_holder(mlpc_output *output, mlpc_error *error) {
    MLPC_TRY(mlpc_folder_create(output->holder.text, error));
    const mlpc_path lock_path = mlpc_path_join(output->holder.text, "lock");
    const int lock = open(lock_path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) {
        return mlpc_fail_errno(error, lock_path.text, "create");
    }
    /* Other failures mean that this file system has no locks, which is no reason to stop. */
    const bool busy = flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    struct stat facts;
    if (busy || fstat(lock, &facts) != 0 || facts.st_nlink == 0) {
        close(lock);
        return mlpc_fail(error, MLPC_ERROR_USAGE,
                         "%s: another process is writing it; wait, or give -o another path",
                         output->path);
    }
    output->lock = lock;
    return MLPC_OK;
}

/* A folder made private stays private. Its owner can always fill it, and later remove it. */
static mlpc_status copy_permissions(const struct stat *old, const char *to, mlpc_error *error) {
    if (chmod(to, (old->st_mode & ALLPERMS) | S_IRWXU) != 0 && errno != EPERM) {
        return mlpc_fail_errno(error, to, "set the permissions");
    }
    return MLPC_OK;
}

mlpc_status mlpc_output_begin(mlpc_pool *pool, const char *path, const char *marker,
                              const char *kind, mlpc_output **result, mlpc_error *error) {
    MLPC_FAIL_IF(path == NULL || path[0] == '\0', error, MLPC_ERROR_USAGE,
                 "no output; give -o FOLDER");
    MLPC_FAIL_IF(is_dangling_link(path), error, MLPC_ERROR_USAGE,
                 "%s: is a link to nothing; create its target, or give -o another path", path);
    mlpc_output *output = MLPC_NEW(pool, mlpc_output, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *output = (mlpc_output){.path = path, .kind = kind, .lock = -1};
    *result = mlpc_pool_adopt(pool, output, release);
    MLPC_TRY(mlpc_pool_check(pool, error));

    output->target = mlpc_path_format("%s", path);
    if (mlpc_path_exists(path)) {
        MLPC_TRY(inspect_target(pool, marker, output, error));
    }
    output->holder = holder_of(output->target.text);
    output->unfinished = mlpc_path_join(output->holder.text, "unfinished");
    output->staging = mlpc_path_join(output->holder.text, "new");
    MLPC_TRY(lock_holder(output, error));
    MLPC_TRY(restore_old(output, error));
    /* Look again under the lock: another writer may have finished meanwhile. */
    struct stat old;
    if (stat(path, &old) == 0) {
        MLPC_TRY(inspect_target(pool, marker, output, error));
        MLPC_TRY(copy_permissions(&old, output->holder.text, error));
    }
    MLPC_TRY(mlpc_path_remove(output->staging.text, error));
    return mlpc_folder_create(output->staging.text, error);
}

mlpc_status mlpc_output_check_free(const mlpc_output *output, bool force, mlpc_error *error) {
    MLPC_FAIL_IF(output->occupied && !force, error, MLPC_ERROR_USAGE,
                 "%s: already holds %s; give --force to replace it", output->path, output->kind);
    return MLPC_OK;
}

bool mlpc_output_supersedes(const char *const *superseded, const char *relative) {
    while (*superseded != NULL &&
           fnmatch(*superseded, relative, FNM_PATHNAME | FNM_EXTMATCH) != 0) {
        superseded++;
    }
    return *superseded != NULL;
}

/* A name beside `to` that neither folder has. */
static mlpc_path spare_name(const char *from, const char *to) {
    mlpc_path suffix = {".old"};
    for (int number = 2; mlpc_path_exists(mlpc_path_format("%s%s", from, suffix.text).text) ||
                         mlpc_path_exists(mlpc_path_format("%s%s", to, suffix.text).text);
         number++) {
        suffix = mlpc_path_format(".old%d", number);
    }
    return mlpc_path_format("%s%s", to, suffix.text);
}

mlpc_status mlpc_output_set_aside(const mlpc_output *output, const char *name, mlpc_error *error) {
    const mlpc_path from = mlpc_path_join(output->target.text, name);
    if (!mlpc_path_exists(from.text) || mlpc_path_is_folder(from.text)) {
        return MLPC_OK;
    }
    return mlpc_file_link(
        from.text, spare_name(from.text, mlpc_path_join(output->staging.text, name).text).text,
        error);
}

/* Links what stays of the old folder's `prefix` into `folder`. Recurses once for each level of
 * folders, which the longest path bounds. */
static mlpc_status carry_over(mlpc_pool *pool, const mlpc_output *output, const char *prefix,
                              const char *folder, const char *const *superseded,
                              mlpc_error *error) {
    mlpc_names names;
    MLPC_TRY(
        mlpc_folder_list(pool, mlpc_path_join(output->target.text, prefix).text, &names, error));
    for (size_t index = 0; index < names.count; index++) {
        const char *relative = mlpc_pool_format(pool, "%s%s", prefix, names.items[index]);
        const char *inner = mlpc_pool_format(pool, "%s%s/", prefix, names.items[index]);
        MLPC_TRY(mlpc_pool_check(pool, error));
        if (mlpc_output_supersedes(superseded, relative)) {
            continue;
        }
        const mlpc_path from = mlpc_path_join(output->target.text, relative);
        mlpc_path to = mlpc_path_join(folder, names.items[index]);
        struct stat facts;
        const bool is_folder = lstat(from.text, &facts) == 0 && S_ISDIR(facts.st_mode);
        /* What stands where a thing of another kind belongs is not the old version of that. */
        if (mlpc_path_exists(to.text) && mlpc_path_is_folder(to.text) != is_folder) {
            to = spare_name(from.text, to.text);
        }
        if (is_folder) {
            MLPC_TRY(mlpc_folder_create(to.text, error));
            MLPC_TRY(copy_permissions(&facts, to.text, error));
            MLPC_TRY(carry_over(pool, output, inner, to.text, superseded, error));
        } else {
            MLPC_TRY(mlpc_file_link(from.text, to.text, error));
        }
    }
    /* This removes only a folder that held nothing but what is superseded. */
    if (names.count > 0 && prefix[0] != '\0') {
        rmdir(folder);
    }
    return MLPC_OK;
}

static mlpc_status sync_folders(mlpc_pool *pool, const char *folder, mlpc_error *error) {
    mlpc_names names;
    MLPC_TRY(mlpc_folder_list(pool, folder, &names, error));
    for (size_t index = 0; index < names.count; index++) {
        const mlpc_path path = mlpc_path_join(folder, names.items[index]);
        struct stat facts;
        if (lstat(path.text, &facts) == 0 && S_ISDIR(facts.st_mode)) {
            MLPC_TRY(sync_folders(pool, path.text, error));
        }
    }
    return mlpc_path_sync(folder, error);
}

/* For file systems that cannot exchange two names, such as NFS. */
static bool swap_in_two_steps(const mlpc_output *output) {
    const mlpc_path old = mlpc_path_join(output->holder.text, "old");
    if (rename(output->target.text, old.text) != 0) {
        return false;
    }
    if (rename(output->staging.text, output->target.text) == 0) {
        return true;
    }
    const int cause = errno;
    restore_old(output, NULL);
    errno = cause;
    return false;
}

static bool swap(const mlpc_output *output) {
    const char *staging = output->staging.text;
    if (!mlpc_path_exists(output->target.text)) {
        return rename(staging, output->target.text) == 0;
    }
    /* A folder from a container's image cannot be moved, but an empty one can be replaced. */
    return renameat2(AT_FDCWD, staging, AT_FDCWD, output->target.text, RENAME_EXCHANGE) == 0 ||
           (errno == EXDEV && rename(staging, output->target.text) == 0) ||
           ((errno == EINVAL || errno == ENOSYS) && swap_in_two_steps(output));
}

mlpc_status mlpc_output_commit(mlpc_output *output, const char *const *superseded,
                               mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    struct stat old;
    if (stat(output->target.text, &old) == 0) {
        MLPC_TRY(copy_permissions(&old, output->staging.text, error));
        MLPC_TRY(carry_over(&pool, output, "", output->staging.text, superseded, error));
    }
    MLPC_TRY(sync_folders(&pool, output->staging.text, error));
    if (!swap(output)) {
        MLPC_FAIL_IF(errno == ENOTEMPTY, error, MLPC_ERROR_IO,
                     "%s: cannot be replaced in one step, as in a container's image; put a copy of "
                     "it in its place, and give --resume",
                     output->target.text);
        return mlpc_fail_errno(error, output->target.text, "put in place");
    }
    output->keeps_unfinished = false;
    return mlpc_path_sync(mlpc_path_parent(output->target.text).text, error);
}
