#include "hub/store.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hub/download.h"

enum { MAX_REF_BYTES = 64 };

mlpc_store mlpc_store_of(const char *cache, const char *kind, const char *repository) {
    const char *slash = strchr(repository, '/');
    const mlpc_path name = slash == NULL
                               ? mlpc_path_format("%s--%s", kind, repository)
                               : mlpc_path_format("%s--%.*s--%s", kind, (int)(slash - repository),
                                                  repository, slash + 1);
    return (mlpc_store){mlpc_path_join(cache, name.text),
                        mlpc_path_format("%s/.locks/%s", cache, name.text)};
}

mlpc_path mlpc_store_snapshot(const mlpc_store *store, const mlpc_commit *commit) {
    return mlpc_path_format("%s/snapshots/%s", store->folder.text, commit->hex);
}

static mlpc_path link_path(const mlpc_store *store, const mlpc_commit *commit, const char *name) {
    return mlpc_path_join(mlpc_store_snapshot(store, commit).text, name);
}

static mlpc_path mark_path(const mlpc_store *store, const mlpc_commit *commit, const char *name) {
    return mlpc_path_format("%s/.no_exist/%s/%s", store->folder.text, commit->hex, name);
}

static mlpc_path ref_path(const mlpc_store *store, const char *revision) {
    return mlpc_path_format("%s/refs/%s", store->folder.text, revision);
}

static mlpc_status create_parent(const char *path, mlpc_error *error) {
    return mlpc_folder_create(mlpc_path_parent(path).text, error);
}

static mlpc_status write_note(const char *path, const char *text, mlpc_error *error) {
    MLPC_TRY(create_parent(path, error));
    return mlpc_file_write(path, text, strlen(text), error);
}

bool mlpc_store_read_ref(const mlpc_store *store, const char *revision, mlpc_commit *commit) {
    MLPC_SCOPED_POOL pool = {0};
    char *text;
    size_t size;
    if (mlpc_file_read(&pool, ref_path(store, revision).text, MAX_REF_BYTES, &text, &size, NULL) !=
        MLPC_OK) {
        return false;
    }
    text[strcspn(text, "\r\n")] = '\0';
    return mlpc_commit_parse(text, commit);
}

mlpc_status mlpc_store_write_ref(const mlpc_store *store, const char *revision,
                                 const mlpc_commit *commit, mlpc_error *error) {
    /* The cache may be read-only, and then needs no change. */
    mlpc_commit recorded;
    if (mlpc_store_read_ref(store, revision, &recorded) && strcmp(recorded.hex, commit->hex) == 0) {
        return MLPC_OK;
    }
    return write_note(ref_path(store, revision).text, commit->hex, error);
}

bool mlpc_store_has(const mlpc_store *store, const mlpc_commit *commit, const char *name) {
    return mlpc_path_exists(link_path(store, commit, name).text);
}

bool mlpc_store_knows_absent(const mlpc_store *store, const mlpc_commit *commit, const char *name) {
    return mlpc_path_exists(mark_path(store, commit, name).text);
}

void mlpc_store_mark_absent(const mlpc_store *store, const mlpc_commit *commit, const char *name) {
    write_note(mark_path(store, commit, name).text, "", NULL);
}

static mlpc_status link_blob(const mlpc_store *store, const mlpc_remote_file *file,
                             const char *blob, mlpc_error *error) {
    mlpc_path target = mlpc_path_format("../../blobs/%s", file->etag.text);
    for (const char *slash = file->name; (slash = strchr(slash, '/')) != NULL; slash++) {
        target = mlpc_path_join("..", target.text);
    }
    const mlpc_path link = link_path(store, &file->commit, file->name);
    MLPC_TRY(create_parent(link.text, error));
    if (mlpc_path_exists(link.text)) { /* the link had only lost its blob */
        return MLPC_OK;
    }
    MLPC_TRY(mlpc_path_remove(link.text, error));
    if (symlink(target.text, link.text) == 0) {
        return MLPC_OK;
    }
    /* On a file system without links, the snapshot holds the file itself. */
    if ((errno == EPERM || errno == ENOTSUP || errno == ENOSYS) && rename(blob, link.text) == 0) {
        return MLPC_OK;
    }
    return mlpc_fail_errno(error, link.text, "create");
}

static bool is_whole(const char *blob, size_t size) {
    struct stat facts;
    return stat(blob, &facts) == 0 && (size == MLPC_SIZE_UNKNOWN || (size_t)facts.st_size == size);
}

static mlpc_status add_while_locked(const mlpc_store *store, mlpc_remote *remote,
                                    const mlpc_remote_file *file, mlpc_error *error) {
    if (mlpc_store_has(store, &file->commit, file->name)) { /* thanks to the lock's last holder */
        return MLPC_OK;
    }
    const mlpc_path blob = mlpc_path_format("%s/blobs/%s", store->folder.text, file->etag.text);
    if (!is_whole(blob.text, file->size)) {
        MLPC_TRY(create_parent(blob.text, error));
        mlpc_remote_file wanted = *file;
        const mlpc_status status =
            mlpc_remote_download(remote, file->commit.hex, &wanted, blob.text, error);
        /* Where locks do not work, another process may have finished first. */
        MLPC_TRY(is_whole(blob.text, file->size) ? MLPC_OK : status);
    }
    return link_blob(store, file, blob.text, error);
}

mlpc_status mlpc_store_add(const mlpc_store *store, mlpc_remote *remote,
                           const mlpc_remote_file *file, mlpc_error *error) {
    const mlpc_path path = mlpc_path_format("%s/%s.lock", store->locks.text, file->etag.text);
    MLPC_TRY(create_parent(path.text, error));
    const int lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (lock < 0) {
        return mlpc_fail_errno(error, path.text, "create");
    }
    (void)fchmod(lock, 0664); /* whatever the umask, for a cache that a group shares */
    /* Where the file system cannot lock, go on without: the download's hash is still checked. */
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        mlpc_progress_note(remote->progress, "%s: waiting for another process to download %s",
                           remote->repository, file->name);
        TEMP_FAILURE_RETRY(flock(lock, LOCK_EX));
    }
    const mlpc_status status = add_while_locked(store, remote, file, error);
    close(lock);
    return status;
}
