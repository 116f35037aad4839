/* Drives the tokenizer and the chat template for the Python tests.
 *
 *   tokenize encode|encode-document|decode|bytes FOLDER
 *   tokenize render|chat FOLDER [TEMPLATE]
 *   tokenize jinja FOLDER
 *
 * Standard input and output are series of records: a uint32_t size and that many bytes. A record
 * holds text or int32_t ids. For the last three it holds JSON: the keywords of apply_chat_template,
 * or {"template", "variables"}. `chat` is `render` with the tokens too. */
#include <stdio.h>
#include <string.h>

#include "text/chat/tokenize.h"
#include "text/jinja/value.h"

typedef struct session {
    mlpc_pool pool;
    const char *command;
    mlpc_tokenizer *tokenizer;
    mlpc_chat_template *template;
    mlpc_chat_tokenizer chat;
    mlpc_chat_text text;
    mlpc_buffer ids;
    mlpc_buffer answers;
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
    mlpc_detokenizer detokenizer = {.tokenizer = work->tokenizer, .is_at_start = true};
    for (size_t offset = 0; offset + sizeof(int32_t) <= ids.size; offset += sizeof(int32_t)) {
        int32_t id;
        memcpy(&id, ids.bytes + offset, sizeof id);
        mlpc_detokenizer_push(&detokenizer, id, &work->result);
    }
    mlpc_detokenizer_finish(&detokenizer, &work->result);
}

static void put_bytes(session *work, mlpc_text ids) {
    for (size_t offset = 0; offset + sizeof(int32_t) <= ids.size; offset += sizeof(int32_t)) {
        int32_t id;
        memcpy(&id, ids.bytes + offset, sizeof id);
        mlpc_token_bytes(work->tokenizer, id, &work->result);
    }
}

static mlpc_text take_text(mlpc_pool *pool, cJSON *message, const char *key) {
    const char *given = cJSON_GetStringValue(mlpc_json_get(message, key));
    char *text = given != NULL ? mlpc_pool_format(pool, "%s", given) : NULL;
    if (text != NULL) {
        cJSON_DeleteItemFromObjectCaseSensitive(message, key);
    }
    return (mlpc_text){text, text != NULL ? strlen(text) : 0};
}

static void put_spans(cJSON *result, const char *key, const mlpc_buffer *spans) {
    cJSON *list = mlpc_json_put_array(result, key);
    for (size_t index = 0; index < spans->size / sizeof(mlpc_answer_span); index++) {
        const mlpc_answer_span span = ((const mlpc_answer_span *)spans->data)[index];
        cJSON *item = mlpc_json_put_array(list, NULL);
        mlpc_json_put_size(item, NULL, span.first);
        mlpc_json_put_size(item, NULL, span.words_end);
        mlpc_json_put_size(item, NULL, span.limit);
    }
}

/* With the text, the same with "_" for each byte that is not the template's. */
static void put_output(cJSON *result, mlpc_jinja_output *output) {
    static const char *const faults[] = {NULL, "raised", "mistake", "unsupported", "limit"};
    char *text = output->text.data;
    mlpc_json_put_string(result, "fault", faults[output->fault]);
    mlpc_json_put_string(result, "cause", output->cause);
    mlpc_json_put_text(result, "text", text != NULL ? text : "", output->text.size);
    for (size_t offset = 0; text != NULL && offset < output->text.size; offset++) {
        if (((mlpc_jinja_source *)output->sources.data)[offset] != MLPC_JINJA_TEMPLATE) {
            text[offset] = '_';
        }
    }
    mlpc_json_put_text(result, "own", text != NULL ? text : "", output->text.size);
}

static mlpc_status put_tokens(session *work, cJSON *result, mlpc_error *error) {
    mlpc_buffer_truncate(&work->ids, 0);
    mlpc_buffer_truncate(&work->answers, 0);
    MLPC_TRY(mlpc_chat_tokenize(&work->chat, &work->text, &work->ids, &work->answers, error));
    cJSON *ids = mlpc_json_put_array(result, "ids");
    for (size_t index = 0; index < work->ids.size / sizeof(int32_t); index++) {
        mlpc_json_put_number(ids, NULL, ((int32_t *)work->ids.data)[index]);
    }
    put_spans(result, "answer_tokens", &work->answers);
    mlpc_json_put_number(result, "end_of_turn", work->chat.end_of_turn);
    return MLPC_OK;
}

