#include "server/log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "documents/conversation.h"
#include "server/fields.h"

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

/* Those that the model read, less an answer that it went on with. */
static void put_prompt(cJSON *turns, const mlpc_log_entry *entry) {
    const mlpc_document *document = entry->request->documents;
    const cJSON *first = entry->request->messages->child;
    const bool has_own = mlpc_has_role(document->messages, "system");
    if (!has_role(first, "system") && (has_own || entry->system != NULL)) {
        const mlpc_text system = has_own ? document->messages->content
                                         : (mlpc_text){entry->system, strlen(entry->system)};
        cJSON *turn = mlpc_json_put_object(turns, NULL);
        mlpc_json_put_string(turn, "role", "system");
        mlpc_json_put_text(turn, "content", system.bytes, system.size);
    }
    const cJSON *end = NULL;
    for (const cJSON *turn = first; turn != NULL; turn = turn->next) {
        end = !has_role(turn, "assistant") ? NULL : end == NULL || document->continues ? turn : end;
    }
    for (const cJSON *turn = first; turn != end; turn = turn->next) {
        cJSON *own = mlpc_json_put_object(turns, NULL);
        mlpc_json_put_string(own, "role", mlpc_turn_role(turn));
        for (const cJSON *member = turn->child; member != NULL; member = member->next) {
            if (strcmp(member->string, "role") != 0) {
                mlpc_json_put_copy(own, member->string, member);
            }
        }
    }
}

static void write_line(mlpc_pool *pool, const mlpc_log_entry *entry, mlpc_buffer *line) {
    const mlpc_document *document = entry->request->documents;
    cJSON *root = mlpc_json_new(pool);
    cJSON *turns = mlpc_json_put_array(root, "messages");
    put_prompt(turns, entry);
    const mlpc_text start = document->continues
                                ? document->messages[document->message_count - 1].content
                                : (mlpc_text){"", 0};
    mlpc_events_put_message(pool, mlpc_json_put_object(turns, NULL), entry->events,
                            entry->request->id, entry->choice, start);
    if (document->extras.tools != NULL) {
        mlpc_json_put_copy(root, "tools", document->extras.tools);
    }
    if (document->extras.variables != NULL) {
        mlpc_json_put_copy(root, "chat_template_kwargs", document->extras.variables);
    }
    mlpc_json_put_string(root, "model", entry->model);
    mlpc_json_put_string(
        root, "finish_reason",
        mlpc_events_join(pool, entry->events, (mlpc_event){MLPC_EVENT_END, .choice = entry->choice})
            .bytes);
    mlpc_fields_print(pool, root, line);
    mlpc_buffer_format(line, "\n");
}

mlpc_status mlpc_log_append(const char *path, const mlpc_log_entry *entry, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    MLPC_SCOPED_BUFFER line = {0};
    write_line(&pool, entry, &line);
    return pool.failed || line.failed ? mlpc_out_of_memory(error) : append(path, &line, error);
}
