/* A request to the model, on a connection's own thread, which may therefore wait. */
#include <poll.h>
#include <sys/random.h>
#include <time.h>

#include "base/size.h"
#include "server/body.h"
#include "server/server.h"

enum { STREAM_BLOCK_BYTES = 4096 };

static bool client_has_left(const mlpc_exchange *self) {
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(self->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    struct pollfd watched = {.fd = info->connect_fd, .events = POLLRDHUP};
    return poll(&watched, 1, 0) > 0;
}

/* False if the client has left. */
static bool fetch(mlpc_exchange *self) {
    self->state =
        mlpc_queue_fetch(&self->server->queue, &self->job, self->state, &self->reply.events);
    return self->state == MLPC_JOB_DONE || !client_has_left(self);
}

static const mlpc_reply_shape *shape_of(const mlpc_exchange *self) {
    return self->api == MLPC_API_RESPONSES ? &mlpc_response_shape : &mlpc_choices_shape;
}

/* Proxies close a silent connection, and so does libmicrohttpd. */
static bool has_been_silent(const mlpc_exchange *self) {
    return mlpc_seconds() - self->last_sent > self->server->keep_alive;
}

static bool fill_stream(mlpc_exchange *self) {
    mlpc_reply *reply = &self->reply;
    while (reply->events.size == reply->streamed && self->state != MLPC_JOB_DONE) {
        if (has_been_silent(self)) {
            mlpc_buffer_format(&self->output, ": working\n\n");
            break;
        }
        if (!fetch(self)) {
            return false;
        }
    }
    for (const mlpc_event *event = mlpc_event_at(&reply->events, reply->streamed); event != NULL;) {
        event = shape_of(self)->stream(reply, event, &self->output);
    }
    reply->streamed = reply->events.size;
    self->last_sent = mlpc_seconds();
    if (self->state == MLPC_JOB_DONE) {
        const unsigned status = self->job.outcome.refusal.http_status;
        shape_of(self)->end_stream(reply, &self->output);
        self->has_ended = true;
        self->result = status == 0 ? MLPC_RESULT_ANSWERED : mlpc_result_of_refusal(status);
    }
    return !reply->events.failed && !self->output.failed;
}

static ssize_t read_stream(void *context, uint64_t position, char *bytes, size_t capacity) {
    (void)position;
    mlpc_exchange *self = context;
    if (self->sent == self->output.size) {
        if (self->has_ended) {
            return MHD_CONTENT_READER_END_OF_STREAM;
        }
        mlpc_buffer_truncate(&self->output, 0);
        self->sent = 0;
        if (!fill_stream(self)) {
            return MHD_CONTENT_READER_END_WITH_ERROR;
        }
    }
    const size_t size = mlpc_min(capacity, self->output.size - self->sent);
    memcpy(bytes, self->output.data + self->sent, size);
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
    return mlpc_exchange_queue(self, MHD_HTTP_OK, response);
}

static mlpc_status read_request(mlpc_exchange *self, mlpc_error *error) {
    mlpc_server *server = self->server;
    mlpc_api_request *request = &self->job.request;
    MLPC_TRY(mlpc_buffer_check(&self->body, error));
    *request = server->defaults;
    request->api = self->api;
    request->key = self->key;
    if (self->api == MLPC_API_RELOAD) {
        return MLPC_OK;
    }
    MLPC_FAIL_IF(getrandom(&request->id, sizeof request->id, 0) < 0, error, MLPC_ERROR_IO,
                 "the server has no random numbers; try again");
    request->seed = request->has_seed ? request->seed : request->id;
    const mlpc_text body = {self->body.size > 0 ? self->body.data : "", self->body.size};
    pthread_mutex_lock(&server->parsing);
    const mlpc_status status = mlpc_api_request_read(&self->pool, body, request, error);
    pthread_mutex_unlock(&server->parsing);
    mlpc_buffer_free(&self->body);
    return status;
}

enum MHD_Result mlpc_exchange_complete(mlpc_exchange *self) {
    mlpc_job *job = &self->job;
    self->has_place = mlpc_queue_reserve(&self->server->queue, job);
    if (!self->has_place) {
        mlpc_exchange_set_busy(self);
        return mlpc_exchange_refuse(self);
    }
    const mlpc_status status = read_request(self, &self->refusal.error);
    if (status != MLPC_OK) {
        self->refusal.http_status =
            mlpc_is_system_failure(status) ? MHD_HTTP_INTERNAL_SERVER_ERROR : MHD_HTTP_BAD_REQUEST;
        return mlpc_exchange_refuse(self);
    }
    self->reply = (mlpc_reply){job, self->server->model, .created = (size_t)time(NULL)};
    self->last_sent = mlpc_seconds();
    mlpc_queue_submit(&self->server->queue, job);
    /* Until its prompt is accepted even a stream may need another status, so it begins only then,
     * or when it must be kept alive. */
    while (job->request.streams ? self->state < MLPC_JOB_WRITING && !has_been_silent(self)
                                : self->state < MLPC_JOB_DONE) {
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
    if (self->api == MLPC_API_RELOAD) {
        mlpc_buffer_format(&self->output, "{\"reloaded\":%s}\n",
                           job->outcome.has_reloaded ? "true" : "false");
    } else {
        shape_of(self)->write_whole(&self->reply, &self->output);
    }
    self->output.failed |= self->reply.events.failed;
    self->result = MLPC_RESULT_ANSWERED;
    return mlpc_exchange_send(self, MHD_HTTP_OK, MLPC_JSON_TYPE);
}
