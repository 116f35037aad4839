/* The HTTP side of the server, on libmicrohttpd with a thread for each connection. */
#ifndef MLPC_SERVER_SERVER_H
#define MLPC_SERVER_SERVER_H

#include <microhttpd.h>

#include "server/deadlines.h"
#include "server/metrics.h"
#include "server/reply.h"

typedef struct mlpc_server {
    const char *host; /* the flags */
    size_t port;
    mlpc_names api_keys;
    mlpc_names origins;
    double keep_alive;
    size_t max_request;
    const char *model;
    mlpc_api_request defaults;

    mlpc_queue queue;
    mlpc_metrics metrics;
    mlpc_deadlines deadlines;
    atomic_size_t body_bytes; /* of all the requests that have not ended */
    pthread_mutex_t parsing;  /* cJSON keeps its last error in a global */

    int socket;
    bool is_loopback;
    struct MHD_Daemon *daemon;
} mlpc_server;

/* Claims the address until `pool` is cleared, and sets the port if that was 0. Clients are refused
 * until the start. */
mlpc_status mlpc_server_bind(mlpc_pool *pool, mlpc_server *server, mlpc_error *error);

/* Every start needs a stop, which gives the replies under way a moment to leave. */
mlpc_status mlpc_server_start(mlpc_server *server, mlpc_error *error);
void mlpc_server_stop(mlpc_server *server);

/* One request, from its headers to the end of its reply. */
typedef struct mlpc_exchange {
    mlpc_server *server;
    struct MHD_Connection *connection;
    mlpc_refusal refusal;
    mlpc_result result;
    size_t key;
    size_t received;
    mlpc_buffer body;
    mlpc_buffer output; /* of a stream, what is still to be sent after `sent` bytes */

    /* For a request to the model's thread. */
    mlpc_api api; /* MLPC_API_COUNT for any other */
    bool has_place;
    size_t body_bytes; /* its share of the server's */
    mlpc_pool pool;
    mlpc_job job;
    mlpc_job_state state;
    mlpc_reply reply;
    double last_sent; /* or when it came */
    size_t sent;
    bool has_ended;
} mlpc_exchange;

/* These queue a response, which may be NULL if memory was short; `output`; or the refusal. */
enum MHD_Result mlpc_exchange_queue(mlpc_exchange *self, unsigned http_status,
                                    struct MHD_Response *response);
enum MHD_Result mlpc_exchange_send(mlpc_exchange *self, unsigned http_status, const char *type);
enum MHD_Result mlpc_exchange_refuse(mlpc_exchange *self);

static inline mlpc_result mlpc_result_of_refusal(unsigned http_status) {
    return http_status == MHD_HTTP_SERVICE_UNAVAILABLE     ? MLPC_RESULT_BUSY
           : http_status == MHD_HTTP_INTERNAL_SERVER_ERROR ? MLPC_RESULT_FAILED
                                                           : MLPC_RESULT_REFUSED;
}

/* Empty if the request has none of that name. */
const char *mlpc_exchange_header(const mlpc_exchange *self, const char *name);
/* Whether it comes from a web page that --cors allows. */
bool mlpc_exchange_is_shared(const mlpc_exchange *self);

/* Sets the refusal of a server that has no room. */
void mlpc_exchange_set_busy(mlpc_exchange *self);

/* Answers a request to the model whose body has come. It returns when the reply can begin. */
enum MHD_Result mlpc_exchange_complete(mlpc_exchange *self);

#endif
