#include "hub/listing.h"

#include <stdlib.h>
#include <string.h>

#include "formats/json.h"

enum { MAX_LISTING_BYTES = 64 << 20 };

static mlpc_path listing_path(const mlpc_store *store, const mlpc_commit *commit) {
    return mlpc_path_format("%s/.listings/%s.json", store->folder.text, commit->hex);
}

static bool receive(void *context, const mlpc_http_response *response, const char *bytes,
                    size_t size) {
    (void)response;
    mlpc_buffer *body = context;
    mlpc_buffer_append(body, bytes, size);
    return !body->failed && body->size <= MAX_LISTING_BYTES;
}

static mlpc_status ask_once(mlpc_remote *remote, const char *revision, mlpc_buffer *body,
                            mlpc_http_response *response, mlpc_error *error) {
    const mlpc_path url = mlpc_remote_listing_url(remote, revision);
    const mlpc_http_request request = {url.text, remote->http.settings->query_seconds, 0, receive,
                                       body};
    mlpc_buffer_truncate(body, 0);
    const mlpc_status status = mlpc_remote_send(remote, &request, response, error);
    MLPC_TRY(mlpc_buffer_check(body, error));
    MLPC_FAIL_IF(body->size > MAX_LISTING_BYTES, error, MLPC_ERROR_INPUT,
                 "has too many files to list; name each one in full");
    MLPC_TRY(status);
    return response->code == 200 ? MLPC_OK : mlpc_remote_refusal(remote, revision, response, error);
}

mlpc_status mlpc_listing_fetch(const mlpc_store *store, mlpc_remote *remote, const char *revision,
                               mlpc_commit *commit, mlpc_error *error) {
    MLPC_SCOPED_BUFFER body = {0};
    mlpc_buffer_append(&body, "", 0);
    mlpc_http_response response;
    mlpc_status status;
    int failures = 0;
    do {
        status = ask_once(remote, revision, &body, &response, error);
    } while (status == MLPC_ERROR_NETWORK &&
             mlpc_remote_pause(remote, "its list of files", &response, ++failures));
    MLPC_TRY(status);
    MLPC_SCOPED_POOL pool = {0};
    cJSON *root = NULL;
    status = mlpc_json_parse(&pool, "", body.data, body.size, &root, NULL);
    MLPC_TRY(status == MLPC_ERROR_MEMORY ? mlpc_out_of_memory(error) : MLPC_OK);
    const char *hash = cJSON_GetStringValue(mlpc_json_get(root, "sha"));
    MLPC_FAIL_IF(status != MLPC_OK || hash == NULL || !mlpc_commit_parse(hash, commit) ||
                     !cJSON_IsArray(mlpc_json_get(root, "siblings")),
                 error, MLPC_ERROR_NETWORK,
                 "%s gave no list of files, as a hub would; check HF_ENDPOINT, or name each file "
                 "in full",
                 remote->http.origin.text);
    const mlpc_path path = listing_path(store, commit);
    if (mlpc_path_exists(path.text)) { /* and the cache may be read-only */
        return MLPC_OK;
    }
    MLPC_TRY(mlpc_folder_create(mlpc_path_parent(path.text).text, error));
    return mlpc_file_write(path.text, body.data, body.size, error);
}

static int by_name(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

mlpc_status mlpc_listing_read(mlpc_pool *pool, const mlpc_store *store, const mlpc_commit *commit,
                              mlpc_names *names, mlpc_error *error) {
    cJSON *root;
    MLPC_TRY(mlpc_json_read(pool, listing_path(store, commit).text, &root, error));
    const cJSON *files = mlpc_json_get(root, "siblings");
    *names = (mlpc_names){MLPC_NEW(pool, const char *, (size_t)cJSON_GetArraySize(files)), 0};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (const cJSON *file = files != NULL ? files->child : NULL; file != NULL; file = file->next) {
        const char *name = cJSON_GetStringValue(mlpc_json_get(file, "rfilename"));
        if (name != NULL) {
            names->items[names->count++] = name;
        }
    }
    qsort((void *)names->items, names->count, sizeof *names->items, by_name);
    return MLPC_OK;
}
