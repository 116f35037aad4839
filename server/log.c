#include "server/log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "documents/conversation.h"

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
    return turn != NULL && strcmp(mlpc_turn_role(turn), role) == 0;
}

static void put_turn(cJSON *turns, const char *role, mlpc_text content) {
    cJSON *turn = mlpc_json_put_object(turns, NULL);
    mlpc_json_put_string(turn, "role", role);
    mlpc_json_put_text(turn, "content", content.bytes, content.size);
}

/* Without its first bracket, and with what the scanner marked spelled as JSON again. */
static void append_inside(mlpc_pool *pool, const cJSON *value, mlpc_buffer *line) {
    const char *json = mlpc_json_print(pool, value, false);
    for (const char *byte = json != NULL ? json + 1 : ""; *byte != '\0'; byte++) {
        if (*byte == MLPC_JSON_NUL || *byte == MLPC_JSON_LONE_SURROGATE) {
            mlpc_buffer_format(line, *byte == MLPC_JSON_NUL ? "\\u0000" : "\\ufffd");
        } else {
            mlpc_buffer_append(line, byte, 1);
        }
    }
}

static void write_line(mlpc_pool *pool, const mlpc_log_entry *entry, mlpc_buffer *line) {
    cJSON *turns = entry->request->messages;
    /* A list's first item points back to its last. */
    while (has_role(turns->child->prev, "assistant")) {
        cJSON_Delete(cJSON_DetachItemViaPointer(turns, turns->child->prev));
    }
    for (cJSON *turn = turns->child; turn != NULL; turn = turn->next) {
        pool->failed |= cJSON_SetValuestring(cJSON_GetObjectItemCaseSensitive(turn, "role"),
                                             mlpc_turn_role(turn)) == NULL;
    }
    put_turn(turns, "assistant", entry->answer);
    mlpc_buffer_format(line, "{\"messages\":[");
    const mlpc_message *first = entry->request->document.messages;
    const bool has_own = mlpc_has_role(first, "system");
    if (!has_role(turns->child, "system") && (has_own || entry->system != NULL)) {
        cJSON *lead = mlpc_json_put_array(mlpc_json_new(pool), "");
        put_turn(lead, "system",
                 has_own ? first->content : (mlpc_text){entry->system, strlen(entry->system)});
        append_inside(pool, lead, line);
        mlpc_buffer_truncate(line, line->size - strlen("]"));
        mlpc_buffer_format(line, ",");
    }
    append_inside(pool, turns, line);
    cJSON *rest = mlpc_json_new(pool);
    mlpc_json_put_string(rest, "model", entry->model);
    mlpc_json_put_string(rest, "finish_reason", entry->was_cut_off ? "length" : "stop");
    mlpc_buffer_format(line, ",");
    append_inside(pool, rest, line);
    mlpc_buffer_format(line, "\n");
}

mlpc_status mlpc_log_append(const char *path, const mlpc_log_entry *entry, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    MLPC_SCOPED_BUFFER line = {0};
    write_line(&pool, entry, &line);
    return pool.failed || line.failed ? mlpc_out_of_memory(error) : append(path, &line, error);
}
