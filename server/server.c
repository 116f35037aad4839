#include "server/server.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "base/size.h"

#define MODELS_PATH "/v1/models"
#define BEARER "Bearer "

/* A client that is still sending when the connection closes never sees its error. So a refused body
 * is read and thrown away, up to this much. */
#define MAX_DISCARDED_BYTES ((size_t)1 << 30)

enum { IDLE_SECONDS = 60, SPARE_CONNECTIONS = 512, PARTING_SECONDS = 2 };

#define REFUSE(self, status, name, ...)                                                            \
    ((self)->refusal.http_status = (status), (self)->refusal.code = (name),                        \
     mlpc_error_set(&(self)->refusal.error, MLPC_ERROR_INPUT, __VA_ARGS__))

static const char *const API_PATHS[MLPC_API_COUNT] = {"/v1/chat/completions", "/v1/completions",
                                                      "/v1/responses", "/reload"};

static bool authorize(mlpc_exchange *self) {
    const mlpc_names keys = self->server->api_keys;
    const char *given = mlpc_exchange_header(self, MHD_HTTP_HEADER_AUTHORIZATION);
    const bool is_bearer = strncasecmp(given, BEARER, strlen(BEARER)) == 0;
    for (size_t index = 0; is_bearer && index < keys.count; index++) {
        const size_t size = strlen(keys.items[index]);
        if (strlen(given) == strlen(BEARER) + size &&
            CRYPTO_memcmp(given + strlen(BEARER), keys.items[index], size) == 0) {
            self->key = index;
            return true;
        }
    }
    return keys.count == 0;
}

/* A browser asks first whether its page may send a request, and gives no key with that. */
static bool is_preflight(const mlpc_exchange *self, const char *method) {
    return strcmp(method, MHD_HTTP_METHOD_OPTIONS) == 0 && mlpc_exchange_is_shared(self);
}

static bool names_model(const mlpc_server *server, const char *path) {
    return strncmp(path, MODELS_PATH "/", strlen(MODELS_PATH "/")) == 0 &&
           strcmp(path + strlen(MODELS_PATH "/"), server->model) == 0;
}

static void refuse_size(mlpc_exchange *self) {
    REFUSE(self, MHD_HTTP_CONTENT_TOO_LARGE, "request_too_large",
           "the request is larger than this server's --max-request of %s; send less",
           mlpc_size_format(self->server->max_request).text);
}

static size_t announced_size(const mlpc_exchange *self) {
    return strtoull(mlpc_exchange_header(self, MHD_HTTP_HEADER_CONTENT_LENGTH), NULL, 10);
}

/* Decides what the headers alone can. */
static void admit(mlpc_exchange *self, const char *path, const char *method) {
    mlpc_server *server = self->server;
    const bool is_health = strcmp(path, "/health") == 0;
    const bool is_reading = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    if (is_preflight(self, method)) {
        return;
    }
    for (mlpc_api api = 0; api < MLPC_API_COUNT; api++) {
        self->api = strcmp(path, API_PATHS[api]) == 0 ? api : self->api;
    }
    const bool takes_post = self->api != MLPC_API_COUNT;
    if (!is_health && !authorize(self)) {
        REFUSE(self, MHD_HTTP_UNAUTHORIZED, "invalid_api_key",
               "the API key is missing or wrong; send the header Authorization: Bearer KEY");
    } else if (!takes_post && !is_health && strcmp(path, "/metrics") != 0 &&
               strcmp(path, MODELS_PATH) != 0 && !names_model(server, path)) {
        REFUSE(self, MHD_HTTP_NOT_FOUND, "not_found",
               "no such path; there are %s, %s, %s, " MODELS_PATH ", %s, /health and /metrics",
               API_PATHS[0], API_PATHS[1], API_PATHS[2], API_PATHS[3]);
    } else if (takes_post ? strcmp(method, "POST") != 0 : !is_reading) {
        REFUSE(self, MHD_HTTP_METHOD_NOT_ALLOWED, "method_not_allowed", "this path takes %s",
               takes_post ? "POST" : "GET");
    } else if (announced_size(self) > server->max_request) {
        refuse_size(self);
    }
}

