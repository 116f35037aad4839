#include "pipeline/reload.h"

#include <curl/curl.h>
#include <string.h>

#include "base/buffer.h"

enum { CONNECT_SECONDS = 10, LONGEST_REPLY = 4096, OK = 200, UNAUTHORIZED = 401, CONFLICT = 409 };

static size_t keep(const char *bytes, size_t unit, size_t count, void *context) {
    mlpc_buffer *reply = context;
    mlpc_buffer_append(reply, bytes, unit * count);
    return reply->size <= LONGEST_REPLY ? unit * count : 0;
}

static const char *reload_address(mlpc_pool *pool, const char *url) {
    size_t size = strlen(url);
    size -= size > 0 && url[size - 1] == '/';
    size -= size > 3 && strncmp(url + size - 3, "/v1", 3) == 0 ? 3 : 0;
    return mlpc_pool_format(pool, "%.*s/reload", (int)size, url);
}

mlpc_status mlpc_request_reload(const char *url, const char *keys, bool *has_changed,
                                mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    MLPC_SCOPED_BUFFER reply = {0};
    CURL *curl = mlpc_pool_adopt(&pool, curl_easy_init(), curl_easy_cleanup);
    const char *address = reload_address(&pool, url);
    const char *key =
        keys != NULL ? mlpc_pool_format(&pool, "%.*s", (int)strcspn(keys, "\r\n"), keys) : NULL;
    MLPC_TRY(mlpc_pool_check(&pool, error));
    /* The server shares the cache's folder, so it is near, and no proxy should see the key. */
    if (curl_easy_setopt(curl, CURLOPT_URL, address) || curl_easy_setopt(curl, CURLOPT_PROXY, "") ||
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, "") ||
        curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) ||
        curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS) ||
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER) ||
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, key) ||
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep) ||
        curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply)) {
        return mlpc_out_of_memory(error);
    }
    const CURLcode result = curl_easy_perform(curl);
    MLPC_FAIL_IF(result != CURLE_OK, error, MLPC_ERROR_NETWORK,
                 "--server: %s; give the address that `serve` printed", curl_easy_strerror(result));
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    MLPC_FAIL_IF(code == UNAUTHORIZED, error, MLPC_ERROR_USAGE,
                 "--server: it wants a key; set MLP_CACHE_API_KEY to one of its own");
    MLPC_FAIL_IF(code == CONFLICT, error, MLPC_ERROR_INPUT,
                 "--server: it cannot load the cache; see its output");
    MLPC_FAIL_IF(
        code != OK, error, MLPC_ERROR_NETWORK,
        "--server: it answers POST /reload with the status %ld; check the address, or try again",
        code);
    *has_changed = reply.size > 0 && strstr(reply.data, "true") != NULL;
    return MLPC_OK;
}
