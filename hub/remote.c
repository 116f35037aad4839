#include "hub/remote.h"

#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FIRST_PAUSE_SECONDS 0.25
#define MAX_PAUSE_SECONDS 300.0 /* the window of the hub's rate limits */
#define UNRESERVED "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"

enum { MAX_ATTEMPTS = 5, HURRIED_SECONDS = 3 };

/* Percent-encodes all but the `kept` characters. Our names are far shorter than a path. */
static mlpc_path escape(const char *text, const char *kept) {
    mlpc_path result = {""};
    size_t used = 0;
    for (; *text != '\0' && used + sizeof "%FF" <= sizeof result.text; text++) {
        if (strchr(kept, *text) != NULL) {
            result.text[used++] = *text;
        } else {
            used += (size_t)snprintf(result.text + used, sizeof "%FF", "%%%02X", (uint8_t)*text);
        }
    }
    return result;
}

mlpc_path mlpc_remote_url(const mlpc_remote *remote, const char *revision, const char *name) {
    return mlpc_path_format("%s/%s/resolve/%s/%s", remote->http.settings->endpoint.text,
                            remote->repository, escape(revision, UNRESERVED).text,
                            escape(name, UNRESERVED "/").text);
}

mlpc_path mlpc_remote_listing_url(const mlpc_remote *remote, const char *revision) {
    return mlpc_path_format("%s/api/%s/revision/%s", remote->http.settings->endpoint.text,
                            remote->repository, escape(revision, UNRESERVED).text);
}

static bool has_error_code(const mlpc_http_response *response, const char *code) {
    return strcmp(response->error_code.text, code) == 0;
}

mlpc_status mlpc_remote_refusal(const mlpc_remote *remote, const char *revision,
                                const mlpc_http_response *response, mlpc_error *error) {
    const char *hub = remote->http.origin.text;
    const char *subject = remote->holds_cache     ? "repository"
                          : remote->holds_dataset ? "dataset"
                                                  : "model";
    const char *token_remedy = remote->http.authorization == NULL
                                   ? "set HF_TOKEN to an access token"
                                   : "check that your access token is valid and may read it";
    MLPC_FAIL_IF(has_error_code(response, "GatedRepo"), error, MLPC_ERROR_INPUT,
                 "the %s is gated; accept its terms at %s/%s and %s", subject, hub,
                 remote->repository, token_remedy);
    MLPC_FAIL_IF(has_error_code(response, "RevisionNotFound"), error, MLPC_ERROR_INPUT,
                 "has no revision \"%s\"; give a branch, a tag or a commit", revision);
    /* So as not to reveal private names, the hub answers 401 for an unknown one too. */
    MLPC_FAIL_IF(response->code == 401 || response->code == 403 || response->code == 404, error,
                 MLPC_ERROR_INPUT,
                 "%s%s shows no such %s (HTTP %ld); check the name or, for a private %s, %s",
                 remote->holds_cache || remote->holds_dataset ? "" : "no such folder, and ", hub,
                 subject, response->code, subject, token_remedy);
    MLPC_FAIL_IF(response->code == 429, error, MLPC_ERROR_NETWORK,
                 "%s answered HTTP 429, since it limits the rate of requests; try again later%s",
                 hub,
                 remote->http.authorization == NULL ? ", or set HF_TOKEN for a higher limit" : "");
    return mlpc_fail(error, MLPC_ERROR_NETWORK, "%s answered HTTP %ld; try again later", hub,
                     response->code);
}

/* With a 429 the hub sends RateLimit: "BUCKET";r=REMAINING;t=SECONDS. Others send Retry-After. */
static double asked_pause(const mlpc_http_response *response) {
    const char *reset = strstr(response->rate_limit.text, "t=");
    const bool is_limited = response->code == 429 && reset != NULL;
    return (double)strtol(is_limited ? reset + strlen("t=") : response->retry_after.text, NULL, 10);
}

