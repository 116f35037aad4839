/* /v1/chat/completions, on a connection's own thread, which may therefore wait. */
#include <poll.h>

#include "base/size.h"
#include "server/server.h"

enum { STREAM_BLOCK_BYTES = 4096, LONGEST_SILENCE_SECONDS = 10 };

static bool client_has_left(const mlpc_exchange *self) {
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(self->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    struct pollfd watched = {.fd = info->connect_fd, .events = POLLRDHUP};
    return poll(&watched, 1, 0) > 0;
}

/* False if the client has left. */
static bool fetch(mlpc_exchange *self) {
    self->state = mlpc_queue_fetch(&self->server->queue, &self->job, self->state, &self->text);
    return self->state == MLPC_JOB_DONE || !client_has_left(self);
}

static bool fill_stream(mlpc_exchange *self) {
    const double began = mlpc_seconds();
    while (self->text.size == 0 && self->state != MLPC_JOB_DONE) {
        if (!fetch(self)) {
            return false;
        }
        /* Proxies close a silent connection, and so does libmicrohttpd. */
        if (mlpc_seconds() - began > LONGEST_SILENCE_SECONDS) {
            mlpc_buffer_format(&self->reply, ": working\n\n");
            break;
        }
    }
    /* Benchmarks take the first chunk for the first token. */
    if (!self->has_begun && (self->text.size > 0 || self->state == MLPC_JOB_DONE)) {
        mlpc_reply_stream_begin(&self->heading, &self->reply);
        self->has_begun = true;
    }
    if (self->text.size > 0) {
        mlpc_reply_stream_text(&self->heading, (mlpc_text){self->text.data, self->text.size},
                               &self->reply);
        mlpc_buffer_truncate(&self->text, 0);
    }
    if (self->state == MLPC_JOB_DONE) {
        mlpc_reply_stream_end(&self->heading, &self->job, &self->reply);
        self->has_ended = true;
        self->result =
            self->job.outcome.refusal.http_status == 0 ? MLPC_RESULT_ANSWERED : MLPC_RESULT_FAILED;
    }
    return !self->text.failed && !self->reply.failed;
}

static ssize_t read_stream(void *context, uint64_t position, char *bytes, size_t capacity) {
    (void)position;
    mlpc_exchange *self = context;
    if (self->sent == self->reply.size) {
        if (self->has_ended) {
            return MHD_CONTENT_READER_END_OF_STREAM;
        }
        mlpc_buffer_truncate(&self->reply, 0);
        self->sent = 0;
        if (!fill_stream(self)) {
            return MHD_CONTENT_READER_END_WITH_ERROR;
        }
    }
    const size_t size = mlpc_min(capacity, self->reply.size - self->sent);
    memcpy(bytes, self->reply.data + self->sent, size);
    self->sent += size;
    return (ssize_t)size;
}

static enum MHD_Result begin_stream(mlpc_exchange *self) {
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, self, NULL);
    if (response == NULL) {
        return MHD_NO;
    }
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/event-stream; charset=utf-8");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache");
    MHD_add_response_header(response, "X-Accel-Buffering", "no"); /* or nginx holds it back */
    const enum MHD_Result result = MHD_queue_response(self->connection, MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}

static mlpc_status read_request(mlpc_exchange *self, mlpc_error *error) {
    mlpc_server *server = self->server;
    mlpc_chat_request *request = &self->job.request;
    MLPC_TRY(mlpc_buffer_check(&self->body, error));
    *request = server->defaults;
    request->seed = request->has_seed ? request->seed : self->heading.id;
    const mlpc_text body = {self->body.size > 0 ? self->body.data : "", self->body.size};
    pthread_mutex_lock(&server->parsing);
    const mlpc_status status = mlpc_chat_request_read(&self->pool, body, request, error);
    pthread_mutex_unlock(&server->parsing);
    mlpc_buffer_free(&self->body);
    return status;
}

enum MHD_Result mlpc_exchange_chat(mlpc_exchange *self) {
    mlpc_job *job = &self->job;
    self->has_place = mlpc_queue_reserve(&self->server->queue, job);
    if (!self->has_place) {
        mlpc_exchange_set_busy(self);
        return mlpc_exchange_refuse(self);
    }
    const mlpc_status status = read_request(self, &self->refusal.error);
    if (status != MLPC_OK) {
        self->refusal.http_status =
            status == MLPC_ERROR_MEMORY ? MHD_HTTP_INTERNAL_SERVER_ERROR : MHD_HTTP_BAD_REQUEST;
        return mlpc_exchange_refuse(self);
    }
    mlpc_queue_submit(&self->server->queue, job);
    /* Until its prompt is accepted, even a stream may need another status. */
    while (self->state < (job->request.streams ? MLPC_JOB_WRITING : MLPC_JOB_DONE)) {
        if (!fetch(self)) {
            return MHD_NO;
        }
    }
    if (self->state == MLPC_JOB_DONE && job->outcome.refusal.http_status != 0) {
        self->refusal = job->outcome.refusal;
        return mlpc_exchange_refuse(self);
    }
    if (job->request.streams) {
        return begin_stream(self);
    }
    mlpc_reply_completion(&self->heading, (mlpc_text){self->text.data, self->text.size},
                          &job->outcome, &self->reply);
    self->reply.failed |= self->text.failed;
    self->result = MLPC_RESULT_ANSWERED;
    return mlpc_exchange_send(self, MHD_HTTP_OK, MLPC_JSON_TYPE);
}