static enum MHD_Result begin_exchange(mlpc_server *server, struct MHD_Connection *connection,
                                      const char *path, const char *method, void **state) {
    mlpc_exchange *self = *state = malloc(sizeof *self);
    if (self == NULL) {
        return MHD_NO;
    }
    *self =
        (mlpc_exchange){server, connection, .result = MLPC_RESULT_ABANDONED, .api = MLPC_API_COUNT};
    admit(self, path, method);
    const bool may_skip_body = *mlpc_exchange_header(self, MHD_HTTP_HEADER_EXPECT) != '\0' ||
                               announced_size(self) > MAX_DISCARDED_BYTES;
    return self->refusal.http_status != 0 && may_skip_body ? mlpc_exchange_refuse(self) : MHD_YES;
}

static void drop_body(mlpc_exchange *self) {
    atomic_fetch_sub(&self->server->body_bytes, self->body_bytes);
    self->body_bytes = 0;
    mlpc_buffer_free(&self->body);
}

/* All bodies together take no more than a full queue of the largest would. */
static void keep_body(mlpc_exchange *self, const char *bytes, size_t size) {
    mlpc_server *server = self->server;
    self->body_bytes += size;
    if (atomic_fetch_add(&server->body_bytes, size) + size >
        mlpc_size_multiply(server->queue.limit + server->queue.batch, server->max_request)) {
        mlpc_exchange_set_busy(self);
        drop_body(self);
    } else {
        mlpc_buffer_append(&self->body, bytes, size);
    }
}

static enum MHD_Result receive(mlpc_exchange *self, const char *bytes, size_t size) {
    self->received += size;
    if (self->refusal.http_status == 0 && self->received > self->server->max_request) {
        refuse_size(self);
        drop_body(self);
    }
    if (self->refusal.http_status == 0 && self->api != MLPC_API_COUNT) {
        keep_body(self, bytes, size);
    }
    return self->refusal.http_status == 0 || self->received <= MAX_DISCARDED_BYTES ? MHD_YES
                                                                                   : MHD_NO;
}

