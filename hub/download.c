#include "hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/size.h"
#include "hub/partial.h"

enum {
    MIN_SHOWN_BYTES = 1 << 20, /* smaller files arrive before a progress bar could be read */
    MAX_COPIES = 2             /* the first may have been resumed from damaged bytes */
};

typedef struct download {
    mlpc_remote *remote;
    const char *revision;
    mlpc_remote_file *file;
    mlpc_path partial;
    mlpc_path task;
    int descriptor;
    size_t size;         /* of the partial file */
    bool body_has_begun; /* in this request */
    mlpc_error failure;  /* why `receive` stopped this request */
} download;

static mlpc_status start_over(download *job, mlpc_error *error) {
    job->size = 0;
    return ftruncate(job->descriptor, 0) == 0 ? MLPC_OK
                                              : mlpc_fail_errno(error, job->partial.text, "write");
}

/* A server may ignore the range and send everything. Any other range is of no use. */
static mlpc_status begin_body(download *job, const mlpc_http_response *response,
                              mlpc_error *error) {
    char wanted[32];
    const int length = snprintf(wanted, sizeof wanted, "bytes %zu-", job->size);
    if (response->code == 206 &&
        strncmp(response->content_range.text, wanted, (size_t)length) == 0) {
        return MLPC_OK;
    }
    MLPC_TRY(start_over(job, error));
    MLPC_FAIL_IF(response->code != 200, error, MLPC_ERROR_NETWORK,
                 "the server did not send the part that was asked for; try again later");
    return MLPC_OK;
}

static mlpc_status append(download *job, const char *bytes, size_t size, mlpc_error *error) {
    const size_t total = job->file->size;
    MLPC_FAIL_IF(size > job->file->limit - job->size, error, MLPC_ERROR_NETWORK,
                 "the server sent more than the %zu bytes that were expected; try again later",
                 job->file->limit);
    while (size > 0) {
        const ssize_t count =
            TEMP_FAILURE_RETRY(pwrite(job->descriptor, bytes, size, (off_t)job->size));
        if (count < 0) {
            return mlpc_fail_errno(error, job->partial.text, "write");
        }
        bytes += count;
        size -= (size_t)count;
        job->size += (size_t)count;
    }
    if (total >= MIN_SHOWN_BYTES && total != MLPC_SIZE_UNKNOWN) {
        mlpc_progress_update(job->remote->progress, job->task.text, "bytes", job->size, total);
    }
    return MLPC_OK;
}

static bool receive(void *context, const mlpc_http_response *response, const char *bytes,
                    size_t size) {
    download *job = context;
    if (!job->body_has_begun && begin_body(job, response, &job->failure) != MLPC_OK) {
        return false;
    }
    job->body_has_begun = true;
    return append(job, bytes, size, &job->failure) == MLPC_OK;
}

static mlpc_status request_rest(download *job, mlpc_http_response *response, mlpc_error *error) {
    mlpc_remote_file *file = job->file;
    /* Always through the hub, since the address that it redirects to expires. */
    const mlpc_path url = mlpc_remote_url(job->remote, job->revision, file->name);
    const mlpc_http_request request = {url.text, job->remote->http.settings->stall_seconds,
                                       job->size, receive, job};
    job->body_has_begun = false;
    job->failure.status = MLPC_OK;
    const mlpc_status status = mlpc_remote_send(job->remote, &request, response, error);
    if (job->failure.status != MLPC_OK) {
        response->transient = job->failure.status == MLPC_ERROR_NETWORK;
        return mlpc_fail(error, job->failure.status, "%s", job->failure.message);
    }
    MLPC_TRY(status);
    mlpc_commit_parse(response->commit.text, &file->commit);
    file->exists = !mlpc_remote_lacks_file(response);
    if (response->code == 416) { /* the range lies past the end of the file */
        MLPC_TRY(start_over(job, error));
        response->transient = true;
    }
    if (response->code != 200 && response->code != 206) {
        MLPC_FAIL_IF(response->error_code.text[0] == '\0' && response->code != 429 &&
                         response->code != 401,
                     error, MLPC_ERROR_NETWORK,
                     "the server answered HTTP %ld; check any firewall or proxy, and try again",
                     response->code);
        return mlpc_remote_refusal(job->remote, job->revision, response, error);
    }
    response->transient = true;
    MLPC_FAIL_IF(file->size != MLPC_SIZE_UNKNOWN && job->size < file->size, error,
                 MLPC_ERROR_NETWORK, "only %zu of %zu bytes arrived; try again", job->size,
                 file->size);
    return MLPC_OK;
}

