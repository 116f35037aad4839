#include "hub/hub.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "formats/checkpoint/contents.h"
#include "hub/snapshot.h"

#define DEFAULT_REVISION "main"

typedef struct hub_model {
    const char *name;
    const char *revision;
    const mlpc_hub_vetter *vetter;
    const mlpc_progress *progress;
    mlpc_hub_settings settings;
    mlpc_store store;
} hub_model;

static mlpc_status locate_folder(const char *folder, mlpc_model_location *location,
                                 mlpc_error *error) {
    MLPC_TRY(mlpc_contents_check(folder, error));
    if (realpath(folder, location->name.text) == NULL) {
        return mlpc_fail_errno(error, folder, "open");
    }
    location->folder = location->name;
    return MLPC_OK;
}

static mlpc_status fetch(const hub_model *model, bool hurried, mlpc_commit *commit,
                         mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_remote remote = {
        .repository = model->name, .progress = model->progress, .hurried = hurried};
    MLPC_TRY(mlpc_http_open(&pool, &model->settings, &remote.http, error));
    return mlpc_snapshot_fetch(&model->store, &remote, model->revision, model->vetter, commit,
                               error);
}

static bool find_cached(const mlpc_store *store, const char *revision, mlpc_commit *commit) {
    return (mlpc_commit_parse(revision, commit) || mlpc_store_read_ref(store, revision, commit)) &&
           mlpc_snapshot_is_usable(store, commit);
}

/* Leaves a usable snapshot of the commit in the cache. */
static mlpc_status choose_commit(const hub_model *model, mlpc_commit *commit, mlpc_error *error) {
    const mlpc_store *store = &model->store;
    const bool is_pinned = mlpc_commit_parse(model->revision, commit);
    const bool is_cached = find_cached(store, model->revision, commit);
    if (model->settings.offline) {
        MLPC_FAIL_IF(!is_cached, error, MLPC_ERROR_INPUT,
                     "%s: no such folder, and no whole copy of revision \"%s\" in %s; check the "
                     "name, or unset HF_HUB_OFFLINE to download it",
                     model->name, model->revision, model->settings.cache.text);
        return MLPC_OK;
    }
    if (is_cached && is_pinned && mlpc_snapshot_has_extras(store, commit)) {
        return MLPC_OK;
    }
    /* Attempts that fail on the way to a success must not reach the caller's error. */
    mlpc_error failure = {0};
    mlpc_commit newest;
    const mlpc_status status = fetch(model, is_cached, &newest, &failure);
    if (status == MLPC_OK) {
        *commit = newest;
        return MLPC_OK;
    }
    MLPC_FAIL_IF(!is_cached, error, status, "%s: %s", model->name, failure.message);
    mlpc_progress_note(model->progress,
                       "%s: using the cached commit %.7s, as it could not be updated (%s)",
                       model->name, commit->hex, failure.message);
    return MLPC_OK;
}

static mlpc_status locate_by_name(hub_model *model, mlpc_model_location *location,
                                  mlpc_error *error) {
    MLPC_FAIL_IF(!mlpc_hub_is_relative(model->revision), error, MLPC_ERROR_INPUT,
                 "%s: \"%.200s\" cannot be a revision; give a branch, a tag or a commit",
                 model->name, model->revision);
    MLPC_TRY(mlpc_hub_settings_read(&model->settings, error));
    model->store = mlpc_store_of(model->settings.cache.text, "models", model->name);
    mlpc_commit commit;
    MLPC_TRY(choose_commit(model, &commit, error));
    location->folder = mlpc_store_snapshot(&model->store, &commit);
    location->name = mlpc_path_format("%s", model->name);
    _Static_assert(sizeof location->commit == sizeof commit.hex, "both hold a commit");
    memcpy(location->commit, commit.hex, sizeof commit.hex);
    return MLPC_OK;
}

mlpc_status mlpc_hub_locate(const char *model, const char *revision, const mlpc_hub_vetter *vetter,
                            const mlpc_progress *progress, mlpc_model_location *location,
                            mlpc_error *error) {
    *location = (mlpc_model_location){0};
    const bool has_revision = revision != NULL && revision[0] != '\0';
    if (mlpc_path_is_folder(model)) {
        if (has_revision) {
            mlpc_progress_note(progress, "%s: is a folder, so the revision is ignored", model);
        }
        return locate_folder(model, location, error);
    }
    if (mlpc_path_exists(model)) {
        return mlpc_contents_refuse_file(model, error);
    }
    const bool is_forbidden = errno == EACCES;
    if (!mlpc_hub_is_repository(model)) {
        return mlpc_fail(error, MLPC_ERROR_INPUT, "%.500s: %s", model,
                         is_forbidden ? "cannot be reached; check the permissions along its path"
                                      : "no such folder; check the path, or give a hub name in "
                                        "the form OWNER/NAME");
    }
    hub_model named = {.name = model,
                       .revision = has_revision ? revision : DEFAULT_REVISION,
                       .vetter = vetter,
                       .progress = progress};
    return locate_by_name(&named, location, error);
}

bool mlpc_hub_is_local(const char *model, const char *revision) {
    revision = revision != NULL && revision[0] != '\0' ? revision : DEFAULT_REVISION;
    mlpc_hub_settings settings;
    if (mlpc_path_is_folder(model) || !mlpc_hub_is_repository(model) ||
        !mlpc_hub_is_relative(revision) || mlpc_hub_settings_read(&settings, NULL) != MLPC_OK) {
        return mlpc_path_is_folder(model);
    }
    const mlpc_store store = mlpc_store_of(settings.cache.text, "models", model);
    mlpc_commit commit;
    return find_cached(&store, revision, &commit);
}
