/* The headers of a reply, and sending a whole one. */
#include <strings.h>

#include "server/server.h"

const char *mlpc_exchange_header(const mlpc_exchange *self, const char *name) {
    const char *value = MHD_lookup_connection_value(self->connection, MHD_HEADER_KIND, name);
    return value != NULL ? value : "";
}

bool mlpc_exchange_is_shared(const mlpc_exchange *self) {
    const mlpc_names origins = self->server->origins;
    const char *origin = mlpc_exchange_header(self, MHD_HTTP_HEADER_ORIGIN);
    bool is_allowed = false;
    for (size_t index = 0; index < origins.count; index++) {
        is_allowed |=
            strcmp(origins.items[index], "*") == 0 || strcasecmp(origins.items[index], origin) == 0;
    }
    return is_allowed && *origin != '\0';
}

static void add_cors_headers(const mlpc_exchange *self, struct MHD_Response *response,
                             bool is_preflight) {
    MHD_add_response_header(response, MHD_HTTP_HEADER_ACCESS_CONTROL_ALLOW_ORIGIN,
                            mlpc_exchange_header(self, MHD_HTTP_HEADER_ORIGIN));
    if (is_preflight) {
        MHD_add_response_header(response, "Access-Control-Allow-Methods", "GET, POST");
        MHD_add_response_header(response, "Access-Control-Allow-Headers",
                                mlpc_exchange_header(self, "Access-Control-Request-Headers"));
        MHD_add_response_header(response, "Access-Control-Max-Age", "600");
    }
}

enum MHD_Result mlpc_exchange_queue(mlpc_exchange *self, unsigned http_status,
                                    struct MHD_Response *response) {
    if (response == NULL) {
        return MHD_NO;
    }
    if (self->server->origins.count > 0) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_VARY, MHD_HTTP_HEADER_ORIGIN);
    }
    if (mlpc_exchange_is_shared(self)) {
        add_cors_headers(self, response, http_status == MHD_HTTP_NO_CONTENT);
    }
    if (http_status == MHD_HTTP_UNAUTHORIZED) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    } else if (http_status == MHD_HTTP_METHOD_NOT_ALLOWED) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW,
                                self->api != MLPC_API_COUNT ? "POST" : "GET, HEAD");
    } else if (http_status == MHD_HTTP_SERVICE_UNAVAILABLE) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    }
    const enum MHD_Result result = MHD_queue_response(self->connection, http_status, response);
    MHD_destroy_response(response);
    return result;
}

enum MHD_Result mlpc_exchange_send(mlpc_exchange *self, unsigned http_status, const char *type) {
    struct MHD_Response *response =
        self->output.failed ? NULL
                            : MHD_create_response_from_buffer(self->output.size, self->output.data,
                                                              MHD_RESPMEM_PERSISTENT);
    if (response != NULL) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    }
    return mlpc_exchange_queue(self, http_status, response);
}

enum MHD_Result mlpc_exchange_refuse(mlpc_exchange *self) {
    const unsigned status = self->refusal.http_status;
    self->result = mlpc_result_of_refusal(status);
    mlpc_reply_refusal(&self->refusal, &self->output);
    return mlpc_exchange_send(self, status, MLPC_JSON_TYPE);
}

void mlpc_exchange_set_busy(mlpc_exchange *self) {
    self->refusal =
        (mlpc_refusal){.http_status = MHD_HTTP_SERVICE_UNAVAILABLE, .code = "queue_full"};
    mlpc_error_set(&self->refusal.error, MLPC_ERROR_INPUT,
                   "the server's --queue of %zu requests is full; try again later",
                   self->server->queue.limit);
}
