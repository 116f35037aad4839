/* One repository on the hub: what it says of a file, what its refusals mean, when to ask again. */
#ifndef MLPC_HUB_REMOTE_H
#define MLPC_HUB_REMOTE_H

#include <stdint.h>

#include "base/progress.h"
#include "formats/hub_names.h"
#include "hub/http.h"

#define MLPC_SIZE_UNKNOWN SIZE_MAX

typedef struct mlpc_remote {
    mlpc_http http;
    const char *repository;
    bool holds_cache;   /* and not a model */
    bool holds_dataset; /* likewise; `repository` then begins with "datasets/" */
    const mlpc_progress *progress;
    bool hurried; /* ask once and briefly, since the caller has something to fall back on */
} mlpc_remote;

typedef struct mlpc_remote_file {
    const char *name;     /* borrowed */
    bool exists;          /* all but `commit` is set only if it does */
    mlpc_commit commit;   /* for an absent file, empty unless the hub vouches for its absence */
    mlpc_http_field etag; /* the hash of its bytes; empty if that is unknown */
    size_t size;          /* or MLPC_SIZE_UNKNOWN */
    size_t limit;         /* on the bytes that are accepted */
} mlpc_remote_file;

/* As mlpc_http_send. The hub refuses even a public file to a token that has expired, so a request
 * that fails with one is tried without. If that serves, the later ones have none either. */
mlpc_status mlpc_remote_send(mlpc_remote *remote, const mlpc_http_request *request,
                             mlpc_http_response *response, mlpc_error *error);

/* Asks about one file. That the file is absent is no failure; that the repository is, is. */
mlpc_status mlpc_remote_query(mlpc_remote *remote, const char *revision, const char *name,
                              mlpc_remote_file *file, mlpc_error *error);

/* What the answer to that query says. */
mlpc_status mlpc_remote_describe(const mlpc_remote *remote, const char *name,
                                 const mlpc_http_response *response, mlpc_remote_file *file,
                                 mlpc_error *error);

/* A file's address. */
mlpc_path mlpc_remote_url(const mlpc_remote *remote, const char *revision, const char *name);

/* Where the hub lists a dataset's files. */
mlpc_path mlpc_remote_listing_url(const mlpc_remote *remote, const char *revision);

/* Whether an answer says that the repository is there, and the file is not. */
bool mlpc_remote_lacks_file(const mlpc_http_response *response);

/* The error for an answer that did not bring what was asked for. Never returns MLPC_OK. */
mlpc_status mlpc_remote_refusal(const mlpc_remote *remote, const char *revision,
                                const mlpc_http_response *response, mlpc_error *error);

/* After `failures` failed attempts in a row: false to give up, or true after a growing pause. */
bool mlpc_remote_pause(const mlpc_remote *remote, const char *name,
                       const mlpc_http_response *response, int failures);

#endif
