/* One HTTP exchange with the hub, redirects included. The token goes only to the scheme, host and
 * port of the endpoint. Messages hold no URL, since a URL may carry a password or a signature. */
#ifndef MLPC_HUB_HTTP_H
#define MLPC_HUB_HTTP_H

#include "hub/settings.h"

typedef struct mlpc_http {
    const mlpc_hub_settings *settings;
    mlpc_path origin;                 /* the endpoint's; fit for messages */
    void *curl;                       /* keeps connections open between requests */
    struct curl_slist *authorization; /* NULL without a token */
} mlpc_http;

typedef struct mlpc_http_field {
    char text[96]; /* empty if the header is absent; cut if it is longer */
} mlpc_http_field;

typedef struct mlpc_http_response {
    long code;      /* 0 if the exchange broke before an answer */
    bool transient; /* the same request may succeed later */

    /* The hub sends these with its redirect, so they outlive it. */
    mlpc_http_field commit;
    mlpc_http_field linked_etag;
    mlpc_http_field linked_size;

    /* These describe the last answer only. */
    mlpc_http_field etag;
    mlpc_http_field content_length;
    mlpc_http_field content_range;
    mlpc_http_field error_code;
    mlpc_http_field retry_after;
    mlpc_http_field rate_limit;
} mlpc_http_response;

/* `line` has no NUL after it. */
void mlpc_http_keep_header(mlpc_http_response *response, const char *line, size_t size);

typedef struct mlpc_http_request {
    const char *url;
    long seconds;  /* for HEAD, the limit on each answer; for GET, on silence */
    size_t offset; /* the first byte wanted; the server may ignore it */

    /* Takes the body of a 200 or 206 answer, and returns false to stop. NULL makes this HEAD. */
    bool (*receive)(void *context, const mlpc_http_response *response, const char *bytes,
                    size_t size);
    void *context;
} mlpc_http_request;

/* `pool` owns the client, and `settings` must outlive it. */
mlpc_status mlpc_http_open(mlpc_pool *pool, const mlpc_hub_settings *settings, mlpc_http *http,
                           mlpc_error *error);

/* Succeeds on any whole answer, whatever its code. A HEAD request stops at a redirect to another
 * host once the hub has named the file's hash: storage servers tell nothing more. */
mlpc_status mlpc_http_send(mlpc_http *http, const mlpc_http_request *request,
                           mlpc_http_response *response, mlpc_error *error);

#endif
