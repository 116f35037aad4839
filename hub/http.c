#include "hub/http.h"

#include <curl/curl.h>
#include <string.h>
#include <strings.h>

#include "base/progress.h"
#include "base/unicode.h"

enum {
    MAX_REDIRECTS = 10,
    CONNECT_SECONDS = 10,
    RECEIVE_BUFFER_BYTES = 256 << 10,
    MAX_IGNORED_BYTES = 1 << 20
};

/* What libcurl's callbacks share during one request. */
typedef struct exchange {
    const mlpc_http_request *request;
    mlpc_http_response *response;
    CURL *curl;
    double last_heard;
    size_t ignored_bytes;
} exchange;

/* "SCHEME://HOST[:PORT]". False unless `url` is a valid HTTP or HTTPS address. */
static bool find_origin(const char *url, mlpc_path *origin) {
    CURLU *parts = curl_url();
    char *scheme = NULL;
    char *host = NULL;
    char *port = NULL;
    const bool valid = parts != NULL && curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK &&
                       curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
                       (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0) &&
                       curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    if (valid) {
        const CURLUcode found = curl_url_get(parts, CURLUPART_PORT, &port, CURLU_NO_DEFAULT_PORT);
        *origin = found == CURLUE_NO_PORT
                      ? mlpc_path_format("%s://%s", scheme, host)
                      : mlpc_path_format("%s://%s:%s", scheme, host, port != NULL ? port : "?");
    }
    curl_free(port);
    curl_free(host);
    curl_free(scheme);
    curl_url_cleanup(parts);
    return valid;
}

static void keep_field(const char *line, size_t size, const char *name, mlpc_http_field *field) {
    size_t start = strlen(name);
    if (size <= start || strncasecmp(line, name, start) != 0) {
        return;
    }
    while (start < size && (unsigned char)line[start] <= ' ') {
        start++;
    }
    while (size > start && (unsigned char)line[size - 1] <= ' ') {
        size--;
    }
    snprintf(field->text, sizeof field->text, "%.*s", (int)(size - start), line + start);
}

void mlpc_http_keep_header(mlpc_http_response *response, const char *line, size_t size) {
    keep_field(line, size, "x-repo-commit:", &response->commit);
    keep_field(line, size, "x-linked-etag:", &response->linked_etag);
    keep_field(line, size, "x-linked-size:", &response->linked_size);
    keep_field(line, size, "etag:", &response->etag);
    keep_field(line, size, "content-length:", &response->content_length);
    keep_field(line, size, "content-range:", &response->content_range);
    keep_field(line, size, "x-error-code:", &response->error_code);
    keep_field(line, size, "retry-after:", &response->retry_after);
    keep_field(line, size, "ratelimit:", &response->rate_limit);
}

static size_t on_header(const char *line, size_t unit, size_t count, void *context) {
    mlpc_http_keep_header(((exchange *)context)->response, line, unit * count);
    return unit * count;
}

static size_t on_body(const char *bytes, size_t unit, size_t count, void *context) {
    exchange *current = context;
    const mlpc_http_request *request = current->request;
    mlpc_http_response *response = current->response;
    const size_t size = unit * count;
    curl_easy_getinfo(current->curl, CURLINFO_RESPONSE_CODE, &response->code);
    bool wants_more;
    if (request->receive != NULL && (response->code == 200 || response->code == 206)) {
        wants_more = request->receive(request->context, response, bytes, size);
    } else {
        current->ignored_bytes += size;
        wants_more = current->ignored_bytes <= MAX_IGNORED_BYTES;
    }
    current->last_heard = mlpc_seconds();
    return wants_more ? size : 0;
}

/* libcurl calls this at least once a second. Its own stall check averages over several. */
static int has_stalled(void *context, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent) {
    (void)to_receive;
    (void)received;
    (void)to_send;
    (void)sent;
    const exchange *current = context;
    return mlpc_seconds() - current->last_heard > (double)current->request->seconds;
}

/* libcurl's codes are 0 for success, so a chain of || stops at the first option that fails. */
static bool set_lasting_options(CURL *curl, const mlpc_hub_settings *settings) {
#if LIBCURL_VERSION_NUM >= 0x075700
    /* Do not wait for a name lookup that has outlived its time limit. */
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
#endif
    if (settings->certificate_folder != NULL) {
        /* Not every TLS library reads such a folder; the file below then decides. */
        curl_easy_setopt(curl, CURLOPT_CAPATH, settings->certificate_folder);
    }
    return !(curl_easy_setopt(curl, CURLOPT_USERAGENT, "mlp-cache/" MLPC_VERSION) ||
             curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) ||
             curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity") ||
             curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L) ||
             curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS) ||
             curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER_BYTES) ||
             curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header) ||
             curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body) ||
             curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, has_stalled) ||
             (settings->certificates != NULL &&
              curl_easy_setopt(curl, CURLOPT_CAINFO, settings->certificates)));
}

static void free_headers(void *headers) {
    curl_slist_free_all(headers);
}

