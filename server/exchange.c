/* Sends a whole reply. */
#include "server/server.h"

enum MHD_Result mlpc_exchange_send(mlpc_exchange *self, unsigned http_status, const char *type) {
    struct MHD_Response *response =
        self->reply.failed ? NULL
                           : MHD_create_response_from_buffer(self->reply.size, self->reply.data,
                                                             MHD_RESPMEM_PERSISTENT);
    if (response == NULL) {
        return MHD_NO;
    }
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    if (http_status == MHD_HTTP_UNAUTHORIZED) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    } else if (http_status == MHD_HTTP_METHOD_NOT_ALLOWED) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW,
                                self->is_chat ? "POST" : "GET, HEAD");
    } else if (http_status == MHD_HTTP_SERVICE_UNAVAILABLE) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    }
    const enum MHD_Result result = MHD_queue_response(self->connection, http_status, response);
    MHD_destroy_response(response);
    return result;
}

enum MHD_Result mlpc_exchange_refuse(mlpc_exchange *self) {
    const unsigned status = self->refusal.http_status;
    self->result = status == MHD_HTTP_SERVICE_UNAVAILABLE     ? MLPC_RESULT_BUSY
                   : status == MHD_HTTP_INTERNAL_SERVER_ERROR ? MLPC_RESULT_FAILED
                                                              : MLPC_RESULT_REFUSED;
    mlpc_reply_refusal(&self->refusal, &self->reply);
    return mlpc_exchange_send(self, status, MLPC_JSON_TYPE);
}

void mlpc_exchange_set_busy(mlpc_exchange *self) {
    self->refusal =
        (mlpc_refusal){.http_status = MHD_HTTP_SERVICE_UNAVAILABLE, .code = "queue_full"};
    mlpc_error_set(&self->refusal.error, MLPC_ERROR_INPUT,
                   "the server's --queue of %zu requests is full; try again later",
                   self->server->queue.limit);
}
