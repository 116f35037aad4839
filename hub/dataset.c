#include "hub/dataset.h"

#include <fnmatch.h>

#include "base/unicode.h"
#include "hub/listing.h"

#define SCHEME "hf://"
#define PREFIX SCHEME "datasets/"
/* The hub's own copy of a dataset as Parquet, and the only revision with slashes that is known. */
#define CONVERTED "refs/convert/parquet"

enum { SHOWN_FILES = 6 };

typedef struct dataset {
    mlpc_pool *pool;
    const char *address;
    const char *repository;
    const char *revision;
    const char *pattern; /* the end of `address` */
    const mlpc_progress *progress;
    mlpc_hub_settings settings;
    mlpc_store store;
} dataset;

bool mlpc_is_hub_address(const char *name) {
    return mlpc_starts_with(name, SCHEME);
}

static mlpc_status parse_address(dataset *self, mlpc_error *error) {
    const char *owner =
        mlpc_starts_with(self->address, PREFIX) ? self->address + strlen(PREFIX) : "";
    const char *name = strchr(owner, '/');
    const char *end = name != NULL ? name + 1 + strcspn(name + 1, "/@") : owner;
    self->repository = mlpc_pool_format(self->pool, "%.*s", (int)(end - owner), owner);
    self->revision = "main";
    if (*end == '@') {
        const char *start = end + 1;
        end =
            start + (mlpc_starts_with(start, CONVERTED) ? strlen(CONVERTED) : strcspn(start, "/"));
        self->revision = mlpc_pool_format(self->pool, "%.*s", (int)(end - start), start);
    }
    self->pattern = end + (*end == '/');
    MLPC_TRY(mlpc_pool_check(self->pool, error));
    MLPC_FAIL_IF(!mlpc_hub_is_repository(self->repository) ||
                     !mlpc_hub_is_relative(self->revision) ||
                     (*self->pattern != '\0' && !mlpc_hub_is_relative(self->pattern)),
                 error, MLPC_ERROR_INPUT,
                 "is not the address of a dataset's files; write it like " PREFIX
                 "OWNER/NAME/data/train-*.parquet, or with NAME@REVISION");
    return MLPC_OK;
}

/* One file needs no listing, which a mirror may lack. */
static bool names_one_file(const dataset *self) {
    return *self->pattern != '\0' && strchr(self->pattern, '*') == NULL;
}

static mlpc_status refuse_pattern(const dataset *self, mlpc_names all, mlpc_error *error) {
    mlpc_error_set(error, MLPC_ERROR_INPUT, "%s; add a file's name or a pattern with * (files:",
                   *self->pattern == '\0' ? "names no file" : "matches no file");
    size_t shown = 0;
    for (size_t index = 0; index < all.count && shown <= SHOWN_FILES; index++) {
        const char *name = all.items[index];
        if (name[0] != '.' && strcmp(name, "README.md") != 0) {
            mlpc_error_append(error, "%s %.80s", shown > 0 ? "," : "",
                              shown < SHOWN_FILES ? name : "...");
            shown++;
        }
    }
    mlpc_error_append(error, "%s)", shown == 0 ? " none" : "");
    return MLPC_ERROR_INPUT;
}

static mlpc_status choose_names(const dataset *self, const mlpc_commit *commit, mlpc_names *names,
                                mlpc_error *error) {
    if (names_one_file(self)) {
        *names = (mlpc_names){(const char **)&self->pattern, 1};
        return MLPC_OK;
    }
    mlpc_names all;
    MLPC_TRY(mlpc_listing_read(self->pool, &self->store, commit, &all, error));
    *names = (mlpc_names){MLPC_NEW(self->pool, const char *, all.count), 0};
    MLPC_TRY(mlpc_pool_check(self->pool, error));
    const int flags = FNM_PERIOD | (strstr(self->pattern, "**") == NULL ? FNM_PATHNAME : 0);
    const bool may_be_at_top = mlpc_starts_with(self->pattern, "**/");
    for (size_t index = 0; index < all.count; index++) {
        const char *name = all.items[index];
        if (fnmatch(self->pattern, name, flags) == 0 ||
            (may_be_at_top && fnmatch(self->pattern + strlen("**/"), name, flags) == 0)) {
            MLPC_FAIL_IF(!mlpc_hub_is_relative(name), error, MLPC_ERROR_INPUT,
                         "matches \"%.200s\", which cannot be a file's name; narrow the pattern",
                         name);
            names->items[names->count++] = name;
        }
    }
    return names->count > 0 ? MLPC_OK : refuse_pattern(self, all, error);
}

static bool find_cached(const dataset *self, mlpc_commit *commit, mlpc_names *names) {
    bool is_whole = (mlpc_commit_parse(self->revision, commit) ||
                     mlpc_store_read_ref(&self->store, self->revision, commit)) &&
                    choose_names(self, commit, names, NULL) == MLPC_OK;
    for (size_t index = 0; is_whole && index < names->count; index++) {
        is_whole = mlpc_store_has(&self->store, commit, names->items[index]);
    }
    return is_whole;
}

