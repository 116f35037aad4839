#include "hub/snapshot.h"

#include <string.h>

#include "formats/checkpoint/contents.h"

/* Files are asked for by commit, so a branch that moves meanwhile cannot mix two versions. */
typedef struct snapshot {
    const mlpc_store *store;
    mlpc_remote *remote;
    const mlpc_commit *commit;
} snapshot;

bool mlpc_snapshot_is_usable(const mlpc_store *store, const mlpc_commit *commit) {
    return mlpc_contents_check(mlpc_store_snapshot(store, commit).text, NULL) == MLPC_OK;
}

bool mlpc_snapshot_has_extras(const mlpc_store *store, const mlpc_commit *commit) {
    for (size_t index = 0; mlpc_optional_model_files[index] != NULL; index++) {
        if (!mlpc_store_has(store, commit, mlpc_optional_model_files[index]) &&
            !mlpc_store_knows_absent(store, commit, mlpc_optional_model_files[index])) {
            return false;
        }
    }
    return true;
}

/* An absence is recorded only if the hub names the commit, as its own client does. A mirror's
 * passing 404 would otherwise hide the file for good. */
static mlpc_status fetch_file(const snapshot *target, const char *name, bool marks_absence,
                              bool *exists, mlpc_error *error) {
    *exists = mlpc_store_has(target->store, target->commit, name);
    if (*exists ||
        (marks_absence && mlpc_store_knows_absent(target->store, target->commit, name))) {
        return MLPC_OK;
    }
    mlpc_remote_file file;
    MLPC_TRY(mlpc_remote_query(target->remote, target->commit->hex, name, &file, error));
    *exists = file.exists;
    if (!file.exists && marks_absence && strcmp(file.commit.hex, target->commit->hex) == 0) {
        mlpc_store_mark_absent(target->store, target->commit, name);
    }
    file.commit = *target->commit;
    return file.exists ? mlpc_store_add(target->store, target->remote, &file, error) : MLPC_OK;
}

static mlpc_status fetch_shards(const snapshot *target, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    const mlpc_path folder = mlpc_store_snapshot(target->store, target->commit);
    mlpc_names shards;
    MLPC_TRY(mlpc_contents_shards(&pool, folder.text, &shards, NULL, error));
    for (size_t index = 0; index < shards.count; index++) {
        bool exists;
        MLPC_TRY(fetch_file(target, shards.items[index], false, &exists, error));
        MLPC_FAIL_IF(!exists, error, MLPC_ERROR_INPUT,
                     "lacks the shard %s, which its index names; try another revision",
                     shards.items[index]);
    }
    return MLPC_OK;
}

static bool hub_has(mlpc_remote *remote, const char *revision, const char *name) {
    mlpc_remote_file file;
    return mlpc_remote_query(remote, revision, name, &file, NULL) == MLPC_OK && file.exists;
}

static mlpc_status explain_no_weights(const snapshot *target, mlpc_error *error) {
    MLPC_FAIL_IF(hub_has(target->remote, target->commit->hex, "pytorch_model.bin") ||
                     hub_has(target->remote, target->commit->hex, "pytorch_model.bin.index.json"),
                 error, MLPC_ERROR_INPUT, MLPC_PICKLE_ADVICE);
    MLPC_FAIL_IF(hub_has(target->remote, target->commit->hex, MLPC_ADAPTER_FILE), error,
                 MLPC_ERROR_INPUT, MLPC_ADAPTER_ADVICE);
    return mlpc_fail(error, MLPC_ERROR_INPUT,
                     "has no " MLPC_WEIGHTS_FILE " or " MLPC_INDEX_FILE ". " MLPC_GGUF_ADVICE);
}

static mlpc_status fetch_weights(const snapshot *target, const mlpc_hub_vetter *vetter,
                                 mlpc_error *error) {
    if (mlpc_snapshot_is_usable(target->store, target->commit)) {
        return MLPC_OK;
    }
    if (vetter != NULL) {
        MLPC_TRY(vetter->vet(vetter->context,
                             mlpc_store_snapshot(target->store, target->commit).text, error));
    }
    bool exists;
    MLPC_TRY(fetch_file(target, MLPC_WEIGHTS_FILE, false, &exists, error));
    if (exists) {
        return MLPC_OK;
    }
    MLPC_TRY(fetch_file(target, MLPC_INDEX_FILE, false, &exists, error));
    if (!exists) {
        return explain_no_weights(target, error);
    }
    return fetch_shards(target, error);
}

/* GGUF files have no fixed names to ask for. Every repository has a .gitattributes, which tells
 * one that exists from a wrong name where a mirror answers 404 to both. */
static mlpc_status explain_no_config(mlpc_remote *remote, const char *revision, mlpc_error *error) {
    MLPC_FAIL_IF(hub_has(remote, revision, MLPC_ADAPTER_FILE), error, MLPC_ERROR_INPUT,
                 MLPC_ADAPTER_ADVICE);
    MLPC_FAIL_IF(hub_has(remote, revision, ".gitattributes"), error, MLPC_ERROR_INPUT,
                 "has no " MLPC_CONFIG_FILE
                 ", so it is not in Transformers' format. " MLPC_GGUF_ADVICE);
    return mlpc_fail(error, MLPC_ERROR_INPUT,
                     "no such folder, and %s shows no such model at revision \"%s\"; check both",
                     remote->http.origin.text, revision);
}

mlpc_status mlpc_snapshot_fetch(const mlpc_store *store, mlpc_remote *remote, const char *revision,
                                const mlpc_hub_vetter *vetter, mlpc_commit *commit,
                                mlpc_error *error) {
    mlpc_remote_file config;
    MLPC_TRY(mlpc_remote_query(remote, revision, MLPC_CONFIG_FILE, &config, error));
    if (!config.exists) {
        return explain_no_config(remote, revision, error);
    }
    const bool is_pinned = mlpc_commit_parse(revision, commit);
    MLPC_FAIL_IF(is_pinned && strcmp(commit->hex, config.commit.hex) != 0, error,
                 MLPC_ERROR_NETWORK, "%s sent commit %s in place of %s; check HF_ENDPOINT",
                 remote->http.origin.text, config.commit.hex, revision);
    *commit = config.commit;
    remote->hurried = false; /* the hub is there */

    const snapshot target = {store, remote, commit};
    if (!mlpc_store_has(store, commit, MLPC_CONFIG_FILE)) {
        MLPC_TRY(mlpc_store_add(store, remote, &config, error));
    }
    for (size_t index = 0; mlpc_optional_model_files[index] != NULL; index++) {
        bool exists;
        MLPC_TRY(fetch_file(&target, mlpc_optional_model_files[index], true, &exists, error));
    }
    /* The weights come after the small files, and the ref last of all: a snapshot that is cut short
     * never looks usable, and the ref still leads to the one before it. */
    MLPC_TRY(fetch_weights(&target, vetter, error));
    return is_pinned ? MLPC_OK : mlpc_store_write_ref(store, revision, commit, error);
}
