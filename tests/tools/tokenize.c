/* Drives the tokenizer and the chat template for the Python tests.
 *
 *   tokenize encode|encode-document|decode FOLDER
 *   tokenize render|render-open|render-thinking FOLDER [TEMPLATE]
 *
 * Standard input and output are series of records: a uint32_t size and that many bytes. A record
 * holds text or int32_t ids, or for `render` a series of its own, of roles and contents in turn.
 * `render` first writes the template's name. */
#include <stdio.h>
#include <string.h>

#include "model/chat_template.h"
#include "model/tokenizer.h"

typedef struct session {
    mlpc_pool pool;
    const char *command;
    mlpc_tokenizer *tokenizer;
    mlpc_chat_template *chat;
    mlpc_buffer input;
    mlpc_buffer result;
} session;

static bool take_record(mlpc_text *series, mlpc_text *record) {
    uint32_t size;
    if (series->size < sizeof size) {
        return false;
    }
    memcpy(&size, series->bytes, sizeof size);
    if (size > series->size - sizeof size) {
        return false;
    }
    *record = (mlpc_text){series->bytes + sizeof size, size};
    *series = (mlpc_text){record->bytes + size, series->size - sizeof size - size};
    return true;
}

static mlpc_status write_record(const char *bytes, size_t size, mlpc_error *error) {
    const uint32_t header = (uint32_t)size;
    MLPC_FAIL_IF(fwrite(&header, sizeof header, 1, stdout) != 1 ||
                     (size > 0 && fwrite(bytes, size, 1, stdout) != 1),
                 error, MLPC_ERROR_IO, "cannot write");
    return MLPC_OK;
}

static mlpc_status read_input(mlpc_buffer *input, mlpc_error *error) {
    char block[1 << 16];
    while (!feof(stdin) && !ferror(stdin)) {
        mlpc_buffer_append(input, block, fread(block, 1, sizeof block, stdin));
    }
    MLPC_FAIL_IF(ferror(stdin), error, MLPC_ERROR_IO, "cannot read");
    return mlpc_buffer_check(input, error);
}

static void decode(session *work, mlpc_text ids) {
    mlpc_detokenizer detokenizer = {.tokenizer = work->tokenizer};
    for (size_t offset = 0; offset + sizeof(int32_t) <= ids.size; offset += sizeof(int32_t)) {
        int32_t id;
        memcpy(&id, ids.bytes + offset, sizeof id);
        mlpc_detokenizer_push(&detokenizer, id, &work->result);
    }
    mlpc_detokenizer_finish(&detokenizer, &work->result);
}

static mlpc_status render(session *work, mlpc_text series, mlpc_error *error) {
    mlpc_message messages[32];
    size_t count = 0;
    mlpc_text role;
    mlpc_text reasoning; /* empty for none */
    while (take_record(&series, &role)) {
        MLPC_FAIL_IF(count == MLPC_COUNT(messages) ||
                         !take_record(&series, &messages[count].content) ||
                         !take_record(&series, &reasoning),
                     error, MLPC_ERROR_USAGE, "malformed conversation");
        messages[count].reasoning = reasoning.size > 0 ? reasoning : (mlpc_text){0};
        messages[count++].role = mlpc_pool_format(&work->pool, "%.*s", (int)role.size, role.bytes);
    }
    MLPC_TRY(mlpc_pool_check(&work->pool, error));
    const bool thinks = strcmp(work->command, "render-thinking") == 0;
    const bool open = thinks || strcmp(work->command, "render-open") == 0;
    const char *reason = mlpc_chat_template_render(
        work->chat, &(mlpc_conversation){messages, count, open, thinks, NULL}, &work->result);
    MLPC_FAIL_IF(reason != NULL, error, MLPC_ERROR_INPUT, "%s", reason);
    return MLPC_OK;
}

static mlpc_status answer(session *work, mlpc_text record, mlpc_error *error) {
    mlpc_buffer_truncate(&work->result, 0);
    if (work->chat != NULL) {
        MLPC_TRY(render(work, record, error));
    } else if (strcmp(work->command, "decode") == 0) {
        decode(work, record);
    } else {
        const bool add_special = strcmp(work->command, "encode-document") == 0;
        MLPC_TRY(mlpc_tokenizer_encode(work->tokenizer, record.bytes, record.size, add_special,
                                       &work->result, error));
    }
    MLPC_TRY(mlpc_buffer_check(&work->result, error));
    return write_record(work->result.data, work->result.size, error);
}

static mlpc_status run(session *work, const char *folder, const char *template_name,
                       mlpc_error *error) {
    if (strncmp(work->command, "render", strlen("render")) == 0) {
        MLPC_TRY(mlpc_chat_template_load(&work->pool, folder, template_name, &work->chat, error));
        const char *name = mlpc_chat_template_name(work->chat);
        MLPC_TRY(write_record(name, strlen(name), error));
    } else {
        MLPC_TRY(mlpc_tokenizer_load(&work->pool, folder, &work->tokenizer, error));
    }
    MLPC_TRY(read_input(&work->input, error));
    mlpc_text series = {work->input.data, work->input.size};
    mlpc_text record;
    while (take_record(&series, &record)) {
        MLPC_TRY(answer(work, record, error));
    }
    MLPC_FAIL_IF(fflush(stdout) != 0, error, MLPC_ERROR_IO, "cannot write");
    return MLPC_OK;
}

int main(int count, char **arguments) {
    if (count < 3) {
        fputs("usage: tokenize COMMAND FOLDER [TEMPLATE]\n", stderr);
        return 2;
    }
    session work = {.command = arguments[1]};
    mlpc_error error;
    const mlpc_status status = run(&work, arguments[2], arguments[3], &error);
    if (status != MLPC_OK) {
        fprintf(stderr, "%s\n", error.message);
    }
    mlpc_buffer_free(&work.input);
    mlpc_buffer_free(&work.result);
    mlpc_pool_clear(&work.pool);
    return status == MLPC_OK ? 0 : 2;
}
