/* serve: the model runs on this thread, and the connections on their own. */
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "server/responder.h"
#include "server/server.h"

#define KEY_VARIABLE "MLP_CACHE_API_KEY"

enum {
    DEFAULT_PORT = 8080,
    DEFAULT_QUEUE = 64,
    DEFAULT_BATCH = 16,
    DEFAULT_CHUNK_ROWS = 64,
    DEFAULT_REQUEST_SECONDS = 30,
    DEFAULT_KEEP_ALIVE_SECONDS = 10,
    MAPPED_BYTES = 1 << 20
};

static atomic_bool is_interrupted;

static void on_signal(int number) {
    (void)number;
    atomic_store(&is_interrupted, true);
}

/* A key is one line of a header, so line ends can part several. */
static mlpc_status read_keys(mlpc_pool *pool, const char *lines, mlpc_names *keys,
                             mlpc_error *error) {
    char *rest = mlpc_pool_format(pool, "%s", lines);
    keys->items = MLPC_NEW(pool, const char *, strlen(lines));
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (const char *key;
         (key = strtok_r(keys->count == 0 ? rest : NULL, "\r\n", &rest)) != NULL;) {
        keys->items[keys->count++] = key;
    }
    MLPC_FAIL_IF(keys->count == 0, error, MLPC_ERROR_USAGE,
                 KEY_VARIABLE " is empty; set it to a key, or unset it to serve without one");
    return MLPC_OK;
}

static mlpc_status check_origins(mlpc_names origins, mlpc_error *error) {
    for (size_t index = 0; index < origins.count; index++) {
        const char *host = strstr(origins.items[index], "://");
        MLPC_FAIL_IF(strcmp(origins.items[index], "*") != 0 &&
                         (host == NULL || strpbrk(host + strlen("://"), "/*,") != NULL),
                     error, MLPC_ERROR_USAGE,
                     "--cors %s: is no origin; give one such as https://app.example.com, with no "
                     "path or final slash, or '*' for all",
                     origins.items[index]);
    }
    return MLPC_OK;
}

static mlpc_status parse(mlpc_command *command, mlpc_server *server, mlpc_responder *responder,
                         mlpc_error *error) {
    mlpc_workload_options *options = &responder->options.workload;
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXT, "--host", "ADDRESS", &server->host,
                  "where to listen (default 127.0.0.1: this machine alone)"),
        MLPC_RANGE_FLAG(WHOLE, "--port", "N", &server->port, 0, UINT16_MAX,
                        "default 8080; 0 takes a free one"),
        MLPC_FLAG(
            TEXTS, "--api-key", "KEY", &server->api_keys,
            "require this bearer token, or one of several (default: the lines of $" KEY_VARIABLE
            ", which ps does not show)"),
        MLPC_FLAG(TEXTS, "--cors", "ORIGIN", &server->origins,
                  "let this site's pages use the server, or with '*' any site's; may be repeated"),
        MLPC_RANGE_FLAG(NUMBER, "--keep-alive", "SECONDS", &server->keep_alive, 0.1, 50,
                        "the longest silence in a stream, also while it waits (default 10)"),
        MLPC_RANGE_FLAG(WHOLE, "--batch", "N", &options->batch, 1, MLPC_MAX_SLOTS,
                        "the most requests that are answered at once (default 16)"),
        MLPC_RANGE_FLAG(WHOLE, "--chunk", "N", &responder->options.chunk_rows, 1, MLPC_BATCH_ROWS,
                        "the most prompt tokens between two tokens of other answers (default 64)"),
        MLPC_RANGE_FLAG(WHOLE, "--queue", "N", &server->queue.limit, 0, 4096,
                        "the most requests that may wait (default 64)"),
        MLPC_FLAG(BYTES, "--max-request", "SIZE", &server->max_request,
                  "the largest body of a request (default 16MiB)"),
        MLPC_RANGE_FLAG(NUMBER, "--request-timeout", "SECONDS", &server->deadlines.seconds, 0.1,
                        86400, "in which a request's headers and body must come (default 30)"),
        MLPC_FLAG(BYTES, "--prefix-memory", "SIZE", &responder->options.prefix_memory,
                  "for the states of recent prompts, of all keys together (default 512MiB)"),
        MLPC_FLAG(BYTES, "--memory", "SIZE", &command->limits.memory,
                  "refuse a request that would need more (default: what is available)"),
        MLPC_FLAG(TEXT, "--log", "FILE", &responder->log,
                  "add each conversation to this file, which `collect` reads"),
        MLPC_FLAG(PROSE, "--model-name", "NAME", &server->model,
                  "what replies call the model (default: its hub name, or its folder's)"),
        MLPC_RANGE_FLAG(WHOLE, "--max-new-tokens", "N", &options->settings.max_new_tokens, 1,
                        MLPC_MAX_TOKENS,
                        "the longest answer, unless a request says (default: no limit)"),
        MLPC_RANGE_FLAG(WHOLE, "--max-tokens", "N", &options->source.max_tokens, 1, MLPC_MAX_TOKENS,
                        "the most for a prompt and its answer (default: the model's context)"),
        MLPC_RANGE_FLAG(WHOLE, "--seed", "N", &options->source.seed, 0, 0x1p53,
                        "for requests that have none (default: a new one for each)"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_cache_setup_add_flags(command, &responder->options.setup, &options->model);
    mlpc_add_model_flags(command, &options->model);
    mlpc_add_message_flags(command, &options->settings);
    mlpc_add_sampling_flags(command, &options->sampling);
    MLPC_TRY(mlpc_command_parse(command, error));
    if (server->api_keys.count == 0 && getenv(KEY_VARIABLE) != NULL) {
        MLPC_TRY(read_keys(&command->pool, getenv(KEY_VARIABLE), &server->api_keys, error));
    }
    options->model.threads = command->threads;
    options->model.memory = command->limits.memory;
    responder->options.key_count = mlpc_max(server->api_keys.count, 1);
    responder->progress = command->progress;
    server->queue.batch = options->batch;
    return check_origins(server->origins, error);
}

