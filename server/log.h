/* --log: conversations with their answers, as the JSON Lines that `collect` reads. */
#ifndef MLPC_SERVER_LOG_H
#define MLPC_SERVER_LOG_H

#include "server/events.h"
#include "server/request.h"

/* Creates the file, for its owner alone, or checks that it can be added to. */
mlpc_status mlpc_log_check(const char *path, mlpc_error *error);

typedef struct mlpc_log_entry {
    const mlpc_api_request *request;
    const char *system; /* for a request that has none; may be NULL */
    const char *model;  /* as `--answers auto` compares it */
    const mlpc_buffer *events;
    uint32_t choice;
} mlpc_log_entry;

/* Appends a whole line or nothing. The file is opened each time, so it may be moved away. */
mlpc_status mlpc_log_append(const char *path, const mlpc_log_entry *entry, mlpc_error *error);

#endif