mlpc_status mlpc_http_open(mlpc_pool *pool, const mlpc_hub_settings *settings, mlpc_http *http,
                           mlpc_error *error) {
    *http = (mlpc_http){.settings = settings};
    MLPC_FAIL_IF(
        !find_origin(settings->endpoint.text, &http->origin), error, MLPC_ERROR_USAGE,
        "HF_ENDPOINT is not an address such as https://huggingface.co; correct or unset it");
    const char *token;
    MLPC_TRY(mlpc_hub_token_read(pool, settings, &token, error));
    if (token != NULL) {
        const char *header = mlpc_pool_format(pool, "Authorization: Bearer %s", token);
        MLPC_TRY(mlpc_pool_check(pool, error));
        http->authorization = mlpc_pool_adopt(pool, curl_slist_append(NULL, header), free_headers);
    }
    http->curl = mlpc_pool_adopt(pool, curl_easy_init(), curl_easy_cleanup);
    MLPC_TRY(mlpc_pool_check(pool, error));
    return set_lasting_options(http->curl, settings) ? MLPC_OK : mlpc_out_of_memory(error);
}

static bool set_request_options(exchange *current, const char *url, struct curl_slist *headers) {
    CURL *curl = current->curl;
    const mlpc_http_request *request = current->request;
    const bool is_head = request->receive == NULL;
    char range[32];
    snprintf(range, sizeof range, "%zu-", request->offset);
    return !(curl_easy_setopt(curl, CURLOPT_URL, url) ||
             curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers) ||
             curl_easy_setopt(curl, is_head ? CURLOPT_NOBODY : CURLOPT_HTTPGET, 1L) ||
             curl_easy_setopt(curl, CURLOPT_RANGE, request->offset > 0 ? range : NULL) ||
             curl_easy_setopt(curl, CURLOPT_TIMEOUT, is_head ? request->seconds : 0L) ||
             curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)is_head) ||
             curl_easy_setopt(curl, CURLOPT_HEADERDATA, current) ||
             curl_easy_setopt(curl, CURLOPT_WRITEDATA, current) ||
             curl_easy_setopt(curl, CURLOPT_XFERINFODATA, current));
}

static mlpc_status explain_failure(CURLcode result, const mlpc_path *origin,
                                   mlpc_http_response *response, mlpc_error *error) {
    if (result == CURLE_OUT_OF_MEMORY) {
        return mlpc_out_of_memory(error);
    }
    const bool untrusted =
        result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
    const bool silent = result == CURLE_ABORTED_BY_CALLBACK || result == CURLE_OPERATION_TIMEDOUT;
    response->transient = !untrusted;
    return mlpc_fail(error, MLPC_ERROR_NETWORK, "%s: %s; %s", origin->text,
                     silent ? "no answer in time" : curl_easy_strerror(result),
                     untrusted ? "install ca-certificates, or name your own in CURL_CA_BUNDLE"
                               : "check the network and try again");
}

static mlpc_status send_once(mlpc_http *http, const mlpc_http_request *request, const char *url,
                             const mlpc_path *origin, mlpc_http_response *response,
                             mlpc_error *error) {
    *response = (mlpc_http_response){.commit = response->commit,
                                     .linked_etag = response->linked_etag,
                                     .linked_size = response->linked_size};
    exchange current = {request, response, http->curl, mlpc_seconds(), 0};
    const bool is_hub = strcasecmp(origin->text, http->origin.text) == 0;
    if (!set_request_options(&current, url, is_hub ? http->authorization : NULL)) {
        return mlpc_out_of_memory(error);
    }
    const CURLcode result = curl_easy_perform(http->curl);
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &response->code);
    if (result != CURLE_OK) {
        return explain_failure(result, origin, response, error);
    }
    response->transient = response->code == 408 || response->code == 429 || response->code >= 500;
    return MLPC_OK;
}

mlpc_status mlpc_http_send(mlpc_http *http, const mlpc_http_request *request,
                           mlpc_http_response *response, mlpc_error *error) {
    *response = (mlpc_http_response){0};
    MLPC_SCOPED_POOL pool = {0};
    const char *url = request->url;
    mlpc_path origin = http->origin;
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        MLPC_TRY(send_once(http, request, url, &origin, response, error));
        char *target = NULL;
        curl_easy_getinfo(http->curl, CURLINFO_REDIRECT_URL, &target);
        if (target == NULL) {
            return MLPC_OK;
        }
        mlpc_path next;
        MLPC_FAIL_IF(!find_origin(target, &next) || (mlpc_starts_with(origin.text, "https:") &&
                                                     !mlpc_starts_with(next.text, "https:")),
                     error, MLPC_ERROR_NETWORK,
                     "%s: redirects to an address that is not HTTPS; check HF_ENDPOINT",
                     origin.text);
        if (request->receive == NULL && response->linked_etag.text[0] != '\0' &&
            strcasecmp(next.text, origin.text) != 0) {
            return MLPC_OK;
        }
        origin = next;
        url = mlpc_pool_format(&pool, "%s", target);
        MLPC_TRY(mlpc_pool_check(&pool, error));
    }
    return mlpc_fail(error, MLPC_ERROR_NETWORK, "%s: redirects without end; check HF_ENDPOINT",
                     origin.text);
}