/* A folder's whole path is no client's business. */
static const char *public_name(mlpc_pool *pool, const mlpc_model *model) {
    const char *name = model->location.name.text;
    return name[0] == '/' ? mlpc_pool_format(pool, "%s", mlpc_path_name(name).text) : name;
}

static mlpc_status answer_until_interrupted(mlpc_responder *responder, mlpc_error *error) {
    while (!atomic_load(&is_interrupted)) {
        MLPC_TRY(mlpc_responder_step(responder, error));
    }
    mlpc_queue_close(responder->queue);
    while (!mlpc_responder_is_idle(responder)) {
        MLPC_TRY(mlpc_responder_step(responder, error));
    }
    return MLPC_OK;
}

static void announce(const mlpc_server *server, const mlpc_progress *progress) {
    if (!server->is_loopback && server->api_keys.count == 0) {
        mlpc_progress_note(progress, "whoever can reach %s can use the model; give --api-key",
                           server->host);
    }
    const bool is_six = strchr(server->host, ':') != NULL;
    mlpc_progress_note(progress, "serving %s at http://%s%s%s:%zu/v1", server->model,
                       is_six ? "[" : "", server->host, is_six ? "]" : "", server->port);
}

static void prepare_process(void) {
    /* The first signal lets the answers in progress end, and a second one does not. */
    const struct sigaction once = {.sa_handler = on_signal,
                                   .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
    signal(SIGPIPE, SIG_IGN);
    /* Left to adapt, malloc would keep the largest body that each thread's arena has held. */
    mallopt(M_MMAP_THRESHOLD, MAPPED_BYTES);
}

mlpc_status mlpc_serve_command(mlpc_command *command, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    mlpc_server *server = MLPC_NEW(pool, mlpc_server, 1);
    mlpc_responder *responder = MLPC_NEW(pool, mlpc_responder, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *server = (mlpc_server){
        .host = "127.0.0.1",
        .port = DEFAULT_PORT,
        .keep_alive = DEFAULT_KEEP_ALIVE_SECONDS,
        .max_request = (size_t)16 << 20,
        .queue = MLPC_QUEUE_INITIALIZER,
        .metrics = MLPC_METRICS_INITIALIZER,
        .deadlines = {.seconds = DEFAULT_REQUEST_SECONDS, .lock = PTHREAD_MUTEX_INITIALIZER},
        .parsing = PTHREAD_MUTEX_INITIALIZER};
    server->queue.limit = DEFAULT_QUEUE;
    *responder = (mlpc_responder){.options = {.workload = MLPC_WORKLOAD_DEFAULTS,
                                              .prefix_memory = (size_t)512 << 20,
                                              .chunk_rows = DEFAULT_CHUNK_ROWS},
                                  .queue = &server->queue,
                                  .metrics = &server->metrics};
    responder->options.workload.source.seed = MLPC_NOT_GIVEN;
    responder->options.workload.batch = DEFAULT_BATCH;
    MLPC_TRY(parse(command, server, responder, error));
    MLPC_TRY(mlpc_server_bind(pool, server, error));
    MLPC_TRY(mlpc_responder_open(pool, responder, error));
    server->defaults = mlpc_responder_defaults(responder);
    server->model = server->model != NULL ? server->model
                                          : public_name(pool, responder->instance->engine.model);
    MLPC_TRY(mlpc_pool_check(pool, error));

    prepare_process();
    MLPC_TRY(mlpc_server_start(server, error));
    announce(server, command->progress);
    const mlpc_status status = answer_until_interrupted(responder, error);
    mlpc_server_stop(server);
    const size_t answered = server->metrics.requests[MLPC_RESULT_ANSWERED];
    mlpc_json_put_size(command->report.json, "answered", answered);
    mlpc_buffer_format(command->report.text, "Requests answered: %zu\n", answered);
    mlpc_cache_setup_report(&responder->instance->setup, command->report);
    return status;
}