bool mlpc_remote_pause(const mlpc_remote *remote, const char *name,
                       const mlpc_http_response *response, int failures) {
    if (!response->transient || remote->hurried || failures >= MAX_ATTEMPTS) {
        return false;
    }
    const double asked = asked_pause(response);
    const double seconds =
        fmin(fmax(ldexp(FIRST_PAUSE_SECONDS, failures - 1), asked), MAX_PAUSE_SECONDS);
    mlpc_progress_note(remote->progress, "%s: the request for %s failed; trying again in %g s",
                       remote->repository, name, seconds);
    struct timespec pause = {(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
    TEMP_FAILURE_RETRY(nanosleep(&pause, &pause));
    return true;
}

/* Mirrors send no error code. */
bool mlpc_remote_lacks_file(const mlpc_http_response *response) {
    return response->code == 404 &&
           (has_error_code(response, "EntryNotFound") || has_error_code(response, ""));
}

mlpc_status mlpc_remote_send(mlpc_remote *remote, const mlpc_http_request *request,
                             mlpc_http_response *response, mlpc_error *error) {
    MLPC_TRY(mlpc_http_send(&remote->http, request, response, error));
    if (response->code != 401 || remote->http.authorization == NULL) {
        return MLPC_OK;
    }
    mlpc_http anonymous = remote->http;
    anonymous.authorization = NULL;
    const mlpc_status status = mlpc_http_send(&anonymous, request, response, error);
    if (status == MLPC_OK && (response->code < 400 || has_error_code(response, "EntryNotFound"))) {
        remote->http = anonymous;
        mlpc_progress_note(remote->progress,
                           "%s refused your access token, which may have expired; %s needs none",
                           anonymous.origin.text, remote->repository);
    }
    return status;
}

static mlpc_status ask_once(mlpc_remote *remote, const char *revision, const char *name,
                            mlpc_http_response *response, mlpc_error *error) {
    const mlpc_path url = mlpc_remote_url(remote, revision, name);
    mlpc_http_request request = {.url = url.text, .seconds = remote->http.settings->query_seconds};
    if (remote->hurried && request.seconds > HURRIED_SECONDS) {
        request.seconds = HURRIED_SECONDS;
    }
    MLPC_TRY(mlpc_remote_send(remote, &request, response, error));
    return response->code < 400 || mlpc_remote_lacks_file(response)
               ? MLPC_OK
               : mlpc_remote_refusal(remote, revision, response, error);
}

/* The hash in an entity tag, which is quoted and may be marked weak: W/"HASH". */
static mlpc_http_field read_etag(const mlpc_http_response *response) {
    const char *text =
        response->linked_etag.text[0] != '\0' ? response->linked_etag.text : response->etag.text;
    text += strncmp(text, "W/", 2) == 0 ? 2 : 0;
    text += text[0] == '"';
    mlpc_http_field etag;
    snprintf(etag.text, sizeof etag.text, "%.*s", (int)strcspn(text, "\""), text);
    return etag;
}

static size_t read_size(const mlpc_http_response *response) {
    const char *text = response->linked_size.text;
    /* A redirect's own length is not the file's. */
    if (text[0] == '\0' && response->code == 200) {
        text = response->content_length.text;
    }
    char *end;
    const long long size = strtoll(text, &end, 10);
    return end == text || *end != '\0' || size < 0 ? MLPC_SIZE_UNKNOWN : (size_t)size;
}

mlpc_status mlpc_remote_describe(const mlpc_remote *remote, const char *name,
                                 const mlpc_http_response *response, mlpc_remote_file *file,
                                 mlpc_error *error) {
    *file = (mlpc_remote_file){.name = name};
    if (mlpc_remote_lacks_file(response)) {
        mlpc_commit_parse(response->commit.text, &file->commit);
        return MLPC_OK;
    }
    file->etag = read_etag(response);
    file->size = file->limit = read_size(response);
    file->exists = mlpc_commit_parse(response->commit.text, &file->commit) &&
                   mlpc_hub_is_etag(file->etag.text);
    MLPC_FAIL_IF(!file->exists, error, MLPC_ERROR_NETWORK,
                 "%s gave no valid commit and hash for %s, as a hub would; check HF_ENDPOINT and "
                 "any proxy",
                 remote->http.origin.text, name);
    return MLPC_OK;
}

mlpc_status mlpc_remote_query(mlpc_remote *remote, const char *revision, const char *name,
                              mlpc_remote_file *file, mlpc_error *error) {
    mlpc_http_response response;
    mlpc_status status;
    int failures = 0;
    do {
        status = ask_once(remote, revision, name, &response, error);
    } while (status != MLPC_OK && mlpc_remote_pause(remote, name, &response, ++failures));
    MLPC_TRY(status);
    return mlpc_remote_describe(remote, name, &response, file, error);
}
