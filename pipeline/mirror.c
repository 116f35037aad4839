#include "pipeline/mirror.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/size.h"

/* On a file whose size no manifest gives. The largest are routers and drafts. */
#define MAX_UNSIZED_BYTES ((size_t)4 << 30)
#define MAX_LIST_BYTES ((size_t)16 << 20)

mlpc_path mlpc_mirror_folder(const char *cache) {
    return mlpc_path_format("%s/%s.mlpc-download", mlpc_path_parent(cache).text,
                            mlpc_path_name(cache).text);
}

mlpc_status mlpc_mirror_blame(const mlpc_mirror *self, mlpc_status status, mlpc_error *error) {
    const size_t length = strlen(self->folder.text);
    if (status == MLPC_OK || strncmp(error->message, self->folder.text, length) != 0 ||
        status == MLPC_ERROR_IO) {
        return status;
    }
    const mlpc_error cause = *error;
    return mlpc_fail(error, status, "%s%s", self->repository, cause.message + length);
}

static mlpc_status download(mlpc_mirror *self, mlpc_remote_file *file, mlpc_error *error) {
    const mlpc_path path = mlpc_path_join(self->folder.text, file->name);
    MLPC_TRY(mlpc_folder_create(mlpc_path_parent(path.text).text, error));
    const mlpc_status status =
        mlpc_remote_download(&self->remote, self->revision, file, path.text, error);
    struct stat facts;
    if (status != MLPC_OK) {
        mlpc_error_prepend(error, "%s: ", self->repository);
    } else if (stat(path.text, &facts) == 0) {
        self->fetched_bytes += (size_t)facts.st_size;
    }
    return status;
}

static mlpc_status fetch_list(mlpc_pool *pool, mlpc_mirror *self, mlpc_error *error) {
    mlpc_remote_file list = {.name = MLPC_CHECKSUMS_NAME,
                             .exists = true,
                             .size = MLPC_SIZE_UNKNOWN,
                             .limit = MAX_LIST_BYTES};
    const mlpc_status status = download(self, &list, error);
    MLPC_FAIL_IF(!list.exists, error, MLPC_ERROR_VERSION,
                 "%s: has no " MLPC_CHECKSUMS_NAME ", so it is in another tool's format or is no "
                 "cache at all; give a repository that `mlp-cache pack` wrote",
                 self->repository);
    MLPC_TRY(status);
    if (list.commit.hex[0] != '\0') {
        self->commit = list.commit;
        self->revision = self->commit.hex;
    }
    const mlpc_status read = mlpc_checksums_read(pool, self->folder.text, &self->checksums, error);
    if (read == MLPC_ERROR_CORRUPT) {
        mlpc_error_append(error, ". The repository is damaged, or in another tool's format");
    }
    return mlpc_mirror_blame(self, read, error);
}

mlpc_status mlpc_mirror_open(mlpc_pool *pool, mlpc_mirror *self, const char *cache,
                             mlpc_error *error) {
    self->cache = cache;
    self->folder = mlpc_mirror_folder(cache);
    MLPC_TRY(mlpc_hub_settings_read(&self->settings, error));
    MLPC_FAIL_IF(self->settings.offline, error, MLPC_ERROR_USAGE,
                 "%s: cannot be downloaded while HF_HUB_OFFLINE is set; unset it",
                 self->repository);
    self->remote = (mlpc_remote){
        .repository = self->repository, .holds_cache = true, .progress = self->progress};
    MLPC_TRY(mlpc_http_open(pool, &self->settings, &self->remote.http, error));
    return fetch_list(pool, self, error);
}

mlpc_status mlpc_mirror_fetch(mlpc_mirror *self, const char *name, size_t size, bool *is_absent,
                              mlpc_error *error) {
    const mlpc_checksum *listed = mlpc_checksums_find(&self->checksums, name);
    const mlpc_path path = mlpc_path_join(self->folder.text, name);
    if (listed == NULL && is_absent != NULL) {
        *is_absent = true;
        return MLPC_OK;
    }
    MLPC_FAIL_IF(listed == NULL, error, MLPC_ERROR_CORRUPT,
                 "%s: its " MLPC_CHECKSUMS_NAME " does not list %s; ask its owner to upload the "
                 "whole cache again",
                 self->repository, name);
    if (mlpc_checksums_check(&self->checksums, self->folder.text, name, NULL) == MLPC_OK) {
        return MLPC_OK;
    }
    MLPC_TRY(mlpc_path_remove(path.text, error));
    if (mlpc_checksums_check(&self->checksums, self->cache, name, NULL) == MLPC_OK) {
        return mlpc_file_link(mlpc_path_join(self->cache, name).text, path.text, error);
    }
    mlpc_remote_file file = {.name = name,
                             .exists = true,
                             .size = size,
                             .limit = size != MLPC_SIZE_UNKNOWN ? size : MAX_UNSIZED_BYTES};
    memcpy(file.etag.text, listed->digest.hex, sizeof listed->digest.hex);
    const mlpc_status status = download(self, &file, error);
    if (!file.exists && is_absent != NULL) {
        *is_absent = true;
        return MLPC_OK;
    }
    MLPC_FAIL_IF(!file.exists, error, MLPC_ERROR_CORRUPT,
                 "%s: lacks %s; ask its owner to upload the whole cache again", self->repository,
                 name);
    return status;
}