static enum MHD_Result describe(mlpc_exchange *self, const char *path) {
    mlpc_server *server = self->server;
    if (strcmp(path, "/metrics") == 0) {
        mlpc_metrics_write(&server->metrics, mlpc_queue_length(&server->queue), &self->output);
        return mlpc_exchange_send(self, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8");
    }
    if (strcmp(path, "/health") == 0 && atomic_load(&server->metrics.has_damage)) {
        REFUSE(self, MHD_HTTP_SERVICE_UNAVAILABLE, "cache_changed",
               "the cache was changed or damaged under the server, whose output names the file; "
               "restore it, and then restart the server or POST /reload");
        return mlpc_exchange_refuse(self);
    }
    if (strcmp(path, "/health") == 0) {
        mlpc_buffer_format(&self->output, "{\"status\":\"ok\"}\n");
    } else {
        mlpc_reply_models(server->model, (size_t)time(NULL), !names_model(server, path),
                          &self->output);
    }
    return mlpc_exchange_send(self, MHD_HTTP_OK, MLPC_JSON_TYPE);
}

/* Called for the headers, for each piece of the body, and once more after the last. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **state) {
    (void)version;
    mlpc_exchange *self = *state;
    if (self == NULL) {
        return begin_exchange(server, connection, path, method, state);
    }
    const size_t size = *upload_size;
    *upload_size = 0;
    if (size > 0) {
        return receive(self, upload, size);
    }
    mlpc_deadline_set(&self->server->deadlines, connection, INFINITY, false);
    if (self->refusal.http_status != 0) {
        return mlpc_exchange_refuse(self);
    }
    if (is_preflight(self, method)) {
        return mlpc_exchange_send(self, MHD_HTTP_NO_CONTENT, "text/plain");
    }
    return self->api != MLPC_API_COUNT ? mlpc_exchange_complete(self) : describe(self, path);
}

/* Called for a request's first line. */
static void *on_target(void *server, const char *target, struct MHD_Connection *connection) {
    (void)target;
    mlpc_deadlines *deadlines = &((mlpc_server *)server)->deadlines;
    mlpc_deadline_set(deadlines, connection, deadlines->seconds, true);
    return NULL;
}

static void on_end(void *server, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode cause) {
    (void)cause;
    mlpc_deadlines *deadlines = &((mlpc_server *)server)->deadlines;
    mlpc_deadline_set(deadlines, connection, IDLE_SECONDS + deadlines->seconds, false);
    mlpc_exchange *self = *state;
    *state = NULL;
    if (self == NULL) {
        return;
    }
    if (self->api < MLPC_API_RELOAD) {
        mlpc_metrics_count_request(&self->server->metrics, self->result);
    }
    if (self->has_place) {
        mlpc_queue_withdraw(&self->server->queue, &self->job);
    }
    drop_body(self);
    mlpc_buffer_free(&self->output);
    mlpc_buffer_free(&self->reply.events);
    mlpc_pool_clear(&self->pool);
    free(self);
}

static void free_addresses(void *addresses) {
    freeaddrinfo(addresses);
}

static void close_socket(void *server) {
    close(((mlpc_server *)server)->socket);
}

static void note_address(mlpc_server *server) {
    union {
        struct sockaddr any;
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    } own = {.six = {0}};
    getsockname(server->socket, &own.any, &(socklen_t){sizeof own});
    const bool is_six = own.any.sa_family == AF_INET6;
    server->port = ntohs(is_six ? own.six.sin6_port : own.four.sin_port);
    server->is_loopback = is_six ? IN6_IS_ADDR_LOOPBACK(&own.six.sin6_addr)
                                 : ntohl(own.four.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static mlpc_status fail_to_listen(const mlpc_server *server, mlpc_error *error) {
    const bool is_users = errno == EADDRNOTAVAIL || errno == EACCES;
    return mlpc_fail(error, is_users ? MLPC_ERROR_USAGE : MLPC_ERROR_NETWORK,
                     "%s, port %zu: cannot listen: %s; give another --port or --host", server->host,
                     server->port, strerror(errno));
}

mlpc_status mlpc_server_bind(mlpc_pool *pool, mlpc_server *server, mlpc_error *error) {
    struct addrinfo *addresses;
    const int failure = getaddrinfo(server->host, mlpc_path_format("%zu", server->port).text,
                                    &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    MLPC_FAIL_IF(failure != 0, error, MLPC_ERROR_USAGE,
                 "--host %s: %s; give an address of this machine, or 0.0.0.0 for all", server->host,
                 gai_strerror(failure));
    const struct addrinfo *chosen = mlpc_pool_adopt(pool, addresses, free_addresses);
    MLPC_TRY(mlpc_pool_check(pool, error));
    /* For "localhost", clients try both kinds of address, but some only the older. */
    for (const struct addrinfo *next = chosen->ai_next; next != NULL; next = next->ai_next) {
        chosen = chosen->ai_family != AF_INET && next->ai_family == AF_INET ? next : chosen;
    }
    server->socket = socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (server->socket < 0) {
        return fail_to_listen(server, error);
    }
    mlpc_pool_adopt(pool, server, close_socket);
    MLPC_TRY(mlpc_pool_check(pool, error));
    if (setsockopt(server->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(server->socket, chosen->ai_addr, chosen->ai_addrlen) != 0) {
        return fail_to_listen(server, error);
    }
    note_address(server);
    return MLPC_OK;
}

static mlpc_status start_daemon(mlpc_server *server, mlpc_error *error) {
    /* The daemon closes its socket. */
    const int copy = listen(server->socket, SOMAXCONN) == 0 ? dup(server->socket) : -1;
    if (copy < 0) {
        return fail_to_listen(server, error);
    }
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        on_request, server, MHD_OPTION_LISTEN_SOCKET, copy, MHD_OPTION_NOTIFY_COMPLETED, on_end,
        server, MHD_OPTION_URI_LOG_CALLBACK, on_target, server, MHD_OPTION_NOTIFY_CONNECTION,
        mlpc_deadlines_notify, &server->deadlines, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)IDLE_SECONDS, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)(server->queue.limit + SPARE_CONNECTIONS), MHD_OPTION_END);
    MLPC_FAIL_IF(server->daemon == NULL, error, MLPC_ERROR_IO,
                 "cannot start the HTTP server; check the limits on threads and open files");
    return MLPC_OK;
}

mlpc_status mlpc_server_start(mlpc_server *server, mlpc_error *error) {
    MLPC_TRY(mlpc_deadlines_start(&server->deadlines, error));
    const mlpc_status status = start_daemon(server, error);
    if (status != MLPC_OK) {
        mlpc_deadlines_stop(&server->deadlines);
    }
    return status;
}

void mlpc_server_stop(mlpc_server *server) {
    mlpc_queue_close(&server->queue);
    const double began = mlpc_seconds();
    while (mlpc_queue_length(&server->queue) > 0 && mlpc_seconds() - began < PARTING_SECONDS) {
        usleep(10000);
    }
    MHD_stop_daemon(server->daemon);
    mlpc_deadlines_stop(&server->deadlines);
}
