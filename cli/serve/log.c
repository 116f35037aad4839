#include "cli/serve/log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "formats/documents/json_scanner.h"

static mlpc_status append(const char *path, const mlpc_buffer *line, mlpc_error *error) {
    const int descriptor = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (descriptor < 0) {
        return mlpc_fail_errno(error, path, "write");
    }
    const off_t end = lseek(descriptor, 0, SEEK_END);
    char last = '\n';
    const bool is_unfinished = end > 0 && pread(descriptor, &last, 1, end - 1) == 1 && last != '\n';
    bool failed = is_unfinished && line->size > 0 && write(descriptor, "\n", 1) != 1;
    for (size_t done = 0; !failed && done < line->size;) {
        const ssize_t count =
            TEMP_FAILURE_RETRY(write(descriptor, line->data + done, line->size - done));
        failed = count < 0;
        done += (size_t)count;
    }
    const mlpc_status status = failed ? mlpc_fail_errno(error, path, "write") : MLPC_OK;
    if (failed && end >= 0 && ftruncate(descriptor, end) != 0) {
        mlpc_error_append(error, "; its last line is cut short");
    }
    return close(descriptor) == 0 || failed ? status : mlpc_fail_errno(error, path, "write");
}

mlpc_status mlpc_log_check(const char *path, mlpc_error *error) {
    return append(path, &(mlpc_buffer){0}, error);
}

static bool has_role(const cJSON *turn, const char *role) {
    return turn != NULL && strcmp(cJSON_GetStringValue(mlpc_json_get(turn, "role")), role) == 0;
}

static void put_turn(cJSON *turns, const char *role, mlpc_text content) {
    cJSON *turn = mlpc_json_put_object(turns, NULL);
    mlpc_json_put_string(turn, "role", role);
    mlpc_json_put_text(turn, "content", content.bytes, content.size);
}

static void write_line(mlpc_pool *pool, cJSON *turns, const char *system, mlpc_text answer,
                       mlpc_buffer *line) {
    /* A list's first item points back to its last. */
    while (has_role(turns->child->prev, "assistant")) {
        cJSON_Delete(cJSON_DetachItemViaPointer(turns, turns->child->prev));
    }
    put_turn(turns, "assistant", answer);
    cJSON *first = mlpc_json_put_array(mlpc_json_new(pool), "");
    if (system != NULL && !has_role(turns->child, "system")) {
        put_turn(first, "system", (mlpc_text){system, strlen(system)});
    }
    const char *lead =
        first != NULL && first->child != NULL ? mlpc_json_print(pool, first->child, false) : "";
    const char *rest = mlpc_json_print(pool, turns, false);
    if (pool->failed) {
        return;
    }
    mlpc_buffer_format(line, "{\"messages\":[%s%s", lead, *lead != '\0' ? "," : "");
    for (const char *byte = rest + 1; *byte != '\0'; byte++) {
        if (*byte == MLPC_JSON_NUL || *byte == MLPC_JSON_LONE_SURROGATE) {
            mlpc_buffer_format(line, *byte == MLPC_JSON_NUL ? "\\u0000" : "\\ufffd");
        } else {
            mlpc_buffer_append(line, byte, 1);
        }
    }
    mlpc_buffer_format(line, "}\n");
}

mlpc_status mlpc_log_append(const char *path, const mlpc_chat_request *request, const char *system,
                            mlpc_text answer, mlpc_error *error) {
    mlpc_pool pool = {0};
    mlpc_buffer line = {0};
    write_line(&pool, request->messages, system, answer, &line);
    const mlpc_status status =
        pool.failed || line.failed ? mlpc_out_of_memory(error) : append(path, &line, error);
    mlpc_buffer_free(&line);
    mlpc_pool_clear(&pool);
    return status;
}
