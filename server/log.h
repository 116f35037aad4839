/* --log: conversations with their answers, as the JSON Lines that `collect` reads. */
#ifndef MLPC_SERVER_LOG_H
#define MLPC_SERVER_LOG_H

#include "server/request.h"

/* Creates the file, for its owner alone, or checks that it can be added to. */
mlpc_status mlpc_log_check(const char *path, mlpc_error *error);

typedef struct mlpc_log_entry {
    const mlpc_chat_request *request;
    const char *system; /* for a request that has none; may be NULL */
    const char *model;  /* as `--answers auto` compares it */
    mlpc_text answer;
    bool was_cut_off;
} mlpc_log_entry;

/* Appends a whole line or nothing. The file is opened each time, so it may be moved away. It
 * changes the request's messages into those that the model read. */
mlpc_status mlpc_log_append(const char *path, const mlpc_log_entry *entry, mlpc_error *error);

#endif