static mlpc_status render(session *work, cJSON *job, cJSON *result, mlpc_error *error) {
    cJSON *given = cJSON_GetObjectItemCaseSensitive(job, "conversation");
    const size_t count = (size_t)cJSON_GetArraySize(given);
    mlpc_message *messages = MLPC_NEW(&work->pool, mlpc_message, count);
    MLPC_TRY(mlpc_pool_check(&work->pool, error));
    for (size_t index = 0; index < count; index++) {
        cJSON *message = cJSON_GetArrayItem(given, (int)index);
        messages[index].role = take_text(&work->pool, message, "role").bytes;
        messages[index].content = take_text(&work->pool, message, "content");
        messages[index].reasoning = take_text(&work->pool, message, "reasoning_content");
        messages[index].details = message;
    }
    const mlpc_conversation conversation = {.messages = messages,
                                            .count = count,
                                            .finds_answers = true,
                                            .extras = {mlpc_json_get(job, "tools"), job}};
    MLPC_TRY(mlpc_chat_template_render(work->template, &conversation, &work->text, error));
    MLPC_TRY(work->tokenizer != NULL ? put_tokens(work, result, error) : MLPC_OK);
    put_spans(result, "answers", &work->text.answers);
    put_output(result, &work->text.rendered);
    return MLPC_OK;
}

static void define(jinja_run *run, jinja_dict *variables, const void *context) {
    *variables = *mlpc_jinja_from_json(run, context, 1).dict;
}

static mlpc_status interpret(session *work, const cJSON *job, cJSON *result, mlpc_error *error) {
    const char *text = cJSON_GetStringValue(mlpc_json_get(job, "template"));
    const mlpc_jinja_template *parsed;
    mlpc_pool pool = {0};
    mlpc_status status = MLPC_OK;
    if (mlpc_jinja_parse(&pool, "template", text, strlen(text), &parsed, error) == MLPC_OK) {
        const mlpc_jinja_job run = {define, mlpc_json_get(job, "variables"), time(NULL),
                                    MLPC_JINJA_LIMITS};
        status = mlpc_jinja_render(parsed, &run, &work->text.rendered, error);
        put_output(result, &work->text.rendered);
    } else {
        mlpc_json_put_string(result, "fault", "syntax");
        mlpc_json_put_string(result, "cause", error->message);
    }
    mlpc_pool_clear(&pool);
    return status;
}

static mlpc_status answer_json(session *work, mlpc_text record, mlpc_error *error) {
    cJSON *job;
    cJSON *result = mlpc_json_new(&work->pool);
    MLPC_TRY(mlpc_json_parse(&work->pool, "the record", record.bytes, record.size, &job, error));
    MLPC_TRY(work->template != NULL ? render(work, job, result, error)
                                    : interpret(work, job, result, error));
    const char *printed = mlpc_json_print(&work->pool, result, false);
    MLPC_TRY(mlpc_pool_check(&work->pool, error));
    mlpc_buffer_format(&work->result, "%s", printed);
    return MLPC_OK;
}

static mlpc_status answer(session *work, mlpc_text record, mlpc_error *error) {
    mlpc_buffer_truncate(&work->result, 0);
    if (work->template != NULL || work->tokenizer == NULL) {
        MLPC_TRY(answer_json(work, record, error));
    } else if (strcmp(work->command, "decode") == 0) {
        decode(work, record);
    } else if (strcmp(work->command, "bytes") == 0) {
        put_bytes(work, record);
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
    const bool chats = strcmp(work->command, "chat") == 0;
    const bool renders = strcmp(work->command, "render") == 0;
    if (chats || renders) {
        MLPC_TRY(template_name != NULL ? mlpc_chat_template_read_flag(&work->pool, template_name,
                                                                      &template_name, error)
                                       : MLPC_OK);
        MLPC_TRY(
            mlpc_chat_template_load(&work->pool, folder, template_name, &work->template, error));
    }
    if (!renders && strcmp(work->command, "jinja") != 0) {
        MLPC_TRY(mlpc_tokenizer_load(&work->pool, folder, &work->tokenizer, error));
    }
    if (chats) {
        MLPC_TRY(mlpc_chat_tokenizer_create(&work->pool, work->template, work->tokenizer, -1,
                                            &work->chat, error));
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
    mlpc_chat_text_free(&work.text);
    mlpc_buffer_free(&work.ids);
    mlpc_buffer_free(&work.answers);
    mlpc_buffer_free(&work.input);
    mlpc_buffer_free(&work.result);
    mlpc_pool_clear(&work.pool);
    return status == MLPC_OK ? 0 : 2;
}