/* An attempt that gets further than any before it does not count as a failure, so a large file
 * crosses a link that breaks often. */
static mlpc_status complete(download *job, mlpc_error *error) {
    size_t furthest = job->size;
    int failures = 0;
    while (job->size != job->file->size) {
        mlpc_http_response response;
        const mlpc_status status = request_rest(job, &response, error);
        failures = job->size > furthest ? 1 : failures + 1;
        furthest = mlpc_max(furthest, job->size);
        if (status != MLPC_ERROR_NETWORK ||
            !mlpc_remote_pause(job->remote, job->file->name, &response, failures)) {
            return status;
        }
    }
    return MLPC_OK;
}

static mlpc_status check_hash(const download *job, bool *matches, mlpc_error *error) {
    const char *etag = job->file->etag.text;
    *matches = etag[0] == '\0';
    if (*matches) {
        return MLPC_OK;
    }
    mlpc_digest digest;
    MLPC_TRY(strlen(etag) == MLPC_DIGEST_LENGTH
                 ? mlpc_hash_file(job->partial.text, &digest, error)
                 : mlpc_hash_git_blob(job->partial.text, &digest, error));
    *matches = strcmp(digest.hex, etag) == 0;
    return MLPC_OK;
}

static mlpc_status fill_partial(download *job, mlpc_error *error) {
    const off_t end = lseek(job->descriptor, 0, SEEK_END);
    if (end < 0) {
        return mlpc_fail_errno(error, job->partial.text, "read");
    }
    job->size = (size_t)end;
    if (job->size > job->file->limit) {
        MLPC_TRY(start_over(job, error));
    }
    for (int copy = 0; copy < MAX_COPIES; copy++) {
        MLPC_TRY(complete(job, error));
        bool matches;
        MLPC_TRY(check_hash(job, &matches, error));
        if (matches) {
            return mlpc_path_sync(job->partial.text, error);
        }
        MLPC_TRY(start_over(job, error));
    }
    return mlpc_fail(error, MLPC_ERROR_NETWORK,
                     "it does not match its hash; check any proxy or mirror, and try again");
}

mlpc_status mlpc_remote_download(mlpc_remote *remote, const char *revision, mlpc_remote_file *file,
                                 const char *path, mlpc_error *error) {
    download job = {.remote = remote,
                    .revision = revision,
                    .file = file,
                    .partial = mlpc_partial_name(path),
                    .task = mlpc_path_format("downloading %s", file->name)};
    const bool resumes = file->etag.text[0] != '\0';
    MLPC_TRY(resumes ? mlpc_partial_inherit(path, error) : MLPC_OK);
    job.descriptor =
        open(job.partial.text, O_WRONLY | O_CREAT | O_CLOEXEC | (resumes ? 0 : O_TRUNC), 0666);
    if (job.descriptor < 0) {
        return mlpc_fail_errno(error, job.partial.text, "create");
    }
    mlpc_status status = fill_partial(&job, error);
    if (close(job.descriptor) != 0 && status == MLPC_OK) {
        status = mlpc_fail_errno(error, job.partial.text, "write");
    }
    if (status == MLPC_OK && rename(job.partial.text, path) != 0) {
        status = mlpc_fail_errno(error, path, "create");
    }
    if (status != MLPC_OK) {
        mlpc_error_prepend(error, "cannot download %s: ", file->name);
    } else {
        mlpc_partial_remove_all(path);
    }
    return status;
}