static mlpc_status query(mlpc_remote *remote, const char *revision, const char *name,
                         mlpc_remote_file *file, mlpc_error *error) {
    MLPC_TRY(mlpc_remote_query(remote, revision, name, file, error));
    MLPC_FAIL_IF(!file->exists, error, MLPC_ERROR_INPUT,
                 "%s shows no file named %s there; check the name or, for a folder, add /*",
                 remote->http.origin.text, name);
    return MLPC_OK;
}

static mlpc_status learn_commit(const dataset *self, mlpc_remote *remote, mlpc_commit *commit,
                                mlpc_error *error) {
    if (!names_one_file(self)) {
        return mlpc_listing_fetch(&self->store, remote, self->revision, commit, error);
    }
    mlpc_remote_file file;
    MLPC_TRY(query(remote, self->revision, self->pattern, &file, error));
    *commit = file.commit;
    return MLPC_OK;
}

static mlpc_status fetch(const dataset *self, bool hurried, mlpc_commit *commit, mlpc_names *names,
                         mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    const mlpc_path repository = mlpc_path_join("datasets", self->repository);
    mlpc_remote remote = {.repository = repository.text,
                          .holds_dataset = true,
                          .progress = self->progress,
                          .hurried = hurried};
    MLPC_TRY(mlpc_http_open(&pool, &self->settings, &remote.http, error));
    MLPC_TRY(learn_commit(self, &remote, commit, error));
    mlpc_commit pinned;
    const bool is_pinned = mlpc_commit_parse(self->revision, &pinned);
    MLPC_FAIL_IF(is_pinned && strcmp(pinned.hex, commit->hex) != 0, error, MLPC_ERROR_NETWORK,
                 "%s sent commit %s in its place; check HF_ENDPOINT", remote.http.origin.text,
                 commit->hex);
    remote.hurried = false; /* the hub is there */
    MLPC_TRY(choose_names(self, commit, names, error));
    for (size_t index = 0; index < names->count; index++) {
        if (!mlpc_store_has(&self->store, commit, names->items[index])) {
            mlpc_remote_file file;
            MLPC_TRY(query(&remote, commit->hex, names->items[index], &file, error));
            file.commit = *commit;
            MLPC_TRY(mlpc_store_add(&self->store, &remote, &file, error));
        }
    }
    return is_pinned ? MLPC_OK : mlpc_store_write_ref(&self->store, self->revision, commit, error);
}

static mlpc_status choose_commit(const dataset *self, mlpc_commit *commit, mlpc_names *names,
                                 mlpc_error *error) {
    const bool is_cached = find_cached(self, commit, names);
    MLPC_FAIL_IF(self->settings.offline && !is_cached, error, MLPC_ERROR_INPUT,
                 "has no whole copy in %s; check the address, or unset HF_HUB_OFFLINE to download "
                 "it",
                 self->settings.cache.text);
    if (self->settings.offline || (is_cached && strcmp(self->revision, commit->hex) == 0)) {
        return MLPC_OK;
    }
    /* Attempts that fail on the way to a success must not reach the caller's error. */
    mlpc_error failure = {0};
    mlpc_commit newest;
    mlpc_names found;
    const mlpc_status status = fetch(self, is_cached, &newest, &found, &failure);
    if (status == MLPC_OK) {
        *commit = newest;
        *names = found;
        return MLPC_OK;
    }
    MLPC_FAIL_IF(!is_cached, error, status, "%s", failure.message);
    mlpc_progress_note(self->progress,
                       "%s: using the cached commit %.7s, as it could not be updated (%s)",
                       self->address, commit->hex, failure.message);
    return MLPC_OK;
}

static mlpc_status locate(dataset *self, mlpc_dataset_files *files, mlpc_error *error) {
    MLPC_TRY(parse_address(self, error));
    MLPC_TRY(mlpc_hub_settings_read(&self->settings, error));
    self->store = mlpc_store_of(self->settings.cache.text, "datasets", self->repository);
    mlpc_commit commit;
    mlpc_names names = {0};
    MLPC_TRY(choose_commit(self, &commit, &names, error));
    const mlpc_path folder = mlpc_store_snapshot(&self->store, &commit);
    *files =
        (mlpc_dataset_files){MLPC_NEW(self->pool, mlpc_dataset_file, names.count), names.count};
    for (size_t index = 0; files->items != NULL && index < names.count; index++) {
        files->items[index] = (mlpc_dataset_file){
            mlpc_pool_format(self->pool, "%.*s%s", (int)(self->pattern - self->address),
                             self->address, names.items[index]),
            mlpc_pool_format(self->pool, "%s/%s", folder.text, names.items[index])};
    }
    return mlpc_pool_check(self->pool, error);
}

mlpc_status mlpc_dataset_locate(mlpc_pool *pool, const char *address, const mlpc_progress *progress,
                                mlpc_dataset_files *files, mlpc_error *error) {
    const mlpc_status status =
        locate(&(dataset){.pool = pool, .address = address, .progress = progress}, files, error);
    if (status != MLPC_OK) {
        mlpc_error_prepend(error, "%.500s: ", address);
    }
    return status;
}
